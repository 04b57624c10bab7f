package routing

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/match"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/selector"
)

// An Interest is one demand of one gateway.
type Interest struct {
	Gateway string
	Change
	// Parsed is its Selector. One that this release cannot read is nil, and matches everything.
	Parsed *selector.Selector
}

// An index finds the interests of other gateways.
type index struct {
	byTopic match.Table[*Interest]    // all kinds but QueueDemand
	byGroup map[name.Name][]*Interest // in the order of their gateways
}

func (x *index) add(i *Interest) {
	switch i.Kind {
	case demand.Topic, demand.Retained:
		x.byTopic.Add(i.Name.Path, i)
	case demand.Group:
		x.byTopic.Add(i.Feed.Filter.Path, i)
		if x.byGroup == nil {
			x.byGroup = map[name.Name][]*Interest{}
		}
		x.byGroup[i.Name] = append(x.byGroup[i.Name], i)
		slices.SortFunc(x.byGroup[i.Name], func(a, b *Interest) int { return strings.Compare(a.Gateway, b.Gateway) })
	}
}

func (x *index) remove(i *Interest) {
	switch i.Kind {
	case demand.Topic, demand.Retained:
		x.byTopic.Remove(i.Name.Path, i)
	case demand.Group:
		x.byTopic.Remove(i.Feed.Filter.Path, i)
		if x.byGroup[i.Name] = slices.DeleteFunc(x.byGroup[i.Name], func(other *Interest) bool { return other == i }); len(x.byGroup[i.Name]) == 0 {
			delete(x.byGroup, i.Name)
		}
	}
}

func (s *State) changeDemand(u *Update, d *description, w *Work) {
	var gone map[demand.Demand]*Interest
	if u.Whole {
		gone = maps.Clone(d.demand)
	}
	for _, c := range u.Changes {
		delete(gone, c.Demand)
		s.setDemand(u.Gateway, d, c, w)
	}
	for demand := range gone {
		s.setDemand(u.Gateway, d, Change{Demand: demand}, w)
	}
}

func (s *State) setDemand(gateway string, d *description, c Change, w *Work) {
	i, remote := d.demand[c.Demand], gateway != s.self
	switch {
	case i == nil && c.Consumers == 0, i != nil && i.Amount == c.Amount:
		return
	case i == nil:
		i = &Interest{Gateway: gateway, Change: Change{Demand: c.Demand}}
		if d.demand[c.Demand] = i; remote {
			i.Parsed, _ = selector.Parse(c.Selector)
			s.index.add(i)
		}
	case c.Consumers == 0:
		if delete(d.demand, c.Demand); remote {
			s.index.remove(i)
		}
	}
	if remote {
		w.Changed = append(w.Changed, Changed{i, i.Amount})
	}
	i.Amount = c.Amount
}

// Interests yields another gateway's.
func (s *State) Interests(gateway string) iter.Seq[*Interest] {
	if d := s.known[gateway]; d != nil && gateway != s.self {
		return maps.Values(d.demand)
	}
	return func(func(*Interest) bool) {}
}

// Amount returns how much of a demand a gateway has.
func (s *State) Amount(gateway string, demand demand.Demand) Amount {
	if d := s.known[gateway]; d != nil && d.demand[demand] != nil {
		return d.demand[demand].Amount
	}
	return Amount{}
}

// Groups yields the names of the consumer queues that other gateways own.
func (s *State) Groups() iter.Seq[name.Name] { return maps.Keys(s.index.byGroup) }

// Mirror says whether a group is owned elsewhere, and returns its feed if this gateway
// is to keep a copy of its queue, which it is if links carry that queue to an owner.
func (s *State) Mirror(group name.Name) (feed *policy.Feed, owned bool) {
	owners := s.index.byGroup[group]
	for _, owner := range owners {
		if _, ok := s.graph.forMirror(group, owner.Feed.Filter).Known[owner.Gateway]; ok {
			return &owner.Feed, true
		}
	}
	return nil, len(owners) > 0
}

