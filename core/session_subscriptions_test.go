package core

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"unsafe"

	"github.com/trestle-mq/trestle/core/name"
)

func TestSessionSubscriptionsAgreeWithAMap(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	for _, names := range []int{3, 3 * maxUnindexedSubscriptions} {
		var got sessionSubscriptions
		want := map[name.Name]*sessionSubscription{}
		anyName := func() name.Name { return name.OfTopic(strconv.Itoa(random.IntN(names))) }
		for range 2000 {
			sub := new(sessionSubscription)
			sub.Name = anyName()
			if random.IntN(2) == 0 {
				got.set(sub)
				want[sub.Name] = sub
			} else {
				got.delete(sub.Name)
				delete(want, sub.Name)
			}
			n := anyName()
			if got.get(n) != want[n] || got.len() != len(want) {
				t.Fatalf("%s is %p among %d, want %p among %d", n, got.get(n), got.len(), want[n], len(want))
			}
		}
	}
}

// Each session and each idle subscriber has a destination. One more word would put it into the allocator's next size, of 896 bytes.
func TestADestinationFitsItsSizeClass(t *testing.T) {
	t.Parallel()
	const sizeClass, allocationHeader = 768, 8
	if size := unsafe.Sizeof(destination{}); size > sizeClass-allocationHeader {
		t.Errorf("a destination has %d bytes; put what is seldom used behind a pointer", size)
	}
}
