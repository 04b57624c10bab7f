//go:build linux

package main

import (
	"fmt"
	"net"
)

// A protocol is the client side of MQTT or STOMP.
type protocol interface {
	connect(c *conn, clientID string, durable bool) error
	// subscribe only sends the request; next reports the reply.
	subscribe(c *conn, dest string, durable bool) error
	unsubscribe(c *conn, dest string) error
	template(dest string, body []byte, durable bool) template
	// next reads one frame and queues its acknowledgement, if it needs one.
	// The body is valid until the following call.
	next(c *conn) (event, []byte, error)
	disconnect(c *conn) error
}

type event int

const (
	other event = iota
	connected
	subscribed
	unsubscribed
	message
	confirmed
)

// A template is an encoded publish frame whose copies are patched in place.
type template struct {
	frame  []byte
	bodyAt int
	// patch writes what differs between copies outside the body. It may be nil.
	patch func(frame []byte, seq uint64)
}

// putDigits fills b with the last decimal digits of n.
func putDigits(b []byte, n uint64) {
	for i := len(b) - 1; i >= 0; i-- {
		b[i] = '0' + byte(n%10)
		n /= 10
	}
}

// conn is a connection that is parsed in place. Replies gather in out and
// leave in one write when the input runs dry.
type conn struct {
	net.Conn
	// socket is the TCP connection below any TLS or WebSocket.
	socket     *socket
	buf        []byte
	r, w       int
	out        []byte
	login      login  // MQTT only
	clientAcks bool   // STOMP only: the subscription is client-individual
	properties []byte // MQTT 5 only: the last ones that were found complete
}

func (o *options) dial(p protocol, addr, clientID string, durable bool, bufSize int) (*conn, error) {
	sock, err := o.openSocket(addr)
	if err != nil {
		return nil, err
	}
	sock.bufSize = bufSize
	c := &conn{socket: sock, login: o.login, buf: make([]byte, bufSize)}
	c.Conn, err = transports[o.transport](o, sock)
	if err == nil {
		err = p.connect(c, clientID, durable)
	}
	if err == nil {
		_, err = await(p, c, connected)
	}
	if err != nil {
		sock.Close()
		return nil, fmt.Errorf("connect %s: %w", clientID, err)
	}
	return c, nil
}

// await skips frames until one of the wanted kind arrives.
func await(p protocol, c *conn, want event) ([]byte, error) {
	for {
		if ev, body, err := p.next(c); err != nil || ev == want {
			return body, err
		}
	}
}

func (c *conn) send(b []byte) error {
	_, err := c.Write(b)
	return err
}

func (c *conn) unread() []byte { return c.buf[c.r:c.w] }

// flush sends the queued replies.
func (c *conn) flush() error {
	if len(c.out) == 0 {
		return nil
	}
	replies := c.out
	c.out = c.out[:0]
	return c.send(replies)
}

// fill flushes, then reads more input.
func (c *conn) fill() error {
	if err := c.flush(); err != nil {
		return err
	}
	if c.r > 0 {
		c.r, c.w = 0, copy(c.buf, c.unread())
	}
	if c.w == len(c.buf) {
		c.buf = append(c.buf, make([]byte, len(c.buf))...)
	}
	n, err := c.Read(c.buf[c.w:])
	c.w += n
	return err
}
