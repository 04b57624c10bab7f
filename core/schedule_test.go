package core

import (
	"strconv"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/record"
)

func TestMessagesDueAtOneMomentAreReadPastOnce(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		c, sizes := r.connect(), []int{0, record.PieceSize + 1, schedulePage / 2, schedulePage / 2, schedulePage / 2, schedulePage / 2, 0}
		tx, err := c.Begin(0)
		must(r.t, err)
		for i := range sizes {
			m := persistent(noise[:sizes[i]], "AMQ_SCHEDULED_DELAY", "60000", "serial", strconv.Itoa(i))
			must(r.t, tx.Publish(addressOf(r.t, c, "/queue/q"), m))
		}
		must(r.t, tx.Commit())
		in := subscribe(r.t, c, "/queue/q", "", 100)
		pass(2 * time.Minute)
		got := in.take()
		for i := range got {
			if serialOf(&got[i].Message) != i || len(got[i].Body) != sizes[i] {
				r.t.Fatalf("message %d has serial %d and %d bytes", i, serialOf(&got[i].Message), len(got[i].Body))
			}
		}
		if len(got) != len(sizes) || r.count(record.SpaceDelayed) > 0 {
			r.t.Errorf("%d messages came, and %d records are left", len(got), r.count(record.SpaceDelayed))
		}
		// A store pays for each deleted record that a read passes.
		r.disk.mu.Lock()
		defer r.disk.mu.Unlock()
		for first, reads := range r.disk.readsFrom {
			if first.Space == record.SpaceDelayed && first.Lane == 0 && reads > 1 {
				r.t.Errorf("%d reads started at %s", reads, first)
			}
		}
	})
}
