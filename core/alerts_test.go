package core

import (
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
)

func TestSlowSubscriberIsShownUntilAWhileAfterItCatchesUp(t *testing.T) {
	inBubble(t, spillingConfig(), func(r *rig) {
		c, in := r.connect(), &inbox{room: 1}
		in.Channel = c.NewChannel(in, queue.AckNone, 0)
		sub := subscriptionTo(t, "/topic/t", "")
		must(t, in.Subscribe(sub))
		send(t, c, "/topic/t", 100, &message.Message{Body: noise[:4<<10]})

		var seen alerts
		buffer, life := sub.binding.dest, alertLife.Milliseconds()
		seen.raise(SlowSubscriber, buffer, new(buffer.Status()), life)
		for lives := int64(2); lives <= 6; lives++ {
			if lives == 5 {
				in.consume(t)
			}
			shown := len(seen.sweep(lives*life)) == 1
			if shown != (lives < 6) {
				t.Errorf("after %d of its lives, the alert is shown: %t", lives, shown)
			}
		}
	})
}
