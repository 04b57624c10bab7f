//go:build torture && linux

package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	redialDelay = 10 * time.Millisecond
	// A producer pauses for up to maxPause between bursts, so that several runs can share two cores.
	maxPause = 80 * time.Millisecond
	maxBurst = 12
)

// A client does its work again each time that it fails, for as long as it is wanted.
type client struct {
	load    *Load
	name    string
	site    Site
	work    func(*attempt)
	wanted  context.Context
	random  *rand.Rand
	mayIdle bool

	next       atomic.Int64 // the number of a producer's next message
	steps      atomic.Int64
	subscribed atomic.Bool
	failure    atomic.Pointer[string]
}

func (c *client) run() {
	for c.pause(redialDelay) {
		var running sync.WaitGroup
		running.Go(func() {
			a := &attempt{TB: c.load.t, client: c}
			defer a.close()
			c.work(a)
		})
		running.Wait()
	}
}

// pause reports whether the client is still wanted after it.
func (c *client) pause(d time.Duration) bool {
	select {
	case <-c.wanted.Done():
	case <-time.After(d):
	}
	return c.wanted.Err() == nil
}

// nextBurst paces a producer, and returns how many messages it is to send, or 0 if it is to stop.
func (c *client) nextBurst() int {
	if !c.pause(time.Duration(c.random.Int64N(int64(maxPause)))) {
		return 0
	}
	return 1 + c.random.IntN(maxBurst)
}

// An attempt is one go at a client's work. It stands in for the test before gatewaytest's
// clients, so that a broken connection ends the attempt where it would have failed the test.
type attempt struct {
	testing.TB
	*client
	cleanups []func()
}

func (a *attempt) Helper() {}

func (a *attempt) Cleanup(cleanup func()) { a.cleanups = append(a.cleanups, cleanup) }

func (a *attempt) Fatalf(format string, args ...any) {
	if a.load.consumers.ctx.Err() == nil {
		failure := fmt.Sprintf(format, args...)
		a.failure.Store(&failure)
	}
	runtime.Goexit()
}

func (a *attempt) close() {
	for _, cleanup := range a.cleanups {
		cleanup()
	}
}

func (a *attempt) dial(scheme string) net.Conn {
	address := a.site(scheme)
	for ; address == ""; address = a.site(scheme) {
		if !a.pause(redialDelay) {
			runtime.Goexit()
		}
	}
	conn, err := net.DialTimeout("tcp", address, gatewaytest.Timeout)
	if err != nil {
		a.Fatalf("%v", err)
	}
	stop := context.AfterFunc(a.load.consumers.ctx, func() { conn.Close() })
	a.Cleanup(func() { stop() })
	return conn
}

func (a *attempt) stomp(headers ...string) *gatewaytest.STOMP {
	return gatewaytest.NewSTOMP(a, a.dial("stomp")).Connect(headers...)
}

func (a *attempt) mqtt(version gatewaytest.MQTTVersion, hello gatewaytest.Hello) *gatewaytest.MQTT {
	return gatewaytest.NewMQTT(a, a.dial("mqtt"), version).Connect(hello)
}
