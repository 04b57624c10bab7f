package transport

import "sync"

// corked joins the library's writes, of which there is one for each message.
type corked struct {
	*socket
	early []byte // input that came with the handshake

	mu      sync.Mutex
	pending *buffer // nil unless corked
}

func (c *corked) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.socket.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}

func (c *corked) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = newBuffer(maxReadSize)
}

func (c *corked) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if buf := c.pending; buf != nil {
		if len(buf.b)+len(p) > cap(buf.b) {
			if err := c.sendPending(); err != nil {
				return 0, err
			}
		}
		if len(p) <= cap(buf.b) {
			buf.b = append(buf.b, p...)
			return len(p), nil
		}
	}
	return c.socket.Write(p)
}

func (c *corked) sendPending() error {
	_, err := c.socket.Write(c.pending.b)
	c.pending.b = c.pending.b[:0]
	return err
}

func (c *corked) uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.sendPending()
	c.pending.free()
	c.pending = nil
	return err
}
