package format_test

import (
	"errors"
	"net"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/gateway"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger"
)

// This file has the records and fields that a store of format 1 may lack. An archive that has them has a third store,
// that of a gateway which stands alone. It runs in the test's process, so that it can crash between two given commits.
const (
	single         = "single"
	singleSettings = `
[limits]
session_expiry = "876000h"
max_subscriber_bytes = "64KiB"
[delivery]
max_redeliveries = 0
max_lost_deliveries = 2
`
	// A commit is split once it holds this many of largeBody.
	bodiesBeforeSplit = 5
)

var (
	// Two of these fill a page of a replay.
	pagedValues = []string{numbered("first", 600<<10), numbered("second", 600<<10), numbered("third", 600<<10)}
	// A part names a body of this length, and does not hold it.
	partBody = numbered("part", 1100<<10)

	errCrashed = errors.New("the gateway has crashed")
)

// A crashingStore takes no commit after the one that completes the parts of a split commit.
type crashingStore struct {
	storage.Store
	splitMarker storage.Key
	crashed     atomic.Bool
}

func (s *crashingStore) Commit(batch *storage.Batch) error {
	if s.crashed.Load() {
		return errCrashed
	}
	if err := s.Store.Commit(batch); err != nil {
		return err
	}
	_, isSplit, err := storage.Get(s.Store, s.splitMarker)
	if isSplit {
		s.crashed.Store(true)
	}
	return err
}

// A singleRun is one run of the gateway that stands alone.
type singleRun struct {
	t       *testing.T
	store   *crashingStore
	gateway *gateway.Gateway
}

func runSingle(t *testing.T, dir string) *singleRun {
	cfg, err := config.Parse(filepath.Join(dir, "trestle.toml"), []byte(singleSettings))
	must(t, err)
	cfg.Name, cfg.Storage.Dir = single, filepath.Join(dir, single)
	cfg.Listen = []config.Listener{{Scheme: "stomp", Address: "127.0.0.1:0"}, {Scheme: "mqtt", Address: "127.0.0.1:0"}}
	folder, err := badger.Open(cfg.Storage.Dir, zerolog.Nop())
	must(t, err)
	r := &singleRun{t: t, store: &crashingStore{Store: folder, splitMarker: storage.Key{Space: declaredKinds(t)["SpacePart"]}}}
	r.gateway, err = gateway.StartOn(r.store, cfg, zerolog.Nop())
	must(t, err)
	return r
}

func (r *singleRun) crash() {
	r.store.crashed.Store(true)
	_ = r.gateway.Stop() // it reports the crash
}

func (r *singleRun) dial(scheme string) net.Conn {
	listeners := r.gateway.Listeners()
	at := slices.IndexFunc(listeners, func(l config.Listener) bool { return l.Scheme == scheme })
	conn, err := net.DialTimeout("tcp", listeners[at].Address, gatewaytest.Timeout)
	must(r.t, err)
	return conn
}

func (r *singleRun) stomp(headers ...string) *gatewaytest.STOMP {
	return gatewaytest.NewSTOMP(r.t, r.dial("stomp")).Connect(headers...)
}

// slowSession begins a session that is sent one message at a time.
func (r *singleRun) slowSession(id string) *gatewaytest.MQTT {
	hello := persistentSession(id)
	hello.Properties = append(hello.Properties, gatewaytest.ReceiveMaximum.Number(1))
	return gatewaytest.NewMQTT(r.t, r.dial("mqtt"), mqtt5).Connect(hello)
}

func generateSingle(t *testing.T, dir string) {
	r := runSingle(t, dir)
	r.leaveSessionConnected()
	r.crash()

	r = runSingle(t, dir)
	defer r.crash()
	r.leaveReplay()
	r.leaveFailures()
	r.leaveSpill()
	r.leaveSplitCommit()
}

// leaveSessionConnected has the next start note in the session's record which messages it may have been sent.
func (r *singleRun) leaveSessionConnected() {
	c := r.slowSession("connected").Subscribe("doubt", 1)
	r.stomp().SendAll("/topic/doubt", []string{"sent", "perhaps sent"})
	c.Expect("sent")
}

func (r *singleRun) leaveReplay() {
	c := r.stomp()
	for i, number := range gatewaytest.Numbers(0, len(pagedValues)) {
		c.Send("/topic/paged."+number, pagedValues[i], "retain:true")
	}
	r.slowSession("replayed").Subscribe("paged/#", 1).Expect(pagedValues[0])
}

