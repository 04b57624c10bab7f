package core

import (
	"testing"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/name"
)

// A oneGrantAuthority grants every user one filter.
type oneGrantAuthority struct{ granted name.Name }

func (*oneGrantAuthority) Authenticate(c access.Credentials) (*access.Principal, error) {
	return &access.Principal{User: c.User}, nil
}

func (*oneGrantAuthority) HasGone(*access.Principal) bool { return false }

func (a *oneGrantAuthority) ACL(*access.Principal, string) (*access.ACL, error) {
	granted := []name.Name{a.granted}
	return &access.ACL{Own: []*access.RuleSet{access.Compile("the user", access.Rules{Publish: granted, Subscribe: granted})}}, nil
}

func TestDeliveriesAreCheckedOneByOneOnlyWhileASubscriptionIsOutsideTheGrants(t *testing.T) {
	authority, cfg := &oneGrantAuthority{granted: name.Parse("/topic/>")}, testConfig()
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
			send(r.t, producer, "/topic/b", count, persistent(nil))
			send(r.t, producer, "/topic/a", count, persistent(nil))
			delivered := len(in.consume(r.t))
			checked := in.client.recipient.ChecksACL.Load()
			if delivered != step.delivered || checked != step.checked {
				r.t.Errorf("%d deliveries with checks %t, want %+v", delivered, checked, step)
			}
		}
	})
}
