package core

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// checkAlerts requires a number of alerts of one kind to be listed, and a number to be counted.
func (r *rig) checkAlerts(when string, kind AlertKind, wantListed, wantCounted int) {
	r.t.Helper()
	list, counts := r.Admin().Alerts()
	listed := 0
	for _, alert := range list {
		if alert.Kind == kind {
			listed++
		}
	}
	if listed != wantListed || counts[kind] != wantCounted {
		r.t.Errorf("%s, %d of %d %s alerts are listed, want %d of %d", when, listed, counts[kind], kind, wantListed, wantCounted)
	}
}

func TestSlowSubscriberIsShownUntilAWhileAfterItCatchesUp(t *testing.T) {
	inBubble(t, spillingConfig(), func(r *rig) {
		c, in := r.connect(), &inbox{room: 1}
		in.Channel = c.NewChannel(in, queue.AckNone, 0)
		must(t, in.Subscribe(subscriptionTo(t, "/topic/t", "")))
		send(t, c, "/topic/t", 100, &message.Message{Body: noise[:4<<10]})
		pass(3 * alertLife)
		r.checkAlerts("while it is behind", SlowSubscriber, 1, 1)
		in.consume(t)
		pass(alertLife / 2)
		r.checkAlerts("soon after it has caught up", SlowSubscriber, 1, 1)
		pass(alertLife)
		r.checkAlerts("long after it has caught up", SlowSubscriber, 0, 0)
	})
}

func TestEveryUnconsumedQueueIsCounted(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		c := r.connect()
		for i := range 300 {
			send(t, c, fmt.Sprintf("/queue/idle.%d.%d", i%3, i), 1+i%3, persistent(nil))
		}
		pass(3 * alertLife)
		r.checkAlerts("long after the last message", Unconsumed, maxAlertsOfKind, 300)
		r.crash()
		pass(0)
		r.checkAlerts("straight after a restart", Unconsumed, maxAlertsOfKind, 300)

		subscribe(t, r.connect(), "/queue/idle.2.>", "", 1)
		pass(2 * sweepInterval)
		r.checkAlerts("once the worst have a consumer", Unconsumed, maxAlertsOfKind, 200)
		for i := range 299 {
			if i%3 != 2 && i > 0 {
				_, err := r.Admin().DeleteQueue(name.Parse(fmt.Sprintf("/queue/idle.%d.%d", i%3, i)), nil)
				must(t, err)
			}
		}
		pass(sweepInterval)
		r.checkAlerts("once all but one are deleted", Unconsumed, 1, 1)
	})
}

func TestAStuckConsumerIsPointedOutUntilItGoesOn(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		worker := subscribe(t, r.connect(), "/queue/jobs", "", 100)
		_, session := r.openSession("device", time.Hour, 10)
		must(t, session.Subscribe(atLeastOnce("/topic/news"), SendNoRetained))
		producer := r.connect()
		for range 8 {
			send(t, producer, "/queue/jobs", 100, persistent(nil))
			send(t, producer, "/topic/news", 100, persistent(nil))
			pass(time.Second)
		}
		r.checkAlerts("while they grow", PilingUp, 2, 2)
		pass(2 * climbGap)
		r.checkAlerts("once the producer has stopped", PilingUp, 2, 2)
		worker.consume(t)
		r.checkAlerts("once the queue is drained", PilingUp, 1, 1)
	})
}

func TestWhichTrendsArePilingUp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	steady := func(rate int64) func(int) int64 { return func(int) int64 { return rate } }
	burst := func(rate int64, seconds, period int) func(int) int64 {
		return func(second int) int64 {
			if second%period < seconds {
				return rate
			}
			return 0
		}
	}
	const never = 600
	for _, tc := range []struct {
		name string
		// in and out are how many messages arrive in each second, and how many the consumer can finish.
		in, out func(second int) int64
		// raisedAt is the first second at which the alert is raised.
		raisedAt int
	}{
		{"a stuck consumer under load", steady(1000), steady(0), 5},
		{"a consumer that is too slow", steady(1000), steady(900), 20},
		{"a consumer that is too slow for regular bursts", burst(10_000, 1, 10), steady(900), 240},
		{"a stuck consumer of a few messages", burst(3, 1, never), steady(0), 60},
		{"one long job", burst(1, 1, never), steady(0), never},
		{"a batch of slow jobs", burst(1000, 2, never), burst(1, 1, 30), never},
		{"bursts that are worked off", burst(10_000, 10, 120), steady(1000), never},
		{"a busy queue that keeps up", func(int) int64 { return random.Int64N(2000) }, steady(1400), never},
	} {
		status, second := queue.Status{Consumers: 1}, 0
		var seen *trend
		for ; second < never; second++ {
			status.Depth += tc.in(second)
			done := min(status.Depth, tc.out(second))
			status.Depth, status.Dequeued = status.Depth-done, status.Dequeued+done
			status.Unacked = min(status.Depth, 1)
			now := int64(second) * 1000
			if seen == nil || status.Depth == 0 {
				seen = newTrend(&status, now)
			} else if seen.isPilingUp(&status, now) {
				break
			}
		}
		if second != tc.raisedAt {
			t.Errorf("%s is an alert from second %d, want %d", tc.name, second, tc.raisedAt)
		}
	}
}
