package core

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

const (
	broadcastSessions = 4100
	// lastSession is in the last part of a broadcast, and has a topic of its own too.
	lastSession = broadcastSessions - 1
	// externalSize is that of a body which all copies share.
	externalSize = 600
)

func leaveBroadcastSessions(r *rig) {
	for i := range broadcastSessions {
		in, s := r.openSession(strconv.Itoa(i), time.Hour, 1)
		must(r.t, s.Subscribe(atLeastOnce("/topic/all"), SendNoRetained))
		if i == lastSession {
			must(r.t, s.Subscribe(atLeastOnce("/topic/last"), SendNoRetained))
		}
		in.client.Close()
	}
	pass(time.Second)
}

// beginBroadcast returns the publisher, once the first commit is over and before the copies are stored.
func beginBroadcast(r *rig, serial int) *Client {
	c := r.connect()
	must(r.t, c.Publish(addressOf(r.t, c, "/topic/all"), numberedMessage(serial, externalSize)))
	c.endBatch()
	pass(r.disk.lag() * 3 / 2)
	if r.count(record.SpacePart) == 0 {
		r.t.Fatal("the broadcast has no unfinished part")
	}
	return c
}

// depthsOfSessions says how many sessions hold each number of messages.
func depthsOfSessions(r *rig) string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	counts := map[int64]int{}
	for _, s := range r.sessions {
		counts[s.dest.Status().Depth]++
	}
	return fmt.Sprint(counts)
}

func TestOtherProducersPassABroadcastButNotInItsQueues(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		leaveBroadcastSessions(r)
		publisher := beginBroadcast(r, 0)
		send(r.t, r.connect(), "/topic/last", 1, numberedMessage(1, 10))
		if r.count(record.SpacePart) == 0 || !publisher.isBehind() {
			r.t.Error("another producer was confirmed only after the whole broadcast, or its publisher before that")
		}
		must(r.t, publisher.Sync())
		if got, want := depthsOfSessions(r), fmt.Sprint(map[int]int{1: lastSession, 2: 1}); got != want || r.count(record.SpacePart) != 0 {
			r.t.Errorf("when the broadcast was confirmed, the sessions by depth were %s, want %s", got, want)
		}
		in, _ := r.openSession(strconv.Itoa(lastSession), time.Hour, 1)
		checkSerials(r.t, in.consume(r.t), 2)
	})
}

func TestBroadcastsAndASplitCommitAreEachWholeAtEveryCrash(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		leaveBroadcastSessions(r)
		tx, outcomes := prepareSplit(r), ""
		broadcasts := 1
		for _, left := range storesDuring(r, func() {
			first := beginBroadcast(r, 0)
			second := beginBroadcast(r, 1)
			must(r.t, tx.Commit())
			must(r.t, tx.client.Sync())
			must(r.t, first.Sync())
			must(r.t, second.Sync())
		}) {
			r.kill()
			r.start(left, r.cfg, r.disk.lag)
			if depthsOfSessions(r) != fmt.Sprint(map[int]int{broadcasts: broadcastSessions}) {
				broadcasts++
			}
			if got, want := depthsOfSessions(r), fmt.Sprint(map[int]int{broadcasts: broadcastSessions}); got != want {
				r.t.Fatalf("after a crash the sessions by depth are %s, want %s", got, want)
			}
			in, _ := r.openSession(strconv.Itoa(lastSession), time.Hour, 1)
			checkSerials(r.t, in.consume(r.t), broadcasts)
			depths := 0
			for _, queue := range splitQueues {
				depths += int(r.findQueue(name.Parse(queue)).Status().Depth)
			}
			outcome := fmt.Sprint(depths, r.findQueue(name.Parse("/queue/in")).Status().Depth, r.count(record.SpacePart), ";")
			if !strings.HasSuffix(outcomes, outcome) {
				outcomes += outcome
			}
		}
		if broadcasts != 2 {
			r.t.Errorf("after the last crash the sessions have %d broadcasts, want 2", broadcasts)
		}
		if want := fmt.Sprintf("0 1 0;%d 0 0;", len(splitQueues)*splitMessages); outcomes != want {
			r.t.Errorf("the transaction's copies, its acknowledged message and the parts were %s, want %s", outcomes, want)
		}
	})
}

func TestOtherProducersPassSeveralBroadcastsWhichKeepTheirOrder(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		leaveBroadcastSessions(r)
		first := beginBroadcast(r, 0)
		second := beginBroadcast(r, 1)
		send(r.t, r.connect(), "/topic/last", 1, numberedMessage(2, 10))
		if !first.isBehind() || !second.isBehind() {
			r.t.Error("another producer was confirmed only after a whole broadcast")
		}
		must(r.t, second.Sync())
		must(r.t, first.Sync())
		if got, want := depthsOfSessions(r), fmt.Sprint(map[int]int{2: lastSession, 3: 1}); got != want || r.count(record.SpacePart) != 0 {
			r.t.Errorf("when both were confirmed, the sessions by depth were %s, want %s", got, want)
		}
		in, _ := r.openSession(strconv.Itoa(lastSession), time.Hour, 1)
		checkSerials(r.t, in.consume(r.t), 3)
	})
}

