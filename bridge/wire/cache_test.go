package wire

import (
	"errors"
	"strconv"
	"testing"
	"unsafe"

	"github.com/trestle-mq/trestle/core/name"
)

// A countingCache numbers the values that it builds from 1.
type countingCache struct {
	EnvelopeCache[int]
	built int
}

func (c *countingCache) get(dest name.Name, envelope string) int {
	value, _ := c.Get(dest, []byte(envelope), func(name.Name, []byte) (int, error) {
		c.built++
		return c.built, nil
	})
	return value
}

func TestCacheBuildsOnceForEachDestinationAndEnvelope(t *testing.T) {
	var c countingCache
	for range 2 {
		for i, key := range [][2]string{{"/topic/a", "x"}, {"/topic/a", "y"}, {"/topic/b", "y"}, {"/queue/b", "y"}} {
			for range 2 {
				if got := c.get(name.Parse(key[0]), key[1]); got != i+1 {
					t.Errorf("%v has value %d, want %d", key, got, i+1)
				}
			}
		}
	}
}

func TestCacheKeepsNoFailure(t *testing.T) {
	var c countingCache
	dest, failure := name.OfTopic("a"), errors.New("it cannot be built")
	_, err := c.Get(dest, []byte("x"), func(name.Name, []byte) (int, error) { return -1, failure })
	next := c.get(dest, "x")
	if !errors.Is(err, failure) || next != 1 {
		t.Errorf("the first lookup fails with %v, and the next returns %d", err, next)
	}
}

func TestCacheCopiesKeysThatLieInAReadBuffer(t *testing.T) {
	var c countingCache
	buffer := []byte("ax")
	var keptDest name.Name
	var keptEnvelope []byte
	_, _ = c.Get(name.OfTopic(unsafe.String(&buffer[0], 1)), buffer[1:], func(dest name.Name, envelope []byte) (int, error) {
		keptDest, keptEnvelope = dest, envelope
		return 7, nil
	})
	copy(buffer, "by")
	value := c.get(name.OfTopic("a"), "x")
	if keptDest.Path != "a" || string(keptEnvelope) != "x" || value != 7 {
		t.Errorf("build has kept %s and %q, and the value is %d", keptDest, keptEnvelope, value)
	}
}

func TestCacheDropsTheOldestEnvelopeOfADestination(t *testing.T) {
	var c countingCache
	dest := name.OfTopic("a")
	for i := range maxEnvelopesOfDest + 1 {
		c.get(dest, strconv.Itoa(i))
	}
	if got := c.get(dest, "1"); got != 2 {
		t.Errorf("the second envelope has value %d, want the one that was cached", got)
	}
	if got := c.get(dest, "0"); got == 1 {
		t.Error("the first envelope is still cached")
	}
}

func TestCacheBoundsItsMemory(t *testing.T) {
	var c countingCache
	envelope := string(make([]byte, 64<<10))
	for i := range 2 * maxCacheBytes / len(envelope) {
		c.get(name.OfTopic(strconv.Itoa(i)), envelope)
		if size := len(c.byDest) * len(envelope); size > maxCacheBytes {
			t.Fatalf("the cache holds %d bytes of envelopes", size)
		}
	}
}

func TestCacheHitAllocatesNothing(t *testing.T) {
	var c EnvelopeCache[int]
	dest, envelopes := name.OfTopic("a"), [][]byte{{1}, {1}, {2}}
	build := func(name.Name, []byte) (int, error) { return 0, nil }
	allocations := testing.AllocsPerRun(10, func() {
		for _, envelope := range envelopes {
			_, _ = c.Get(dest, envelope, build)
		}
	})
	if allocations > 0 {
		t.Errorf("three hits allocate %v times", allocations)
	}
}
