package routing

import (
	"slices"

	"github.com/trestle-mq/trestle/core/name"
)

// Options are those of a bridge's settings that routing goes by. Each is described in docs/bridges.md.
type Options struct {
	TTL                               int
	Conduit, DynamicOnly, PreferLocal bool
	Include, Exclude, Static          []name.Name
	// Limited says that the link's user has grants, and that only Granted crosses in this direction.
	Limited bool
	Granted []name.Name
}

// An Edge is the direction of a link in which messages leave a gateway. One that
// is not live is remembered: messages for durable demand wait for it to come back.
type Edge struct {
	// Link tells it from the gateway's other edges.
	Link string
	To   string
	Live bool
	Options
}

// Passes reports whether the edge carries a destination, or for a filter, every destination that it matches.
func (o *Options) Passes(n name.Name) bool {
	switch {
	case n.IsTemporary():
		return true
	case n.IsShare():
		_, n = n.SplitShare() // its messages are those topics'
	}
	excludes := func(filter name.Name) bool { return n.Unhidden(filter).Overlaps(filter) }
	return o.grants(n) && !slices.ContainsFunc(o.Exclude, excludes) && (len(o.Include) == 0 || covers(o.Include, n) || covers(o.Static, n))
}

// Pushes reports whether the edge carries a destination whatever the demand.
func (o *Options) Pushes(n name.Name) bool { return covers(o.Static, n) && o.Passes(n) }

func (o *Options) filters() bool { return len(o.Include)+len(o.Exclude) > 0 || o.Limited }

func (o *Options) grants(n name.Name) bool { return !o.Limited || covers(o.Granted, n) }

func covers(filters []name.Name, n name.Name) bool {
	return slices.ContainsFunc(filters, func(filter name.Name) bool { return filter.Covers(n) })
}

func (e *Edge) equal(other *Edge) bool {
	return e.Link == other.Link && e.To == other.To && e.Live == other.Live &&
		e.TTL == other.TTL && e.Conduit == other.Conduit && e.DynamicOnly == other.DynamicOnly && e.PreferLocal == other.PreferLocal &&
		slices.Equal(e.Include, other.Include) && slices.Equal(e.Exclude, other.Exclude) && slices.Equal(e.Static, other.Static) &&
		e.Limited == other.Limited && slices.Equal(e.Granted, other.Granted)
}

func equalEdges(a, b []Edge) bool {
	return slices.EqualFunc(a, b, func(a, b Edge) bool { return a.equal(&b) })
}
