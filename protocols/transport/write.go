package transport

import "time"

// This file is the output. Any goroutine appends to Conn.out, and Flush tries to send that without blocking.
// What the socket does not take at once is left to a writer goroutine, which lasts only until the output is empty.

const (
	// Messages are refused once maxOutput bytes are waiting. Only maxBlockedOutput is let in while
	// the socket is blocked, because a thousand subscribers may have stopped reading at once.
	maxOutput        = 256 << 10
	maxBlockedOutput = 16 << 10
	// After a write that took slowWriteTime, the limit starts at maxBlockedOutput, and doubles with each quicker write.
	slowWriteTime  = 500 * time.Millisecond
	slowWriteShift = 4

	// maxReplyBytes stops the reader of a peer that sends requests and takes no replies.
	maxReplyBytes = 4 << 20
)

// LongBody is the length from which a body is given to EndWithBody and not copied, since a thousand subscribers may be sent it at once.
const LongBody = 128 << 10

// CopiedSize returns what a body adds to the size that is given to Begin.
func CopiedSize(body []byte) int {
	if len(body) >= LongBody {
		return 0
	}
	return len(body)
}

// OnRoom sets a function that the writer goroutine calls when there is room again, after Begin has found none.
func (c *Conn) OnRoom(resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onRoom = resume
}

