package forward

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/storage/memory"
)

var (
	news = name.OfTopic("news")
	jobs = name.OfQueue("jobs")
)

// A gateway is gateway a, with a real core and links to b and e that have no connections. Other gateways are named by one letter too.
type gateway struct {
	t       *testing.T
	store   *memory.Store
	broker  *core.Broker
	writer  *core.BridgeWriter
	state   *routing.State
	table   *Table
	proxies *Proxies
	links   map[string]*link.Link // are keyed by their peers, which are also their ids

	seq       uint64 // is the version of the last update from any gateway
	published int
	window    int // is the first window of the flows of publish
}

// withGateway runs a test in a bubble.
func withGateway(t *testing.T, test func(*gateway)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := &gateway{t: t, store: memory.New()}
		g.open()
		defer g.stop()
		g.proxies.DrainBacklogs()
		test(g)
	})
}

func (g *gateway) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *gateway) open() {
	var err error
	g.broker, err = core.Open(g.store, core.Options{Name: "a"}, core.Settings{MaxSubscriberBytes: 1 << 20, IdleQueueTimeout: time.Hour})
	g.must(err)
	g.writer = g.broker.Federation().NewWriter()
	g.links = map[string]*link.Link{}
	for _, peer := range []string{"b", "e"} {
		g.links[peer] = &link.Link{ID: peer, Peer: peer, Outbox: g.writer.NewOutbox(peer)}
	}
	g.state = routing.New("a", 1, 1, nil)
	g.table = NewTable(g.broker.Federation(), "a", func(string) bool { return false }, zerolog.Nop())
	g.table.SetRoutes(g.state.Graph(), g.links)
	g.proxies = g.table.NewProxies(g.writer, g.state)
}

func (g *gateway) stop() {
	g.writer.Close()
	g.must(g.broker.Close())
}

// restart gives the new run the edges of a and of b before it drains the backlogs, as package bridge does with the stored ones.
func (g *gateway) restart(ownEdges, edgesOfB string) {
	g.stop()
	g.store = g.store.Reopen()
	g.open()
	g.setEdges("a", ownEdges)
	g.setEdges("b", edgesOfB)
	g.proxies.DrainBacklogs()
}

// settle does the part of package bridge, until no message can move any further.
func (g *gateway) settle() {
	for {
		g.must(g.writer.Sync())
		synctest.Wait()
		select {
		case <-g.table.Requested():
			g.table.MakeRequestedQueues()
		default:
			return
		}
	}
}

// follow carries out the work of a routing event, and wakes every consumer that waits.
func (g *gateway) follow(work routing.Work) {
	g.table.SetRoutes(g.state.Graph(), g.links)
	g.proxies.Update(&work, func(*routing.Interest) core.MirrorEnd { return core.GroupEnded })
	var waiters []*queue.Consumer
	for _, l := range g.links {
		waiters = l.TakeWaiters(waiters)
	}
	g.table.Wake(waiters)
	g.settle()
}

// setEdges replaces a gateway's edges. They lead to the gateways in the text, and one with a capital letter is down.
func (g *gateway) setEdges(from, text string) {
	var edges []routing.Edge
	for _, field := range strings.Fields(text) {
		to := strings.ToLower(field)
		edges = append(edges, routing.Edge{Link: to, To: to, Live: to == field, Options: routing.Options{TTL: 8, Conduit: true}})
	}
	if from != "a" {
		g.update(&routing.Update{Gateway: from, HasEdges: true, Edges: edges})
		return
	}
	for _, e := range edges {
		var buffer *queue.Queue
		if e.Live {
			buffer = g.broker.Federation().NewBuffer(e.To)
		}
		g.links[e.To].Open(buffer)
	}
	g.follow(g.state.SetEdges(edges))
}

// update applies a gateway's whole description.
func (g *gateway) update(u *routing.Update) {
	g.seq++
	u.Whole, u.Version = true, routing.Version{Epoch: 1, Seq: g.seq}
	g.follow(g.state.Apply(u.Gateway, u))
}

func (g *gateway) plan(targets string, hops int) *Plan {
	envelope := wire.Envelope{Hops: hops, Window: g.window}
	for _, target := range targets {
		envelope.Targets = append(envelope.Targets, wire.Target{Gateway: string(target)})
	}
	return g.table.NewPlan(news, envelope)
}

