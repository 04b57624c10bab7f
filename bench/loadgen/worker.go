//go:build linux

package main

import (
	"bytes"
	"fmt"
)

// exchangeSize is how many items a worker sends before it waits for the broker.
const exchangeSize = 500

// A worker is a STOMP connection that numbers its queues and messages, and chooses how to acknowledge each delivery.
type worker struct {
	*conn
	options  *options
	prefix   string // of its destinations
	received []delivery
}

type delivery struct {
	queue, number  int
	ack, messageID string
}

func newWorker(o *options) (*worker, error) {
	c, err := o.dial(stomp{}, o.subAddr, "worker", false, 128<<10)
	return &worker{conn: c, options: o, prefix: "/queue/bench.costs."}, err
}

// newWorkers returns ten workers, since the gateway limits one connection's consumers of a queue.
// The caller closes them, even after an error.
func newWorkers(o *options) (workers []*worker, err error) {
	for range 10 {
		w, err := newWorker(o)
		if err != nil {
			return workers, err
		}
		workers = append(workers, w)
	}
	return workers, nil
}

func closeAll(workers []*worker) {
	for _, w := range workers {
		w.Close()
	}
}

// add queues a frame that has no body.
func (w *worker) add(format string, args ...any) {
	w.out = append(fmt.Appendf(w.out, format, args...), "\n\n\x00"...)
}

func (w *worker) body(queue, number int) []byte {
	body := itemBody(w.options, queue)
	le.PutUint64(body[seqAt:], uint64(number))
	return body
}

func (w *worker) publish(queue, number int) {
	body := w.body(queue, number)
	w.out = fmt.Appendf(w.out, "SEND\ndestination:%s%d\npersistent:true\ncontent-length:%d\n\n%s\x00", w.prefix, queue, len(body), body)
}

func (w *worker) subscribe(id, queue, prefetch int) {
	w.add("SUBSCRIBE\nid:%d\ndestination:%s%d\nack:client-individual\nactivemq.prefetchSize:%d", id, w.prefix, queue, prefetch)
}

// read waits for a frame, and adds it to received if it is a message.
func (w *worker) read() (isReceipt bool, err error) {
	var f stompFrame
	if err := f.read(w.conn); err != nil {
		return false, err
	}
	if string(f.command) != "MESSAGE" {
		return true, nil
	}
	if len(f.body) < stampSize {
		return false, fmt.Errorf("a message has only %d bytes", len(f.body))
	}
	d := delivery{int(le.Uint32(f.body[pubAt:])), int(le.Uint64(f.body[seqAt:])), string(f.ack), f.get("message-id")}
	if !bytes.Equal(f.body, w.body(d.queue, d.number)) {
		return false, fmt.Errorf("message %d of queue %d is damaged", d.number, d.queue)
	}
	w.received = append(w.received, d)
	return false, nil
}

// sync returns once the broker has dealt with every frame so far.
func (w *worker) sync() error {
	w.add("UNSUBSCRIBE\nid:none\nreceipt:sync")
	for {
		isReceipt, err := w.read()
		if isReceipt || err != nil {
			return err
		}
	}
}

// each calls add for the numbers below count, and has the broker deal with the frames that it adds.
func (w *worker) each(count int, add func(i int)) error {
	for from := 0; from < count; from += exchangeSize {
		for i := from; i < min(from+exchangeSize, count); i++ {
			add(i)
		}
		if err := w.sync(); err != nil {
			return err
		}
	}
	return nil
}

// measure is each, and reports the cost of an item. It stops early after -duration, so that a slow broker ends in time.
func (w *worker) measure(r report, count int, add func(i int)) (done int, err error) {
	m := startGrowthMeter(w.options.pids)
	for err == nil && done < count && now()-m.wall < w.options.duration {
		size := min(count-done, exchangeSize)
		err = w.each(size, func(i int) { add(done + i) })
		done += size
	}
	m.recordTime(r, done)
	r["count"] = count
	return done, err
}

// take waits until count messages have come, and returns all that have.
func (w *worker) take(count int) ([]delivery, error) {
	for len(w.received) < count {
		if _, err := w.read(); err != nil {
			return nil, fmt.Errorf("%d of %d messages came: %w", len(w.received), count, err)
		}
	}
	taken := w.received
	w.received = nil
	return taken, nil
}

// holdMessages returns a worker whose subscription 0 has count messages of queue 0 unacknowledged.
func holdMessages(o *options, count int) (*worker, []delivery, error) {
	w, err := newWorker(o)
	if err != nil {
		return nil, nil, err
	}
	w.subscribe(0, 0, count)
	if err := w.each(count, func(i int) { w.publish(0, i) }); err != nil {
		return nil, nil, err
	}
	held, err := w.take(count)
	return w, held, err
}

// expectLeft replaces subscription 0 of queue 0, and checks which of the queue's count messages come again.
// A further message marks the end of those.
func (w *worker) expectLeft(count int, isLeft func(number int) bool) error {
	w.add("UNSUBSCRIBE\nid:0")
	if err := w.sync(); err != nil {
		return err
	}
	w.received = nil
	w.subscribe(0, 0, count+1)
	w.publish(0, count)
	for number := range count + 1 {
		if number < count && !isLeft(number) {
			continue
		}
		got, err := w.take(1)
		if err != nil {
			return err
		}
		if got[0].number != number {
			return fmt.Errorf("the queue has message %d where it should have %d", got[0].number, number)
		}
	}
	return nil
}
