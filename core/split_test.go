package core

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
	memstore "github.com/trestle-mq/trestle/storage/memory"
)

// weighDown makes the client's next commit as heavy as if it had room for only so many more bytes of copies.
func weighDown(c *Client, room int) {
	c.stage(op{write: func(c *commit) { c.queues.SplitAfter(room) }})
}

func TestOnePublishToManySessionsIsCommittedInParts(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		// Each copy has the headers, so long ones let few sessions weigh as much as very many.
		const sessions, padding = 250, 128 << 10
		for i := range sessions {
			in, s := r.openSession(strconv.Itoa(i), time.Hour, 1)
			must(r.t, s.Subscribe(atLeastOnce("/topic/t"), SendNoRetained))
			in.client.Close()
		}
		send(r.t, r.connect(), "/topic/t", 1, numberedMessage(0, 1000, "padding", strings.Repeat("x", padding)))
		if _, largest := r.disk.committed(); largest > splitWeight+2*padding {
			r.t.Errorf("a commit had %d bytes", largest)
		}
		if chunks := r.count(record.SpaceChunk); chunks != sessions {
			r.t.Errorf("%d sessions had the message when it was confirmed, want %d", chunks, sessions)
		}
		for i := range sessions {
			in, _ := r.openSession(strconv.Itoa(i), time.Hour, 1)
			checkSerials(r.t, in.consume(r.t), 1)
		}
		r.checkNoMessageIsStored()
	})
}

func TestALargeTransactionIsCommittedInParts(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		const size = 1 << 20
		count, room := sized(8, 30), sized(maxPartBytes, splitWeight)
		c := r.connect()
		in := subscribe(r.t, c, "/queue/q", "", 4)
		tx, err := c.Begin(0)
		must(r.t, err)
		for i := range count {
			must(r.t, tx.Publish(addressOf(r.t, c, "/queue/q"), numberedMessage(i, size+i%2)))
		}
		weighDown(c, room)
		must(r.t, tx.Commit())
		must(r.t, c.Sync())
		if _, largest := r.disk.committed(); largest > room+2*size {
			r.t.Errorf("a commit had %d bytes", largest)
		}
		checkSerials(r.t, in.consume(r.t), count)
		r.checkNoMessageIsStored()
	})
}

var splitQueues = []string{"/queue/Consumer.A.VirtualTopic.t", "/queue/Consumer.B.VirtualTopic.t", "/queue/Consumer.C.VirtualTopic.t"}

const splitMessages = 10

// prepareSplit returns a transaction that takes a message from /queue/in, and fills the splitQueues in two parts.
// The split falls among the copies of its first message.
func prepareSplit(r *rig) *Transaction {
	c := r.connect()
	for _, queue := range splitQueues {
		subscribe(r.t, c, queue, "", 1).Close()
	}
	send(r.t, c, "/queue/in", 1, numberedMessage(0, 0))
	in := subscribe(r.t, c, "/queue/in", "", 1)
	pass(time.Second)
	tx, err := c.Begin(0)
	must(r.t, err)
	must(r.t, tx.Ack(in.Channel, in.take()[0].tag, false))
	for i := range splitMessages {
		size := []int{maxPartBytes / 4, 10}[i%2]
		must(r.t, tx.Publish(addressOf(r.t, c, "/topic/VirtualTopic.t"), numberedMessage(i, size)))
	}
	weighDown(c, 1)
	return tx
}

func copyOf(store *records) *records {
	var batch storage.Batch
	_ = storage.Walk(store, storage.Key{Space: 1}, storage.Key{Space: 255}, func(r storage.Record) error {
		batch.Put(r.Key, r.Value)
		return nil
	})
	copied := memstore.New()
	_ = copied.Commit(&batch) // a store in memory fails only once it is closed
	return copied
}

// storesDuring returns what a crash would leave after each commit that a task waits for.
func storesDuring(r *rig, task func()) (stores []*records) {
	r.disk.onCommit(func() { stores = append(stores, copyOf(r.disk.records)) })
	defer r.disk.onCommit(nil)
	task()
	return stores
}

// checkAllOrNothing consumes what the transaction of prepareSplit has left in some queues, and reports whether it took effect.
func checkAllOrNothing(r *rig, queues []string) (happened bool) {
	r.t.Helper()
	c, want := r.connect(), 0
	happened = len(subscribe(r.t, c, "/queue/in", "", 1).consume(r.t)) == 0
	if happened {
		want = splitMessages
	}
	for _, queue := range queues {
		checkSerials(r.t, subscribe(r.t, c, queue, "", splitMessages).consume(r.t), want)
		d := r.findQueue(name.Parse(queue))
		if d.Bytes() != 0 || d.IsDeleted() { // a reservation below zero reads as a deletion
			r.t.Errorf("%s is empty, and has %d bytes reserved, or fewer than none", queue, d.Bytes())
		}
	}
	r.checkNoMessageIsStored()
	return happened
}

func TestASplitCommitIsAllOrNothingAtEachCrash(t *testing.T) {
	for how, restart := range map[string]func(*rig, *records){
		"start": func(r *rig, left *records) { r.start(left, r.cfg, r.disk.lag) },
		"salvage": func(r *rig, left *records) {
			if report := r.startOnSalvage(left); !report.Whole() {
				r.t.Errorf("the salvage reports %+v", report)
			}
		},
	} {
		t.Run(how, func(t *testing.T) {
			inBubble(t, testConfig(), func(r *rig) {
				tx, outcomes := prepareSplit(r), ""
				for _, left := range storesDuring(r, func() {
					must(r.t, tx.Commit())
					must(r.t, tx.client.Sync())
				}) {
					r.kill()
					restart(r, left)
					if checkAllOrNothing(r, splitQueues) {
						outcomes += "all "
					} else {
						outcomes += "nothing "
					}
				}
				if outcomes != "nothing nothing all all all " {
					r.t.Errorf("two parts, the commit and two more for the parts left: %s", outcomes)
				}
			})
		})
	}
}

func TestAQueueThatIsDeletedDuringASplitCommitLeavesNothing(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		tx := prepareSplit(r)
		must(r.t, tx.Commit())
		must(r.t, tx.client.Flush())
		pass(time.Millisecond)
		deleted, err := r.Admin().DeleteQueue(name.Parse(splitQueues[2]), nil)
		if err != nil || deleted != splitMessages {
			r.t.Errorf("the deletion counted %d messages, with error %v; want %d", deleted, err, splitMessages)
		}
		if !checkAllOrNothing(r, splitQueues[:2]) {
			r.t.Error("the transaction was lost")
		}
	})
}

func TestAQueueThatASplitCommitDeletesLeavesNothingAtEachCrash(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		tx := prepareSplit(r)
		for _, left := range storesDuring(r, func() {
			// The log is busy until the transaction and the deletion both wait for it.
			r.submitOp(0, op{write: func(*commit) { time.Sleep(time.Second) }})
			pass(time.Millisecond)
			time.AfterFunc(time.Millisecond, func() { _, _ = r.Admin().DeleteQueue(name.Parse(splitQueues[2]), nil) })
			must(r.t, tx.Commit())
			must(r.t, tx.client.Sync())
			pass(time.Second)
		}) {
			r.kill()
			r.start(left, r.cfg, r.disk.lag)
			checkAllOrNothing(r, splitQueues[:2])
		}
	})
}