// publish sends one persistent message to each list of gateways. The bodies count the messages from 1.
func (g *gateway) publish(targetLists ...string) {
	for _, targets := range targetLists {
		g.receive(&core.InboundRoute{Dest: news, Forwarder: g.plan(targets, 0)})
	}
}

func (g *gateway) receive(route *core.InboundRoute) {
	g.published++
	g.writer.Receive(route, &message.Message{Dest: route.Dest, QoS: 1, Body: []byte(strconv.Itoa(g.published))}, message.History{})
	g.settle()
}

// carry plays a link's peer: it empties the outbox and gives the credit back, until no more comes.
// It returns each message's body and targets, as in "1:cd".
func (g *gateway) carry(peer string) string {
	l := g.links[peer]
	var carried []string
	take := func(m *core.BrowsedMessage) core.Disposition {
		envelope, err := wire.ReadEnvelope(m.Envelope)
		g.must(err)
		text := string(m.Body) + ":"
		for _, target := range envelope.Targets {
			text += target.Gateway
		}
		carried = append(carried, text)
		l.Credit(envelope.Flow(m.Dest)).InOutbox.Add(-1)
		return core.Disposition{}
	}
	for l.Outbox.Bytes() > 0 {
		g.must(g.broker.Federation().Drain(context.Background(), l.Outbox, take))
		queue.Wake(l.TakeWaiters(nil)...)
		g.settle()
	}
	return strings.Join(carried, " ")
}

// waiting describes the store-and-forward queues that hold messages, as in "to c: 1, via b: 2".
func (g *gateway) waiting() string {
	var list []string
	for _, q := range g.table.Queues() {
		key, _ := splitName(q.Name())
		depth, _ := q.Depth()
		if depth > 0 {
			list = append(list, fmt.Sprintf("%s %s: %d", key.way, key.gateway, depth))
		}
	}
	slices.Sort(list)
	return strings.Join(list, ", ")
}

