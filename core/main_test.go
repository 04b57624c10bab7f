package core

import (
	"bytes"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/storage"
	memstore "github.com/trestle-mq/trestle/storage/memory"
)

// These are the sizes and times at which the packages below core change their ways. Tests aim at both sides of them.
const (
	chunkMessages   = 256
	maxInlineBody   = 1 << 20
	externalSaving  = 16 << 10
	minHeldBody     = 1 << 10
	loadSize        = 512 << 10
	loadRetry       = 10 * time.Second
	bufferBudget    = 128 << 20
	minAllowance    = 32 << 10
	keepUpTime      = 2 * time.Second
	maxPartBytes    = 4 << 20
	splitWeight     = 24 << 20 // of the copies in a commit, from which it is split
	maxCommitWeight = 8 << 20  // of the batches in a commit, from which it takes no more
	maxCachedValue  = 1 << 10
	schedulePage    = 512 << 10
)

// sized picks a test's size: the full one with the tag long, and otherwise the quick one.
func sized(quick, full int) int {
	if long {
		return full
	}
	return quick
}

// A config is all that a broker is opened with.
type config struct {
	Options
	Settings
}

func testConfig() config {
	virtual := policy.VirtualTopic{Topic: name.Parse("/topic/VirtualTopic.>"), Prefix: name.Parse("/queue/Consumer.*")}
	return config{
		Options{Name: "test", Log: zerolog.Nop(), VirtualTopics: []policy.VirtualTopic{virtual}},
		Settings{
			MaxRedeliveries: 1, RedeliveryDelay: 10 * time.Millisecond, MaxRedeliveryDelay: time.Second,
			MaxTransactionMessages: 100_000, MaxTransactionBytes: 128 << 20, FullQueueTimeout: time.Second,
			MaxSubscriberBytes: 8 << 20, MaxSpillBytes: 1 << 30, SessionExpiry: 720 * time.Hour, IdleQueueTimeout: 720 * time.Hour,
		},
	}
}

func (cfg config) open(store storage.Store) (*Broker, error) {
	return Open(store, cfg.Options, cfg.Settings)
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
	commits       int
	largestCommit int
	bytesRead     int
	readsFrom     map[storage.Key]int
	afterCommit   func()
	beforeRead    func(first storage.Key)
}

// onCommit has the committer call a hook after each commit. With nil it calls none.
func (d *slowDisk) onCommit(hook func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.afterCommit = hook
}

// onRead has each reader call a hook first.
func (d *slowDisk) onRead(hook func(first storage.Key)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.beforeRead = hook
}

func (d *slowDisk) committed() (count, largest int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.commits, d.largestCommit
}

type records = memstore.Store

func (d *slowDisk) Commit(batch *storage.Batch) error {
	time.Sleep(d.lag())
	err := d.records.Commit(batch)
	d.mu.Lock()
	d.largestCommit = max(d.largestCommit, batch.Size())
	d.commits++
	hook := d.afterCommit
	d.mu.Unlock()
	if hook != nil {
		hook()
	}
	time.Sleep(d.lag())
	return err
}

func (d *slowDisk) Read(first, last storage.Key, limit int) ([]storage.Record, error) {
	d.mu.Lock()
	hook := d.beforeRead
	d.mu.Unlock()
	if hook != nil {
		hook(first)
	}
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
	cfg     config
	disk    *slowDisk
	clients []*Client
	killed  bool
}

// inBubble runs a test against a broker on an empty store.
func inBubble(t *testing.T, cfg config, test func(*rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.start(memstore.New(), cfg, func() time.Duration { return time.Millisecond })
		defer r.kill()
		test(r)
	})
}

func (r *rig) start(store *records, cfg config, lag func() time.Duration) {
	var err error
	r.disk = &slowDisk{records: store, lag: lag, readsFrom: map[storage.Key]int{}}
	r.cfg = cfg
	r.Broker, err = cfg.open(r.disk)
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

func (r *rig) crash() { r.start(r.kill(), r.cfg, r.disk.lag) }

// pass lets time go by, and the broker finish what was due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) connect() *Client {
	c := r.Connect(new(testConnection))
	r.clients = append(r.clients, c)
	return c
}

// statusOf returns the zero Status if there is no such queue.
func (b *Broker) statusOf(text string) queue.Status {
	if d := b.findQueue(name.Parse(text)); d != nil {
		return d.Status()
	}
	return queue.Status{}
}

// buffered returns the bytes that the buffers of all subscribers have in memory.
func (r *rig) buffered() int64 {
	_, buffered := r.queues.BytesInMemory()
	return buffered
}

