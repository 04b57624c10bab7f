package transport

import "time"

// A timeout ends a connection that does not log in, and afterwards one that falls silent.
// The two share a timer, because that is a large part of what an idle connection costs. Conn.mu guards it.
type timeout struct {
	timer  *time.Timer
	length time.Duration // is 0 while the timer is stopped
	// lateLogin makes the reason for ending a connection that has not logged in. It is nil afterwards.
	lateLogin func(time.Duration) error
}

// AwaitLogin interrupts the connection unless LoggedIn is called within the given time. reason makes the error from that time.
// SetIdleTimeout shares the timer, so a call of it also ends the wait for the login.
func (c *Conn) AwaitLogin(within time.Duration, reason func(time.Duration) error) {
	c.setTimeout(within, reason)
}

// LoggedIn ends the wait of AwaitLogin.
func (c *Conn) LoggedIn() { c.setTimeout(0, nil) }

// SetIdleTimeout interrupts the connection once its reader has waited that long
// for the peer. Time that the reader spends on the gateway's side does not count.
func (c *Conn) SetIdleTimeout(length time.Duration) { c.setTimeout(length, nil) }

func (c *Conn) setTimeout(length time.Duration, lateLogin func(time.Duration) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &c.timeout
	t.length, t.lateLogin = length, lateLogin
	switch {
	case length == 0:
		t.stop()
	case t.timer == nil:
		t.timer = time.AfterFunc(length, c.checkTimeout)
	default:
		t.timer.Reset(length)
	}
}

func (t *timeout) stop() {
	t.length, t.lateLogin = 0, nil
	if t.timer != nil {
		t.timer.Stop()
	}
}

func (c *Conn) checkTimeout() {
	if reason := c.timedOut(); reason != nil {
		c.Interrupt(reason)
	}
}

// timedOut returns why the connection is to end. If it is not, timedOut sets the timer for the time that is left.
func (c *Conn) timedOut() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &c.timeout
	if t.length == 0 {
		return nil
	}
	if t.lateLogin != nil {
		return t.lateLogin(t.length)
	}
	left := t.length
	since := c.waitingSince.Load()
	if since != 0 {
		left -= time.Duration(clock() - since)
	}
	if left <= 0 {
		return ErrIdle
	}
	t.timer.Reset(left)
	return nil
}

// InterruptIfStalled watches the output that is waiting now, and interrupts the connection if the peer stops taking it.
func (c *Conn) InterruptIfStalled(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stallTimer != nil || c.broken {
		return
	}
	sent := c.socket.bytesSent()
	c.stallTimer = time.AfterFunc(stallTimeout, func() {
		c.mu.Lock()
		writing := c.writing
		c.stallTimer = nil
		c.mu.Unlock()
		if !writing {
			return
		}
		if c.socket.bytesSent() == sent {
			c.Interrupt(reason)
		} else {
			c.InterruptIfStalled(reason)
		}
	})
}
