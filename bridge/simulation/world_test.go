package simulation

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/storage/memory"
)

// A world is one network, its clients, and what the oracle knows of both. Only the simulator's goroutine touches it, but for what mu guards.
type world struct {
	plan     *plan
	gateways []*gateway
	byName   map[string]*gateway
	sockets  []*socket
	// Timing has its own source, so that a different order of goroutines does not change the script.
	script, timing *rand.Rand
	began          time.Time

	mu      sync.Mutex
	dialled []*socket // are not yet in sockets
	blocked map[*plannedBridge]bool
	logged  []string

	subscribers  []*subscriber // include those that have ended since the network was last at rest
	serial       int
	publications []*publication
	byMessageID  map[message.ID]*publication
	numbered     map[crossing]int // has the id of the publication that bore each number
	activity     int              // rises with every message and update that is sent
	// progressed is when a rest began, or a queue's message was last consumed. Bytes move only at each
	// restStep, so a consumer with a window of 1, some hops away, takes minutes over a backlog.
	progressed time.Time

	restedAt time.Time
	// These say what has happened since the network was last at rest.
	disturbed, restarted, shareLeft bool

	// onFrame is shown every frame that is written, if it is not nil.
	onFrame func(*socket, wire.Type, []byte)

	warnings        []string
	journal, faults []string
}

func newWorld(p *plan, seed uint64) *world {
	w := &world{
		plan: p, script: rand.New(rand.NewPCG(seed, 1)), timing: rand.New(rand.NewPCG(seed, 2)), began: time.Now(),
		blocked: map[*plannedBridge]bool{}, numbered: map[crossing]int{}, byMessageID: map[message.ID]*publication{}, disturbed: true,
		byName: map[string]*gateway{},
	}
	for i := range p.size {
		w.gateways = append(w.gateways, &gateway{index: i, name: gatewayName(i), store: memory.New()})
		w.byName[gatewayName(i)] = w.gateways[i]
	}
	return w
}

func (w *world) close() {
	for _, g := range w.gateways {
		w.kill(g, true)
	}
	time.Sleep(confirmationWait) // a reply that was held ends by its timer
}

// logf adds a line to the journal, which is printed if the seed fails.
func (w *world) logf(format string, args ...any) {
	if *keepJournal {
		w.journal = append(w.journal, fmt.Sprintf("%8.3f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

func (w *world) fail(format string, args ...any) {
	w.logf("FAULT "+format, args...)
	w.faults = append(w.faults, fmt.Sprintf(format, args...))
}

func (w *world) must(err error) {
	if err != nil {
		w.fail("a client is refused: %v", err)
	}
}

func (w *world) adoptSockets() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.dialled) > 0 {
		w.sockets = append(w.sockets, w.dialled...)
		w.dialled = nil
		slices.SortStableFunc(w.sockets, func(a, b *socket) int { return cmp.Compare(a.bridge.Name, b.bridge.Name) })
	}
}

// wait lets every gateway do all that it can without more bytes or time, and shows the oracle what they did.
func (w *world) wait() {
	synctest.Wait()
	for _, g := range w.gateways {
		if g.run != nil && g.dead.Load() {
			w.kill(g, w.timing.IntN(2) == 0)
			synctest.Wait()
		}
	}
	w.adoptSockets()
	for _, s := range w.sockets {
		w.watch(s)
	}
	w.applyConfirmations()
	w.sockets = slices.DeleteFunc(w.sockets, func(s *socket) bool { return s.isClosed() && s.peer.isClosed() })
	w.mu.Lock()
	logged := w.logged
	w.logged = nil
	w.mu.Unlock()
	for _, line := range logged {
		w.checkLog(strings.TrimSpace(line))
	}
}

func (w *world) sleep(d time.Duration) {
	time.Sleep(d)
	w.wait()
}

// moveSome lets some of the bytes in flight arrive, cut anywhere.
func (w *world) moveSome() {
	for _, s := range w.sockets {
		if w.timing.IntN(2) == 0 {
			s.move(2 * w.timing.Float64())
		}
	}
	w.wait()
}

// drain moves bytes and consumes messages until there are none, and takes no time.
func (w *world) drain() {
	for rounds := 0; len(w.faults) == 0; rounds++ {
		if rounds == 5000 {
			w.fail("the network never stops sending")
		}
		busy := false
		for _, s := range w.sockets {
			busy = s.move(1) || busy
		}
		if busy {
			w.wait()
		}
		for _, s := range w.subscribers {
			busy = w.consume(s) || busy
		}
		if !busy {
			return
		}
	}
}

// block makes the dialling of a bridge fail, or lets it succeed again.
func (w *world) block(b *plannedBridge, blocked bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.blocked[b] = blocked
}

// cut breaks a bridge's connections. Each end may notice, or be left to its timeout.
func (w *world) cut(b *plannedBridge, dialerNotices, peerNotices bool) {
	w.logf("%s is cut", b.Name)
	w.disturbed = true
	for _, s := range w.sockets {
		if s.bridge != b {
			continue
		}
		s.silent = true
		if s.run.at == b.from && dialerNotices || s.run.at == b.to && peerNotices {
			s.reset()
		}
	}
	w.wait()
}

const (
	// restTime is longer than a message waits for a consumer to come back, and shorter than any timer that would hide a lost wake-up.
	restTime = 1200 * time.Millisecond
	restStep = restTime / 2
	// confirmationWait is how long a gateway waits for the others before it confirms a subscription anyway.
	confirmationWait = time.Second
)

// rest waits until nothing has happened for a while, and isReady reports true.
func (w *world) rest(isReady func() bool) {
	w.progressed = time.Now()
	quietSince, seen := time.Now(), w.activity
	for len(w.faults) == 0 {
		w.drain()
		switch {
		case time.Since(w.progressed) > 2*time.Minute:
			w.fail("the network does not come to rest")
		case w.activity != seen || !isReady():
			quietSince, seen = time.Now(), w.activity
		case time.Since(quietSince) >= restTime:
			return
		}
		w.sleep(restStep)
	}
}

// heal repairs all that is broken, lets the network come to rest, and checks all that it has promised.
func (w *world) heal() {
	w.logf("healing")
	for _, b := range w.plan.bridges {
		w.block(b, false)
	}
	for _, g := range w.gateways {
		if g.run != nil && g.hasLostStore() {
			w.kill(g, true)
		} else if g.run != nil {
			g.commitsToLive.Store(0)
			g.releaseDisk()
		}
	}
	w.wait()
	for _, g := range w.gateways {
		w.start(g)
	}
	w.wait()
	w.rest(func() bool { return w.isWhole() && !w.hasFreshExpiry() })
	if len(w.faults) == 0 {
		w.logf("at rest")
		w.checkAtRest()
	}
}

// isWhole reports whether each bridge has exactly one connection, which works.
func (w *world) isWhole() bool {
	return len(w.sockets) == 2*len(w.plan.bridges) && !slices.ContainsFunc(w.sockets, func(s *socket) bool { return s.silent || s.isClosed() })
}
