//go:build linux

package main

import (
	"bytes"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

const batchBytes = 64 << 10

// A publisher sends numbered messages as far as its limits allow.
type publisher struct {
	template
	// limit is the total number of messages to send.
	limit uint64
	// window and inflight are the maximum numbers of unconfirmed and of undelivered messages. Zero means no limit.
	window   uint64
	inflight uint64
	// backlog is the number of undelivered messages that do not count against inflight.
	backlog  uint64
	interval time.Duration
	flows    []*flow

	sent      atomic.Uint64
	confirmed atomic.Uint64
	stopped   atomic.Bool
	wake      chan struct{}
}

func (p *publisher) wakeUp() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *publisher) stop() {
	p.stopped.Store(true)
	p.wakeUp()
}

// credit is the number of messages that may be sent now.
func (p *publisher) credit(sent uint64) uint64 {
	n := p.limit - sent
	if p.window > 0 {
		n = min(n, p.confirmed.Load()+p.window-sent)
	}
	if p.inflight > 0 {
		for _, f := range p.flows {
			free := f.progress.Load() + p.backlog + p.inflight - sent
			if free < p.inflight/4 { // wait for room for a batch worth a write
				return 0
			}
			n = min(n, free)
		}
	}
	return n
}

func (p *publisher) publish(c *conn) error {
	size := len(p.frame)
	perBatch := max(1, batchBytes/size)
	batch := bytes.Repeat(p.frame, perBatch)
	if p.interval > 0 {
		sharpenSleep()
	}
	start := now()
	for seq := uint64(0); seq < p.limit && !p.stopped.Load(); {
		n := min(p.credit(seq), uint64(perBatch))
		if n == 0 {
			<-p.wake
			continue
		}
		if p.interval > 0 {
			sleepUntil(start + time.Duration(seq)*p.interval)
			n = min(n, uint64((now()-start)/p.interval)+1-seq)
		}
		for i := range int(n) {
			f := batch[i*size:]
			le.PutUint64(f[p.bodyAt+seqAt:], seq)
			if p.interval > 0 {
				// The stamp has the scheduled time and not the actual one, so that a stall counts against every
				// message that it delayed.
				le.PutUint64(f[p.bodyAt+dueAt:], uint64(start+time.Duration(seq)*p.interval))
			}
			if p.patch != nil {
				p.patch(f, seq)
			}
			seq++
		}
		p.sent.Store(seq)
		if err := c.send(batch[:int(n)*size]); err != nil {
			return err
		}
	}
	return nil
}

// readConfirms counts PUBACKs or RECEIPTs until the connection ends.
func (p *publisher) readConfirms(proto protocol, c *conn) error {
	c.socket.beforeRead = p.wakeUp
	for {
		if _, err := await(proto, c, confirmed); err != nil {
			return err
		}
		p.confirmed.Add(1)
	}
}

// sharpenSleep pins the goroutine to a thread that has no timer slack.
func sharpenSleep() {
	runtime.LockOSThread()
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, 1, 0)
}

// sleepUntil avoids time.Sleep, which can round up to a millisecond.
func sleepUntil(t time.Duration) {
	for d := t - now(); d > 0; d = t - now() {
		ts := syscall.NsecToTimespec(int64(d))
		_ = syscall.Nanosleep(&ts, nil) // if a signal cuts it short, the loop sleeps again
	}
}
