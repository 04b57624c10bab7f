package core

import (
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/name"
)

// A countingAuthority grants every user one filter, and counts the checks of it.
type countingAuthority struct {
	granted name.Name
	checks  atomic.Int64
}

func (*countingAuthority) Authenticate(c access.Credentials) (string, error) { return c.User, nil }

func (a *countingAuthority) ACL(_, _ string) (*access.ACL, error) {
	granted := a.granted
	return &access.ACL{CanPublish: granted.Covers, CanSubscribe: func(n name.Name) bool {
		a.checks.Add(1)
		return granted.Covers(n)
	}}, nil
}

func TestDeliveriesAreCheckedOneByOneOnlyWhileASubscriptionIsOutsideTheGrants(t *testing.T) {
	authority, cfg := &countingAuthority{granted: name.Parse("/topic/>")}, testConfig()
	cfg.Authority = authority
	inBubble(t, cfg, func(r *rig) {
		const count = 20
		producer := r.connect()
		in, s := r.openSession("device", cfg.SessionExpiry, count)
		must(r.t, in.client.Login(Identity{ID: "device"}, access.Credentials{User: "user"}))
		must(r.t, s.Subscribe(atLeastOnce("/topic/*"), SendNoRetained))
		must(r.t, in.client.Sync())
		for _, step := range []struct {
			granted   string
			delivered int
			checked   bool
		}{{"/topic/>", 2 * count, false}, {"/topic/a", count, true}, {"/topic/>", 2 * count, false}} {
			authority.granted = name.Parse(step.granted)
			r.Reauthorise()
			authority.checks.Store(0)
			send(r.t, producer, "/topic/b", count, persistent(nil))
			send(r.t, producer, "/topic/a", count, persistent(nil))
			delivered := len(in.consume(r.t))
			checks := authority.checks.Load()
			if delivered != step.delivered || (checks > 0) != step.checked {
				r.t.Errorf("%d deliveries took %d checks, want %+v", delivered, checks, step)
			}
		}
	})
}
