// Package redial keeps a connection to one of some peers up. Every kind of bridge dials through it.
//
// It promises that a connection which has worked is dialled again at once, that failures are tried again
// with a growing delay, and that a failure which repeats is logged once.
package redial

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const (
	minDelay = 50 * time.Millisecond
	// MaxDelay is the longest wait between two rounds of the peers.
	MaxDelay = 5 * time.Second
	// A connection that has been up for stableTime is dialled again at once when it ends.
	stableTime = time.Second
)

// Options say what a Loop dials.
type Options struct {
	// Bridge names the loop in the log.
	Bridge string
	Log    zerolog.Logger
	// Peers are tried in turn.
	Peers []string
	// Serve runs one connection to its end, which comes when ctx ends at the latest. upFor is 0 if the connection has not come up.
	Serve func(ctx context.Context, peer string) (upFor time.Duration, reason string)
	// IsDeposed reports whether another member of a failover group has taken over. A dial would then end that member's connection.
	IsDeposed func() bool
}

// A Loop keeps one bridge connected.
type Loop struct {
	opts     Options
	nextPeer int
	failure  atomic.Pointer[string]

	stopped context.Context
	stop    context.CancelCauseFunc
	done    chan struct{}
}

// New returns a Loop that ends when ctx does.
func New(ctx context.Context, opts Options) *Loop {
	l := &Loop{opts: opts, done: make(chan struct{})}
	l.stopped, l.stop = context.WithCancelCause(ctx)
	return l
}

// Stop ends the connection for a reason, and waits until Run has returned.
func (l *Loop) Stop(reason error) {
	l.stop(reason)
	<-l.done
}

// Failure returns why the last round of the peers has ended, or that the first is under way.
func (l *Loop) Failure() string {
	if reason := l.failure.Load(); reason != nil {
		return *reason
	}
	return "it is being dialled"
}

// Run dials again and again, until the Loop is stopped.
func (l *Loop) Run() {
	defer close(l.done)
	var delay time.Duration
	var logged string
	for {
		upFor, reason := l.tryPeers()
		if l.isOver() {
			return
		}
		l.failure.Store(&reason)
		if upFor > 0 {
			logged = ""
		} else if reason != logged {
			logged = reason
			l.opts.Log.Warn().Str("bridge", l.opts.Bridge).Str("reason", reason).Msg("cannot open a link, and will keep trying")
		}
		if upFor >= stableTime {
			delay = 0
			continue
		}
		delay = min(max(delay*3/2, minDelay), MaxDelay)
		if upFor > 0 { // a link that was up a moment ago is likely to be back soon
			delay = min(delay, stableTime/2)
		}
		select {
		case <-l.stopped.Done():
			return
		case <-time.After(delay - rand.N(delay/4)):
		}
	}
}

func (l *Loop) isOver() bool { return l.stopped.Err() != nil || l.opts.IsDeposed() }

// tryPeers dials each peer in turn, until a connection has come up and ended again. upFor is 0 if none has come up.
func (l *Loop) tryPeers() (upFor time.Duration, reason string) {
	peers := l.opts.Peers
	var failures []string
	for i := 0; i < len(peers) && !l.isOver(); i++ {
		peer := peers[l.nextPeer]
		l.nextPeer = (l.nextPeer + 1) % len(peers)
		upFor, reason = l.opts.Serve(l.stopped, peer)
		if upFor > 0 {
			return upFor, peer + ": " + reason
		}
		failures = append(failures, peer+": "+reason)
	}
	return 0, strings.Join(failures, "; ")
}

// Describe returns an error's text without socket addresses, which differ between two tries that have failed for one reason.
func Describe(err error) string {
	if detail, ok := errors.AsType[*net.OpError](err); ok {
		return strings.Replace(err.Error(), detail.Error(), detail.Err.Error(), 1)
	}
	return err.Error()
}
