//go:build torture && linux

package torture_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/history"
	"github.com/trestle-mq/trestle/tests/torture/load"
)

// A fault lasts from a quarter of this to over twice it, so some are noticed and some are not.
const meshTimeout = time.Second

// A site is a gateway on Badger, or a failover pair.
type site struct {
	name    string
	members []*gatewaytest.Member
	proxies map[*gatewaytest.Member]*databasetest.Proxy // to the database
	cables  []*gatewaytest.Cable                        // are those that its link faults strike; in the ring, they lead to its members
}

// address is a load.Site.
func (s *site) address(scheme string) string {
	for _, m := range s.members {
		if address := m.Listening(scheme); address != "" {
			return address
		}
	}
	return ""
}

func (s *site) active(t *testing.T) *gatewaytest.Member {
	t.Helper()
	index := -1
	gatewaytest.Until(t, "an active gateway at "+s.name, func() bool {
		index = slices.IndexFunc(s.members, (*gatewaytest.Member).Active)
		return index >= 0
	})
	return s.members[index]
}

// A mesh is a ring of three sites, of which each dials the next. The last is the pair.
type mesh []*site

func (m mesh) after(i int) *site { return m[(i+1)%len(m)] }

func startMesh(t *testing.T, b broker) mesh {
	database := databasetest.New(t, databasetest.PostgreSQL).NewDatabase(t)
	m := mesh{{name: "east"}, {name: "west"}, {name: "pair", proxies: map[*gatewaytest.Member]*databasetest.Proxy{}}}
	for _, s := range append(m, m[2]) {
		s.cables = append(s.cables, gatewaytest.NewCable(t))
	}
	for i, s := range m {
		// A queue named for a bridge crosses by no other, so it has one route and must keep its order.
		options := fmt.Sprintf("timeout = %q\nexclude = [\"/queue/via.%s.>\", \"/queue/via.%s.>\"]", meshTimeout, m.after(i).name, m.after(i+1).name)
		toml := fmt.Sprintf("name = %q\nstorage.lease = %q\n", s.name, meshTimeout) + gatewaytest.Bridge(s.name, options, m.after(i).cables...) + b.bridge(i)
		for _, cable := range s.cables {
			var member *gatewaytest.Member
			if s.proxies == nil {
				member = join(t, toml)
			} else {
				proxy, url := database.Proxy(t)
				member = join(t, toml, "--store", url)
				s.proxies[member] = proxy
			}
			s.members = append(s.members, member)
			cable.Plug(member.BridgeAddr)
		}
	}
	return m
}

// anyRoute gives a queue terms under which its messages may overtake each other, and returns it.
func anyRoute(l *load.Load, queue string, terms history.Terms) string {
	terms.AnyOrder = true
	l.History.Declare(queue, terms)
	return queue
}

// addClients has every site send to every other, by queue, virtual topic and QoS 2.
func (m mesh) addClients(l *load.Load) {
	var orders, meters []string
	for _, s := range m {
		orders = append(orders, anyRoute(l, l.Worker(s.address, "/queue/Consumer."+s.name+".VirtualTopic.Orders"), history.Terms{}))
		meters = append(meters, anyRoute(l, l.Session(s.address, "billing-"+s.name, gatewaytest.MQTT5, 2, "meters/#"), history.Terms{Once: true}))
	}
	for i, s := range m {
		next, previous := m.after(i), m.after(i+1)
		out := l.Worker(next.address, "/queue/via."+s.name+".out")
		back := l.Worker(previous.address, "/queue/via."+previous.name+".back")
		jobs := anyRoute(l, l.Worker(next.address, "/queue/jobs."+next.name), history.Terms{})
		l.Transactor(s.address, "service-"+s.name,
			load.To(out, out), load.To(back, back), load.To(jobs, jobs), load.To("/topic/VirtualTopic.Orders", orders...))
		l.Publisher(s.address, "meter-"+s.name, 2, load.To("meters/"+s.name, meters...))
	}
}

// awaitDemand waits until every site knows all of the others' demand, which travels in order and so ahead of a probe's.
func (m mesh) awaitDemand(t *testing.T) {
	for _, s := range m {
		queue := "/queue/probe." + s.name
		probe := s.active(t).STOMP().Subscribe("probe", queue)
		for _, other := range m {
			gatewaytest.Until(t, "the demand of "+s.name, func() bool { return other.active(t).Destination(queue).Consumers == 1 })
			other.active(t).Link("") // it answers only between two changes of the routes
		}
		probe.Close()
	}
}

// awaitCrossing sends to a topic at one site until a new subscriber at another gets a message.
func awaitCrossing(t *testing.T, from *site, sent string, to *site, received string) {
	producer, consumer := from.active(t).STOMP(), to.active(t).STOMP().Subscribe("probe", received)
	defer producer.Close()
	defer consumer.Close()
	gatewaytest.Until(t, "a message from "+from.name+" to reach "+to.name, func() bool {
		producer.Send(sent, "probe")
		_, err := consumer.Poll(50 * time.Millisecond)
		return err == nil
	})
}

func TestMesh(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	m := startMesh(t, b)
	pair, far := m[2], m[1]
	f := startLeaf(t, pair)
	random, l := randomFor(t), newLoad(t)
	m.addClients(l)
	f.addClients(l, far)
	b.addClients(l, m)
	l.Subscribe()
	m.awaitDemand(t)
	f.awaitDemand(t, far)
	b.awaitSubscription(t, m)
	l.Produce()
	l.AwaitProgress()

	counts := map[string]int{}
	// inflict strikes some sites at once, heals them in any order, and requires every client to recover.
	inflict := func(blows ...blow) {
		var heals []func()
		var stories []string
		for _, blow := range blows {
			heals = append(heals, blow.strike(t, blow.at, random))
			story := blow.name + " at " + blow.at.name
			stories = append(stories, story)
			counts[story]++
		}
		l.History.Fault(strings.Join(stories, ", and "))
		for _, i := range random.Perm(len(heals)) {
			time.Sleep(upTo(random, meshTimeout) + meshTimeout/4)
			heals[i]()
		}
		l.AwaitProgress()
	}
	inRing := func(fault meshFault) blow {
		if fault.pairOnly {
			return blow{fault, pair}
		}
		return blow{fault, m[random.IntN(len(m))]}
	}
	rounds := (*meshFaults + 1) / 2
	for round := range rounds {
		inflict(inRing(inTurn(linkFaults, round)), inRing(inTurn(gatewayFaults, round)))
		// These faults come while the ring is whole, so that they find messages on their way.
		inflict(blow{inTurn(leafFaults, round), f.site}, blow{inTurn(brokerFaults, round), b.site})
	}
	l.Drain(m[0].address, m[1].address, m[2].address, f.address, b.address)
	t.Logf("%d faults: %v", 4*rounds, counts)
	requirePromisesKept(t, &l.History)
}
