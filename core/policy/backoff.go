package policy

import (
	"cmp"
	"math"
	"time"
)

// A Backoff is what the policies say about the delays between redeliveries. A nil field is not set, and a nil Backoff sets none.
type Backoff struct {
	first, longest *time.Duration
	multiplier     *float64
}

// under returns b with the keys that a more specific policy sets.
func (b *Backoff) under(p *Policy) *Backoff {
	if p.RedeliveryDelay == nil && p.MaxRedeliveryDelay == nil && p.RedeliveryMultiplier == nil {
		return b
	}
	wider := valueOr(b, Backoff{})
	// A wider policy's longest delay must not cut short the first delay that this one asks for.
	if p.RedeliveryDelay != nil && wider.longest != nil {
		wider.longest = new(max(*wider.longest, *p.RedeliveryDelay))
	}
	return &Backoff{cmp.Or(p.RedeliveryDelay, wider.first), cmp.Or(p.MaxRedeliveryDelay, wider.longest), cmp.Or(p.RedeliveryMultiplier, wider.multiplier)}
}

// SetsDelay reports whether a policy sets the first delay.
func (b *Backoff) SetsDelay() bool { return b != nil && b.first != nil }

// Delay returns how long a message waits after some number of nacks. first and longest hold where no policy says otherwise.
func (b *Backoff) Delay(nacks int, first, longest time.Duration) time.Duration {
	set := valueOr(b, Backoff{})
	if set.first != nil {
		first, longest = *set.first, max(longest, *set.first)
	}
	longest = valueOr(set.longest, longest)
	if first == 0 {
		return 0
	}
	delay := float64(first) * math.Pow(valueOr(set.multiplier, 2), float64(nacks-1))
	return time.Duration(min(delay, float64(longest)))
}
