package foreign

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// Where one route takes a topic out and another brings it in, the peer may send the bridge's own messages back.
// This file recognises those. The other direction needs nothing: what a bridge publishes never enters its own outbound queue.

// echoHeader has the client id of the bridge that has sent a message.
const echoHeader = "trestleBridge"

// An echo that has not come after one or two echoLifetimes is no longer expected.
const echoLifetime = 30 * time.Second

// markForEcho readies a message for the peer, if that would send it back. It returns the fingerprint that it has noted, or 0.
func (s *sender) markForEcho(m *message.Message) (fingerprint uint64) {
	if s.terms.Echo == NoEcho || m.Dest.Kind != name.Topic {
		return 0
	}
	if _, route := s.link.bridge.toLocal(m.Dest); route == nil {
		return 0
	}
	if s.terms.Echo == EchoByContent {
		return s.link.echoes.expect(m)
	}
	m.Headers = m.Headers.Without(isEchoHeader).AddText(echoHeader, s.link.bridge.ClientID)
	return 0
}

func isEchoHeader(h message.Header) bool { return message.View(h.Key) == echoHeader }

// isEcho reports whether a message from the peer is one that the bridge has sent there.
func (r *receiver) isEcho(m *message.Message) bool {
	switch r.terms.Echo {
	case EchoByHeader:
		return m.Dest.Kind == name.Topic && string(m.Headers.Get(echoHeader)) == r.link.bridge.ClientID
	case EchoByContent:
		return r.link.echoes.take(fingerprintOf(m))
	default:
		return false
	}
}

var fingerprintSeed = maphash.MakeSeed()

// fingerprintOf never returns 0.
func fingerprintOf(m *message.Message) uint64 {
	var h maphash.Hash
	h.SetSeed(fingerprintSeed)
	_, _ = h.WriteString(m.Dest.Path) // a hash never fails
	_ = h.WriteByte(0)
	_, _ = h.Write(m.Body)
	return h.Sum64() | 1
}

// echoes counts the echoes that are expected, by their fingerprints. If somebody else sends an
// equal message meanwhile, that is taken for the echo and the echo for that, so the count still comes out right.
type echoes struct {
	mu            sync.Mutex
	recent, older map[uint64]int
	since         time.Time // is when recent was begun
}

func (e *echoes) expect(m *message.Message) (fingerprint uint64) {
	fingerprint = fingerprintOf(m)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.expire()
	e.recent[fingerprint]++
	return fingerprint
}

// take reports whether an echo is expected, and expects one fewer.
func (e *echoes) take(fingerprint uint64) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.expire()
	for _, counts := range [...]map[uint64]int{e.older, e.recent} {
		switch counts[fingerprint] {
		case 0:
			continue
		case 1:
			delete(counts, fingerprint)
		default:
			counts[fingerprint]--
		}
		return true
	}
	return false
}

// resume is told of a new connection. A session keeps its echoes through an outage, so that time does not count.
func (e *echoes) resume(isNewSession bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.since = time.Now()
	if isNewSession || e.recent == nil {
		e.older, e.recent = nil, map[uint64]int{}
	}
}

// expire needs e.mu.
func (e *echoes) expire() {
	age := time.Since(e.since)
	if age < echoLifetime {
		return
	}
	e.older, e.recent, e.since = e.recent, map[uint64]int{}, time.Now()
	if age >= 2*echoLifetime {
		e.older = nil
	}
}
