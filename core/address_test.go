package core

import (
	"strconv"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
)

// beyondTheCache is several times as many addresses as a client remembers.
const beyondTheCache = 5000

func numberedTopic(i int) string { return "/topic/site." + strconv.Itoa(i%2) + "." + strconv.Itoa(i) }

func TestMessagesGoTheirOwnWayWhenTheAddressCacheIsFull(t *testing.T) {
	for _, way := range []string{"transient", "persistent", "in a transaction"} {
		t.Run(way, func(t *testing.T) {
			inBubble(t, testConfig(), func(r *rig) {
				var sites [2]*inbox
				for i := range sites {
					sites[i] = subscribe(t, r.connect(), "/topic/site."+strconv.Itoa(i)+".*", "", beyondTheCache)
				}
				c := r.connect()
				publish, finish := c.Publish, func() error { return nil }
				if way == "in a transaction" {
					tx, err := c.Begin(0)
					must(t, err)
					publish, finish = tx.Publish, tx.Commit
				}
				for i := range beyondTheCache {
					m := &message.Message{Body: []byte(numberedTopic(i))}
					if way != "transient" {
						m.QoS = 1
					}
					must(t, publish(addressOf(t, c, numberedTopic(i)), m))
				}
				must(t, finish())
				must(t, c.Sync())
				pass(time.Second)

				if c.addresses.uncached == nil {
					t.Fatal("the cache never filled")
				}
				for site, in := range sites {
					got := in.take()
					if len(got) != beyondTheCache/2 {
						t.Fatalf("site %d got %d messages, want %d", site, len(got), beyondTheCache/2)
					}
					for i, m := range got {
						want := numberedTopic(2*i + site)
						if m.Dest.String() != want || string(m.Body) != want {
							t.Fatalf("message %d of site %d is %q on %s, want %s", i, site, m.Body, m.Dest, want)
						}
					}
				}
			})
		})
	}
}

func TestLaterSubscribersCannotBloatTheAddressCache(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		const topics = 200
		c := r.connect()
		publishToEach := func() {
			for i := range topics {
				must(t, c.Publish(addressOf(t, c, numberedTopic(i)), &message.Message{}))
			}
			must(t, c.Sync())
		}
		publishToEach()
		if len(c.addresses.byText) != topics {
			t.Fatalf("%d addresses are cached, want %d", len(c.addresses.byText), topics)
		}
		const maxTargets = 32 * routeCacheWeight / targetWeight
		for range 2 * maxTargets / topics {
			subscriber := r.connect()
			must(t, subscriber.NewChannel(new(tally), queue.AckNone, 0).Subscribe(subscriptionTo(t, "/topic/site.>", "")))
			must(t, subscriber.Flush())
		}
		last := subscribe(t, r.connect(), "/topic/site.>", "", topics)
		publishToEach()
		pass(time.Second)

		held := 0
		for _, a := range c.addresses.byText {
			held += len(a.routes[0].targets)
		}
		got := len(last.take())
		if held > maxTargets || got != topics {
			t.Errorf("the cache holds %d targets, want at most %d; a subscriber got %d of %d messages", held, maxTargets, got, topics)
		}
	})
}
