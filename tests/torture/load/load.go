//go:build torture && linux

// Package load keeps STOMP, MQTT and JMS clients at work while gateways come and go, and records all that they see in a history.
package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/history"
)

// A Load is a set of clients. Add them all, then call Subscribe and Produce.
type Load struct {
	History history.History
	// Lull holds the bulk back, since a store reclaims its space in quiet moments.
	Lull atomic.Bool

	t                    testing.TB
	seed                 uint64
	producers, consumers crew
	delaying             []Site // where messages are delayed
}

// A crew is clients that start and stop together.
type crew struct {
	clients []*client
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// New returns a load that ends with the test.
func New(t testing.TB, seed uint64) *Load {
	l := &Load{t: t, seed: seed}
	l.consumers.ctx, l.consumers.cancel = context.WithCancel(context.Background())
	l.producers.ctx, l.producers.cancel = context.WithCancel(l.consumers.ctx)
	t.Cleanup(l.Stop)
	return l
}

func (l *Load) add(to *crew, name string, site Site, work func(*attempt)) *client {
	random := rand.New(rand.NewPCG(l.seed, uint64(len(l.clients())+1)))
	c := &client{load: l, name: name, site: site, work: work, wanted: to.ctx, random: random}
	to.clients = append(to.clients, c)
	return c
}

func (l *Load) clients() []*client {
	return append(append([]*client{}, l.producers.clients...), l.consumers.clients...)
}

func (c *crew) start() {
	for _, client := range c.clients {
		c.running.Go(client.run)
	}
}

// Subscribe starts the consumers, and waits until their subscriptions are confirmed.
func (l *Load) Subscribe() {
	l.t.Helper()
	l.consumers.start()
	l.await("the subscriptions", l.consumers.clients, func(c *client) bool { return c.subscribed.Load() })
}

// Produce starts the producers.
func (l *Load) Produce() { l.producers.start() }

// AwaitProgress waits until every client has got some more work done.
func (l *Load) AwaitProgress() {
	l.t.Helper()
	const steps = 2 // the first may have been under way
	goals := map[*client]int64{}
	for _, c := range l.clients() {
		goals[c] = c.steps.Load() + steps
	}
	l.await("every client to get on", l.clients(), func(c *client) bool { return c.mayIdle || c.steps.Load() >= goals[c] })
}

func (l *Load) await(what string, clients []*client, done func(*client) bool) {
	l.t.Helper()
	var behind []string
	defer func() {
		if len(behind) > 0 {
			l.t.Logf("these clients were waited for:\n%s", strings.Join(behind, "\n"))
		}
	}()
	gatewaytest.Until(l.t, what, func() bool {
		behind = nil
		for _, c := range clients {
			if !done(c) {
				behind = append(behind, c.String())
			}
		}
		return len(behind) == 0
	})
}

// Failures describes each client that has ever lost or been refused a connection.
func (l *Load) Failures() (failures []string) {
	for _, c := range l.clients() {
		if c.failure.Load() != nil {
			failures = append(failures, c.String())
		}
	}
	return failures
}

// Drain stops the producers, waits until the consumers have emptied the sites, and stops them too.
func (l *Load) Drain(sites ...Site) {
	l.t.Helper()
	l.producers.cancel()
	l.producers.running.Wait()
	for _, site := range l.delaying {
		l.awaitDelayed(site)
	}
	// A message can slip from a site that is yet to be asked to one that has been, but only once for each hop.
	emptyLooks := 0
	gatewaytest.Until(l.t, "the backlogs to be consumed", func() bool {
		emptyLooks++
		for _, site := range sites {
			if backlog, err := site.Metric("trestle_backlog_messages"); err != nil || backlog > 0 {
				emptyLooks = 0
			}
		}
		return emptyLooks > len(sites)
	})
	l.Stop()
	l.History.Drain()
}

// Stop closes every connection.
func (l *Load) Stop() {
	l.consumers.cancel()
	l.producers.running.Wait()
	l.consumers.running.Wait()
}

func (l *Load) draining() bool { return l.producers.ctx.Err() != nil }

// A Target is a destination, as MQTT spells it for MQTT producers and as STOMP does for others, and the queues that are to get what is sent there.
// A queue has the name that its consumer was given.
type Target struct {
	Destination string
	Queues      []string
	// Headers returns those of a STOMP producer's next message. It is nil for none.
	Headers func(*rand.Rand) []string
}

// To makes a Target.
func To(destination string, queues ...string) Target {
	return Target{Destination: destination, Queues: queues}
}

func (t Target) headers(random *rand.Rand, headers ...string) []string {
	headers = append(headers, "destination:"+t.Destination)
	if t.Headers != nil {
		headers = append(headers, t.Headers(random)...)
	}
	return headers
}

func (c *client) String() string {
	if failure := c.failure.Load(); failure != nil {
		return fmt.Sprintf("%s, whose last failure was: %s", c.name, *failure)
	}
	return c.name
}