func (g *gateway) expect(what string, got, want any) {
	g.t.Helper()
	if got != want {
		g.t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func TestEachLinkCarriesOneCopy(t *testing.T) {
	withGateway(t, func(g *gateway) {
		g.setEdges("a", "b e")
		g.setEdges("b", "c d")
		g.publish("bcde", "cd", "e")
		g.expect("waiting", g.waiting(), "")
		g.expect("carried to b", g.carry("b"), "1:bcd 2:cd")
		g.expect("carried to e", g.carry("e"), "1:e 3:e")
	})
}

func TestMessagesWaitAsOneCopyForALinkThatIsDown(t *testing.T) {
	withGateway(t, func(g *gateway) {
		g.setEdges("a", "B e")
		g.setEdges("b", "c d")
		g.publish("cde", "cd")
		g.expect("waiting", g.waiting(), "via b: 2")
		g.expect("the depth of the link", g.table.Depths()["b"], int64(2))
		g.expect("carried to e", g.carry("e"), "1:e")
		g.setEdges("a", "b e")
		g.expect("carried to b", g.carry("b"), "1:cd 2:cd")
	})
}

func TestOutboxTakesOnlyWhatThereIsCreditFor(t *testing.T) {
	withGateway(t, func(g *gateway) {
		g.window = 2
		g.setEdges("a", "b")
		g.publish("b", "b", "b", "b", "b")
		g.expect("waiting", g.waiting(), "to b: 3")
		free, _ := g.plan("b", 0).Capacity()
		g.expect("capacity", free, int64(0))
		g.expect("carried", g.carry("b"), "1:b 2:b 3:b 4:b 5:b")
	})
}

func TestNewMessageDoesNotOvertakeWhenCreditComes(t *testing.T) {
	withGateway(t, func(g *gateway) {
		g.window = 1
		g.setEdges("a", "b")
		g.publish("b", "b")
		g.window = 100 // the next message has credit, and the one that waits still has none
		g.publish("b")
		g.expect("carried", g.carry("b"), "1:b 2:b 3:b")
	})
}

func TestEachGatewayKeepsItsOrderAcrossBothWaysToWait(t *testing.T) {
	withGateway(t, func(g *gateway) {
		g.setEdges("a", "B")
		g.setEdges("b", "c d")
		g.window = 1
		g.publish("c", "c", "c")
		g.window = 100 // the later messages will have credit before the earlier ones have left
		g.publish("bd", "cd", "c")
		g.expect("waiting", g.waiting(), "to c: 3, via b: 3")
		g.setEdges("a", "b")
		carried := strings.Fields(g.carry("b"))
		for gateway, want := range map[string]string{"b": "4", "c": "12356", "d": "45"} {
			got := ""
			for _, m := range carried {
				body, targets, _ := strings.Cut(m, ":")
				if strings.Contains(targets, gateway) {
					got += body
				}
			}
			g.expect("carried to "+gateway, got, want)
		}
	})
}

func TestMessagesThatWaitTogetherPartWhenTheirRoutesDo(t *testing.T) {
	withGateway(t, func(g *gateway) {
		g.setEdges("a", "B e")
		g.setEdges("b", "c d")
		g.publish("cd", "c", "cd", "d")
		g.expect("waiting", g.waiting(), "via b: 4")
		g.setEdges("e", "d")
		g.expect("carried to e", g.carry("e"), "1:d 3:d 4:d")
		g.expect("still waiting", g.waiting(), "to c: 3")
		g.setEdges("a", "b e")
		g.expect("carried to b", g.carry("b"), "1:c 2:c 3:c")
	})
}

func TestBacklogStaysAheadAfterARestart(t *testing.T) {
	withGateway(t, func(g *gateway) {
		g.window = 1
		g.setEdges("a", "B")
		g.setEdges("b", "c d")
		g.publish("cd", "cd")
		g.restart("B", "c d")
		g.setEdges("a", "b")
		g.window = 100 // the next message has credit, and the one that waits has none
		g.publish("c")
		g.expect("carried", g.carry("b"), "1:cd 2:cd 3:c")
	})
}

func TestTransientMessageGoesOnlyWhereALinkIsUp(t *testing.T) {
	withGateway(t, func(g *gateway) {
		g.setEdges("a", "B e")
		hops := g.plan("be", MaxHops-1).Hops(nil, &message.Message{Dest: news}, nil)
		if len(hops) != 1 || hops[0].Queue != g.links["e"].Buffer() {
			g.t.Errorf("its hops are %v, want only the buffer of the link to e", hops)
		}
		g.expect("hops of a message that loops", len(g.plan("e", MaxHops).Hops(nil, &message.Message{Dest: news}, nil)), 0)
	})
}

func TestTopicGoesToItsClaimsAndItsClearingToAll(t *testing.T) {
	withGateway(t, func(g *gateway) {
		g.setEdges("a", "b")
		g.setEdges("b", "c d")
		route := &core.InboundRoute{Dest: news, Forwarder: g.table.ForTopic(news, nil, []routing.Claim{
			{Gateway: "c", Live: true}, {Gateway: "d", Live: true, Retained: true},
		})}
		for _, m := range []message.Message{{Body: []byte("plain")}, {Body: []byte("retained"), Retain: true}, {Retain: true}} {
			m.Dest, m.QoS = news, 1
			g.writer.Receive(route, &m, message.History{})
		}
		g.settle()
		g.expect("carried", g.carry("b"), "plain:c retained:cd :bcd")
	})
}

func TestProxyTakesAQueuesMessagesOnlyWhileThereIsDemand(t *testing.T) {
	withGateway(t, func(g *gateway) {
		g.setEdges("a", "b")
		route := &core.InboundRoute{Dest: jobs, Here: true}
		for range 3 {
			g.receive(route)
		}
		g.expect("carried without demand", g.carry("b"), "")
		g.update(&routing.Update{Gateway: "b", Changes: []routing.Change{{
			Demand: demand.Demand{Kind: demand.Queue, Name: jobs, Exact: true}, Amount: routing.Amount{Consumers: 1, Window: 2},
		}}})
		g.expect("left in the queue for lack of credit", g.broker.Federation().Capacity(jobs, 0).Waiting, int64(1))
		g.expect("carried", g.carry("b"), "1:b 2:b 3:b")
		g.update(&routing.Update{Gateway: "b"})
		g.receive(route)
		g.expect("carried after the demand has ended", g.carry("b"), "")
	})
}
