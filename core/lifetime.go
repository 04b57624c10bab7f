package core

import (
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/policy"
)

// withLifetime returns a new message with the expiry that its destination's policies give it. That may be a copy, which is valid
// until the next call: the caller's own may go to other destinations too, or be published again after a wait.
func (w *Writer) withLifetime(r *route, m *message.Message) *message.Message {
	if r.lifetime == (policy.Lifetime{}) {
		return m
	}
	return w.copyWithLifetime(r, m)
}

// copyWithLifetime is a function of its own so that withLifetime, which every message calls, is inlined.
func (w *Writer) copyWithLifetime(r *route, m *message.Message) *message.Message {
	if isClearing(m) {
		return m
	}
	s := w.scratch()
	s.expiring = *m
	s.expiring.Expires = r.lifetime.Expiry(m.Expires, s.Now)
	return &s.expiring
}

// isClearing reports whether a message clears a retained value. No policy gives it a lifetime,
// since a clearing that expired on its way to another gateway would leave the old value there.
func isClearing(m *message.Message) bool { return m.Retain && len(m.Body) == 0 }
