package routing

import (
	"slices"

	"github.com/trestle-mq/trestle/core/name"
)

// Options are the settings of a bridge that routing depends on. docs/bridges.md describes each.
type Options struct {
	TTL                               int
	Conduit, DynamicOnly, PreferLocal bool
	Include, Exclude, Static          []name.Name
	// Limited says that the link's user has grants, so that only what Granted covers crosses in this direction.
	Limited bool
	Granted []name.Name
	// Within is the prefix of the leaf that the edge leads to, outside of which nothing crosses. Only the hub knows it.
	Within name.Mount
	// Under is the prefix of the leaf that the edge leaves. Only that leaf knows it.
	Under name.Mount
}

// An Edge is the direction of a link in which messages leave a gateway.
type Edge struct {
	// Link is the id of the link, which tells this edge from the gateway's other edges.
	Link string
	// To is the gateway that the edge leads to.
	To string
	// Live says that the link is up. An edge that is down stays in the graph, so that messages for durable demand wait for it.
	Live bool
	Options
}

// Passes reports whether the edge carries a destination. For a filter, it reports whether the edge carries all that the filter matches.
// The gateways' events cross only where Include or Static names them.
func (o *Options) Passes(n name.Name) bool {
	if n.IsTemporary() {
		return true
	}
	if n.IsShare() { // a shared subscription's messages are those of its topics
		_, n = n.SplitShare()
	}
	excludes := func(filter name.Name) bool { return n.Unhidden(filter).Overlaps(filter) }
	if !o.grants(n) || slices.ContainsFunc(o.Exclude, excludes) {
		return false
	}
	return len(o.Include) == 0 && !n.IsEvent() || anyCovers(o.Include, n) || anyCovers(o.Static, n)
}

// NamesEvent reports whether n is a topic of the gateways' events that Include or Static names.
func (o *Options) NamesEvent(n name.Name) bool {
	return n.IsEvent() && (anyCovers(o.Include, n) || anyCovers(o.Static, n))
}

// Pushes reports whether the edge carries a destination even without demand.
func (o *Options) Pushes(n name.Name) bool { return anyCovers(o.Static, n) && o.Passes(n) }

// hasFilters reports whether there can be a destination that the edge does not carry, apart from the gateways' events.
func (o *Options) hasFilters() bool {
	return len(o.Include)+len(o.Exclude) > 0 || o.Limited || o.Within != "" || o.Under != ""
}

func (o *Options) grants(n name.Name) bool {
	return o.hasFarName(n) && (!o.Limited || anyCovers(o.Granted, n))
}

// hasFarName reports whether the edge's far end has a name for a destination or a filter.
// A prefix can make a name too long, and can hide a first level that is reserved there.
func (o *Options) hasFarName(n name.Name) bool {
	if o.Within == "" && o.Under == "" {
		return true
	}
	far, isWithin := o.Within.Strip(o.Under.Add(n))
	if far.Kind == name.Topic && far.IsFilter() {
		return isWithin && far.CheckFilter() == nil
	}
	return isWithin && far.CheckPublish() == nil
}

// Narrow returns filters for the part of a filter that the edge carries. They may still overlap Exclude.
func (o *Options) Narrow(filter name.Name) []name.Name {
	within, overlaps := o.Within.Narrow(filter)
	if !overlaps {
		return nil
	}
	parts := []name.Name{within}
	if o.Limited {
		parts = intersections(parts, o.Granted)
	}
	if len(o.Include) > 0 {
		parts = intersections(parts, slices.Concat(o.Include, o.Static))
	}
	return slices.DeleteFunc(parts, func(part name.Name) bool { return !o.hasFarName(part) || anyCovers(o.Exclude, part) })
}

func intersections(left, right []name.Name) (both []name.Name) {
	for _, a := range left {
		for _, b := range right {
			part, overlaps := a.Intersect(b)
			if overlaps && !anyCovers(both, part) {
				both = append(slices.DeleteFunc(both, part.Covers), part)
			}
		}
	}
	return both
}

func anyCovers(filters []name.Name, n name.Name) bool {
	return slices.ContainsFunc(filters, func(filter name.Name) bool { return filter.Admits(n) })
}

func (o *Options) equal(other *Options) bool {
	return o.TTL == other.TTL &&
		o.Conduit == other.Conduit && o.DynamicOnly == other.DynamicOnly && o.PreferLocal == other.PreferLocal &&
		slices.Equal(o.Include, other.Include) && slices.Equal(o.Exclude, other.Exclude) && slices.Equal(o.Static, other.Static) &&
		o.Limited == other.Limited && slices.Equal(o.Granted, other.Granted) && o.Within == other.Within && o.Under == other.Under
}

func equalEdge(a, b Edge) bool {
	return a.Link == b.Link && a.To == b.To && a.Live == b.Live && a.equal(&b.Options)
}

func equalEdges(a, b []Edge) bool { return slices.EqualFunc(a, b, equalEdge) }
