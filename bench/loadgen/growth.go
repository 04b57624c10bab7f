//go:build linux

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// populators is how many clients add or check items at a time, one each.
const populators = 64

// A population is many numbered destinations that each keep one message. One
// run fills them and another checks them, so the broker can restart in between.
type population struct {
	protocol
	// format makes a destination's name from the thousands of its number and the remainder.
	format string
	// usual is the number of destinations if -count is not given.
	usual int
}

var (
	retainedValues = population{mqtt{retain: true}, "bench/retained/%d/%d", 100_000}
	queues         = population{stomp{}, "/queue/bench.many.%d.%d", 10_000}
	sessions       = population{mqtt{}, "bench/session/%d/%d", 100_000}
)

func (p population) count(o *options) int { return cmp.Or(o.count, p.usual) }

func (p population) dest(i int) string { return fmt.Sprintf(p.format, i/1000, i%1000) }

func itemBody(o *options, i int) []byte { return newBody(cmp.Or(o.size, 128), o.run, i) }

// each calls do for every item, on one of a few connections.
func (p population) each(o *options, do func(c *conn, i int) error) error {
	var conns [populators]*conn
	for i := range conns {
		c, err := o.dial(p, o.pubAddr, fmt.Sprint("populator", i), false, 4<<10)
		if err != nil {
			return err
		}
		defer func() { _ = hangUp(p, c) }() // its work is confirmed by then
		conns[i] = c
	}
	return inParallel(p.count(o), populators, func(worker, i int) error { return do(conns[worker], i) })
}

// publish sends each destination its message, and waits for the confirmations.
func (p population) publish(o *options) error {
	return p.each(o, func(c *conn, i int) error {
		if err := c.send(p.template(p.dest(i), itemBody(o, i), true).frame); err != nil {
			return err
		}
		_, err := await(p, c, confirmed)
		return err
	})
}

// expect reads the message of item i.
func (p population) expect(o *options, c *conn, i int) error {
	if err := c.SetReadDeadline(time.Now().Add(o.quiet)); err != nil {
		return err
	}
	body, err := await(p, c, message)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the message for %s is lost", p.dest(i))
	case err == nil && !bytes.Equal(body, itemBody(o, i)):
		return fmt.Errorf("the message for %s is damaged, or is another's", p.dest(i))
	}
	return err
}

// measure reports what each item costs the broker to add.
func (p population) measure(o *options, r report, addAll func(*options) error) error {
	defer o.pids.watchMemory(r)()
	m := startGrowthMeter(o.pids)
	if err := addAll(o); err != nil {
		return err
	}
	m.recordTime(r, p.count(o))
	m.recordMemory(r, p.count(o))
	return nil
}

func (p population) verdict(o *options, r report, err error) error {
	if err != nil {
		return err
	}
	return counts{delivered: uint64(p.count(o))}.verdict(r, 0)
}

func (p population) fill(o *options, r report) error { return p.measure(o, r, p.publish) }

// check subscribes to each destination in turn.
func (p population) check(o *options, r report) error {
	return p.verdict(o, r, p.each(o, func(c *conn, i int) error {
		if err := p.subscribe(c, p.dest(i), false); err != nil {
			return err
		}
		if err := p.expect(o, c, i); err != nil {
			return err
		}
		return p.unsubscribe(c, p.dest(i))
	}))
}

// sessionsFill leaves persistent MQTT sessions behind, each with a subscription of its own.
func sessionsFill(o *options, r report) error {
	return sessions.measure(o, r, func(o *options) error {
		return visitSessions(o, func(c *conn, i int) error {
			if err := sessions.subscribe(c, sessions.dest(i), true); err != nil {
				return err
			}
			_, err := await(sessions, c, subscribed)
			return err
		})
	})
}

// sessionsCheck publishes to each absent session, and then has its client come for the message.
func sessionsCheck(o *options, r report) error {
	if err := sessions.publish(o); err != nil {
		return err
	}
	return sessions.verdict(o, r, visitSessions(o, func(c *conn, i int) error { return sessions.expect(o, c, i) }))
}

func visitSessions(o *options, do func(c *conn, i int) error) error {
	return inParallel(sessions.count(o), populators, func(_, i int) error {
		c, err := o.dial(sessions, o.subAddr, fmt.Sprint("session", i), true, 256)
		if err != nil {
			return err
		}
		return cmp.Or(do(c, i), hangUp(sessions, c))
	})
}

// hangUp disconnects, waits for the broker to close, and then resets the connection, because a million sockets must
// not linger in TIME_WAIT.
func hangUp(p protocol, c *conn) error {
	defer c.Close()
	if err := c.flush(); err != nil {
		return err
	}
	if err := p.disconnect(c); err != nil {
		return err
	}
	tcp := c.socket.Conn.(*net.TCPConn)
	if err := cmp.Or(tcp.SetLinger(0), tcp.SetReadDeadline(time.Now().Add(100*time.Millisecond))); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, c) // a broker may close, reset, or leave that to us
	return nil
}