// A Claim is one reason to send a topic's messages to a gateway.
type Claim struct {
	Gateway  string
	Selector *selector.Selector
	// ConsumerQueue is the consumer queue that the gateway is to fill, or the zero Name.
	ConsumerQueue name.Name
	// Live says that there is a route just now. If not, only persistent messages wait for one.
	Live bool
	// Retained says that it is only for values to be retained, which keep the gateway's copy true whatever its selectors say.
	Retained bool
}

// Wants reports whether the claim covers a message. retained says that the message is to be its topic's retained value.
func (c *Claim) Wants(retained bool, fields selector.Fields) bool {
	return (retained || !c.Retained) && c.Selector.Matches(fields)
}

// Claims returns those on a topic whose messages enter here and fill some consumer queues here, in the order of their gateways.
func (s *State) Claims(topic name.Name, filled []name.Name) (claims []Claim) {
	view := s.graph.For(topic)
	claim := func(c Claim, durable bool) {
		_, c.Live = view.Live[c.Gateway]
		if _, known := view.Known[c.Gateway]; c.Live || known && durable {
			claims = append(claims, c)
		}
	}
	groups := map[name.Name]bool{}
	for _, i := range s.index.byTopic.Match(nil, topic.Path) {
		switch {
		case i.Kind == demand.Topic:
			claim(Claim{Gateway: i.Gateway, Selector: i.Parsed}, i.Durable)
		case i.Kind == demand.Retained:
			claim(Claim{Gateway: i.Gateway, Retained: true}, false)
		case i.Kind == demand.Group && !groups[i.Name] && !slices.Contains(filled, i.Name):
			groups[i.Name] = true
			claim(Claim{Gateway: s.chooseOwner(i.Name, view), ConsumerQueue: i.Name}, true)
		}
	}
	for _, e := range s.graph.Edges(s.self) {
		if e.Pushes(topic) {
			claim(Claim{Gateway: e.To}, true)
		}
	}
	slices.SortFunc(claims, func(a, b Claim) int {
		return cmp.Or(strings.Compare(a.Gateway, b.Gateway), strings.Compare(a.ConsumerQueue.Path, b.ConsumerQueue.Path))
	})
	return claims
}

// chooseOwner picks the one gateway that fills a group whose queue no link carries.
// One that has a consumer is best, then one that can be reached.
func (s *State) chooseOwner(group name.Name, view *View) (chosen string) {
	best := 0
	for _, owner := range s.index.byGroup[group] {
		merit := 0
		if _, ok := view.Live[owner.Gateway]; ok {
			if merit = 2; s.known[owner.Gateway].demand[demand.Demand{Kind: demand.Queue, Name: group, Exact: true}] != nil {
				merit = 3
			}
		} else if _, ok := view.Known[owner.Gateway]; ok {
			merit = 1
		}
		if merit > best {
			best, chosen = merit, owner.Gateway
		}
	}
	return chosen
}

// WantRetained returns the gateways that want a topic's retained value.
func (s *State) WantRetained(topic name.Name) (gateways []string) {
	for _, i := range s.index.byTopic.Match(nil, topic.Path) {
		if i.Kind == demand.Retained && !slices.Contains(gateways, i.Gateway) {
			gateways = append(gateways, i.Gateway)
		}
	}
	return gateways
}

// Subscribers counts a topic's at other gateways. Behind a conduit, all of one gateway's count as one.
func (s *State) Subscribers(topic name.Name) (count int) {
	live, counted := s.graph.For(topic).Live, map[string]bool{}
	for _, i := range s.index.byTopic.Match(nil, topic.Path) {
		route, ok := live[i.Gateway]
		switch {
		case !ok || i.Kind != demand.Topic:
		case !route.First.Conduit:
			count += i.Consumers
		case !counted[i.Gateway]:
			counted[i.Gateway] = true
			count++
		}
	}
	return count
}
