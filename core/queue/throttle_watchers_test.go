package queue

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

func TestAPublisherThatHasWaitedLeavesNothingAtAStalledBuffer(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		env, q := NewEnv(nil, nil, nil, zerolog.Nop()), new(Queue)
		env.Limits.Store(&Limits{MaxSubscriberBytes: 1 << 20})
		q.Init(env, Config{})
		q.buffer, q.size = new(buffer), 1<<19

		start := time.Now()
		awaitRelief([]*Queue{q}, start.Add(throttleBudget))
		waited := time.Since(start)
		if waited != throttleTime || len(q.watchers) > 0 {
			t.Errorf("the publisher waited for %v and left %d channels, want %v and none", waited, len(q.watchers), throttleTime)
		}
	})
}
