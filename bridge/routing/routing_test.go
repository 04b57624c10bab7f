package routing

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/name"
)

func names(texts ...string) (list []name.Name) {
	for _, text := range texts {
		list = append(list, name.Parse(text))
	}
	return list
}

func edge(to string, live bool) Edge {
	return Edge{Link: ">" + to, To: to, Live: live, Options: Options{TTL: 8, Conduit: true}}
}

func wants(kind demand.Kind, text string, consumers int) Change {
	return Change{demand.Demand{Kind: kind, Name: name.Parse(text)}, Amount{Consumers: consumers}}
}

func durably(c Change) Change {
	c.Durable = true
	return c
}

func whole(gateway string, seq uint64, changes ...Change) *Update {
	return &Update{Gateway: gateway, Identity: 7, Version: Version{1, seq}, Whole: true, HasEdges: true, Changes: changes}
}

func demandOf(s *State, gateway string) (list []string) {
	for i := range s.Interests(gateway) {
		list = append(list, i.Name.String())
	}
	slices.Sort(list)
	return list
}

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestFilters(t *testing.T) {
	t.Parallel()
	o := Options{Include: names("/topic/a.>"), Exclude: names("/topic/a.x", "/queue/s.x"), Static: names("/queue/s.>")}
	for _, tc := range []struct {
		rule           string
		dest           name.Name
		passes, pushes bool
	}{
		{"include lets in", name.Parse("/topic/a.b"), true, false},
		{"include keeps out", name.Parse("/topic/b"), false, false},
		{"kinds differ", name.Parse("/queue/a.b"), false, false},
		{"exclude beats include", name.Parse("/topic/a.x"), false, false},
		{"static needs no include", name.Parse("/queue/s.a"), true, true},
		{"exclude beats static", name.Parse("/queue/s.x"), false, false},
		{"a share goes with its topics", name.Name{Kind: name.Queue, Path: "$share/g/a/b/#"}, true, false},
		{"a share may hold no excluded topic", name.Name{Kind: name.Queue, Path: "$share/g/a/#"}, false, false},
		{"a reply always passes", name.Temporary(name.Queue, "b", "c", "d"), true, false},
	} {
		expect(t, tc.rule, []bool{o.Passes(tc.dest), o.Pushes(tc.dest)}, []bool{tc.passes, tc.pushes})
	}
}

func TestOnlyNewsIsHeard(t *testing.T) {
	t.Parallel()
	s := New("a", 1, 1, nil)
	hear := func(rule, peer string, u *Update, want ...string) Work {
		w := s.Apply(peer, u)
		expect(t, rule, demandOf(s, "b"), want)
		return w
	}
	delta := func(seq uint64, c Change) *Update {
		return &Update{Gateway: "b", Identity: 7, Version: Version{1, seq}, Changes: []Change{c}}
	}
	hear("a whole is taken", "b", whole("b", 5, wants(demand.Topic, "/topic/1", 1)), "/topic/1")
	hear("an older one is not", "c", whole("b", 4), "/topic/1")
	hear("nor a delta after a gap", "c", delta(7, wants(demand.Topic, "/topic/1", 0)), "/topic/1")
	hear("the next delta is", "c", delta(6, wants(demand.Topic, "/topic/2", 1)), "/topic/1", "/topic/2")
	hear("a whole drops what it lacks", "b", whole("b", 9, wants(demand.Topic, "/topic/2", 1)), "/topic/2")

	later := whole("b", 1, wants(demand.Topic, "/topic/3", 1))
	later.Version.Epoch = 2
	expect(t, "restarted", hear("a new run beats any version", "c", later, "/topic/3").Restarted, []string{"b"})
	replaced := whole("b", 1)
	replaced.Identity = 8
	hear("hearsay does not bring back an older store", "c", replaced, "/topic/3")
	expect(t, "clashes", hear("the gateway itself does", "b", replaced).Clashes, []string{"b"})
	hear("and hearsay of the store that it replaced is no news", "c", later)
	expect(t, "news of oneself", s.Apply("b", whole("a", 99, wants(demand.Topic, "/topic/1", 1))).Changed, []Changed{})
}

func TestOneMoreSubscriptionIsOneSmallDelta(t *testing.T) {
	t.Parallel()
	s := New("a", 1, 1, nil)
	s.SetDemand([]Change{wants(demand.Topic, "/topic/1", 1), wants(demand.Topic, "/topic/2", 1)})
	s.AddNeighbor("l", "b", 8)
	sends := s.SetDemand([]Change{wants(demand.Topic, "/topic/1", 1), wants(demand.Topic, "/topic/3", 1)}).Sends
	if len(sends) != 1 || sends[0].Update.Whole || len(sends[0].Update.Changes) != 1 {
		t.Errorf("got %+v", sends)
	}
	expect(t, "no change", s.SetDemand([]Change{wants(demand.Topic, "/topic/9", 0)}).Sends, []Send{})
}

