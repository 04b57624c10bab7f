//go:build databases && unix

package failover_test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// Each of these benchmarks is one measurement, so run them with -benchtime 1x.

// A fault strikes the active member, and is repaired once that is the standby.
type fault struct {
	name           string
	strike, repair func(*pair, *member)
}

var faults = []fault{
	{"kill", func(_ *pair, m *member) { m.Kill() }, func(_ *pair, m *member) { m.Start() }},
	{"freeze", func(_ *pair, m *member) { m.Signal(syscall.SIGSTOP) }, func(_ *pair, m *member) { m.Signal(syscall.SIGCONT) }},
	{"partition", func(p *pair, m *member) { p.proxies[m].Blackhole() }, func(p *pair, m *member) { p.proxies[m].Restore() }},
}

// BenchmarkTakeover reports the longest of three times from a fault until the other member has confirmed one message and delivered one.
func BenchmarkTakeover(b *testing.B) {
	for _, server := range servers {
		for _, stored := range []int{10, 1_000_000} {
			b.Run(fmt.Sprint(server.Kind, "/", stored), func(b *testing.B) {
				p := startPair(b, server, `name = "dc"`)
				if err := p.active.STOMP().Flood("/queue/stored", stored, 1024); err != nil {
					b.Fatal(err)
				}
				for b.Loop() {
					for _, f := range faults {
						b.ReportMetric(max(timeTakeover(p, f), timeTakeover(p, f), timeTakeover(p, f)).Seconds(), "s-"+f.name)
					}
				}
			})
		}
	}
}

func timeTakeover(p *pair, f fault) time.Duration {
	began := time.Now()
	f.strike(p, p.active)
	p.takeOver()
	c := p.active.STOMP()
	c.Send("/queue/stored", "new")
	c.Subscribe("s", "/queue/stored", individual, "activemq.prefetchSize:1").Message()
	took := time.Since(began)
	c.Close()
	f.repair(p, p.standby)
	p.settle()
	return took
}

// A load sends numbered messages to every member that believes itself active, and never one twice.
type load struct {
	next atomic.Int64

	mu        sync.Mutex
	confirmed map[int64]bool
	// struck has the members under a fault. forbidden is what was sent to one after the other had taken over.
	struck    map[*member]bool
	forbidden map[int64]bool
}

func (l *load) locked(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *load) confirmations() (count int) {
	l.locked(func() { count = len(l.confirmed) })
	return count
}

func (l *load) run(ctx context.Context, b *testing.B, m *member) {
	for tick := time.Tick(5 * time.Millisecond); ctx.Err() == nil; <-tick {
		if address := m.Listening("stomp"); address != "" {
			if conn, err := net.Dial("tcp", address); err == nil {
				l.send(ctx, m, gatewaytest.NewSTOMP(b, conn))
			}
		}
	}
}

// send goes on without waiting for receipts, so that a deposed member wakes to new messages.
func (l *load) send(ctx context.Context, m *member, c *gatewaytest.STOMP) {
	var reading sync.WaitGroup
	defer reading.Wait()
	defer c.Close()
	reading.Go(func() {
		for f, err := c.Poll(gatewaytest.Timeout); err == nil; f, err = c.Poll(gatewaytest.Timeout) {
			if n, err := strconv.ParseInt(f.Get("receipt-id"), 10, 64); err == nil && f.Command == "RECEIPT" {
				l.locked(func() { l.confirmed[n] = true })
			}
		}
	})
	_, err := fmt.Fprint(c.Conn, "CONNECT\naccept-version:1.2\n\n\x00")
	deposed := false
	for tick := time.Tick(time.Millisecond); err == nil && ctx.Err() == nil; <-tick {
		n := l.next.Add(1)
		l.locked(func() {
			deposed = deposed || l.struck[m]
			if deposed {
				l.forbidden[n] = true
			}
		})
		_, err = fmt.Fprintf(c.Conn, "SEND\ndestination:/queue/jobs\nreceipt:%d\n\n%[1]d\x00", n)
	}
}

// BenchmarkFailoversUnderLoad fails if a confirmed message is lost, one is stored twice, or a deposed member has stored one.
func BenchmarkFailoversUnderLoad(b *testing.B) {
	const failovers = 200
	for _, server := range servers {
		b.Run(server.Kind.String(), func(b *testing.B) {
			for b.Loop() {
				p := startPair(b, server, settings("dc", time.Second))
				l := &load{confirmed: map[int64]bool{}, struck: map[*member]bool{}, forbidden: map[int64]bool{}}
				ctx, stop := context.WithCancel(b.Context())
				var sending sync.WaitGroup
				for m := range p.proxies {
					sending.Go(func() { l.run(ctx, b, m) })
				}
				for i := range failovers {
					l.endure(b, p, faults[i%len(faults)])
				}
				stop()
				sending.Wait()
				p.failOver() // so that the audit reads the database
				l.audit(b, p.active)
			}
		})
	}
}

func (l *load) endure(b *testing.B, p *pair, f fault) {
	before := l.confirmations()
	gatewaytest.Until(b, "confirmations", func() bool { return l.confirmations() > before+50 })
	p.settle()
	victim := p.active
	f.strike(p, victim)
	p.takeOver()
	l.locked(func() { l.struck[victim] = true })
	before = l.confirmations()
	gatewaytest.Until(b, "confirmations after the takeover", func() bool { return l.confirmations() > before+20 })
	l.locked(func() { l.struck[victim] = false })
	f.repair(p, victim)
	p.settle()
}

func (l *load) audit(b *testing.B, m *member) {
	c, missing, seen := m.STOMP(), maps.Clone(l.confirmed), map[int64]bool{}
	c.Send("/queue/jobs", marker)
	c.Subscribe("s", "/queue/jobs")
	for body := c.Message().Body; body != marker; body = c.Message().Body {
		n, _ := strconv.ParseInt(body, 10, 64)
		if seen[n] || l.forbidden[n] {
			b.Fatalf("message %d is stored twice (%t), or by a deposed member (%t)", n, seen[n], l.forbidden[n])
		}
		seen[n] = true
		delete(missing, n)
	}
	if len(missing) > 0 {
		b.Fatalf("%d confirmed messages are lost, the first of them %d", len(missing), slices.Min(slices.Collect(maps.Keys(missing))))
	}
	b.ReportMetric(float64(len(l.confirmed)), "confirmed")
	b.ReportMetric(float64(len(seen)-len(l.confirmed)), "stored-unconfirmed")
	b.ReportMetric(float64(len(l.forbidden)), "sent-to-deposed")
}
