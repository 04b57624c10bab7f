package core

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	memstore "github.com/trestle-mq/trestle/storage/memory"
)

const (
	billingQueue = "/queue/Consumer.Billing.VirtualTopic.Orders"
	ordersTopic  = "/topic/VirtualTopic.Orders"
)

func withPolicies(policies ...policy.Policy) config {
	cfg := testConfig()
	cfg.Policies = policies
	return cfg
}

func (r *rig) wantQueue(text string, depth int64) {
	r.t.Helper()
	if r.findQueue(name.Parse(text)) == nil {
		r.t.Fatalf("%s does not exist", text)
	}
	if got := r.statusOf(text).Depth; got != depth {
		r.t.Fatalf("%s holds %d messages, want %d", text, got, depth)
	}
}

func (r *rig) wantNoQueue(text string) {
	r.t.Helper()
	if r.findQueue(name.Parse(text)) != nil {
		r.t.Fatalf("%s exists", text)
	}
}

// wantLifetimes requires what is left of the life of each message in a queue, to the second. 0 stands for no expiry.
func (r *rig) wantLifetimes(text string, want ...time.Duration) {
	r.t.Helper()
	var got []time.Duration
	must(r.t, r.Admin().Browse(context.Background(), Selection{Queue: name.Parse(text)}, func(m *BrowsedMessage) error {
		got = append(got, lifetimeOf(&m.Message))
		return nil
	}))
	if !slices.Equal(got, want) {
		r.t.Errorf("the messages in %s have %v to live, want %v", text, got, want)
	}
}

func lifetimeOf(m *message.Message) time.Duration {
	if m.Expires == 0 {
		return 0
	}
	return time.Until(time.UnixMilli(m.Expires)).Round(time.Second)
}

func expiringIn(lifetime time.Duration) *message.Message {
	m := persistent([]byte("x"))
	m.Expires = time.Now().Add(lifetime).UnixMilli()
	return m
}

func TestDeclaredQueuesExistAndCollect(t *testing.T) {
	cfg := withPolicies(policy.Policy{Match: name.Parse("/queue/>"), IdleTimeout: new(time.Second), DiscardWhenIdle: new(true)})
	cfg.Queues = []name.Name{name.Parse("jobs"), name.Parse(billingQueue)}
	inBubble(t, cfg, func(r *rig) {
		send(t, r.connect(), ordersTopic, 1, persistent(nil))
		r.crash()
		send(t, r.connect(), ordersTopic, 1, persistent(nil))
		pass(time.Minute)
		r.wantQueue("jobs", 0)
		r.wantQueue(billingQueue, 2)
		if _, err := r.Admin().DeleteQueue(name.Parse(billingQueue), nil); !errors.Is(err, ErrInUse) {
			t.Errorf("deleting a declared queue gave %v", err)
		}
		r.wantQueue(billingQueue, 2)
	})
}

func TestReloadDeclaresAndReleasesQueues(t *testing.T) {
	cfg := testConfig()
	cfg.IdleQueueTimeout = time.Second
	inBubble(t, cfg, func(r *rig) {
		producer, declaring := r.connect(), cfg.Settings
		declaring.Queues = []name.Name{name.Parse("jobs"), name.Parse(billingQueue)}
		send(t, producer, ordersTopic, 1, persistent(nil))
		r.Reload(declaring)
		send(t, producer, ordersTopic, 1, persistent(nil))
		pass(time.Minute)
		r.wantQueue("jobs", 0)

		r.Reload(cfg.Settings)
		pass(time.Minute)
		r.wantNoQueue("jobs")
		r.crash()
		send(t, r.connect(), ordersTopic, 1, persistent(nil))
		count, err := r.Admin().DeleteQueue(name.Parse(billingQueue), nil)
		if err != nil || count != 2 {
			t.Errorf("deleting a released queue destroyed %d messages, with error %v", count, err)
		}
	})
}

