//go:build databases && unix

package failover_test

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestClientsWaitOutATableLock(t *testing.T) {
	onEachPair(t, shortLease, func(t *testing.T, p *pair) {
		producer := p.active.STOMP()
		dump := p.database.LockTables(t)
		producer.Post("SEND", "during the dump", "destination:/queue/jobs", "receipt:r")
		gatewaytest.Until(t, "the lock to outlast the lease", func() bool { return p.database.LockWaits(t, 4) > 0 })
		dump.Close()
		if f, _ := producer.Poll(gatewaytest.Timeout); f.Command != "RECEIPT" {
			t.Fatalf("got %s, want the receipt", f)
		}
		drain(p.active, "/queue/jobs", "during the dump")
		if strings.Contains(p.active.Log(), "closed every client") {
			t.Error("the active member was deposed")
		}
	})
}

func TestMemberStopsDespiteATableLock(t *testing.T) {
	onEachPair(t, shortLease, func(t *testing.T, p *pair) {
		producer := p.active.STOMP()
		producer.Send("/queue/jobs", "before")
		dump := p.database.LockTables(t)
		producer.Post("SEND", "unconfirmed", "destination:/queue/other", "receipt:r")
		gatewaytest.Until(t, "the writer to wait", func() bool { return p.database.LockWaits(t, 1) > 0 })
		p.active.Stop()
		wantNoReceipt(t, producer)
		dump.Close()
		p.takeOver()
		drain(p.active, "/queue/jobs", "before")
	})
}
