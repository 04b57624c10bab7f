package core

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
)

// spillingConfig lets a subscriber keep little in memory.
func spillingConfig() config {
	cfg := testConfig()
	cfg.MaxSubscriberBytes = 64 << 10
	return cfg
}

// sendMixedSizes sends bodies that are copied, that are held once, and that get records of their own.
func sendMixedSizes(r *rig, topic string, count int) {
	c, sizes := r.connect(), []int{0, 100, minHeldBody, 5000, externalSaving, 100, 70 << 10}
	for i := range count {
		must(r.t, c.Publish(addressOf(r.t, c, topic), numberedMessage(i, sizes[i%len(sizes)])))
	}
	must(r.t, c.Sync())
	pass(time.Second)
	if r.count(record.SpaceChunk) == 0 || r.count(record.SpaceBody) == 0 {
		r.t.Fatal("nothing was spilled")
	}
}

func checkNoBacklogIsInMemory(r *rig) {
	r.t.Helper()
	if held := r.buffered(); held != 0 {
		r.t.Errorf("no message is left, and the backlogs count %d bytes", held)
	}
}

func TestASpilledBacklogComesWholeAndInOrder(t *testing.T) {
	inBubble(t, spillingConfig(), func(r *rig) {
		const count = 150
		inboxes := []*inbox{subscribe(r.t, r.connect(), "/topic/t", "", 1), subscribe(r.t, r.connect(), "/topic/t", "", 40)}
		sendMixedSizes(r, "/topic/t", count)
		if held := r.buffered(); held > 4*r.cfg.MaxSubscriberBytes {
			r.t.Errorf("two stalled subscribers have %d bytes in memory", held)
		}
		for _, in := range inboxes {
			checkSerials(r.t, in.consume(r.t), count)
		}
		checkNoBacklogIsInMemory(r)
		for _, in := range inboxes {
			in.client.Close()
		}
		r.checkNoMessageIsStored()
	})
}

func TestASpilledMessageThatIsNackedComesAgain(t *testing.T) {
	inBubble(t, spillingConfig(), func(r *rig) {
		const count = 100
		in := subscribe(r.t, r.connect(), "/topic/t", "", 7)
		sendMixedSizes(r, "/topic/t", count)
		var accepted []received
		for list := in.take(); len(list) > 0; list = in.take() {
			for _, got := range list {
				if serialOf(&got.Message)%3 == 0 && got.count == 1 {
					in.Nack(got.tag, false)
					continue
				}
				in.Ack(got.tag, false)
				accepted = append(accepted, got)
			}
			must(r.t, in.client.Flush())
			pass(100 * time.Millisecond)
		}
		slices.SortFunc(accepted, func(a, b received) int { return serialOf(&a.Message) - serialOf(&b.Message) })
		checkSerials(r.t, accepted, count)
		checkNoBacklogIsInMemory(r)
	})
}

func TestASpilledBacklogEndsWithItsConnection(t *testing.T) {
	for how, end := range map[string]func(*rig, *Client){
		"close": func(_ *rig, c *Client) { c.Close() },
		"crash": func(r *rig, _ *Client) { r.crash() },
		"salvage": func(r *rig, _ *Client) {
			if report := r.salvageWith(); !report.Whole() {
				r.t.Errorf("the salvage reports %+v", report)
			}
		},
	} {
		t.Run(how, func(t *testing.T) {
			inBubble(t, spillingConfig(), func(r *rig) {
				in, s := r.openSession("device", 0, 5)
				must(r.t, s.Subscribe(atLeastOnce("/topic/t"), SendNoRetained))
				must(r.t, in.client.Sync())
				sendMixedSizes(r, "/topic/t", 50)
				end(r, in.client)
				r.checkNoMessageIsStored()
				checkNoBacklogIsInMemory(r)
				again, _ := r.openSession("device", 0, 5)
				checkSerials(r.t, again.consume(r.t), 0)
			})
		})
	}
}

func TestALargeBodyIsHeldOnceForAllSubscribers(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		const subscribers, size = 30, 1 << 20
		var inboxes []*inbox
		for range subscribers {
			inboxes = append(inboxes, subscribe(r.t, r.connect(), "/topic/t", "", 1))
		}
		c := r.connect()
		send(r.t, c, "/topic/t", 1, numberedMessage(0, size))
		send(r.t, c, "/topic/t", 1, numberedMessage(1, 10))
		if held := r.buffered(); held > 2*size {
			r.t.Errorf("one body of %d bytes takes %d", size, held)
		}
		for _, in := range inboxes {
			checkSerials(r.t, in.consume(r.t), 2)
		}
		checkNoBacklogIsInMemory(r)
	})
}

