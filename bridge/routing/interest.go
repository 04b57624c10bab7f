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

// An Interest is one demand of one gateway. It is the same pointer for as long as the gateway has that demand.
type Interest struct {
	Gateway string
	Change
	// Parsed is the demand's selector. It is nil, and so matches everything, if there is none or this release cannot read it.
	Parsed *selector.Selector
}

// An index finds the interests of other gateways. It leaves out those of the kind demand.Queue, which are never looked up by name.
type index struct {
	byTopic match.Table[*Interest]
	byGroup map[name.Name][]*Interest // has each group's owners, in the order of their gateways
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
		owners := slices.DeleteFunc(x.byGroup[i.Name], func(other *Interest) bool { return other == i })
		if len(owners) > 0 {
			x.byGroup[i.Name] = owners
		} else {
			delete(x.byGroup, i.Name)
		}
	}
}

// installDemand applies the changes of an update to its gateway's description. A whole update also ends the demands that it lacks.
func (s *State) installDemand(u *Update, d *description, w *Work) {
	var ended map[demand.Demand]*Interest
	if u.Whole {
		ended = maps.Clone(d.demand)
	}
	for _, c := range u.Changes {
		delete(ended, c.Demand)
		s.setAmount(u.Gateway, d, c, w)
	}
	for gone := range ended {
		s.setAmount(u.Gateway, d, Change{Demand: gone}, w)
	}
}

// setAmount applies one change to a gateway's description. Only the demand of other gateways is indexed, and reported as work.
func (s *State) setAmount(gateway string, d *description, c Change, w *Work) {
	i := d.demand[c.Demand]
	if i == nil && c.Consumers == 0 || i != nil && i.Amount == c.Amount {
		return
	}
	isRemote := gateway != s.self
	if i == nil {
		i = &Interest{Gateway: gateway, Change: Change{Demand: c.Demand}}
		d.demand[c.Demand] = i
		if isRemote {
			i.Parsed, _ = selector.Parse(c.Selector) // see Interest.Parsed
			s.index.add(i)
		}
	} else if c.Consumers == 0 {
		delete(d.demand, c.Demand)
		if isRemote {
			s.index.remove(i)
		}
	}
	if isRemote {
		w.Changed = append(w.Changed, Changed{Interest: i, Before: i.Amount})
	}
	i.Amount = c.Amount
}

// Interests yields the interests of another gateway, in no order.
func (s *State) Interests(gateway string) iter.Seq[*Interest] {
	var interests map[demand.Demand]*Interest
	if s.Describes(gateway) {
		interests = s.known[gateway].demand
	}
	return maps.Values(interests)
}

// Amount returns how much of a demand a gateway has.
func (s *State) Amount(gateway string, demand demand.Demand) Amount {
	d := s.known[gateway]
	if d == nil || d.demand[demand] == nil {
		return Amount{}
	}
	return d.demand[demand].Amount
}

// Mirror reports whether another gateway owns a group. If edges carry the group's queue
// to an owner, this gateway is to keep a mirror of that queue, and Mirror returns the mirror's feed.
func (s *State) Mirror(group name.Name) (feed *policy.Feed, owned bool) {
	owners := s.index.byGroup[group]
	for _, owner := range owners {
		if s.graph.forMirror(group, owner.Feed.Filter).knows(owner.Gateway) {
			return &owner.Feed, true
		}
	}
	return nil, len(owners) > 0
}

// SoleGroups returns the groups that one other gateway owns and no third does, in no order.
func (s *State) SoleGroups(gateway string) (groups []name.Name) {
	isElsewhere := func(owner *Interest) bool { return owner.Gateway != gateway }
	for i := range s.Interests(gateway) {
		if i.Kind != demand.Group {
			continue
		}
		owners := s.index.byGroup[i.Name]
		if owners[0] == i && !slices.ContainsFunc(owners, isElsewhere) {
			groups = append(groups, i.Name)
		}
	}
	return groups
}

