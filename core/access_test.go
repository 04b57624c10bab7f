package core

import (
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/core/name"
)

// A countingAuthority grants every user one filter, and counts the checks of it.
type countingAuthority struct {
	granted name.Name
	checks  atomic.Int64
}

func (*countingAuthority) Authenticate(c Credentials) (string, error) { return c.User, nil }

func (a *countingAuthority) Access(_, _ string) (*Access, error) {
	granted := a.granted
	return &Access{CanPublish: granted.Covers, CanSubscribe: func(n name.Name) bool {
		a.checks.Add(1)
		return granted.Covers(n)
	}}, nil
}

func TestDeliveriesAreCheckedOneByOneOnlyWhileASubscriptionIsOutsideTheGrants(t *testing.T) {
	authority, opts := &countingAuthority{granted: name.Parse("/topic/>")}, testOptions()
	opts.Authority = authority
	inBubble(t, opts, func(r *rig) {
		const count = 20
		producer := r.connect()
		in, s := r.openSession("device", opts.SessionExpiry, count)
		must(r.t, in.client.Login(Identity{ID: "device"}, Credentials{User: "user"}))
		must(r.t, s.Subscribe(atLeastOnce("/topic/*"), ReplayNever))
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
			if checks := authority.checks.Load(); delivered != step.delivered || (checks > 0) != step.checked {
				r.t.Errorf("%d deliveries took %d checks, want %+v", delivered, checks, step)
			}
		}
	})
}