// beginCrossedBroadcasts begins two broadcasts whose sessions are in different orders, so that each part of the second waits for all of the first.
func beginCrossedBroadcasts(r *rig) (first, second *Client) {
	leaveBroadcastSessions(r)
	const stride = 1021 // It shares no factor with the number of sessions.
	for i := range broadcastSessions {
		in, s := r.openSession(strconv.Itoa(i*stride%broadcastSessions), time.Hour, 1)
		must(r.t, s.Subscribe(atLeastOnce("/topic/mixed"), SendNoRetained))
		in.client.Close()
	}
	pass(time.Second)
	first, second = r.connect(), r.connect()
	must(r.t, first.Publish(addressOf(r.t, first, "/topic/all"), numberedMessage(0, externalSize)))
	must(r.t, second.Publish(addressOf(r.t, second, "/topic/mixed"), numberedMessage(1, externalSize)))
	first.endBatch()
	second.endBatch()
	return first, second
}

func TestCrossedBroadcastsStoreOnePartEachInACommit(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		first, second := beginCrossedBroadcasts(r)
		before, most := 0, 0
		r.disk.onCommit(func() {
			left := r.count(record.SpacePart)
			before, most = left, max(most, before-left)
		})
		must(r.t, second.Sync())
		must(r.t, first.Sync())
		r.disk.onCommit(nil)
		if most < 1 || most > 3 {
			r.t.Errorf("one commit deleted %d records of parts, want at most one for each broadcast and the marker", most)
		}
		for _, id := range []int{0, broadcastSessions / 2, lastSession} {
			in, _ := r.openSession(strconv.Itoa(id), time.Hour, 1)
			checkSerials(r.t, in.consume(r.t), 2)
		}
	})
}

func TestAMessageBehindCrossedBroadcastsIsSplitOffIfTheyFillItsCommit(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		first, second := beginCrossedBroadcasts(r)
		pass(r.disk.lag() * 7 / 2)
		c := r.connect()
		c.stage(op{write: func(c *commit) { c.queues.SplitAfter(1) }})
		send(r.t, c, "/topic/last", 1, numberedMessage(2, 10))
		if parts := r.count(record.SpacePart); parts != 0 {
			r.t.Errorf("the split commit has left %d records of parts", parts)
		}
		must(r.t, second.Sync())
		must(r.t, first.Sync())
		if got, want := depthsOfSessions(r), fmt.Sprint(map[int]int{2: lastSession, 3: 1}); got != want {
			r.t.Errorf("the sessions by depth are %s, want %s", got, want)
		}
		in, _ := r.openSession(strconv.Itoa(lastSession), time.Hour, 1)
		checkSerials(r.t, in.consume(r.t), 3)
	})
}

func TestTheGatewaysOwnWriterWaitsForItsBroadcast(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		leaveBroadcastSessions(r)
		w, m := r.newWriter(), numberedMessage(0, 10)
		m.Dest = name.Parse("/topic/all")
		must(r.t, w.publishOwn(m, nil))
		must(r.t, w.Sync())
		if got, want := depthsOfSessions(r), fmt.Sprint(map[int]int{1: broadcastSessions}); got != want {
			r.t.Errorf("the sessions by depth are %s, want %s", got, want)
		}
	})
}

func TestASalvageWithoutABroadcastsMarkerKeepsTheCopiesThatWereStored(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		leaveBroadcastSessions(r)
		left := storesDuring(r, func() { must(r.t, beginBroadcast(r, 0).Sync()) })[1]
		var damage storage.Batch
		damage.Delete(record.PartsCompleteKey)
		must(r.t, left.Commit(&damage))
		r.kill()
		r.startOnSalvage(left)
		in, _ := r.openSession("0", time.Hour, 1)
		checkSerials(r.t, in.consume(r.t), 1)
	})
}

func TestSessionsThatEndDuringABroadcastLeaveNothing(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		leaveBroadcastSessions(r)
		publisher := beginBroadcast(r, 0)
		w := r.newWriter()
		r.mu.Lock()
		for _, s := range r.sessions {
			s.end(w, "the test is over")
		}
		r.mu.Unlock()
		must(r.t, publisher.Sync())
		pass(time.Minute) // The garbage collector takes a commit for each session.
		r.checkNoMessageIsStored()
	})
}
