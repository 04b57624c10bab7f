package queue_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/commitlog"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
)

var (
	named   = queue.Properties{Durable: true, Shared: true, Reserves: true}
	session = queue.Properties{Durable: true, Numbered: true, Resumable: true}
	buffer  = queue.Properties{}
)

// A host is the least that queues need around them: a store and a commit log. It is also their Owner.
// It runs on a fake clock, and its helpers return once everything has come to rest.
type host struct {
	*testing.T
	store   *flakyStore
	ids     record.IDs
	env     *queue.Env
	log     *commitlog.Log[batch]
	running sync.WaitGroup
	// beforeCommit, if it is not nil, may delay or fail each commit. It is set while the host is at rest.
	beforeCommit func() error
	alerts       chan queue.Condition
}

type flakyStore struct {
	*memory.Store
	unreadable atomic.Bool
	reads      atomic.Int64
}

func (s *flakyStore) Read(first, last storage.Key, limit int) ([]storage.Record, error) {
	s.reads.Add(1)
	if s.unreadable.Load() {
		return nil, storage.ErrDamaged
	}
	return s.Store.Read(first, last, limit)
}

func run(t *testing.T, test func(*host)) {
	synctest.Test(t, func(t *testing.T) { test(newHost(t, memory.New(), 1)) })
}

func newHost(t *testing.T, store *memory.Store, runs uint64) *host {
	h := &host{T: t, store: &flakyStore{Store: store}, log: commitlog.New[batch](), alerts: make(chan queue.Condition, 10)}
	h.ids.BeginRun(runs)
	h.env = queue.NewEnv(h, h.store, &h.ids, zerolog.Nop())
	h.env.Limits.Store(&queue.Limits{
		MaxSubscriberBytes: 64 << 10, MaxSpillBytes: 1 << 20, RedeliveryDelay: time.Second, MaxRedeliveryDelay: time.Minute,
	})
	h.log.Start(func() commitlog.Committer[batch] { return &committer{host: h, commit: h.env.NewCommit()} })
	t.Cleanup(func() {
		h.log.Stop()
		h.running.Wait()
	})
	return h
}

// crash starts another host on what has been committed, and returns it with the same queues.
func (h *host) crash(queues ...*queue.Queue) (next *host, restored []*queue.Queue) {
	h.Helper()
	next = newHost(h.T, h.store.Reopen(), record.RunOf(h.ids.Last())+1)
	byID := map[uint64]*queue.Queue{}
	for _, old := range queues {
		q := next.initQueue(old.ID(), old.Properties())
		value, found, err := storage.Get(next.store, record.Key(record.SpaceHead, q.ID()))
		h.check(err)
		if found {
			var head record.Head
			h.check(head.Decode(value))
			q.Restore(&head)
		}
		byID[q.ID()] = q
		restored = append(restored, q)
	}
	h.check(next.env.FinishSplitCommit(func(id uint64) *queue.Queue { return byID[id] }))
	return next, restored
}

func (h *host) Go(task func())                     { h.running.Go(task) }
func (h *host) Submit(task queue.Task)             { h.log.Submit(batch{task}) }
func (h *host) FlushSoon()                         { h.log.FlushSoon() }
func (h *host) LogStoreError(error) *zerolog.Event { return nil }

func (h *host) Commit(b *storage.Batch) error {
	if h.beforeCommit != nil {
		if err := h.beforeCommit(); err != nil {
			return err
		}
	}
	return h.store.Commit(b)
}

func (h *host) DeadLetterQueue() name.Name { return name.OfQueue("DLQ") }
func (h *host) DeadLetter([]queue.Unacked) bool {
	panic("these tests give no queue a dead-letter queue")
}
func (*host) CountDropped()                                      {}
func (h *host) Alert(condition queue.Condition, _ *queue.Status) { h.alerts <- condition }

type batch struct{ task queue.Task }

func (b batch) Weight() int { return b.task.Weight }

type committer struct {
	host    *host
	commit  *queue.Commit
	scratch *queue.Scratch
}

func (c *committer) Write(batches []batch) error {
	for _, b := range batches {
		if b.task.Write != nil {
			b.task.Write(c.commit)
		}
	}
	return c.commit.Write(c.host.log.InReleaseOrder)
}

func (c *committer) Release(batches []batch) {
	c.scratch = queue.NewScratch()
	c.commit.Install()
	for _, b := range batches {
		if b.task.Committed != nil {
			b.task.Committed(c.scratch)
		}
	}
}

func (c *committer) Deliver([]batch) {
	c.commit.Dispatch(c.scratch)
	c.scratch.Release()
}

func (h *host) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// pass lets some time go by on the fake clock.
func (h *host) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// flush waits for the commit of the changes that nobody waits for, such as acknowledgements.
func (h *host) flush() { h.pass(100 * time.Millisecond) }

func (h *host) inBatch(work func(*queue.Scratch)) {
	s := queue.NewScratch()
	work(s)
	s.Release()
	synctest.Wait()
}

func (h *host) newQueue(properties queue.Properties) *queue.Queue {
	return h.initQueue(h.ids.Next(), properties)
}

func (h *host) initQueue(id uint64, properties queue.Properties) *queue.Queue {
	config := queue.Config{Properties: properties, ID: id, Label: queue.Text("backlog"), Owner: h}
	if properties.Shared {
		config.Name = name.OfQueue("jobs")
	}
	q := new(queue.Queue)
	q.Init(h.env, config)
	return q
}

