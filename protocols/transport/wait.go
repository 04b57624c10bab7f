package transport

import (
	"errors"
	"time"
)

// ErrRetry is what a Handler returns when its next frame must wait for something other than input.
// It is given that frame again after Wake, followed by whatever has been read ahead meanwhile.
var ErrRetry = errors.New("the next frame has to wait")

const (
	// hangupCheck is how often a waiting connection asks the kernel whether its peer has gone, which no read may reach.
	hangupCheck = time.Second
	// readAheadLimit is how much more is read while a frame waits. Past it, the peer is left to wait too.
	readAheadLimit = 256 << 10
)

// Wake has the frame that waits handled again. It may be called from any goroutine, and does not block.
func (c *Conn) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.woken = true
	c.signalProgress()
}

// HasHungUp reports whether the peer was found to have gone while a frame waited. What it sent before is still handled.
func (c *Conn) HasHungUp() bool { return c.in.hungUp }

// A sideRead is a read in a goroutine of its own, since not every stream survives a deadline.
type sideRead struct {
	done chan struct{}
	buf  [16 << 10]byte
	n    int
	err  error
}

// readAhead waits for a Wake, more input or the peer's end, and returns what has not been consumed.
// The time does not count as the peer's silence.
func (c *Conn) readAhead() ([]byte, error) {
	c.awaitReplies()
	in := &c.in
	var arrived chan struct{}
	if in.ahead < readAheadLimit {
		arrived = c.startSideRead()
	}
	check := time.NewTimer(hangupCheck)
	defer check.Stop()
	for changed := c.untilWoken(); changed != nil; changed = c.untilWoken() {
		select {
		case <-changed:
			continue
		case <-check.C:
			in.hungUp = in.hungUp || c.socket.hasHungUp()
		case <-arrived:
			c.addSideRead()
		}
		break
	}
	return in.unread(), c.Interrupted()
}

// untilWoken returns a channel to wait on before asking again, or nil if the wait is over.
func (c *Conn) untilWoken() chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.woken || c.Interrupted() != nil {
		c.woken = false
		return nil
	}
	if c.progress == nil {
		c.progress = make(chan struct{})
	}
	return c.progress
}

// startSideRead returns a channel that is closed when the side read is done. One may be under way already.
func (c *Conn) startSideRead() chan struct{} {
	if c.in.side == nil {
		side := &sideRead{done: make(chan struct{})}
		c.in.side = side
		go func() {
			defer close(side.done)
			side.n, side.err = c.stream.Read(side.buf[:])
		}()
	}
	return c.in.side.done
}

func (c *Conn) addSideRead() {
	in := &c.in
	if in.side.n == 0 {
		in.ahead, in.hungUp = readAheadLimit, true // the frames that came before the error still count
		return
	}
	in.ahead += in.side.n
	_ = c.finishSideRead() // it has no error, since it has bytes
}

// stopSideRead leaves the stream with one reader again.
func (c *Conn) stopSideRead() {
	if side := c.in.side; side != nil {
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		<-side.done
	}
}

// finishSideRead waits for the side read, and adds its bytes to the input.
func (c *Conn) finishSideRead() error {
	in, side := &c.in, c.in.side
	<-side.done
	if in.side = nil; side.n == 0 {
		return side.err
	}
	in.add(copy(in.room(4*side.n), side.buf[:side.n]))
	return nil
}
