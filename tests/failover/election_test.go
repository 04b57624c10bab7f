//go:build databases && unix

package failover_test

import (
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestStandbyAnswersOnlyHealthChecks(t *testing.T) {
	onEachPair(t, longLease, func(t *testing.T, p *pair) {
		wantStatus(t, p.active, "/readyz", http.StatusOK)
		// The test has the port of each other listener, so a member that tried to open one would end.
		listen := []string{"http://127.0.0.1:0"}
		for _, scheme := range []string{"stomp", "mqtt", "ws", "bridge"} {
			taken, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer taken.Close()
			listen = append(listen, scheme+"://"+taken.Addr().String())
		}
		third := gatewaytest.Join(t, settings("dc", longLease), "--store", p.database.URL, "--listen", strings.Join(listen, ","))
		gatewaytest.Until(t, "it to stand by", func() bool { return strings.Contains(third.Log(), "standing by") })
		wantStatus(t, third, "/healthz", http.StatusOK)
		for _, path := range []string{"/readyz", "/api/v1/destinations", "/api/v1/bridges"} {
			wantStatus(t, third, path, http.StatusServiceUnavailable)
		}
		third.Stop()
	})
}

func TestRollingRestartHandsOverWithoutTheLease(t *testing.T) {
	onEachPair(t, longLease, func(t *testing.T, p *pair) {
		for _, body := range numbers(0, 2) {
			p.active.STOMP().Send("/queue/jobs", body)
			p.active.Stop()
			p.takeOver()
			p.standby.Start()
			p.settle()
			wantStatus(t, p.standby, "/readyz", http.StatusServiceUnavailable)
		}
		drain(p.active, "/queue/jobs", numbers(0, 2)...)
	})
}

func TestFrozenMemberConfirmsNothingWhenItWakes(t *testing.T) {
	onEachPair(t, shortLease, func(t *testing.T, p *pair) {
		stale := p.active.STOMP()
		stale.Send("/queue/jobs", "before")
		p.active.Signal(syscall.SIGSTOP)
		p.takeOver()
		stale.Post("SEND", "to the deposed", "destination:/queue/jobs", "receipt:r")
		p.active.STOMP().Send("/queue/jobs", "after")
		p.standby.Signal(syscall.SIGCONT)
		wantNoReceipt(t, stale)
		p.settle()
		p.failOver()
		drain(p.active, "/queue/jobs", "before", "after")
	})
}

func TestCommitHeldUpByAPartitionIsFencedOut(t *testing.T) {
	onEachPair(t, shortLease, func(t *testing.T, p *pair) {
		stale, proxy := p.active.STOMP(), p.proxies[p.active]
		stale.Send("/queue/jobs", "before")
		proxy.Blackhole()
		stale.Post("SEND", "held up", "destination:/queue/jobs", "receipt:r")
		wantNoReceipt(t, stale)
		p.takeOver()
		wantStatus(t, p.standby, "/readyz", http.StatusServiceUnavailable)
		proxy.Restore()
		p.settle()
		p.failOver()
		drain(p.active, "/queue/jobs", "before")
	})
}

func TestCommitWithALostAnswerIsNeitherConfirmedNorRepeated(t *testing.T) {
	onEachPair(t, longLease, func(t *testing.T, p *pair) {
		producer, proxy := p.active.STOMP(), p.proxies[p.active]
		producer.Send("/queue/jobs", "before") // prepares the statements, so that the next commit is one round trip
		proxy.HoldReplies()
		producer.Post("SEND", "unknown", "destination:/queue/jobs", "receipt:r")
		gatewaytest.Until(t, "the database's answer", proxy.Holding)
		proxy.Cut()
		wantNoReceipt(t, producer)
		p.takeOver()
		proxy.Restore()
		p.settle()
		c := p.active.STOMP()
		c.Send("/queue/jobs", marker)
		c.Subscribe("s", "/queue/jobs").Expect("before")
		if c.Message().Body != marker {
			c.Expect(marker)
		}
	})
}

func TestGroupComesBackAfterItsDatabaseCrashes(t *testing.T) {
	onEachServer(t, func(t *testing.T, shared *databasetest.Server) {
		server := databasetest.New(t, shared.Kind)
		p := startPair(t, server, settings("dc", shortLease))
		producer := p.active.STOMP()
		producer.SendAll("/queue/jobs", numbers(0, 100))
		server.Kill()
		// The member may have closed the connection already.
		_, _ = producer.Conn.Write([]byte(producer.Encode("SEND", "unconfirmed", "destination:/queue/jobs", "receipt:r")))
		wantNoReceipt(t, producer)
		for m := range p.proxies {
			gatewaytest.Until(t, "the member to wait", func() bool { return strings.Contains(m.Log(), "waiting for the database") })
			wantStatus(t, m, "/healthz", http.StatusOK)
			wantStatus(t, m, "/readyz", http.StatusServiceUnavailable)
			wantLog(t, m)
		}
		server.Restart(t)
		p.settle()
		drain(p.active, "/queue/jobs", numbers(0, 100)...)
	})
}
