package core

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/storage"
	memstore "github.com/trestle-mq/trestle/storage/memory"
)

func testOptions() Options {
	return Options{
		Name: "test", Log: zerolog.Nop(),
		VirtualTopics:   []VirtualTopic{{Topic: name.Parse("/topic/VirtualTopic.>"), Prefix: name.Parse("/queue/Consumer.*")}},
		MaxRedeliveries: 1, RedeliveryDelay: 10 * time.Millisecond, MaxRedeliveryDelay: time.Second,
		MaxTransactionMessages: 100_000, MaxTransactionBytes: 128 << 20, FullQueueTimeout: time.Second,
		MaxSubscriberBytes: 8 << 20, MaxSpillBytes: 1 << 30, SessionExpiry: 720 * time.Hour, IdleQueueTimeout: 720 * time.Hour,
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A slowDisk takes its time on a bubble's clock, so that other work falls between the steps of a commit or a read.
type slowDisk struct {
	*records
	lag func() time.Duration

	mu            sync.Mutex
	largestCommit int
	bytesRead     int
	readsFrom     map[storage.Key]int
}

type records = memstore.Store

func (d *slowDisk) Commit(batch *storage.Batch) error {
	time.Sleep(d.lag())
	err := d.records.Commit(batch)
	d.mu.Lock()
	d.largestCommit = max(d.largestCommit, batch.Size())
	d.mu.Unlock()
	time.Sleep(d.lag())
	return err
}

func (d *slowDisk) Read(first, last storage.Key, limit int) ([]storage.Record, error) {
	found, err := d.records.Read(first, last, limit)
	d.mu.Lock()
	d.readsFrom[first]++
	for _, r := range found {
		d.bytesRead += r.Size()
	}
	d.mu.Unlock()
	time.Sleep(d.lag())
	return found, err
}

func (d *slowDisk) read() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.bytesRead
}

// A rig is a broker inside a bubble.
type rig struct {
	*Broker
	t       *testing.T
	disk    *slowDisk
	clients []*Client
	killed  bool
}

// inBubble runs a test against a broker on an empty store.
func inBubble(t *testing.T, opts Options, test func(*rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.start(memstore.New(), opts, func() time.Duration { return time.Millisecond })
		defer r.kill()
		test(r)
	})
}

func (r *rig) start(store *records, opts Options, lag func() time.Duration) {
	var err error
	r.disk = &slowDisk{records: store, lag: lag, readsFrom: map[storage.Key]int{}}
	r.Broker, err = Open(r.disk, opts)
	r.killed = err != nil
	must(r.t, err)
}

// kill ends the broker with no further commit, and returns what it left.
func (r *rig) kill() *records {
	left := r.disk.Reopen()
	for _, c := range r.clients {
		c.Close()
	}
	if !r.killed {
		_ = r.Close() // its store is gone
	}
	r.killed, r.clients = true, nil
	return left
}

func (r *rig) crash() { r.start(r.kill(), r.opts, r.disk.lag) }

// pass lets time go by, and the broker finish what was due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) connect() *Client {
	c := r.Connect(new(testPeer))
	r.clients = append(r.clients, c)
	return c
}

func (b *Broker) queue(text string) *queue {
	b.mu.RLock()
	defer b.mu.RUnlock()
	q, _ := b.named.Get(name.Parse(text).Path)
	return q
}

func (b *Broker) destination(text string) Destination {
	q := b.queue(text)
	if q == nil {
		return Destination{}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return Destination{Depth: q.depth, Counts: q.counts}
}

func (r *rig) count(space uint8) (count int) {
	must(r.t, walkSpace(r.disk.records, space, func(storage.Record) error { count++; return nil }))
	return count
}

// A testPeer counts the bytes of its replies.
type testPeer struct {
	mu      sync.Mutex
	replies int
}

func (*testPeer) Resolve(names []name.Name, text string) ([]name.Name, error) {
	return append(names, name.Parse(text)), nil
}
func (*testPeer) Flush()         {}
func (*testPeer) Evict(error)    {}
func (*testPeer) Wake()          {}
func (*testPeer) String() string { return "a test's client" }

func (p *testPeer) Reply(b []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replies += len(b)
}

func replies(c *Client) int {
	p := c.peer.(*testPeer)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.replies
}

// An inbox is a Sink that keeps up to room deliveries.
type inbox struct {
	*Receiver
	room int

	mu   sync.Mutex
	list []received
}

type received struct {
	message.Message
	tag   uint64
	count int
	at    int64
}

func newInbox(c *Client, window, room int) *inbox {
	in := &inbox{room: room}
	in.Receiver = c.NewReceiver(in, AckAll, window)
	return in
}

func (*inbox) Flush()   {}
func (*inbox) Lagging() {}

func (in *inbox) Offer(d *Delivery) Outcome {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.list) >= in.room {
		return Full
	}
	got := received{tag: d.Tag, count: d.Count, at: now()}
	_ = got.Decode(d.Append(make([]byte, 0, d.Size()+16)))
	in.list = append(in.list, got)
	return Taken
}

// take empties the inbox, and has it filled again.
func (in *inbox) take() []received {
	in.mu.Lock()
	list := slices.Clip(in.list)
	in.list = nil
	in.mu.Unlock()
	if len(list) >= in.room {
		in.Resume()
	}
	return list
}

func sourceOf(t testing.TB, text, filter string) *Source {
	wanted, err := selector.Parse(filter)
	must(t, err)
	return &Source{Name: name.Parse(text), MaxQoS: 1, Selector: wanted}
}

func subscribe(t testing.TB, c *Client, text, filter string, window int) *inbox {
	in := newInbox(c, window, window+1)
	must(t, in.Subscribe(sourceOf(t, text, filter)))
	must(t, c.Sync())
	return in
}

func addressOf(t testing.TB, c *Client, text string) *Address {
	a, err := c.Address([]byte(text))
	must(t, err)
	return a
}

// persistent returns a message with headers that are given as keys and values in turn.
func persistent(body []byte, headers ...string) *message.Message {
	m := &message.Message{QoS: 1, Priority: message.DefaultPriority, Body: body}
	for pair := range slices.Chunk(headers, 2) {
		m.Headers = m.Headers.AddText(pair[0], pair[1])
	}
	return m
}

// send publishes a message count times, and waits until that is stored.
func send(t testing.TB, c *Client, text string, count int, m *message.Message) {
	a := addressOf(t, c, text)
	for range count {
		if err := c.Publish(a, m); err != nil {
			t.Fatal(err)
		}
	}
	must(t, c.Sync())
}

func serialOf(m *message.Message) int {
	serial, _ := strconv.Atoi(string(m.Headers.Get("serial")))
	return serial
}
