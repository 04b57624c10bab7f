//go:build databases && unix

package failover_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

type status struct {
	Role     string
	Failover struct {
		State, Error string
		Member       string `json:"active_member"`
		Console      string `json:"active_console"`
	}
	Troubles []struct{ Kind string }
}

func statusOf(t *testing.T, m *member) (s status) {
	t.Helper()
	_, body := m.Get("/api/v1/status")
	if err := json.Unmarshal([]byte(body), &s); err != nil {
		t.Fatalf("the status is %q: %v", body, err)
	}
	return s
}

func awaitState(t *testing.T, m *member, state string) (s status) {
	t.Helper()
	gatewaytest.Until(t, "the state "+state, func() bool {
		s = statusOf(t, m)
		return s.Failover.State == state
	})
	return s
}

func wantActive(t *testing.T, s status, m *member) {
	t.Helper()
	if !strings.HasSuffix(s.Failover.Member, fmt.Sprintf("(process %d)", m.PID())) || s.Failover.Console != "http://"+m.Addr("http") || len(s.Troubles) > 0 {
		t.Errorf("got %+v, want process %d at %s and no alert", s, m.PID(), m.Addr("http"))
	}
}

func TestAStandbySaysWhoIsActiveOrThatItCannotTell(t *testing.T) {
	onEachPair(t, longLease, func(t *testing.T, p *pair) {
		wantActive(t, awaitState(t, p.active, "active"), p.active)
		proxy := p.proxies[p.standby]
		for _, fault := range []func(){proxy.Cut, proxy.Blackhole} {
			wantActive(t, awaitState(t, p.standby, "standing_by"), p.active)
			wantStatus(t, p.standby, "/readyz", http.StatusServiceUnavailable)
			wantStatus(t, p.standby, "/readyz?standby=true", http.StatusOK)
			wantStatus(t, p.active, "/readyz?standby=true", http.StatusOK)

			fault()
			s := awaitState(t, p.standby, "database_unreachable")
			if s.Failover.Error == "" || s.Failover.Member != "" || len(s.Troubles) != 1 || s.Troubles[0].Kind != "database_unreachable" {
				t.Errorf("got %+v, want an error, its alert and no member", s)
			}
			wantStatus(t, p.standby, "/api/v1/status", http.StatusOK)
			wantStatus(t, p.standby, "/readyz?standby=true", http.StatusServiceUnavailable)
			proxy.Restore()
		}
		p.failOver()
		wantActive(t, awaitState(t, p.standby, "standing_by"), p.active)
	})
}

func TestAThawedMemberNeverSaysThatItIsActive(t *testing.T) {
	onEachPair(t, shortLease, func(t *testing.T, p *pair) {
		p.active.Freeze()
		p.takeOver()
		p.standby.Thaw()
		s := statusOf(t, p.standby)
		if s.Role != "standby" || s.Failover.State == "active" {
			t.Errorf("its first answer is %+v", s)
		}
		wantActive(t, awaitState(t, p.standby, "standing_by"), p.active)
	})
}