// leaveFailures leaves a message that has killed one consumer, and a dead letter that names its subscription.
func (r *singleRun) leaveFailures() {
	r.stomp().Send("/queue/fatal", "fatal")
	killed := r.stomp().Subscribe("s", "/queue/fatal", individual)
	killed.Expect("fatal")
	killed.Close()
	next := r.stomp().Subscribe("s", "/queue/fatal", individual)
	next.Expect("fatal")
	next.Disconnect()

	refuser := r.stomp("client-id:refuser").Subscribe("s", "/topic/refused", individual, "activemq.subscriptionName:all")
	refuser.Send("/topic/refused", "refused")
	refuser.Nack(refuser.Expect("refused"))
	refuser.Disconnect()
}

func (r *singleRun) leaveSpill() {
	r.stomp().Subscribe("s", "/topic/spilled", individual, "activemq.prefetchSize:1")
	c := r.stomp()
	gatewaytest.Until(r.t, "a spill", func() bool {
		c.Send("/topic/spilled", sharedBody)
		return kindsIn(r.t, r.store).has(r.t, "SpaceTombstone")
	})
}

func (r *singleRun) leaveSplitCommit() {
	c := r.stomp()
	c.Request("BEGIN", "", "transaction:split")
	for range bodiesBeforeSplit {
		c.Send("/queue/before", largeBody, "transaction:split")
	}
	for _, body := range []string{"in a part", partBody} {
		c.Send("/queue/after", body, "transaction:split")
	}
	c.Post("COMMIT", "", "transaction:split")
	gatewaytest.Until(r.t, "the crash", r.store.crashed.Load)
}

// checkSingle finds all that generateSingle left.
func checkSingle(t *testing.T, store storeFlag) {
	g := serve(t, store, single, singleSettings)
	awaitGarbageCollection(t, g)

	equal(t, "the depth of /queue/before", g.Depth("/queue/before"), bodiesBeforeSplit)
	expectOnly(g, "/queue/after", "in a part", partBody)

	replayed := g.MQTT(mqtt5, persistentSession("replayed"))
	equal(t, "the retain flag of the last replayed value", replayed.Take(pagedValues...).Retain, true)
	replayed.Publish("paged/marker", marker, 1)
	replayed.Take(marker)
	equal(t, "the DUP flag after a crash", g.MQTT(mqtt5, persistentSession("connected")).Take("sent", "perhaps sent").Dup, true)

	killed := g.STOMP().Subscribe("s", "/queue/fatal", individual)
	killed.Expect("fatal")
	killed.Close()
	expectOnly(g, "/queue/DLQ.fatal", "fatal")

	bystander := g.STOMP().Subscribe("s", "/topic/refused")
	operate(t, g, "retry", "/queue/DLQ.refuser.all")
	g.STOMP("client-id:refuser").Subscribe("s", "/topic/refused", individual, "activemq.subscriptionName:all").Expect("refused")
	bystander.Send("/topic/refused", marker)
	bystander.Expect(marker)
}

// leaveLateReplay comes before the link is up, so that a value is fetched while its subscriber is away.
func (p *pair) leaveLateReplay() {
	p.far.MQTT(mqtt5, gatewaytest.Hello{}).Retain("far/late", "fetched late", 1)
	p.session("late", nil).Subscribe("far/late", 1).Disconnect()
}

// leaveRivalValues has near replace and clear values that far retains, while the link is down. Only the stamps say which came later.
func (p *pair) leaveRivalValues() {
	c := p.far.STOMP()
	for _, topic := range []string{"/topic/rival.cleared", "/topic/rival.replaced"} {
		c.Send(topic, "older", "retain:true", "timestamp:7258118400000")
	}
	c.Send("/topic/rival.unchallenged", "unchallenged", "retain:true")
	p.near.STOMP().Send("/topic/rival.replaced", "newer", "retain:true", "timestamp:1")
	p.device().Retain("rival/cleared", "", 1)
}

// checkRivalValues needs the link. The value that only far has is the last to be fetched.
func (p *pair) checkRivalValues() {
	c := p.device().Subscribe("rival/#", 1)
	c.Take("newer", "unchallenged")
	c.Publish("rival/marker", marker, 1)
	c.Take(marker)
}
