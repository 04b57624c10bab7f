//go:build linux

package main

import (
	"cmp"
	"fmt"
)

// The workloads of this file each repeat one operation of a STOMP consumer, while the broker holds -count of something.

// stride is a prime. Its multiples visit each position of a list once, and in no order that a broker could expect.
const stride = 1_000_003

// costOfBacklogs drains a queue for each of many consumers that take one message at a time.
// They keep in step, as workers do whose messages take equally long, so that all the backlogs are in use at once.
func costOfBacklogs(o *options, r report) error {
	// The broker holds as much at 150 consumers as at 1,500, or the smaller load would be read from memory alone.
	const total, maxDepth = 384_000, 2560
	o.size = cmp.Or(o.size, 1024)
	count := cmp.Or(o.count, 150)
	depth := min(maxDepth, max(1, total/count))
	workers, err := newWorkers(o)
	defer closeAll(workers)
	if err != nil {
		return err
	}
	err = inParallel(count, len(workers), func(i, queue int) error {
		for number := range depth {
			workers[i].publish(queue, number)
		}
		return workers[i].sync()
	})
	if err != nil {
		return err
	}
	m, taken := startGrowthMeter(o.pids), make([]int, count)
	defer o.pids.watchMemory(r)()
	err = inParallel(len(workers), len(workers), func(i, _ int) error {
		w, consumers := workers[i], 0
		for queue := i; queue < count; queue += len(workers) {
			w.subscribe(queue, queue, 1)
			consumers++
		}
		for number := range depth {
			round, err := w.take(consumers)
			if err != nil {
				return err
			}
			for _, d := range round {
				if d.number != number || taken[d.queue] != number {
					return fmt.Errorf("queue %d gave message %d in place of %d", d.queue, d.number, taken[d.queue])
				}
				taken[d.queue]++
				w.add("ACK\nid:%s", d.ack)
			}
		}
		return w.sync()
	})
	m.recordTime(r, count*depth)
	r["count"] = count
	return err
}

// costOfAckAnywhere acknowledges by message-id alone, on a connection with many subscriptions. Each has a prefetch
// of 1, so the arrival of its next message shows that the right one was acknowledged.
func costOfAckAnywhere(o *options, r report) error {
	count := cmp.Or(o.count, 5000)
	w, err := newWorker(o)
	if err != nil {
		return err
	}
	defer w.Close()
	w.prefix = "/topic/bench.costs." // With queues, the store's work for each of them would outweigh the search.
	err = w.each(count, func(queue int) {
		w.subscribe(queue, queue, 1)
		w.publish(queue, 0)
	})
	if err != nil {
		return err
	}
	held, err := w.take(count)
	if err != nil {
		return err
	}
	acknowledged := make([]bool, count)
	done, err := w.measure(r, count, func(i int) {
		d := held[i*stride%count]
		acknowledged[d.queue] = true
		w.add("ACK\nmessage-id:%s", d.messageID)
	})
	if err != nil {
		return err
	}
	if err := w.each(count, func(queue int) { w.publish(queue, 1) }); err != nil {
		return err
	}
	seconds, err := w.take(done)
	for _, d := range seconds {
		if d.number != 1 || !acknowledged[d.queue] {
			return fmt.Errorf("message %d of topic %d came out of turn", d.number, d.queue)
		}
		acknowledged[d.queue] = false
	}
	return err
}

// costOfAckNewestFirst acknowledges a subscription's messages by message-id, in the reverse of their order.
func costOfAckNewestFirst(o *options, r report) error {
	count := cmp.Or(o.count, 10_000)
	w, held, err := holdMessages(o, count)
	if err != nil {
		return err
	}
	defer w.Close()
	done, err := w.measure(r, count, func(i int) { w.add("ACK\nsubscription:0\nmessage-id:%s", held[count-1-i].messageID) })
	if err != nil {
		return err
	}
	return w.expectLeft(count, func(number int) bool { return number < count-done })
}

// costOfAbort acknowledges each of a subscription's messages in a transaction of its own, and aborts that.
func costOfAbort(o *options, r report) error {
	count := cmp.Or(o.count, 10_000)
	w, held, err := holdMessages(o, count)
	if err != nil {
		return err
	}
	defer w.Close()
	_, err = w.measure(r, count, func(i int) {
		w.add("BEGIN\ntransaction:t")
		w.add("ACK\nid:%s\ntransaction:t", held[i*stride%count].ack)
		w.add("ABORT\ntransaction:t")
	})
	if err != nil {
		return err
	}
	// Each message must be the subscription's again, either to acknowledge or to give back.
	if err := w.each(count/2, func(i int) { w.add("ACK\nid:%s", held[2*i+1].ack) }); err != nil {
		return err
	}
	return w.expectLeft(count, func(number int) bool { return number%2 == 0 })
}

// costOfClosing ends all consumers of one queue, half of which hold a message.
func costOfClosing(o *options, r report) error {
	workers, err := newWorkers(o)
	defer closeAll(workers)
	if err != nil {
		return err
	}
	half := max(1, cmp.Or(o.count, 1000)/len(workers)/2) // of each worker's consumers
	for i, w := range workers {
		err := w.each(half, func(id int) {
			w.subscribe(id, 0, 1)
			w.publish(0, i*half+id)
		})
		if err != nil {
			return err
		}
		if _, err := w.take(half); err != nil {
			return err
		}
	}
	for _, w := range workers {
		if err := w.each(half, func(i int) { w.subscribe(half+i, 0, 1) }); err != nil {
			return err
		}
	}
	m, count := startGrowthMeter(o.pids), 2*half*len(workers)
	for _, w := range workers {
		if err := w.each(2*half, func(i int) { w.add("UNSUBSCRIBE\nid:%d", i*stride%(2*half)) }); err != nil {
			return err
		}
	}
	m.recordTime(r, count)
	r["count"] = count
	return workers[0].expectLeft(count/2, func(int) bool { return true })
}
