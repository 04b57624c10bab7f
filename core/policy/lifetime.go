package policy

import (
	"cmp"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

// A Lifetime is what the policies say about the expiry of a destination's messages. The zero Lifetime changes nothing.
type Lifetime struct {
	// Both are in milliseconds, and 0 means for ever.
	usual, longest int64
}

// Expiry returns when a message expires that is published now, and whose sender has asked for some time. 0 means never.
func (l Lifetime) Expiry(asked, now int64) int64 {
	switch {
	case asked == 0 && l.usual != 0:
		return now + l.usual
	case asked != 0 && l.longest != 0:
		return min(asked, now+l.longest)
	}
	return asked
}

// Lifetime returns the lifetime of the messages that are sent to a destination.
func (s *Set) Lifetime(n name.Name) Lifetime {
	if len(s.expiring) == 0 {
		return Lifetime{}
	}
	// The gateway publishes a value under $SYS only when that changes, so a policy for all topics must not make it vanish.
	if n.Kind == name.Topic && strings.HasPrefix(n.Path, "$SYS/") {
		return s.lifetimeAmong(func(p *Policy) bool { return p.Match.Covers(n) && p.covers(n) })
	}
	return s.lifetimeAmong(func(p *Policy) bool { return p.covers(n) })
}

// DeadLetterLifetime returns the lifetime of the dead letters that go to a queue. Only the policies that match
// nothing but dead-letter queues count, since one for all queues must not delete what an operator has yet to see.
func (s *Set) DeadLetterLifetime(n name.Name) Lifetime {
	return s.lifetimeAmong(func(p *Policy) bool { return p.covers(n) && s.IsDeadLetterQueue(p.Match) })
}

func (s *Set) lifetimeAmong(applies func(*Policy) bool) Lifetime {
	var setDefault, setMax *time.Duration
	for i := range s.expiring {
		p := &s.expiring[i]
		if applies(p) {
			setDefault, setMax = cmp.Or(p.DefaultTTL, setDefault), cmp.Or(p.MaxTTL, setMax)
		}
	}
	longest := valueOr(setMax, 0)
	usual := valueOr(setDefault, longest)
	if longest != 0 {
		usual = min(usual, longest)
	}
	return Lifetime{usual.Milliseconds(), longest.Milliseconds()}
}
