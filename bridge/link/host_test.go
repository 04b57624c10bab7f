package link

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/protocols/transport"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
)

const timeout = 4 * time.Second

var (
	settings = wire.Settings{Name: "test", Timeout: timeout, Options: routing.Options{TTL: 1}}
	jobs     = name.OfQueue("jobs")
	small    = name.OfQueue("small") // has a quota of one byte

	errDiskFailed = errors.New("the disk has failed")
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A disk is a store in memory that can be made to fail for good.
type disk struct {
	*memory.Store
	commitsLeft atomic.Int64
}

func (d *disk) Commit(batch *storage.Batch) error {
	if d.commitsLeft.Add(-1) < 0 {
		return errDiskFailed
	}
	return d.Store.Commit(batch)
}

// A testHost is one run of a gateway that has a real core, one link and no routing. It implements Host.
type testHost struct {
	t      *testing.T
	disk   *disk
	broker *core.Broker
	env    Env
	link   *Link

	// These may be set while the link has no connection.
	grants      *Grants
	afterAttach func()

	refuses atomic.Bool
	conn    atomic.Pointer[Conn] // is the one that has the link, or nil
}

// startHost opens a gateway on a store. If an earlier run has left a link there, the gateway takes that up.
func startHost(t *testing.T, gateway, peer string, dialled bool, store *memory.Store) *testHost {
	t.Helper()
	h := &testHost{t: t, disk: &disk{Store: store}}
	h.disk.commitsLeft.Store(1 << 60)
	var err error
	h.broker, err = core.Open(h.disk, core.Options{Name: gateway}, core.Settings{
		MaxSubscriberBytes: 1 << 20, IdleQueueTimeout: time.Hour, Policies: []policy.Policy{{Match: small, MaxBytes: new(int64(1))}},
	})
	must(t, err)
	broker := h.broker.Federation()
	h.env = Env{Host: h, Broker: broker, Log: zerolog.Nop(), Gateway: gateway, Epoch: 1}
	h.link = &Link{ID: ID(peer, settings.Name, dialled), Peer: peer, Dialled: dialled}
	must(t, broker.States(func(id uint64, value []byte) error {
		r := field.Read(value)
		h.link.ProgressID, h.link.Outbox, h.link.Progress = id, broker.Outbox(r.Uint()), ReadProgress(&r)
		return r.Err()
	}))
	if h.link.Outbox == nil {
		w := broker.NewWriter()
		h.link.ProgressID, h.link.Outbox = broker.NewStateID(), w.NewOutbox("the outbox")
		h.SaveProgress(w, h.link)
		must(t, w.Sync())
	}
	return h
}

// restart ends the run, and starts another on what the disk holds.
func (h *testHost) restart() *testHost {
	_ = h.broker.Close() // it reports a disk that has been made to fail
	return startHost(h.t, h.env.Gateway, h.link.Peer, h.link.Dialled, h.disk.Reopen())
}

func (h *testHost) Join(c *Conn, _ *wire.Hello) error {
	if h.refuses.Load() {
		return errors.New("not today")
	}
	for !h.conn.CompareAndSwap(nil, c) {
		if earlier := h.conn.Load(); earlier != nil {
			earlier.Replace()
		}
	}
	c.Attach(h.link, settings, h.grants, func() {})
	if h.afterAttach != nil {
		h.afterAttach()
	}
	return nil
}

func (h *testHost) Release(*Conn, error) { h.conn.Store(nil) }

func (*testHost) SaveProgress(w *core.BridgeWriter, l *Link) {
	w.SaveState(l.ProgressID, l.Progress.Append(field.Writer{}.Uint(l.Outbox.ID())))
}

func (*testHost) DialledBridges() []string                { return nil }
func (*testHost) Up(*Link)                                {}
func (*testHost) Down(*Link)                              {}
func (*testHost) Apply(*Link, *routing.Update, *Echo)     {}
func (*testHost) NewRelay(name.Name, wire.Envelope) Relay { return nil }
func (*testHost) Retire(*Link, wire.Retirement)           {}

func (*testHost) AfterArrival(_ wire.Barrier, task func()) { task() }

// A oneHop is a core.Forwarder that gives every message the same hop.
type oneHop struct{ hop queue.Hop }

func (*oneHop) HasDemand() bool { return true }

func (f *oneHop) Hops(hops []*queue.Hop, _ *message.Message, _ selector.Fields) []*queue.Hop {
	return append(hops, &f.hop)
}

func (h *testHost) envelope() *wire.Envelope {
	return &wire.Envelope{Targets: []wire.Target{{Gateway: h.link.Peer}}, Static: true}
}

func (h *testHost) credit(dest name.Name) *Credit { return h.link.Credit(h.envelope().Flow(dest)) }

// send puts the messages whose bodies are the numbers from first to last into the outbox, and waits until all is quiet.
func (h *testHost) send(dest name.Name, first, last int) {
	h.t.Helper()
	h.sendBy(queue.Hop{Queue: h.link.Outbox, Meter: &h.credit(dest).InOutbox}, 1, dest, first, last)
}

func (h *testHost) sendBy(hop queue.Hop, qos uint8, dest name.Name, first, last int) {
	h.t.Helper()
	hop.Envelope = h.envelope().Encode()
	w, route := h.env.Broker.NewWriter(), &core.InboundRoute{Dest: dest, Forwarder: &oneHop{hop}}
	for n := first; n <= last; n++ {
		w.Receive(route, &message.Message{Dest: dest, QoS: qos, Body: []byte(strconv.Itoa(n))}, message.History{})
	}
	must(h.t, w.Sync())
	synctest.Wait()
}

// holds returns the numbers in the bodies of a queue's messages.
func (h *testHost) holds(n name.Name) (numbers []int) {
	h.t.Helper()
	err := h.broker.Admin().Browse(context.Background(), core.Selection{Queue: n}, func(m *core.BrowsedMessage) error {
		number, err := strconv.Atoi(string(m.Body))
		numbers = append(numbers, number)
		return err
	})
	if !errors.Is(err, core.ErrNotFound) {
		must(h.t, err)
	}
	return numbers
}

func (h *testHost) inDoubt() int64 {
	depth, _ := h.link.Outbox.Depth()
	return depth
}

// A pipeEnd is one end of a connection. While it is muted, what is written to it is lost.
type pipeEnd struct {
	net.Conn
	muted atomic.Bool
}

func (e *pipeEnd) Write(b []byte) (int, error) {
	if e.muted.Load() {
		return len(b), nil
	}
	return e.Conn.Write(b)
}

// A pair is two gateways, and a bridge by which the sender dials the receiver.
type pair struct {
	sender, receiver *testHost
	dialer           *Dialer // is nil while the bridge is not being dialled
	accepted         sync.WaitGroup
	// receiverEnd is that of the latest connection.
	receiverEnd atomic.Pointer[pipeEnd]
}

// withPair runs a test in a bubble, on two gateways that are not connected yet.
func withPair(t *testing.T, test func(*testing.T, *pair)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := &pair{sender: startHost(t, "a", "b", true, memory.New()), receiver: startHost(t, "b", "a", false, memory.New())}
		defer func() {
			p.disconnect()
			_ = p.sender.broker.Close()
			_ = p.receiver.broker.Close()
		}()
		test(t, p)
	})
}

// connect starts dialling, and waits until all is quiet.
func (p *pair) connect() {
	dial := func(context.Context, *Bridge, string) (net.Conn, error) {
		near, far := net.Pipe()
		end := &pipeEnd{Conn: far}
		p.receiverEnd.Store(end)
		p.accepted.Go(func() { _, _ = p.receiver.env.Accept(transport.NewConn(end), timeout) })
		return near, nil
	}
	p.dialer = p.sender.env.NewDialer(context.Background(), &Bridge{Settings: settings, Peers: []string{"b"}}, dial)
	go p.dialer.Run()
	synctest.Wait()
}

func (p *pair) disconnect() {
	if p.dialer != nil {
		p.dialer.Stop(core.ErrStopped)
		p.accepted.Wait()
		p.dialer = nil
	}
}

// advance lets some time pass on the bubble's clock.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
