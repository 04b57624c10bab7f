package wire

import (
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

// This file encodes a gateway's description, which is its edges and its demand. The store keeps those in the same encoding.
// The options of an edge, and each change, are nested in a field of their own, so that a later release can add to them too.

// changesPerFrame is how many changes one frame of an update has at most.
const changesPerFrame = 256

// AppendUpdate appends the frames of an update. Each has some of the changes, and the last one also has the other fields.
func AppendUpdate(dst []byte, u *routing.Update) []byte {
	rest := u.Changes
	for {
		page := rest[:min(len(rest), changesPerFrame)]
		rest = rest[len(page):]
		more := len(rest) > 0
		w := Begin(dst, TypeUpdate).Bool(more).Uint(uint64(len(page)))
		for i := range page {
			w = AppendChange(w, &page[i])
		}
		if !more {
			w = w.Text(u.Gateway).Uint(u.Identity).Uint(u.Version.Epoch).Uint(u.Version.Seq).Bool(u.Whole).Bool(u.HasEdges)
			return End(AppendEdges(w, u.Edges), len(dst))
		}
		dst = End(w, len(dst))
	}
}

// ReadUpdate adds the payload of a TypeUpdate frame to u, and reports whether the update has more frames.
func ReadUpdate(u *routing.Update, payload []byte) (more bool, err error) {
	r := field.Read(payload)
	more = r.Bool()
	count := r.Count()
	u.Changes = slices.Grow(u.Changes, min(count, changesPerFrame))
	for ; count > 0 && r.Err() == nil; count-- {
		u.Changes = append(u.Changes, ReadChange(&r))
	}
	if !more {
		u.Gateway = readGateway(&r)
		u.Identity = r.Uint()
		u.Version = routing.Version{Epoch: r.Uint(), Seq: r.Uint()}
		u.Whole = r.Bool()
		u.HasEdges = r.Bool()
		u.Edges = ReadEdges(&r)
	}
	return more, r.Err()
}

// AppendEdges appends the fields of a gateway's edges.
func AppendEdges(w field.Writer, edges []routing.Edge) field.Writer {
	w = w.Uint(uint64(len(edges)))
	for i := range edges {
		e := &edges[i]
		w = w.Text(e.Link).Text(e.To).Bool(e.Live)
		w = appendOptions(w, &e.Options)
	}
	return w
}

// ReadEdges reads what AppendEdges wrote.
func ReadEdges(r *field.Reader) (edges []routing.Edge) {
	for count := r.Count(); count > 0 && r.Err() == nil; count-- {
		edges = append(edges, routing.Edge{Link: r.Text(), To: readGateway(r), Live: r.Bool(), Options: readOptions(r)})
	}
	return edges
}

func appendOptions(outer field.Writer, o *routing.Options) field.Writer {
	w := field.Writer{}.Int(int64(o.TTL)).Bool(o.Conduit).Bool(o.DynamicOnly).Bool(o.PreferLocal).Bool(o.Limited)
	for _, filters := range [][]name.Name{o.Include, o.Exclude, o.Static, o.Granted} {
		w = w.Uint(uint64(len(filters)))
		for _, filter := range filters {
			w = appendName(w, filter)
		}
	}
	return outer.Bytes(w)
}

func readOptions(outer *field.Reader) routing.Options {
	r := field.Read(outer.Bytes())
	o := routing.Options{TTL: readInt(&r), Conduit: r.Bool(), DynamicOnly: r.Bool(), PreferLocal: r.Bool(), Limited: r.Bool()}
	for _, filters := range []*[]name.Name{&o.Include, &o.Exclude, &o.Static, &o.Granted} {
		for range r.Count() {
			*filters = append(*filters, readName(&r))
		}
	}
	outer.Absorb(&r)
	return o
}

// maxSizePrefix begins the text that carries a demand's MaxSize in place of a selector, which such a demand never has. The text is no
// legal selector. So a release that does not know it takes it to match everything, and still keeps the demand apart from others.
const maxSizePrefix = "#max-size="

// AppendChange appends the fields of one demand and its amount.
func AppendChange(outer field.Writer, c *routing.Change) field.Writer {
	selector := c.Selector
	if c.MaxSize > 0 {
		selector = maxSizePrefix + strconv.Itoa(c.MaxSize)
	}
	w := make(field.Writer, 0, 128).Uint(uint64(c.Kind))
	w = appendName(w, c.Name).Text(selector).Bool(c.Durable).Bool(c.Exact)
	w = w.Text(c.Feed.Filter.Path).Bool(c.Feed.SelectorAware)
	w = w.Int(int64(c.Consumers)).Int(int64(c.Window)).Uint(c.Since)
	return outer.Bytes(w)
}

// ReadChange reads what AppendChange wrote. It fails the reader for a demand that no gateway could have.
func ReadChange(outer *field.Reader) routing.Change {
	r := field.Read(outer.Bytes())
	c := routing.Change{
		Demand: demand.Demand{
			Kind: demand.Kind(r.Uint()), Name: readName(&r), Selector: r.Text(), Durable: r.Bool(), Exact: r.Bool(),
			Feed: policy.Feed{Filter: name.OfTopic(r.Text()), SelectorAware: r.Bool()},
		},
		Amount: routing.Amount{Consumers: readInt(&r), Window: readInt(&r), Since: r.Uint()},
	}
	if digits, ok := strings.CutPrefix(c.Selector, maxSizePrefix); ok {
		size, _ := strconv.ParseUint(digits, 10, 31) // a number out of range becomes the largest, which limits nothing either
		c.Selector, c.MaxSize = "", int(size)
	}
	if !isLegal(&c.Demand) {
		r.Fail()
	}
	outer.Absorb(&r)
	return c
}

func isLegal(d *demand.Demand) bool {
	if d.Kind > demand.Retained { // a kind of a later release is passed on unchecked
		return true
	}
	if d.Name.CheckFilter() != nil || d.Name.IsBridge() || d.Name.IsTemporary() {
		return false
	}
	if d.Kind == demand.Group && d.Feed.Filter.CheckFilter() != nil {
		return false
	}
	needsQueue := d.Kind == demand.Queue || d.Kind == demand.Group
	return needsQueue == (d.Name.Kind == name.Queue)
}
