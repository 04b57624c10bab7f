// Package striped has a read-write lock whose busiest readers do not slow each other down.
package striped

import "sync"

const (
	stripes       = 8
	cacheLineSize = 64
)

// An RWMutex is a sync.RWMutex with extra locks for readers, called stripes, each on its own cache line. Cores that all
// update one reader count would contend for its cache line. A writer locks every stripe. The zero RWMutex is unlocked.
type RWMutex struct {
	sync.RWMutex
	stripes [stripes]struct {
		_ [cacheLineSize]byte
		sync.RWMutex
	}
}

// Stripe returns one of m's stripes, for reading only: its RLock excludes writers as m.RLock does.
// Readers that pass different numbers mostly get different stripes.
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