func (r *rig) count(space uint8) (count int) {
	must(r.t, record.Walk(r.disk.records, space, func(storage.Record) error { count++; return nil }))
	return count
}

// checkNoMessageIsStored is for a broker whose messages have all been consumed or discarded.
func (r *rig) checkNoMessageIsStored() {
	r.t.Helper()
	pass(time.Second)
	for _, space := range []uint8{record.SpaceChunk, record.SpaceBody, record.SpaceBodyUsers, record.SpaceRelease, record.SpaceTombstone, record.SpaceDelayed, record.SpacePart} {
		if count := r.count(space); count > 0 {
			r.t.Errorf("no message is left, and space %d still has %d records", space, count)
		}
	}
}

// A testConnection counts the bytes of its replies and its wake-ups, and notes why it was evicted.
type testConnection struct {
	mu       sync.Mutex
	replies  int
	wakes    int
	eviction error
}

func (*testConnection) Resolve(names []name.Name, text string) ([]name.Name, error) {
	return append(names, name.Parse(text)), nil
}
func (*testConnection) Flush()         {}
func (*testConnection) String() string { return "a test's client" }

func (p *testConnection) Reply(b []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replies += len(b)
}

func (p *testConnection) Evict(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eviction = reason
}

func (p *testConnection) Wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakes++
}

func eviction(c *Client) error {
	p := c.conn.(*testConnection)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.eviction
}

func wakes(c *Client) int {
	p := c.conn.(*testConnection)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.wakes
}

func replies(c *Client) int {
	p := c.conn.(*testConnection)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.replies
}

// An inbox is a Sink that keeps up to room deliveries.
type inbox struct {
	*Channel
	room int
	// onOffer, if it is set, sees each delivery that is accepted, under its queue's lock.
	onOffer func(*queue.Delivery)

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
	in.Channel = c.NewChannel(in, queue.AckAll, window)
	return in
}

func (*inbox) Flush()   {}
func (*inbox) Lagging() {}

func (in *inbox) Offer(d *queue.Delivery) queue.Outcome {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.list) >= in.room {
		return queue.Full
	}
	got := received{tag: d.Tag, count: d.Count, at: message.Now()}
	_ = got.Decode(d.Append(make([]byte, 0, d.Size()+16)))
	in.list = append(in.list, got)
	if in.onOffer != nil {
		in.onOffer(d)
	}
	return queue.Accepted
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

// consume acknowledges deliveries until no more come, and returns them.
func (in *inbox) consume(t testing.TB) (all []received) {
	for {
		pass(100 * time.Millisecond)
		list := in.take()
		if len(list) == 0 {
			return all
		}
		all = append(all, list...)
		in.Ack(list[len(list)-1].tag, true)
		must(t, in.client.Flush())
	}
}

// openSession connects a client to a session, which is persistent if it has an expiry.
func (r *rig) openSession(id string, expiry time.Duration, window int) (*inbox, *Session) {
	in := newInbox(r.connect(), window, window+1)
	s, _, err := in.client.OpenSession(in.Channel, SessionOptions{ID: id, Expiry: expiry})
	must(r.t, err)
	in.Resume()
	return in, s
}

func atLeastOnce(text string) SessionFilter { return SessionFilter{Name: name.Parse(text), MaxQoS: 1} }

func subscriptionTo(t testing.TB, text, filter string) *Subscription {
	wanted, err := selector.Parse(filter)
	must(t, err)
	return &Subscription{ConsumerOptions: queue.ConsumerOptions{Name: name.Parse(text), MaxQoS: 1, Selector: wanted}}
}

func subscribe(t testing.TB, c *Client, text, filter string, window int) *inbox {
	in := newInbox(c, window, window+1)
	must(t, in.Subscribe(subscriptionTo(t, text, filter)))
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

// numberedMessage returns a persistent message whose body follows from its serial.
func numberedMessage(serial, size int, headers ...string) *message.Message {
	return persistent(noise[serial%(1<<15):][:size], append(headers, "serial", strconv.Itoa(serial))...)
}

// checkSerials requires whole numberedMessages, with the serials from 0 up to count in order.
func checkSerials(t testing.TB, got []received, count int) {
	t.Helper()
	for i := range got {
		m := &got[i].Message
		if serialOf(m) != i || !bytes.Equal(m.Body, noise[i%(1<<15):][:len(m.Body)]) {
			t.Fatalf("delivery %d has serial %d, or a changed body", i, serialOf(m))
		}
	}
	if len(got) != count {
		t.Fatalf("%d messages came, want %d", len(got), count)
	}
}