// A Claim is one reason to send a topic's messages to a gateway.
type Claim struct {
	Gateway  string
	Selector *selector.Selector
	// ConsumerQueue is the consumer queue that the gateway is to fill, or the zero Name.
	ConsumerQueue name.Name
	// Live says that there is a route to the gateway just now. If there is none, only persistent messages wait for one.
	Live bool
	// Retained says that the claim is only on values that are to be retained. They keep the gateway's copy up to date, whatever its selectors say.
	Retained bool
}

// Wants reports whether the claim covers a message. retained says that the message is to be its topic's retained value.
func (c *Claim) Wants(retained bool, fields selector.Fields) bool {
	return (retained || !c.Retained) && c.Selector.Matches(fields)
}

// Claims returns the claims on the messages that are published here to a topic, in the order of their gateways.
// filled are the consumer queues that get the messages here, and that no other gateway must therefore fill.
func (s *State) Claims(topic name.Name, filled []name.Name) (claims []Claim) {
	view := s.graph.For(topic)
	add := func(c Claim, durable bool) {
		c.Live = view.Reaches(c.Gateway)
		if c.Live || durable && view.knows(c.Gateway) {
			claims = append(claims, c)
		}
	}
	claimedGroups := map[name.Name]bool{}
	for _, i := range s.index.byTopic.Match(nil, topic.Path) {
		switch i.Kind {
		case demand.Topic:
			add(Claim{Gateway: i.Gateway, Selector: i.Parsed}, i.Durable)
		case demand.Retained:
			add(Claim{Gateway: i.Gateway, Retained: true}, false)
		case demand.Group:
			if !claimedGroups[i.Name] && !slices.Contains(filled, i.Name) {
				claimedGroups[i.Name] = true
				add(Claim{Gateway: s.chooseOwner(i.Name, view), ConsumerQueue: i.Name}, true)
			}
		}
	}
	for _, e := range s.graph.Edges(s.self) {
		if e.Pushes(topic) {
			add(Claim{Gateway: e.To}, true)
		}
	}
	slices.SortFunc(claims, func(a, b Claim) int {
		return cmp.Or(strings.Compare(a.Gateway, b.Gateway), strings.Compare(a.ConsumerQueue.Path, b.ConsumerQueue.Path))
	})
	return claims
}

// chooseOwner picks the one gateway that is to fill a group which has no mirror here. It returns "" if no route leads to any owner.
func (s *State) chooseOwner(group name.Name, view *View) (chosen string) {
	best := 0
	for _, owner := range s.index.byGroup[group] {
		rank := s.rankOwner(owner.Gateway, group, view)
		if rank > best {
			best, chosen = rank, owner.Gateway
		}
	}
	return chosen
}

// rankOwner returns a number that is higher the sooner a message would be consumed at one of a group's owners.
func (s *State) rankOwner(gateway string, group name.Name, view *View) int {
	hasConsumer := s.Amount(gateway, demand.Demand{Kind: demand.Queue, Name: group, Exact: true}).Consumers > 0
	switch {
	case view.Reaches(gateway) && hasConsumer:
		return 3
	case view.Reaches(gateway):
		return 2
	case view.knows(gateway):
		return 1
	default:
		return 0
	}
}

// WantRetained returns the other gateways that want a topic's retained value.
func (s *State) WantRetained(topic name.Name) (gateways []string) {
	for _, i := range s.index.byTopic.Match(nil, topic.Path) {
		if i.Kind == demand.Retained && !slices.Contains(gateways, i.Gateway) {
			gateways = append(gateways, i.Gateway)
		}
	}
	return gateways
}

// Subscribers counts a topic's subscribers at the gateways that can be reached. Behind a conduit, all those of one gateway count as one.
func (s *State) Subscribers(topic name.Name) (count int) {
	live := s.graph.For(topic).Live
	counted := map[string]bool{}
	for _, i := range s.index.byTopic.Match(nil, topic.Path) {
		route, ok := live[i.Gateway]
		if !ok || i.Kind != demand.Topic {
			continue
		}
		if !route.First.Conduit {
			count += i.Consumers
		} else if !counted[i.Gateway] {
			counted[i.Gateway] = true
			count++
		}
	}
	return count
}
