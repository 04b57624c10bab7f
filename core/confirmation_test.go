package core

import (
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

func TestADurableSubscriptionIsConfirmedToItsSecondConnectionOnlyOnceStored(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		subscribeDurably := func() *Client {
			c := r.connect()
			must(r.t, c.ClaimID("client"))
			must(r.t, newInbox(c, 1, 1).SubscribeDurably(subscriptionTo(r.t, "/topic/t", ""), "title", []name.Name{name.Parse("/topic/t")}))
			c.Reply([]byte{0})
			must(r.t, c.Flush())
			return c
		}
		subscribeDurably().Close()
		c := subscribeDurably()
		if replies(c) > 0 {
			r.t.Fatal("confirmed while the disk was still at work")
		}
		pass(time.Second)
		if replies(c) != 1 {
			r.t.Fatal("never confirmed")
		}
	})
}

func TestNothingIsConfirmedOnceACommitHasFailed(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		subscriber, publisher, topic := r.connect(), r.connect(), name.Parse("/topic/t")
		s, _, err := subscriber.OpenSession(newInbox(subscriber, 1, 0).Channel, SessionOptions{ID: "s", Expiry: time.Hour})
		must(r.t, err)
		must(r.t, s.Subscribe(SessionFilter{Name: topic, MaxQoS: 1}, SendNoRetained))
		must(r.t, subscriber.Sync())
		r.disk.Reopen()
		// The store keeps the subscription, and memory does not.
		s.Unsubscribe(topic)
		if subscriber.Sync() == nil {
			r.t.Fatal("the commit did not fail")
		}
		address, err := publisher.Address([]byte(topic.String()))
		must(r.t, err)
		must(r.t, publisher.Publish(address, persistent(nil)))
		if publisher.Sync() == nil {
			r.t.Error("a publish that the subscription lacks was confirmed")
		}
		r.crash()
	})
}

func TestWillsThatAreDueAtAStartGoOnce(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		const sessions = 200
		for i := range sessions {
			// A stored session that is resumed with no expiry ends with its connection, whatever its will's delay.
			for _, expiry := range []time.Duration{time.Hour, 0} {
				c := r.connect()
				s, _, err := c.OpenSession(newInbox(c, 1, 1).Channel, SessionOptions{ID: string(rune(i)), Expiry: expiry})
				must(r.t, err)
				if expiry > 0 {
					c.Close()
					continue
				}
				last := persistent(nil)
				last.Dest = name.Parse("/queue/wills")
				s.SetWill(Will{Message: last, Delay: time.Minute})
				must(r.t, c.Flush())
			}
		}
		for range 3 {
			pass(time.Second)
			r.crash()
		}
		if depth := r.statusOf("/queue/wills").Depth; depth != sessions {
			r.t.Errorf("%d wills were published, want %d", depth, sessions)
		}
	})
}