// Begin locks the output for one message of about size bytes. The caller appends the message
// to the result, and passes that to End. If there is no room, Begin returns nil and holds no lock.
func (c *Conn) Begin(size int) []byte {
	c.mu.Lock()
	if c.out != nil {
		waiting := len(c.out.b) + len(c.out.body)
		if waiting+size <= min(cap(c.out.b), maxBlockedOutput) {
			return c.out.b
		}
		if c.out.body != nil || waiting > 0 && waiting+size > c.outputLimit() {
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

// End takes the output back from the caller of Begin, and unlocks it.
func (c *Conn) End(out []byte) {
	c.out.b = out
	c.mu.Unlock()
}

// EndWithBody is End for a message whose head is in out, and that goes on with a body and a trailer.
// The body is sent from where it is, and must never change.
func (c *Conn) EndWithBody(out, body []byte, trailer string) {
	defer c.mu.Unlock()
	c.out.b = out
	if c.IsWebSocket() {
		// A WebSocket needs each message in one piece.
		c.grow(len(body) + len(trailer))
		c.out.b = append(c.out.b, body...)
	} else {
		c.out.body, c.out.bodyAt = body, len(out)
	}
	c.grow(len(trailer))
	c.out.b = append(c.out.b, trailer...)
}

// outputLimit returns how many bytes may wait before Begin refuses a message. The caller holds c.mu.
func (c *Conn) outputLimit() int {
	if c.blocked || c.socket.bottom().blocked.Load() {
		return maxBlockedOutput
	}
	return maxOutput >> c.limitShift
}

// grow gives the output capacity for size more bytes, and returns it. The caller holds c.mu.
func (c *Conn) grow(size int) []byte {
	if c.out == nil {
		c.out = newBuffer(max(size, min(c.lastBatchSize, c.outputLimit())))
		return c.out.b
	}
	waiting := len(c.out.b)
	if waiting+size > cap(c.out.b) {
		c.out = c.out.resized(0, max(waiting+size, min(2*waiting, waiting+maxOutput)))
	}
	return c.out.b
}

// Reply buffers bytes that must be sent however much is waiting. Flush sends them.
func (c *Conn) Reply(b []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replyBytes += c.appendUnlimited(b)
}

// appendUnlimited buffers b whatever the output's limit, unless the connection is broken. The caller holds c.mu.
func (c *Conn) appendUnlimited(b []byte) (buffered int) {
	if c.broken {
		return 0
	}
	c.grow(len(b))
	c.out.b = append(c.out.b, b...)
	return len(b)
}

// Buffered returns the length of the output that waits to be sent.
func (c *Conn) Buffered() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out == nil {
		return 0
	}
	return len(c.out.b)
}

// awaitReplyRoom holds the reader back while the peer has too many replies left to take.
func (c *Conn) awaitReplyRoom() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.replyBytes > maxReplyBytes && c.Interrupted() == nil {
		c.awaitProgress()
	}
}

// Tell sends bytes that answer no request. Unlike replies, they never stop the
// reader. If the peer stops taking them, the connection is interrupted with reason instead.
func (c *Conn) Tell(b []byte, reason error) {
	c.mu.Lock()
	c.appendUnlimited(b)
	c.mu.Unlock()
	c.Flush()
	c.InterruptIfStalled(reason)
}

// Beat sends the heartbeat b, unless other bytes are on their way already.
func (c *Conn) Beat(b []byte) {
	c.mu.Lock()
	busy := c.writing
	c.mu.Unlock()
	if !busy {
		c.Reply(b)
		c.Flush()
	}
}

// Flush sends what is buffered. It never blocks: what the socket does not take at once is left to the writer goroutine.
func (c *Conn) Flush() {
	c.mu.Lock()
	if c.writing || c.out == nil {
		c.mu.Unlock()
		return
	}
	c.writing = true
	batch := c.takeOutput()
	c.mu.Unlock()

	batch = c.framed(batch)
	if !c.writesRaw() || batch.body != nil {
		go c.writeLoop(batch, 0)
		return
	}
	sent := c.socket.bottom().tryWrite(batch.b)
	if sent < len(batch.b) {
		// The rest may be held for a long time, so it moves to a smaller buffer if it fits one.
		rest := len(batch.b) - sent
		if rest <= cap(batch.b)/2 {
			batch = batch.resized(sent, rest)
			sent = 0
		}
		go c.writeLoop(batch, sent)
		return
	}
	batch.free()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limitShift = max(c.limitShift-1, 0)
	if c.out != nil || c.wantsRoom {
		go c.writeLoop(nil, 0)
		return
	}
	c.writing = false
	c.signalProgress()
}

// framed returns a batch, which may be nil, as it is to be written to the socket.
func (c *Conn) framed(batch *buffer) *buffer {
	if c.webSocket == nil || batch == nil {
		return batch
	}
	return c.webSocket.encode(batch)
}

// writesRaw reports whether the output can be written without blocking. TLS cannot take up a write that was cut short.
func (c *Conn) writesRaw() bool { return c.raw.tcp != nil && !c.socket.isEncrypted }

// takeOutput empties the output, and returns what it held, or nil. The caller holds c.mu.
func (c *Conn) takeOutput() *buffer {
	batch := c.out
	if batch != nil {
		c.lastBatchSize = min(len(batch.b), maxOutput)
	}
	c.out, c.replyBytes = nil, 0
	return batch
}

// discardOutput drops the output that is waiting, and all that comes later. The caller holds c.mu.
func (c *Conn) discardOutput() {
	c.broken, c.wantsRoom = true, false
	c.takeOutput().free()
}

// writeLoop is the writer goroutine. It sends a batch, which may be nil, from an offset on.
// Then it sends whatever else has come and calls onRoom, until there is nothing left to do.
func (c *Conn) writeLoop(batch *buffer, sent int) {
	for {
		var err error
		began := clock()
		if batch != nil {
			err = c.sendBatch(batch, sent)
			batch.free()
		}

		c.mu.Lock()
		if time.Duration(clock()-began) > slowWriteTime {
			c.limitShift = slowWriteShift
		} else if batch != nil {
			c.limitShift = max(c.limitShift-1, 0)
		}
		c.blocked = false
		if err != nil {
			c.discardOutput() // The reader still goes on to the end of what the peer has sent.
		}
		batch, sent = c.takeOutput(), 0
		var resume func()
		if c.wantsRoom {
			resume = c.onRoom
		}
		c.wantsRoom = false
		hasWork := batch != nil || resume != nil
		c.writing = hasWork
		c.signalProgress()
		c.mu.Unlock()

		if !hasWork {
			return
		}
		if resume != nil {
			resume()
		}
		batch = c.framed(batch)
	}
}

// sendBatch blocks until the socket has taken a batch, of which it has the first sent bytes already.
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

// send blocks until the socket has taken b[sent:]. It tries without blocking first, to learn whether the socket is full.
func (c *Conn) send(b []byte, sent int) error {
	if c.writesRaw() {
		if sent == 0 {
			sent = c.socket.bottom().tryWrite(b)
		}
		if sent == len(b) {
			return nil
		}
		c.mu.Lock()
		c.blocked = true
		c.mu.Unlock()
	}
	_, err := c.socket.Write(b[sent:])
	return err
}
