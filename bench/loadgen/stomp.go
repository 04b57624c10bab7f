//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

const (
	stompPrefetch   = 1000
	stompSubReceipt = "subscribed"
	stompIDDigits   = 10
)

var errMalformedSTOMP = errors.New("malformed STOMP frame")

type stomp struct{}

// withHeader adds a header to the frames that name dest.
func withHeader(dest, name, value string) string { return dest + "\n" + name + ":" + value }

// stompFrame points into the connection's buffer.
type stompFrame struct {
	command, ack, receipt, message, body []byte
	// head is the command and the headers.
	head []byte
}

func (stomp) connect(c *conn, _ string, _ bool) error {
	return c.send([]byte("CONNECT\naccept-version:1.2\nhost:/\nheart-beat:0,0\n\n\x00"))
}

func (stomp) subscribe(c *conn, dest string, durable bool) error {
	c.clientAcks = durable
	mode := "ack:auto\n"
	if durable { // prefetch has no standard header, so send both common ones
		mode = fmt.Sprintf("ack:client-individual\nprefetch-count:%d\nactivemq.prefetchSize:%[1]d\n", stompPrefetch)
	}
	return c.send(fmt.Appendf(nil, "SUBSCRIBE\nid:0\ndestination:%s\n%sreceipt:%s\n\n\x00", dest, mode, stompSubReceipt))
}

func (stomp) unsubscribe(c *conn, _ string) error { return c.send([]byte("UNSUBSCRIBE\nid:0\n\n\x00")) }

func (stomp) disconnect(c *conn) error { return c.send([]byte("DISCONNECT\n\n\x00")) }

func (stomp) template(dest string, body []byte, durable bool) template {
	var t template
	f := fmt.Appendf(nil, "SEND\ndestination:%s\npersistent:%t\ncontent-length:%d\n", dest, durable, len(body))
	if durable {
		f = fmt.Appendf(f, "receipt:%0*d\n", stompIDDigits, 0)
		end := len(f) - 1
		t.patch = func(f []byte, seq uint64) { putDigits(f[end-stompIDDigits:end], seq) }
	}
	t.bodyAt = len(f) + 1
	t.frame = append(append(append(f, '\n'), body...), 0)
	return t
}

// parse reads the frame at the start of b and returns its length, or 0 if b
// holds only part of it.
func (f *stompFrame) parse(b []byte) (int, error) {
	*f = stompFrame{}
	at, size := 0, -1
	for {
		n := bytes.IndexByte(b[at:], '\n')
		if n < 0 {
			return 0, nil
		}
		line := b[at : at+n]
		at += n + 1
		if n > 0 && line[n-1] == '\r' {
			line = line[:n-1]
		}
		if f.command == nil {
			if len(line) > 0 { // blank lines between frames are heart-beats
				f.command = line
			}
			continue
		}
		if len(line) == 0 {
			break
		}
		if v, ok := header(line, "ack:"); ok && f.ack == nil {
			f.ack = v
		} else if v, ok := header(line, "receipt-id:"); ok {
			f.receipt = v
		} else if v, ok := header(line, "message:"); ok {
			f.message = v
		} else if v, ok := header(line, "content-length:"); ok && size < 0 {
			n, err := strconv.ParseUint(string(v), 10, 31)
			if err != nil {
				return 0, errMalformedSTOMP
			}
			size = int(n)
		}
	}
	if size < 0 {
		size = bytes.IndexByte(b[at:], 0)
	}
	if size < 0 || at+size >= len(b) {
		return 0, nil
	}
	if b[at+size] != 0 {
		return 0, errMalformedSTOMP
	}
	f.head, f.body = b[:at], b[at:at+size]
	return at + size + 1, nil
}

func header(line []byte, name string) ([]byte, bool) {
	if len(line) < len(name) || string(line[:len(name)]) != name {
		return nil, false
	}
	return line[len(name):], true
}

// get returns the value of a header, still escaped.
func (f *stompFrame) get(name string) string {
	_, rest, _ := bytes.Cut(f.head, []byte("\n"+name+":"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(value)
}

// read waits for the next frame. An ERROR frame is an error.
func (f *stompFrame) read(c *conn) error {
	for {
		n, err := f.parse(c.unread())
		if n > 0 {
			c.r += n
			break
		}
		if err == nil {
			err = c.fill()
		}
		if err != nil {
			return err
		}
	}
	if string(f.command) == "ERROR" {
		return fmt.Errorf("broker sent ERROR: %s: %.200s", f.message, f.body)
	}
	return nil
}

func (stomp) next(c *conn) (event, []byte, error) {
	var f stompFrame
	if err := f.read(c); err != nil {
		return other, nil, err
	}
	switch string(f.command) {
	case "MESSAGE":
		if f.ack != nil && c.clientAcks { // the id goes back still escaped
			c.out = append(append(append(c.out, "ACK\nid:"...), f.ack...), "\n\n\x00"...)
		}
		return message, f.body, nil
	case "RECEIPT":
		if string(f.receipt) == stompSubReceipt {
			return subscribed, nil, nil
		}
		return confirmed, nil, nil
	case "CONNECTED":
		return connected, nil, nil
	}
	return other, nil, nil
}
