package transport

import "time"

const (
	// Messages are refused once this much output is waiting. Little is let in while the
	// socket is blocked, because a thousand subscribers may have stopped reading at once.
	flowingLimit = 256 << 10
	blockedLimit = 16 << 10
	// After a write this slow, the limit starts at blockedLimit and doubles with each quicker one.
	slowWrite = 500 * time.Millisecond
	slowShift = 4
	// LongBody is the length from which a body is given to EndWithBody. A thousand subscribers may be sent it at once.
	LongBody = 128 << 10

	// replyLimit stops the reader of a peer that sends requests and takes no replies.
	replyLimit = 4 << 20
)

// OnRoom sets what is called, from a goroutine of the connection's own, when there is room again after Begin found none.
func (c *Conn) OnRoom(resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onRoom = resume
}

// Begin locks the output for one message of about size bytes, and returns it
// to append to and pass to End. If there is no room, it returns nil and holds no lock.
func (c *Conn) Begin(size int) []byte {
	c.mu.Lock()
	if c.out != nil {
		n := len(c.out.b) + len(c.out.body)
		if n+size <= min(cap(c.out.b), blockedLimit) {
			return c.out.b
		}
		if c.out.body != nil || n > 0 && n+size > c.outputLimit() {
			c.wantsRoom = true
			c.mu.Unlock()
			return nil
		}
	} else if c.broken {
		c.mu.Unlock()
		return nil
	}
	return c.grow(size)
}

// outputLimit needs c.mu.
func (c *Conn) outputLimit() int {
	if c.blocked || c.socket.bottom().blocked.Load() {
		return blockedLimit
	}
	return flowingLimit >> c.slowness
}

// End takes the output back from Begin.
func (c *Conn) End(out []byte) {
	c.out.b = out
	c.mu.Unlock()
}

// CopiedSize returns what a body adds to the size that is given to Begin.
func CopiedSize(body []byte) int {
	if len(body) >= LongBody {
		return 0
	}
	return len(body)
}

// EndWithBody is End for a message whose head is in out, and that goes on with a body and a trailer.
// The body is sent from where it is, and must never change.
func (c *Conn) EndWithBody(out, body []byte, trailer string) {
	defer c.mu.Unlock()
	c.out.b = out
	if c.stream == stream(c.socket) {
		c.out.body, c.out.bodyAt = body, len(out)
	} else { // a WebSocket needs each message in one piece
		c.out.b = append(c.grow(len(body)+len(trailer)), body...)
	}
	c.out.b = append(c.grow(len(trailer)), trailer...)
}

func (c *Conn) grow(size int) []byte {
	if c.out == nil {
		c.out = newBuffer(max(size, min(c.lastSize, c.outputLimit())))
	} else if n := len(c.out.b); n+size > cap(c.out.b) {
		c.out = c.out.resized(0, max(n+size, min(2*n, n+flowingLimit)))
	}
	return c.out.b
}

// Reply buffers bytes that must be sent however much is waiting. Flush sends them.
func (c *Conn) Reply(b []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replyBytes += c.force(b)
}

// force buffers b whatever the limit, unless the connection is broken. The caller holds c.mu.
func (c *Conn) force(b []byte) (buffered int) {
	if c.broken {
		return 0
	}
	out := append(c.grow(len(b)), b...)
	c.out.b = out
	return len(b)
}

// Tell is Reply for bytes that answer no request, so that they never stop the reader.
// A peer that stops taking them is interrupted for this reason instead.
func (c *Conn) Tell(b []byte, reason error) {
	c.mu.Lock()
	c.force(b)
	c.mu.Unlock()
	c.Flush()
	c.InterruptIfStalled(reason)
}

// Beat sends b, unless other bytes are on their way already.
func (c *Conn) Beat(b []byte) {
	c.mu.Lock()
	busy := c.writing
	c.mu.Unlock()
	if !busy {
		c.Reply(b)
		c.Flush()
	}
}

// Flush sends what is buffered, and never blocks: what the socket does not take at once is left to a goroutine.
func (c *Conn) Flush() {
	c.mu.Lock()
	if c.writing || c.out == nil {
		c.mu.Unlock()
		return
	}
	c.writing = true
	batch := c.takeOutput()
	c.mu.Unlock()

	if c.raw == nil || batch.body != nil {
		go c.drain(batch, 0)
		return
	}
	if sent := c.raw.write(batch.b); sent < len(batch.b) {
		if rest := len(batch.b) - sent; rest <= cap(batch.b)/2 { // it may be held for long
			batch, sent = batch.resized(sent, rest), 0
		}
		go c.drain(batch, sent)
		return
	}
	batch.free()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.slowness = max(c.slowness-1, 0); c.out != nil || c.wantsRoom {
		go c.drain(nil, 0)
	} else {
		c.writing = false
		c.signalProgress()
	}
}

func (c *Conn) takeOutput() *buffer {
	batch := c.out
	if batch != nil {
		c.lastSize = min(len(batch.b), flowingLimit)
	}
	c.out, c.replyBytes = nil, 0
	return batch
}

// drain sends a batch from an offset on, and then whatever else comes, until nothing is left.
func (c *Conn) drain(batch *buffer, sent int) {
	for {
		var err error
		began := clock()
		if batch != nil {
			err = c.sendBatch(batch, sent)
			batch.free()
		}
		c.mu.Lock()
		if time.Duration(clock()-began) > slowWrite {
			c.slowness = slowShift
		} else if batch != nil {
			c.slowness = max(c.slowness-1, 0)
		}
		if c.blocked = false; err != nil {
			c.breakOff() // the reader goes on to the end of what the peer had sent
		}
		batch, sent = c.takeOutput(), 0
		resume := c.onRoom
		if !c.wantsRoom {
			resume = nil
		}
		c.wantsRoom, c.writing = false, batch != nil || resume != nil
		done := !c.writing
		c.signalProgress()
		c.mu.Unlock()
		if done {
			return
		}
		if resume != nil {
			resume()
		}
	}
}

func (c *Conn) sendBatch(batch *buffer, sent int) error {
	if batch.body == nil {
		return c.send(batch.b, sent)
	}
	for _, piece := range [...][]byte{batch.b[:batch.bodyAt], batch.body, batch.b[batch.bodyAt:]} {
		if len(piece) == 0 {
			continue
		}
		if err := c.send(piece, 0); err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) send(b []byte, sent int) error {
	if c.raw != nil {
		if sent == 0 {
			sent = c.raw.write(b)
		}
		if sent == len(b) {
			return nil
		}
		c.mu.Lock()
		c.blocked = true
		c.mu.Unlock()
	}
	_, err := c.stream.Write(b[sent:])
	return err
}

// breakOff discards all output from now on. The caller holds c.mu.
func (c *Conn) breakOff() {
	c.broken, c.wantsRoom = true, false
	c.takeOutput().free()
}

func (c *Conn) awaitReplies() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.replyBytes > replyLimit && c.Interrupted() == nil {
		c.awaitProgress()
	}
}

// awaitProgress and signalProgress need c.mu, as a condition variable would.
func (c *Conn) awaitProgress() {
	if c.progress == nil {
		c.progress = make(chan struct{})
	}
	progress := c.progress
	c.mu.Unlock()
	<-progress
	c.mu.Lock()
}

func (c *Conn) signalProgress() {
	if c.progress != nil {
		close(c.progress)
		c.progress = nil
	}
}
