// Package striped has a read-write lock whose busiest readers do not slow each other down.
package striped

import "sync"

const (
	stripes       = 8
	cacheLineSize = 64
)

// An RWMutex is a sync.RWMutex with several more counts of readers. Cores that all add to one count
// spend much of their time passing its cache line around. The zero RWMutex is unlocked.
type RWMutex struct {
	sync.RWMutex
	stripes [stripes]struct {
		_ [cacheLineSize]byte
		sync.RWMutex
	}
}

// Stripe returns a lock whose RLock is as good as m's. Readers that give different numbers mostly get different ones.
func (m *RWMutex) Stripe(number uint64) *sync.RWMutex { return &m.stripes[number%stripes].RWMutex }

// Lock locks m for writing.
func (m *RWMutex) Lock() {
	m.RWMutex.Lock()
	for i := range m.stripes {
		m.stripes[i].Lock()
	}
}

// Unlock undoes Lock.
func (m *RWMutex) Unlock() {
	for i := range m.stripes {
		m.stripes[i].Unlock()
	}
	m.RWMutex.Unlock()
}
