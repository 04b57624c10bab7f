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
	cables  []*gatewaytest.Cable                        // to the members, from the site before this one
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

// A mesh is three sites, of which each dials the next. The last is the pair.
type mesh []*site

func (m mesh) after(i int) *site { return m[(i+1)%len(m)] }

func startMesh(t *testing.T) mesh {
	database := databasetest.New(t, databasetest.PostgreSQL).NewDatabase(t)
	m := mesh{{name: "east"}, {name: "west"}, {name: "pair", proxies: map[*gatewaytest.Member]*databasetest.Proxy{}}}
	for _, s := range append(m, m[2]) {
		s.cables = append(s.cables, gatewaytest.NewCable(t))
	}
	for i, s := range m {
		// A queue named for a bridge crosses by no other, so it has one route and must keep its order.
		options := fmt.Sprintf("timeout = %q\nexclude = [\"/queue/via.%s.>\", \"/queue/via.%s.>\"]", meshTimeout, m.after(i).name, m.after(i+1).name)
		toml := fmt.Sprintf("name = %q\nstorage.lease = %q\n", s.name, meshTimeout) + gatewaytest.Bridge(s.name, options, m.after(i).cables...)
		for _, cable := range s.cables {
			var member *gatewaytest.Member
			if s.proxies == nil {
				member = gatewaytest.Join(t, toml)
			} else {
				proxy, url := database.Proxy(t)
				member = gatewaytest.Join(t, toml, "--store", url)
				s.proxies[member] = proxy
			}
			s.members = append(s.members, member)
			cable.Plug(member.BridgeAddr)
		}
	}
	return m
}

// addClients has every site send to every other, by queue, virtual topic and QoS 2.
func (m mesh) addClients(l *load.Load) {
	anyRoute := func(queue string, terms history.Terms) string {
		terms.AnyOrder = true
		l.History.Declare(queue, terms)
		return queue
	}
	var orders, meters []string
	for _, s := range m {
		orders = append(orders, anyRoute(l.Worker(s.address, "/queue/Consumer."+s.name+".VirtualTopic.Orders"), history.Terms{}))
		meters = append(meters, anyRoute(l.Session(s.address, "billing-"+s.name, gatewaytest.MQTT5, 2, "meters/#"), history.Terms{Once: true}))
	}
	for i, s := range m {
		next, previous := m.after(i), m.after(i+1)
		out := l.Worker(next.address, "/queue/via."+s.name+".out")
		back := l.Worker(previous.address, "/queue/via."+previous.name+".back")
		jobs := anyRoute(l.Worker(next.address, "/queue/jobs."+next.name), history.Terms{})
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

func TestMesh(t *testing.T) {
	t.Parallel()
	m, random, l := startMesh(t), randomFor(t), newLoad(t)
	m.addClients(l)
	l.Subscribe()
	m.awaitDemand(t)
	l.Produce()
	l.AwaitProgress()
	counts := map[string]int{}
	for left := *meshFaults; left > 0; {
		// A round has a fault of a link and one of a gateway at once.
		var heals []func()
		var stories []string
		round := (*meshFaults - left) / 2
		for _, fault := range []meshFault{linkFaults[round%len(linkFaults)], gatewayFaults[round%len(gatewayFaults)]}[:min(2, left)] {
			at := m[random.IntN(len(m))]
			if fault.pairOnly {
				at = m[2]
			}
			heals, stories = append(heals, fault.strike(t, at, random)), append(stories, fault.name+" at "+at.name)
			counts[fault.name]++
			left--
		}
		l.History.Fault(strings.Join(stories, ", and "))
		for _, i := range random.Perm(len(heals)) {
			time.Sleep(upTo(random, meshTimeout) + meshTimeout/4)
			heals[i]()
		}
		l.AwaitProgress()
	}
	l.Drain(m[0].address, m[1].address, m[2].address)
	t.Logf("%d faults: %v", *meshFaults, counts)
	requirePromisesKept(t, &l.History)
}