func TestStalledSubscribersDoNotEachKeepABodyThatWasSpilled(t *testing.T) {
	inBubble(t, spillingConfig(), func(r *rig) {
		const subscribers, count, size = 20, 4, 256 << 10
		var inboxes []*inbox
		for range subscribers {
			inboxes = append(inboxes, subscribe(r.t, r.connect(), "/topic/t", "", 1))
		}
		c := r.connect()
		for i := range count {
			send(r.t, c, "/topic/t", 1, numberedMessage(i, size))
		}
		pass(time.Second)
		if bodies := r.count(record.SpaceBodyUsers); bodies >= 2*count {
			r.t.Errorf("%d messages were spilled with %d bodies", count, bodies)
		}
		got := make([][]received, subscribers)
		for i, in := range inboxes {
			got[i] = in.take()
			in.Ack(got[i][0].tag, false)
			must(r.t, in.client.Flush())
		}
		pass(time.Second)
		held, allowed := r.buffered(), subscribers*r.cfg.MaxSubscriberBytes
		if held > allowed {
			r.t.Errorf("the subscribers have %d bytes in memory, and may have %d", held, allowed)
		}
		for i, in := range inboxes {
			checkSerials(r.t, append(got[i], in.consume(r.t)...), count)
		}
	})
}

func TestASubscriberPastTheSpillLimitIsClosedWithoutAGap(t *testing.T) {
	cfg := spillingConfig()
	cfg.MaxSpillBytes = 256 << 10
	inBubble(t, cfg, func(r *rig) {
		const count = 50
		in, c := subscribe(r.t, r.connect(), "/topic/t", "", 1), r.connect()
		sendMixedSizes(r, "/topic/t", count)
		if err := eviction(in.client); !errors.Is(err, queue.ErrFarBehind) {
			r.t.Fatalf("the subscriber was evicted with %v", err)
		}
		got := in.consume(r.t)
		send(r.t, c, "/topic/t", 1, numberedMessage(count, 0))
		checkSerials(r.t, append(got, in.consume(r.t)...), len(got))
	})
}

func TestASubscriberThatKeepsUpLosesNothingBesideStalledOnes(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		const bursts, burst, size = 4, 40, 8 << 10
		listen := func(topic string, room int) *inbox {
			in := &inbox{room: room}
			in.Channel = r.connect().NewChannel(in, queue.AckNone, 0)
			must(r.t, in.Subscribe(subscriptionTo(r.t, topic, "")))
			must(r.t, in.client.Sync())
			return in
		}
		// One huge message that is never taken stands for a crowd that has used up the common budget.
		send(r.t, listen("/topic/crowd", 0).client, "/topic/crowd", 1, &message.Message{Body: make([]byte, bufferBudget/2)})
		crowd := r.buffered()
		if crowd < bufferBudget/2 {
			r.t.Fatalf("the crowd has only %d bytes in memory", crowd)
		}
		for range 10 {
			listen("/topic/t", 1)
		}
		healthy, c := listen("/topic/t", 4), r.connect()
		var got []received
		for i := range bursts * burst {
			m := numberedMessage(i, size)
			m.QoS = 0
			must(r.t, c.Publish(addressOf(r.t, c, "/topic/t"), m))
			if (i+1)%burst == 0 {
				must(r.t, c.Sync())
				got = append(got, healthy.consume(r.t)...)
				pass(keepUpTime)
			}
		}
		checkSerials(r.t, got, bursts*burst)
		if held := r.buffered() - crowd; held > 10*2*minAllowance {
			r.t.Errorf("the stalled subscribers have %d bytes in memory", held)
		}
	})
}

func TestAReloadedLimitReachesAPresentSubscriber(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		in := subscribe(r.t, r.connect(), "/topic/t", "", 1)
		r.Reload(spillingConfig().Settings)
		sendMixedSizes(r, "/topic/t", 30)
		checkSerials(r.t, in.consume(r.t), 30)
	})
}
