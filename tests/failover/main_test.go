//go:build databases && unix

// Package failover_test checks groups of real processes that share a real database.
package failover_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

type member = gatewaytest.Member

const (
	// No test outlasts longLease, so a takeover under it did not wait for the lease.
	longLease  = time.Hour
	shortLease = 3 * time.Second

	individual = "ack:client-individual"
	// A marker is sent behind what must not arrive.
	marker = "marker"
	mqtt5  = gatewaytest.MQTT5
)

var (
	numbers = gatewaytest.Numbers
	servers []*databasetest.Server
)

func TestMain(m *testing.M) {
	defer gatewaytest.RemoveBinary()
	for _, kind := range databasetest.Kinds {
		server, err := databasetest.Start(kind)
		if err != nil {
			panic(err)
		}
		defer server.Close()
		servers = append(servers, server)
	}
	// The tests mostly wait for leases, so more run at once than there are cores, unless the command line says.
	_ = flag.Set("test.parallel", "6")
	m.Run()
}

func onEachServer(t *testing.T, test func(*testing.T, *databasetest.Server)) {
	t.Parallel()
	for _, server := range servers {
		t.Run(server.Kind.String(), func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

// A pair is a group of two, in which each member reaches the database through a proxy of its own.
type pair struct {
	active, standby *member
	database        *databasetest.Database
	proxies         map[*member]*databasetest.Proxy
	t               testing.TB
}

func settings(name string, lease time.Duration) string {
	return fmt.Sprintf("name = %q\nstorage.lease = %q\n", name, lease)
}

// startPair starts both members at once, on an empty database.
func startPair(t testing.TB, server *databasetest.Server, toml string) *pair {
	t.Helper()
	p := &pair{database: server.NewDatabase(t), proxies: map[*member]*databasetest.Proxy{}, t: t}
	for _, m := range []**member{&p.active, &p.standby} {
		proxy, url := p.database.Proxy(t)
		proxy.Blackhole()
		*m = gatewaytest.Join(t, toml, "--store", url)
		p.proxies[*m] = proxy
	}
	p.eachProxy((*databasetest.Proxy).Restore)
	p.settle()
	return p
}

func onEachPair(t *testing.T, lease time.Duration, test func(*testing.T, *pair)) {
	onEachServer(t, func(t *testing.T, server *databasetest.Server) { test(t, startPair(t, server, settings("dc", lease))) })
}

func (p *pair) eachProxy(change func(*databasetest.Proxy)) {
	for _, proxy := range p.proxies {
		change(proxy)
	}
}

// settle waits until one member is active and the other has seen that.
func (p *pair) settle() {
	p.t.Helper()
	gatewaytest.Until(p.t, "one active member and one standby", func() bool {
		if p.standby.Active() {
			p.active, p.standby = p.standby, p.active
		}
		log := p.standby.Log()
		return p.active.Active() && !p.standby.Active() && strings.LastIndex(log, `"standing by"`) > strings.LastIndex(log, `"ready"`)
	})
}

// takeOver waits until the standby is active, and swaps the two.
func (p *pair) takeOver() {
	p.t.Helper()
	gatewaytest.Until(p.t, "the standby to take over", p.standby.Active)
	p.active, p.standby = p.standby, p.active
}

// failOver kills the active member, and brings it back as the standby.
func (p *pair) failOver() {
	p.t.Helper()
	p.active.Kill()
	p.takeOver()
	p.standby.Start()
	p.settle()
}

// drain requires a queue to hold just these bodies.
func drain(m *member, queue string, bodies ...string) {
	c := m.STOMP()
	c.Send(queue, marker)
	c.Subscribe("drain", queue).ExpectAll(append(slices.Clip(bodies), marker)...)
	c.Disconnect()
}

// wantNoReceipt requires a connection to end without one.
func wantNoReceipt(t *testing.T, c *gatewaytest.STOMP) {
	t.Helper()
	if f, _ := c.Poll(gatewaytest.Timeout); f.Command != "" && f.Command != "ERROR" {
		t.Fatalf("got %s, want the connection closed", f)
	}
	c.AwaitClose()
}

func wantStatus(t *testing.T, m *member, path string, want int) {
	t.Helper()
	if status, body := m.Get(path); status != want || strings.Contains(body, databasetest.Password) {
		t.Errorf("%s answered %d with %q, want %d and no password", path, status, body, want)
	}
}

func wantLog(t *testing.T, m *member, texts ...string) {
	t.Helper()
	log := m.Log()
	for _, text := range texts {
		if !strings.Contains(log, text) {
			t.Errorf("the log lacks %q", text)
		}
	}
	if strings.Contains(log, databasetest.Password) {
		t.Error("the log shows the password")
	}
}
