package striped

import "testing"

func TestAWriterExcludesTheReadersOfEveryStripe(t *testing.T) {
	t.Parallel()
	var m RWMutex
	m.Lock()
	for number := range uint64(2 * stripes) {
		if m.Stripe(number).TryRLock() || m.TryRLock() {
			t.Fatalf("reader %d got in beside a writer", number)
		}
	}
	m.Unlock()
	for number := range uint64(2 * stripes) {
		if !m.Stripe(number).TryRLock() {
			t.Fatalf("reader %d was kept out with no writer", number)
		}
	}
}
