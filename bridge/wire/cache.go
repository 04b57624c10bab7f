package wire

import (
	"bytes"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

const (
	// maxCacheBytes bounds, roughly, the memory of one EnvelopeCache.
	maxCacheBytes = 4 << 20
	// maxEnvelopesOfDest bounds the list that a lookup searches.
	maxEnvelopesOfDest = 16
)

// An EnvelopeCache remembers what was worked out for a destination and an encoded envelope. Messages
// come in runs, so most lookups cost one comparison. The zero EnvelopeCache is empty and ready for use.
type EnvelopeCache[V any] struct {
	last   *cacheEntry[V]
	byDest map[name.Name][]*cacheEntry[V]
	bytes  int
}

type cacheEntry[V any] struct {
	dest     name.Name
	envelope []byte
	value    V
}

// Get returns the value for a destination and an envelope. If it has none, it calls build, which may keep its arguments.
func (c *EnvelopeCache[V]) Get(dest name.Name, envelope []byte, build func(name.Name, []byte) (V, error)) (V, error) {
	if c.last != nil && c.last.dest == dest && bytes.Equal(c.last.envelope, envelope) {
		return c.last.value, nil
	}
	for _, e := range c.byDest[dest] {
		if bytes.Equal(e.envelope, envelope) {
			c.last = e
			return e.value, nil
		}
	}
	dest.Path = strings.Clone(dest.Path)
	envelope = bytes.Clone(envelope)
	value, err := build(dest, envelope)
	if err == nil {
		c.add(&cacheEntry[V]{dest, envelope, value})
	}
	return value, err
}

func (c *EnvelopeCache[V]) add(e *cacheEntry[V]) {
	c.bytes += 512 + len(e.dest.Path) + 4*len(e.envelope)
	if c.byDest == nil || c.bytes > maxCacheBytes {
		c.byDest, c.bytes = map[name.Name][]*cacheEntry[V]{}, 0
	}
	others := c.byDest[e.dest]
	if len(others) >= maxEnvelopesOfDest {
		others = others[1:]
	}
	c.byDest[e.dest] = append(others, e)
	c.last = e
}