func TestLifetimeFollowsTheDestinationSentTo(t *testing.T) {
	cfg := withPolicies(
		policy.Policy{Match: name.Parse("jobs"), DefaultTTL: new(time.Minute), MaxTTL: new(time.Hour)},
		policy.Policy{Match: name.Parse(ordersTopic), DefaultTTL: new(2 * time.Minute)},
		policy.Policy{Match: name.Parse(billingQueue), MaxTTL: new(time.Second)},
	)
	cfg.Queues = []name.Name{name.Parse(billingQueue)}
	inBubble(t, cfg, func(r *rig) {
		c, reused := r.connect(), persistent([]byte("x"))
		send(t, c, "jobs", 1, reused)
		send(t, c, "jobs", 1, expiringIn(5*time.Minute))
		send(t, c, "jobs", 1, expiringIn(5*time.Hour))
		send(t, c, "other", 1, reused)
		send(t, c, ordersTopic, 1, reused)
		r.wantLifetimes("jobs", time.Minute, 5*time.Minute, time.Hour)
		r.wantLifetimes("other", 0)
		r.wantLifetimes(billingQueue, 2*time.Minute)

		r.Reload(withPolicies(policy.Policy{Match: name.Parse("other"), MaxTTL: new(time.Hour)}).Settings)
		send(t, c, "other", 1, reused)
		r.wantLifetimes("other", 0, time.Hour)
	})
}

func TestLifetimeStartsWhenAMessageIsPublished(t *testing.T) {
	inBubble(t, withPolicies(policy.Policy{Match: name.Parse("/queue/>"), DefaultTTL: new(time.Minute)}), func(r *rig) {
		c := r.connect()
		send(t, c, "delayed", 1, persistent(nil, "AMQ_SCHEDULED_DELAY", "600000"))
		transaction, err := c.Begin(0)
		must(t, err)
		must(t, transaction.Publish(addressOf(t, c, "committed"), persistent(nil)))
		must(t, c.Flush())
		pass(10*time.Minute + 100*time.Millisecond)
		must(t, transaction.Commit())
		must(t, c.Sync())
		r.wantLifetimes("delayed", time.Minute)
		r.wantLifetimes("committed", time.Minute)
	})
}

func TestLifetimeOfTransientAndRetainedMessages(t *testing.T) {
	inBubble(t, withPolicies(policy.Policy{Match: name.Parse("/topic/>"), DefaultTTL: new(time.Minute)}), func(r *rig) {
		c, in := r.connect(), subscribe(t, r.connect(), "/topic/a", "", 10)
		send(t, c, "/topic/a", 1, &message.Message{Body: []byte("transient")})
		send(t, c, "/topic/a", 1, &message.Message{Retain: true})
		send(t, c, "/topic/a", 1, &message.Message{Body: []byte("value"), Retain: true})
		var got []time.Duration
		for _, m := range in.consume(t) {
			got = append(got, lifetimeOf(&m.Message))
		}
		if !slices.Equal(got, []time.Duration{time.Minute, 0, time.Minute}) {
			t.Errorf("a message, a clearing and a value have %v to live", got)
		}
		pass(2 * time.Minute)
		if count := r.Admin().Stats().Retained; count != 0 {
			t.Errorf("%d values are still retained", count)
		}
	})
}

func TestOnlyTheirOwnPoliciesExpireDeadLetters(t *testing.T) {
	cfg := withPolicies(
		policy.Policy{Match: name.Parse("/queue/>"), MaxTTL: new(time.Minute), DeadLetterExpired: new(true)},
		policy.Policy{Match: name.Parse("DLQ.brief"), DefaultTTL: new(time.Hour)},
	)
	inBubble(t, cfg, func(r *rig) {
		send(t, r.connect(), "kept", 1, persistent(nil))
		send(t, r.connect(), "brief", 1, persistent(nil))
		pass(time.Minute + 1100*time.Millisecond)
		r.wantLifetimes("DLQ.kept", 0)
		r.wantLifetimes("DLQ.brief", time.Hour)
		_, err := r.Admin().Move(context.Background(), Selection{Queue: name.Parse("DLQ.brief")}, name.Name{})
		must(t, err)
		r.wantLifetimes("brief", time.Minute)
	})
}

func TestLifetimeAllocatesNothing(t *testing.T) {
	b, err := withPolicies(policy.Policy{Match: name.Parse("/topic/>"), DefaultTTL: new(time.Minute)}).open(memstore.New())
	must(t, err)
	defer b.Close()
	c := b.Connect(new(testConnection))
	defer c.Close()
	a, m := addressOf(t, c, "/topic/a"), new(message.Message)
	if count := testing.AllocsPerRun(100, func() { must(t, c.Publish(a, m)) }); count != 0 {
		t.Errorf("a publish allocates %v times", count)
	}
}

