package queue

import (
	"slices"
	"strconv"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
	memstore "github.com/trestle-mq/trestle/storage/memory"
)

// A groupHost is a Host for a test that makes each commit itself, and whose messages stay in memory.
type groupHost struct {
	Host
	store storage.Store
}

func (groupHost) FlushSoon()                          {}
func (h groupHost) Commit(batch *storage.Batch) error { return h.store.Commit(batch) }

// A groupSink notes the group and the tag of each delivery.
type groupSink struct {
	groups []string
	tags   []uint64
}

func (*groupSink) Flush()   {}
func (*groupSink) Lagging() {}

func (s *groupSink) Offer(d *Delivery) Outcome {
	s.groups = append(s.groups, string(d.Headers.Get("JMSXGroupID")))
	s.tags = append(s.tags, d.Tag)
	return Accepted
}

func TestPruningForgetsOnlyGroupsThatAreSilent(t *testing.T) {
	t.Parallel()
	const count = 10
	store, q := memstore.New(), new(Queue)
	env := NewEnv(groupHost{store: store}, store, new(record.IDs), zerolog.Nop())
	env.Limits.Store(new(Limits))
	q.Init(env, Config{Properties: Properties{Durable: true, Shared: true}, ID: 1, Name: name.Parse("/queue/q")})
	sendToGroup := func(group int) {
		m := &message.Message{Dest: q.Name(), QoS: 1, Headers: message.Headers{}.AddText("JMSXGroupID", strconv.Itoa(group))}
		c, s := env.NewCommit(), NewScratch()
		defer s.Release()
		c.Store(m, m.Append(nil), []Target{{Queue: q, MaxQoS: 1}}, message.History{})
		if err := c.Write(nil); err != nil {
			t.Fatal(err)
		}
		c.Install()
		c.Dispatch(s)
	}
	var recipient Recipient
	attach := func(priority int) (*groupSink, *Window) {
		sink := new(groupSink)
		window := recipient.NewWindow(sink, AckAll, 100)
		q.Attach(window, &ConsumerOptions{MaxQoS: 1, Priority: priority})
		window.Resume()
		return sink, window
	}

	first, window := attach(0)
	for group := range count {
		sendToGroup(group)
	}
	for _, tag := range first.tags[1:] { // group 0 is the oldest, and stays unacknowledged
		window.Ack(tag, false)
	}
	recipient.SettleAcks()
	q.groups.pruneAt = count
	sendToGroup(count)

	second, _ := attach(1) // it gets every group that is free
	for group := range count + 2 {
		sendToGroup(group)
	}
	want := []string{"1", "2", "3", "4", strconv.Itoa(count + 1)}
	if !slices.Equal(second.groups, want) {
		t.Errorf("the new consumer got the groups %v, want %v", second.groups, want)
	}
}