// newMessage returns a persistent message. What follows a space in its body is padding, which expect ignores.
func newMessage(body string) *message.Message {
	return &message.Message{Dest: name.OfQueue("jobs"), Timestamp: message.Now(), Priority: message.DefaultPriority, QoS: 1, Body: []byte(body)}
}

func messages(bodies ...string) (all []*message.Message) {
	for _, body := range bodies {
		all = append(all, newMessage(body))
	}
	return all
}

// numbered returns messages whose bodies count from 0, and those numbers.
func numbered(count, padding int) (all []*message.Message, labels []string) {
	for i := range count {
		labels = append(labels, strconv.Itoa(i))
		all = append(all, newMessage(labels[i]+" "+strings.Repeat("x", padding)))
	}
	return all, labels
}

func targetsOf(queues ...*queue.Queue) (targets []queue.Target) {
	for _, q := range queues {
		targets = append(targets, queue.Target{Queue: q, MaxQoS: 2, Reserves: q.Reserves()})
	}
	return targets
}

// publishTo stores messages in one commit, if the quotas admit all of them.
func (h *host) publishTo(targets []queue.Target, turn *queue.Turn, all ...*message.Message) error {
	for _, m := range all {
		if err := queue.Reserve(targets, m, turn); err != nil {
			return err
		}
	}
	h.Submit(queue.Task{Write: func(c *queue.Commit) {
		for _, m := range all {
			c.Store(m, m.Append(nil), targets, message.History{})
		}
	}})
	synctest.Wait()
	return nil
}

func (h *host) publish(q *queue.Queue, all ...*message.Message) {
	h.Helper()
	h.check(h.publishTo(targetsOf(q), new(queue.Turn), all...))
}

// deliver hands messages to a buffer, each in a batch of its own.
func (h *host) deliver(q *queue.Queue, all ...*message.Message) {
	for _, m := range all {
		h.inBatch(func(s *queue.Scratch) { s.Deliver(m, targetsOf(q)) })
	}
}

func (h *host) records(space uint8) (count int) {
	h.Helper()
	h.check(record.Walk(h.store, space, func(storage.Record) error {
		count++
		return nil
	}))
	return count
}

func (h *host) expectDepth(q *queue.Queue, depth, unacked int64) {
	h.Helper()
	if got := q.Status(); got.Depth != depth || got.Unacked != unacked {
		h.Errorf("the queue holds %d messages, with %d unacknowledged; want %d and %d", got.Depth, got.Unacked, depth, unacked)
	}
}

// A client is one consumer with a connection of its own.
type client struct {
	host      *host
	recipient queue.Recipient
	window    *queue.Window
	consumer  *queue.Consumer

	mu      sync.Mutex
	answer  queue.Outcome // to every offer
	unseen  []string      // the labels that expect has not checked yet
	latest  map[string]delivery
	evicted error
}

type delivery struct {
	tag, position uint64
	count, size   int
}

// consume attaches a client that acknowledges, or with a prefetch of 0 one that does not.
func (h *host) consume(q *queue.Queue, prefetch int, options queue.ConsumerOptions) *client {
	c := &client{host: h, latest: map[string]delivery{}}
	c.recipient.Client = c
	mode := queue.AckAll
	if prefetch == 0 {
		mode = queue.AckNone
	}
	options.MaxQoS = 2
	c.window = c.recipient.NewWindow(c, mode, prefetch)
	c.consumer = q.Attach(c.window, &options)
	h.inBatch(c.window.ResumeIn)
	return c
}

var plain queue.ConsumerOptions

func (c *client) Offer(d *queue.Delivery) queue.Outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answer != queue.Accepted {
		return c.answer
	}
	label, _, _ := strings.Cut(string(d.Body), " ")
	if d.EndOfBrowse {
		label = "end"
	}
	c.unseen = append(c.unseen, label)
	c.latest[label] = delivery{d.Tag, d.Position, d.Count, len(d.Body)}
	return queue.Accepted
}

func (c *client) Flush()                    {}
func (c *client) Lagging()                  {}
func (c *client) MayReceive(name.Name) bool { return true }
func (c *client) String() string            { return "client" }

func (c *client) Evict(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evicted = errors.Join(c.evicted, reason)
}

// answerWith changes the client's answer to offers, and has it offered what waits.
func (c *client) answerWith(outcome queue.Outcome) {
	c.mu.Lock()
	c.answer = outcome
	c.mu.Unlock()
	c.host.inBatch(c.window.ResumeIn)
}

// received returns the labels of what the client has been sent since the last call.
func (c *client) received() (labels []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	labels, c.unseen = c.unseen, nil
	return labels
}

func (c *client) expect(want ...string) {
	c.host.Helper()
	if got := c.received(); !slices.Equal(got, want) {
		c.host.Fatalf("received %d messages, %q; want %d, %q", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

func (c *client) last(label string) delivery {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest[label]
}

func (c *client) ack(labels ...string) {
	for _, label := range labels {
		c.window.Ack(c.last(label).tag, false)
	}
	c.recipient.SettleAcks()
	c.host.inBatch(c.recipient.ResumeWindows)
}

// drain acknowledges until nothing more comes, and checks what that was.
func (c *client) drain(want ...string) {
	c.host.Helper()
	var all []string
	for got := c.received(); len(got) > 0; got = c.received() {
		all = append(all, got...)
		c.ack(got...)
	}
	c.mu.Lock()
	c.unseen = all
	c.mu.Unlock()
	c.expect(want...)
}

func (c *client) close() {
	c.host.inBatch(func(s *queue.Scratch) {
		c.window.Close(s)
		c.consumer.Detach(s)
	})
}
