package core

import (
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/schedule"
)

// blockDelayed leaves delayed messages due at a full queue, and returns that queue's consumer with the last tag that it holds.
func blockDelayed(r *rig, count int) (in *inbox, tag uint64) {
	in, tags := fillQueue(r, boundedQueue)
	c := r.connect()
	for i := range count {
		send(r.t, c, boundedQueue, 1, numberedMessage(i, fillerSize, "AMQ_SCHEDULED_DELAY", "1000"))
	}
	pass(5 * time.Second)
	return in, tags[len(tags)-1]
}

func TestDelayedMessagesRestAtAFullQueueAndKeepTheirOrder(t *testing.T) {
	inBubble(t, boundedConfig(), func(r *rig) {
		const count = 60
		in, tag := blockDelayed(r, count)
		commitsBefore, _ := r.disk.committed()
		readBefore := r.disk.read()
		pass(time.Minute)
		commits, _ := r.disk.committed()
		if commits != commitsBefore || r.disk.read() != readBefore {
			r.t.Errorf("a minute of rest took %d commits and read %d bytes", commits-commitsBefore, r.disk.read()-readBefore)
		}

		other := subscribe(r.t, r.connect(), "/queue/other", "", 1)
		send(r.t, other.client, "/queue/other", 1, numberedMessage(0, 0, "AMQ_SCHEDULED_DELAY", "10"))
		checkSerials(r.t, other.consume(r.t), 1)

		in.Ack(tag, true)
		must(r.t, in.client.Sync())
		checkSerials(r.t, in.consume(r.t), count)
		r.checkNoMessageIsStored()
	})
}

func TestBlockedDelayedMessagesKeepTheirOrderAcrossACrash(t *testing.T) {
	inBubble(t, boundedConfig(), func(r *rig) {
		const count = 20
		blockDelayed(r, count)
		r.crash()
		pass(time.Second)
		if scheduled := r.Admin().Stats().Scheduled; scheduled != count {
			r.t.Errorf("%d messages count as scheduled, want %d", scheduled, count)
		}
		checkSerials(r.t, subscribe(r.t, r.connect(), boundedQueue, "", 10).consume(r.t)[4:], count)
	})
}

func TestCancellingBlockedDelayedMessagesLetsTheLineGoOn(t *testing.T) {
	inBubble(t, boundedConfig(), func(r *rig) {
		const count = 20
		// The scheduler waits for a mutex during the cancellation's commit, and a bubble's clock stands still meanwhile.
		r.start(r.kill(), r.cfg, func() time.Duration { return 0 })
		in, _ := blockDelayed(r, count)
		behind := startWaiting(r, numberedMessage(0, 0))
		cancelled, err := r.Admin().CancelScheduled(r.t.Context(), func(*schedule.Job) bool { return true })
		if err != nil || cancelled != count || r.Admin().Stats().Scheduled != 0 {
			r.t.Errorf("%d messages were cancelled and %d are left, with error %v", cancelled, r.Admin().Stats().Scheduled, err)
		}
		pass(time.Second)
		behind.tryIfWoken(r.t)
		checkSerials(r.t, in.consume(r.t), 1)
		r.checkNoMessageIsStored()
	})
}

func TestAProducerGetsItsTurnAmongBlockedDelayedMessages(t *testing.T) {
	inBubble(t, boundedConfig(), func(r *rig) {
		in, tag := blockDelayed(r, 20)
		behind := startWaiting(r, numberedMessage(1, fillerSize))
		in.Ack(tag, true)
		must(r.t, in.client.Sync())
		pass(time.Second)
		behind.tryIfWoken(r.t)
		checkSerials(r.t, in.consume(r.t)[:2], 2)
	})
}
