//go:build linux

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	broadcastTopic = "bench/broadcast"
	// sampledSessions is how many of the absent sessions come back for their messages.
	sampledSessions = 1000
)

// costOfAbsentSessions measures what a message to many absent sessions costs for each of them.
func costOfAbsentSessions(o *options, r report) error {
	const messages = 20
	count := cmp.Or(o.count, 1000)
	if err := leaveSessions(o, "absent", count, broadcastTopic); err != nil {
		return err
	}
	if err := broadcast(o, r, count, messages); err != nil {
		return err
	}
	return fetchFromSessions(o, "absent", count, messages)
}

// broadcastStall measures how long messages to many absent sessions hold up another producer.
func broadcastStall(o *options, r report) error {
	const messages = 5
	count := cmp.Or(o.count, 100_000)
	if err := leaveSessions(o, "absent", count, broadcastTopic); err != nil {
		return err
	}
	if err := leaveSessions(o, "bystander", 1, "bench/bystander"); err != nil {
		return err
	}
	c, err := o.dial(mqtt{}, o.pubAddr, "other", false, 256)
	if err != nil {
		return err
	}
	defer c.Close()
	other := bystander{conn: c, options: o}
	quiet, err := other.longestWaitDuring(func() error {
		time.Sleep(o.duration / 3)
		return nil
	})
	if err != nil {
		return err
	}
	stall, err := other.longestWaitDuring(func() error { return broadcast(o, r, count, messages) })
	if err != nil {
		return err
	}
	r.round("quiet_stall_ms", micros(quiet)/1000)
	r.round("stall_ms", micros(stall)/1000)
	return cmp.Or(fetchFromSessions(o, "absent", count, messages), fetchFromSessions(o, "bystander", 1, other.sent))
}

// A bystander publishes durable messages one at a time, and has nothing to do with the broadcast.
type bystander struct {
	*conn
	options *options
	sent    int
}

func (b *bystander) longestWaitDuring(work func() error) (longest time.Duration, err error) {
	var finished atomic.Bool
	result := make(chan error, 1)
	go func() {
		result <- work()
		finished.Store(true)
	}()
	for ; err == nil && !finished.Load(); b.sent++ {
		start := now()
		err = publishAndWait(b.conn, "bench/bystander", itemBody(b.options, b.sent))
		longest = max(longest, now()-start)
	}
	return longest, cmp.Or(<-result, err)
}

func publishAndWait(c *conn, topic string, body []byte) error {
	if err := c.send(mqtt{}.template(topic, body, true).frame); err != nil {
		return err
	}
	_, err := await(mqtt{}, c, confirmed)
	return err
}

// leaveSessions makes persistent sessions that all subscribe to one topic.
func leaveSessions(o *options, name string, count int, topic string) error {
	return inParallel(count, populators, func(_, i int) error {
		c, err := o.dial(mqtt{}, o.subAddr, fmt.Sprint(name, i), true, 256)
		if err != nil {
			return err
		}
		err = mqtt{}.subscribe(c, topic, true)
		if err == nil {
			_, err = await(mqtt{}, c, subscribed)
		}
		return cmp.Or(err, hangUp(mqtt{}, c))
	})
}

// broadcast publishes messages one at a time, and reports the cost of each session's copy.
func broadcast(o *options, r report, count, messages int) error {
	c, err := o.dial(mqtt{}, o.pubAddr, "broadcaster", false, 256)
	if err != nil {
		return err
	}
	defer c.Close()
	m := startGrowthMeter(o.pids)
	for i := range messages {
		if err := publishAndWait(c, broadcastTopic, itemBody(o, i)); err != nil {
			return err
		}
	}
	m.recordTime(r, count*messages)
	r["count"] = count
	r.round("broadcast_ms", micros(now()-m.wall)/1000/float64(messages))
	return nil
}

// fetchFromSessions resumes an even sample of the sessions, and expects all the messages in each, in order.
func fetchFromSessions(o *options, name string, count, messages int) error {
	sample := min(count, sampledSessions)
	return inParallel(sample, populators, func(_, i int) error {
		id := fmt.Sprint(name, i*count/sample)
		c, err := o.dial(mqtt{}, o.subAddr, id, true, 4<<10)
		if err != nil {
			return err
		}
		defer func() { _ = hangUp(mqtt{}, c) }() // all that counts has been read by then
		for number := range messages {
			body, err := await(mqtt{}, c, message)
			if err != nil {
				return fmt.Errorf("session %s lacks message %d: %w", id, number, err)
			}
			if !bytes.Equal(body, itemBody(o, number)) {
				return fmt.Errorf("message %d of session %s is lost, damaged or out of order", number, id)
			}
		}
		return nil
	})
}