func TestAPeerHearsOfThoseBehindItOnlyWhereFiltersCanTurnItBack(t *testing.T) {
	t.Parallel()
	for want, include := range map[string][]name.Name{"[a]": nil, "[c a]": names("/topic/t")} {
		s, b, onward := New("a", 1, 1, nil), whole("b", 1), edge("c", true)
		onward.Include = include
		b.Edges = []Edge{onward}
		s.SetEdges([]Edge{edge("b", true)})
		s.Apply("b", whole("c", 1))
		s.Apply("b", b)
		var told []string
		for _, send := range s.AddNeighbor("l", "b", 8).Sends {
			told = append(told, send.Update.Gateway)
		}
		expect(t, "told of", told, want)
	}
}

func claimsOf(s *State, topic string, filled ...string) (list []string) {
	for _, c := range s.Claims(name.Parse(topic), names(filled...)) {
		list = append(list, fmt.Sprintf("%s live=%t%s", c.Gateway, c.Live, c.ConsumerQueue.Path))
	}
	return list
}

func TestOnlyDurableDemandOutlivesItsRoute(t *testing.T) {
	t.Parallel()
	s := New("a", 1, 1, nil)
	s.SetEdges([]Edge{edge("b", true), edge("c", true)})
	s.Apply("b", whole("b", 1, wants(demand.Topic, "/topic/t.>", 3), wants(demand.Topic, "/topic/t.*", 1)))
	s.Apply("c", whole("c", 1, durably(wants(demand.Topic, "/topic/t.1", 2))))
	expect(t, "live", claimsOf(s, "/topic/t.1"), []string{"b live=true", "b live=true", "c live=true"})
	expect(t, "subscribers behind conduits", s.Subscribers(name.Parse("/topic/t.1")), 2)
	open := edge("b", true)
	open.Conduit = false
	s.SetEdges([]Edge{open})
	expect(t, "subscribers with no conduit", s.Subscribers(name.Parse("/topic/t.1")), 4)
	s.SetEdges([]Edge{edge("b", false), edge("c", false)})
	expect(t, "cut", claimsOf(s, "/topic/t.1"), []string{"c live=false"})
	s.Forget("c")
	expect(t, "forgotten", []any{claimsOf(s, "/topic/t.1"), s.Describes("c")}, []any{[]string{}, false})
}

func TestRememberedEdgesAreNotLive(t *testing.T) {
	t.Parallel()
	s, dynamic := New("a", 1, 1, nil), edge("d", true)
	dynamic.DynamicOnly = true
	s.Restore("b", []Edge{edge("c", true), dynamic}, nil)
	s.SetEdges([]Edge{edge("b", true)})
	view := s.Graph().Unfiltered()
	expect(t, "live", slices.Sorted(maps.Keys(view.Live)), []string{"b"})
	expect(t, "known", slices.Sorted(maps.Keys(view.Known)), []string{"b", "c"})
	expect(t, "passed on", len(s.AddNeighbor("l", "e", 8).Sends), 1)
}

func TestGroupIsFilledOnce(t *testing.T) {
	t.Parallel()
	const queue = "/queue/Consumer.A.VirtualTopic.x"
	s, group, consumer := New("a", 1, 1, nil), durably(wants(demand.Group, queue, 1)), wants(demand.Queue, queue, 1)
	group.Feed.Filter, consumer.Exact = name.Parse("/topic/VirtualTopic.x"), true
	s.Apply("b", whole("b", 1, group))
	s.Apply("c", whole("c", 1, group, consumer))
	s.SetEdges([]Edge{edge("b", true), edge("c", true)})
	feed, _ := s.Mirror(name.Parse(queue))
	expect(t, "a mirror where links carry the queue", feed, &group.Feed)
	expect(t, "no claim once it is filled here", claimsOf(s, "/topic/VirtualTopic.x", queue), []string{})

	b, c := edge("b", true), edge("c", true)
	b.Exclude, c.Exclude = names("/queue/>"), names("/queue/>")
	s.SetEdges([]Edge{b, c})
	feed, owned := s.Mirror(name.Parse(queue))
	expect(t, "no mirror elsewhere", []any{feed, owned}, []any{nil, true})
	expect(t, "the owner with a consumer", claimsOf(s, "/topic/VirtualTopic.x"), []string{"c live=true" + group.Name.Path})
	c.Live = false
	s.SetEdges([]Edge{b, c})
	expect(t, "the owner in reach", claimsOf(s, "/topic/VirtualTopic.x"), []string{"b live=true" + group.Name.Path})
}