func TestIdleTimeoutOfAPolicy(t *testing.T) {
	cfg := withPolicies(
		policy.Policy{Match: name.Parse("Consumer.tab.>"), IdleTimeout: new(time.Minute)},
		policy.Policy{Match: name.Parse("lasting"), IdleTimeout: new(time.Duration(0))},
	)
	cfg.IdleQueueTimeout = time.Second
	const idle, full, watched, other = "Consumer.tab.VirtualTopic.idle", "Consumer.tab.VirtualTopic.full", "Consumer.tab.VirtualTopic.watched", "Consumer.app.VirtualTopic.idle"
	inBubble(t, cfg, func(r *rig) {
		for _, text := range []string{idle, full, watched, other, "lasting"} {
			subscribe(t, r.connect(), text, "", 1).Close()
		}
		subscribe(t, r.connect(), "Consumer.*.VirtualTopic.watched", "", 1)
		send(t, r.connect(), "/topic/VirtualTopic.full", 1, persistent(nil))
		pass(50 * time.Second)
		r.wantQueue(idle, 0)
		pass(20 * time.Second)
		r.wantQueue("lasting", 0)
		r.wantQueue(watched, 0)
		r.crash()
		send(t, r.connect(), "/topic/VirtualTopic.idle", 1, persistent(nil))
		r.wantNoQueue(idle)
		r.wantQueue(full, 1)
		r.wantQueue(other, 1)
	})
}

func TestIdleReplyQueuesAreDiscarded(t *testing.T) {
	cfg := withPolicies(policy.Policy{
		Match: name.Parse("/queue/>"), Regex: regexp.MustCompile(`-user\w{8}$`), IdleTimeout: new(time.Minute), DiscardWhenIdle: new(true),
	})
	inBubble(t, cfg, func(r *rig) {
		c := r.connect()
		subscribe(t, r.connect(), "errors-userconsumes", "colour = 'red'", 1)
		for _, text := range []string{"errors-userwentaway", "errors-userconsumes", "errors-usersentlate", "DLQ.errors-userwentaway", "new-users"} {
			send(t, c, text, 3, persistent(nil))
		}
		pass(50 * time.Second)
		send(t, c, "errors-usersentlate", 1, persistent(nil))
		pass(20 * time.Second)
		r.wantNoQueue("errors-userwentaway")
		r.wantQueue("errors-usersentlate", 4)
		pass(time.Minute)
		if dropped := r.Admin().Stats().Dropped["queue"]; dropped != 7 {
			t.Errorf("%d messages are counted as dropped, want 7", dropped)
		}
		send(t, c, "errors-userwentaway", 1, persistent(nil))
		r.crash()
		r.wantNoQueue("errors-usersentlate")
		r.wantQueue("errors-userwentaway", 1)
		for _, text := range []string{"errors-userconsumes", "DLQ.errors-userwentaway", "new-users"} {
			r.wantQueue(text, 3)
		}
	})
}

func TestRedeliveryDelaysOfAPolicy(t *testing.T) {
	cfg := withPolicies(policy.Policy{
		Match: name.Parse("patient"), MaxRedeliveries: new(3),
		RedeliveryDelay: new(10 * time.Second), RedeliveryMultiplier: new(1.5), MaxRedeliveryDelay: new(20 * time.Second),
	})
	nack := func(in *inbox, tag uint64) { in.Nack(tag, false) }
	giveUp := func(in *inbox, tag uint64) { in.GiveUp(queue.RangeTo(tag, false), "it failed") }
	inBubble(t, cfg, func(r *rig) {
		for _, test := range []struct {
			queue  string
			refuse func(*inbox, uint64)
			want   []int64
		}{
			{"patient", nack, []int64{10_000, 15_000, 20_000}},
			{"patient", giveUp, []int64{10_000, 15_000, 20_000}},
			{"plain", nack, []int64{10}},
			{"plain", giveUp, nil},
		} {
			c := r.connect()
			in := subscribe(t, c, test.queue, "", 1)
			send(t, c, test.queue, 1, persistent(nil))
			pass(time.Second)
			var delays []int64
			for list := in.take(); len(list) > 0; {
				refusedAt := message.Now()
				test.refuse(in, list[0].tag)
				must(t, c.Flush())
				pass(time.Minute)
				list = in.take()
				if len(list) > 0 {
					delays = append(delays, list[0].at-refusedAt)
				}
			}
			// A redelivery is read from the store, which takes a few milliseconds.
			isClose := func(got, want int64) bool { return want <= got && got < want+10 }
			if !slices.EqualFunc(delays, test.want, isClose) {
				t.Errorf("%s redelivered after %v ms, want %v", test.queue, delays, test.want)
			}
			in.Close()
		}
		r.wantQueue("DLQ.patient", 2)
		r.wantQueue("DLQ.plain", 2)
	})
}
