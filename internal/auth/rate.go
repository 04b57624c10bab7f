package auth

import (
	"maps"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// minRateSweep is the size below which a rateTable is not worth sweeping.
const minRateSweep = 1024

// A rateTable has a token bucket for each user who has a publish rate, which all that user's connections share.
// A full bucket is as good as a new one, so those are dropped, and users who have gone leave nothing behind.
type rateTable struct {
	mu      sync.Mutex
	buckets map[rateKey]*bucket
	sweepAt int // is the size at which it is next swept
}

type rateKey struct {
	account   string
	perSecond int
}

type bucket struct {
	*rate.Limiter
	isDropped atomic.Bool
}

// A rateLimiter is one connection's way to its user's bucket.
type rateLimiter struct {
	table  *rateTable
	key    rateKey
	bucket atomic.Pointer[bucket]
}

func (t *rateTable) limiter(account string, perSecond int) *rateLimiter {
	return &rateLimiter{table: t, key: rateKey{account, perSecond}}
}

// allow counts one message, or reports that the rate is used up.
func (l *rateLimiter) allow() bool {
	b := l.bucket.Load()
	if b == nil || b.isDropped.Load() {
		b = l.table.bucketFor(l.key)
		l.bucket.Store(b)
	}
	return b.Allow()
}

func (t *rateTable) bucketFor(key rateKey) *bucket {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b := t.buckets[key]; b != nil {
		return b
	}
	if t.buckets == nil {
		t.buckets = map[rateKey]*bucket{}
	}
	if len(t.buckets) >= t.sweepAt {
		maps.DeleteFunc(t.buckets, func(_ rateKey, b *bucket) bool {
			b.isDropped.Store(b.Tokens() >= float64(b.Burst()))
			return b.isDropped.Load()
		})
		t.sweepAt = max(2*len(t.buckets), minRateSweep)
	}
	b := &bucket{Limiter: rate.NewLimiter(rate.Limit(key.perSecond), key.perSecond)}
	t.buckets[key] = b
	return b
}
