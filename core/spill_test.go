package core

import (
	"errors"
	"slices"
	"testing"
	"time"
)

// spillingOptions let a subscriber keep little in memory.
func spillingOptions() Options {
	opts := testOptions()
	opts.MaxSubscriberBytes = 64 << 10
	return opts
}

// sendMixedSizes sends bodies that are copied, that are held once, and that get records of their own.
func sendMixedSizes(r *rig, topic string, count int) {
	c, sizes := r.connect(), []int{0, 100, shortestHeldBody, 5000, sharingSaves, 100, 70 << 10}
	for i := range count {
		must(r.t, c.Publish(addressOf(r.t, c, topic), numberedMessage(i, sizes[i%len(sizes)])))
	}
	must(r.t, c.Sync())
	pass(time.Second)
	if r.count(spaceChunk) == 0 || r.count(spaceBody) == 0 {
		r.t.Fatal("nothing was spilled")
	}
}

func checkNoBacklogIsInMemory(r *rig) {
	r.t.Helper()
	if held := r.memory.backlogs.Load(); held != 0 {
		r.t.Errorf("no message is left, and the backlogs count %d bytes", held)
	}
}

func TestASpilledBacklogComesWholeAndInOrder(t *testing.T) {
	inBubble(t, spillingOptions(), func(r *rig) {
		const count = 150
		inboxes := []*inbox{subscribe(r.t, r.connect(), "/topic/t", "", 1), subscribe(r.t, r.connect(), "/topic/t", "", 40)}
		sendMixedSizes(r, "/topic/t", count)
		if held := r.memory.backlogs.Load(); held > 4*r.opts.MaxSubscriberBytes {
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

func TestASpilledMessageThatIsRefusedComesAgain(t *testing.T) {
	inBubble(t, spillingOptions(), func(r *rig) {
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
			inBubble(t, spillingOptions(), func(r *rig) {
				in, s := r.openSession("device", 0, 5)
				must(r.t, s.Subscribe(atLeastOnce("/topic/t"), ReplayNever))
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
	inBubble(t, testOptions(), func(r *rig) {
		const subscribers, size = 30, 1 << 20
		var inboxes []*inbox
		for range subscribers {
			inboxes = append(inboxes, subscribe(r.t, r.connect(), "/topic/t", "", 1))
		}
		c := r.connect()
		send(r.t, c, "/topic/t", 1, numberedMessage(0, size))
		send(r.t, c, "/topic/t", 1, numberedMessage(1, 10))
		if held := r.memory.backlogs.Load(); held > 2*size {
			r.t.Errorf("one body of %d bytes takes %d", size, held)
		}
		for _, in := range inboxes {
			checkSerials(r.t, in.consume(r.t), 2)
		}
		checkNoBacklogIsInMemory(r)
	})
}

func TestStalledSubscribersDoNotEachKeepABodyThatWasSpilled(t *testing.T) {
	inBubble(t, spillingOptions(), func(r *rig) {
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
		if bodies := r.count(spaceBodyUsers); bodies >= 2*count {
			r.t.Errorf("%d messages were spilled with %d bodies", count, bodies)
		}
		got := make([][]received, subscribers)
		for i, in := range inboxes {
			got[i] = in.take()
			in.Ack(got[i][0].tag, false)
			must(r.t, in.client.Flush())
		}
		pass(time.Second)
		if held, most := r.memory.backlogs.Load(), subscribers*r.opts.MaxSubscriberBytes; held > most {
			r.t.Errorf("the subscribers have %d bytes in memory, and may have %d", held, most)
		}
		for i, in := range inboxes {
			checkSerials(r.t, append(got[i], in.consume(r.t)...), count)
		}
	})
}

func TestASubscriberPastTheSpillLimitIsClosedWithoutAGap(t *testing.T) {
	opts := spillingOptions()
	opts.MaxSpillBytes = 256 << 10
	inBubble(t, opts, func(r *rig) {
		const count = 50
		in, c := subscribe(r.t, r.connect(), "/topic/t", "", 1), r.connect()
		sendMixedSizes(r, "/topic/t", count)
		if err := eviction(in.client); !errors.Is(err, ErrFarBehind) {
			r.t.Fatalf("the subscriber was evicted with %v", err)
		}
		got := in.consume(r.t)
		send(r.t, c, "/topic/t", 1, numberedMessage(count, 0))
		checkSerials(r.t, append(got, in.consume(r.t)...), len(got))
	})
}

func TestASubscriberThatKeepsUpLosesNothingBesideStalledOnes(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		const bursts, burst, size = 4, 40, 8 << 10
		// This stands for a crowd that has used up the common budget.
		r.memory.backlogs.Add(backlogBudget)
		listen := func(room int) *inbox {
			in := &inbox{room: room}
			in.Receiver = r.connect().NewReceiver(in, AckNone, 0)
			must(r.t, in.Subscribe(sourceOf(r.t, "/topic/t", "")))
			must(r.t, in.client.Sync())
			return in
		}
		for range 10 {
			listen(1)
		}
		healthy, c := listen(4), r.connect()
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
		if held := r.memory.backlogs.Load() - backlogBudget; held > 10*2*smallestBacklog {
			r.t.Errorf("the stalled subscribers have %d bytes in memory", held)
		}
	})
}

func TestAReloadedLimitReachesAPresentSubscriber(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		in := subscribe(r.t, r.connect(), "/topic/t", "", 1)
		r.Reload(spillingOptions())
		sendMixedSizes(r, "/topic/t", 30)
		checkSerials(r.t, in.consume(r.t), 30)
	})
}
