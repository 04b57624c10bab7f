package wire

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

// Settings are a bridge's, which its dialler decides for both ends.
type Settings struct {
	Name    string
	Duplex  bool
	Timeout time.Duration
	routing.Options
}

// A Hello says who a gateway is.
type Hello struct {
	Gateway  string
	Identity uint64 // of its store
	Epoch    uint64 // of its run

	// Of its Settings, the other end sets only what it grants the dialler. The rest is only the dialler's.
	Settings       Settings
	Bridges        []string // the names of all that it has, so that the peer can forget others
	User, Password string
}

// Append appends the frame.
func (h *Hello) Append(dst []byte) []byte {
	w := AppendSettings(Begin(dst, TypeHello).Text(h.Gateway).Uint(h.Identity).Uint(h.Epoch), &h.Settings)
	return End(appendTexts(w, h.Bridges).Text(h.User).Text(h.Password), len(dst))
}

var legalName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

// ReadHello decodes a payload.
func ReadHello(payload []byte, fromDialler bool) (h Hello, err error) {
	r := field.Read(payload)
	h = Hello{r.Text(), r.Uint(), r.Uint(), ReadSettings(&r), readTexts(&r), r.Text(), r.Text()}
	if s := &h.Settings; !legalName.MatchString(h.Gateway) || fromDialler && (!legalName.MatchString(s.Name) || s.TTL < 1 || s.Timeout < 10*time.Millisecond) {
		return h, field.ErrMalformed
	}
	return h, r.Err()
}

// AppendSettings appends fields.
func AppendSettings(w field.Writer, s *Settings) field.Writer {
	return appendOptions(w.Text(s.Name).Bool(s.Duplex).Int(s.Timeout.Milliseconds()), &s.Options)
}

// ReadSettings takes what AppendSettings wrote.
func ReadSettings(r *field.Reader) Settings {
	return Settings{r.Text(), r.Bool(), time.Duration(min(r.Uint(), 1<<40)) * time.Millisecond, readOptions(r)}
}

// Options, edges and changes each have a length, so that they too can grow.
func appendOptions(w field.Writer, o *routing.Options) field.Writer {
	inner := field.Writer{}.Int(int64(o.TTL)).Bool(o.Conduit).Bool(o.DynamicOnly).Bool(o.PreferLocal).Bool(o.Limited)
	for _, list := range [][]name.Name{o.Include, o.Exclude, o.Static, o.Granted} {
		inner = inner.Uint(uint64(len(list)))
		for _, n := range list {
			inner = appendName(inner, n)
		}
	}
	return w.Bytes(inner)
}

func readOptions(outer *field.Reader) routing.Options {
	r := field.Read(outer.Bytes())
	o := routing.Options{TTL: readCount(&r), Conduit: r.Bool(), DynamicOnly: r.Bool(), PreferLocal: r.Bool(), Limited: r.Bool()}
	for _, list := range []*[]name.Name{&o.Include, &o.Exclude, &o.Static, &o.Granted} {
		for range r.Count() {
			*list = append(*list, readName(&r))
		}
	}
	outer.Absorb(&r)
	return o
}

// AppendEdges appends fields.
func AppendEdges(w field.Writer, edges []routing.Edge) field.Writer {
	w = w.Uint(uint64(len(edges)))
	for i := range edges {
		e := &edges[i]
		w = appendOptions(w.Text(e.Link).Text(e.To).Bool(e.Live), &e.Options)
	}
	return w
}

// ReadEdges takes what AppendEdges wrote.
func ReadEdges(r *field.Reader) (edges []routing.Edge) {
	for count := r.Count(); count > 0 && r.Err() == nil; count-- {
		edges = append(edges, routing.Edge{Link: r.Text(), To: readGateway(r), Live: r.Bool(), Options: readOptions(r)})
	}
	return edges
}

// sizeSelector begins the selector that stands for a demand's MaxSize; such a demand has no other. It is no
// legal selector, so a gateway that does not know it takes it to match everything, and still keeps the demand apart.
const sizeSelector = "#max-size="

// AppendChange appends fields.
func AppendChange(w field.Writer, c *routing.Change) field.Writer {
	selector := c.Selector
	if c.MaxSize > 0 {
		selector = sizeSelector + strconv.Itoa(c.MaxSize)
	}
	inner := appendName(make(field.Writer, 0, 128).Uint(uint64(c.Kind)), c.Name).Text(selector).Bool(c.Durable).Bool(c.Exact).
		Text(c.Feed.Filter.Path).Bool(c.Feed.SelectorAware).Int(int64(c.Consumers)).Int(int64(c.Window)).Uint(c.Since)
	return w.Bytes(inner)
}

// ReadChange takes what AppendChange wrote.
func ReadChange(outer *field.Reader) routing.Change {
	r := field.Read(outer.Bytes())
	c := routing.Change{
		Demand: demand.Demand{
			Kind: demand.Kind(r.Uint()), Name: readName(&r), Selector: r.Text(), Durable: r.Bool(), Exact: r.Bool(),
			Feed: policy.Feed{Filter: name.Name{Kind: name.Topic, Path: r.Text()}, SelectorAware: r.Bool()},
		},
		Amount: routing.Amount{Consumers: readCount(&r), Window: readCount(&r), Since: r.Uint()},
	}
	if digits, ok := strings.CutPrefix(c.Selector, sizeSelector); ok {
		size, _ := strconv.ParseUint(digits, 10, 31) // past that range it is the largest, which limits nothing either
		c.Selector, c.MaxSize = "", int(size)
	}
	isQueue := c.Kind == demand.Queue || c.Kind == demand.Group
	if c.Kind <= demand.Retained && (c.Name.CheckFilter() != nil || c.Name.IsBridge() || c.Name.IsTemporary() || isQueue != (c.Name.Kind == name.Queue)) ||
		c.Kind == demand.Group && c.Feed.Filter.CheckFilter() != nil {
		r.Fail()
	}
	outer.Absorb(&r)
	return c
}

const changesPerFrame = 256

// AppendUpdate appends one frame, or for a long update several.
func AppendUpdate(dst []byte, u *routing.Update) []byte {
	for rest, first := u.Changes, true; first || len(rest) > 0; first = false {
		page := rest[:min(len(rest), changesPerFrame)]
		rest = rest[len(page):]
		w := Begin(dst, TypeUpdate).Bool(len(rest) > 0).Uint(uint64(len(page)))
		for i := range page {
			w = AppendChange(w, &page[i])
		}
		if len(rest) == 0 {
			w = AppendEdges(w.Text(u.Gateway).Uint(u.Identity).Uint(u.Version.Epoch).Uint(u.Version.Seq).Bool(u.Whole).Bool(u.HasEdges), u.Edges)
		}
		dst = End(w, len(dst))
	}
	return dst
}

// ReadUpdate adds a payload to u, and reports whether more are to come.
func ReadUpdate(u *routing.Update, payload []byte) (more bool, err error) {
	r := field.Read(payload)
	more = r.Bool()
	count := r.Count()
	for u.Changes = slices.Grow(u.Changes, min(count, changesPerFrame)); count > 0 && r.Err() == nil; count-- {
		u.Changes = append(u.Changes, ReadChange(&r))
	}
	if !more {
		u.Gateway, u.Identity, u.Version = readGateway(&r), r.Uint(), routing.Version{Epoch: r.Uint(), Seq: r.Uint()}
		u.Whole, u.HasEdges, u.Edges = r.Bool(), r.Bool(), ReadEdges(&r)
	}
	return more, r.Err()
}

// A Flow is the messages that share a window on a link: those of one topic, or those of one queue for like consumers at one gateway.
type Flow struct {
	Dest name.Name
	// Gateway is empty for a topic, and for a queue that is static.
	Gateway string
	// Criteria are those of the consumers' demand. With 0, the flow's window holds for all flows that differ only in these and have none.
	Criteria uint64
}

// NoWindow takes a flow's window back, so that its first one holds again.
const NoWindow = -1

// AppendWindow appends a frame that says how many of a flow's messages may be unacknowledged.
func AppendWindow(dst []byte, f Flow, window int64) []byte {
	w := appendName(Begin(dst, TypeWindow), f.Dest).Text(f.Gateway).Int(window + 1)
	return End(appendOptional(w, f.Criteria), len(dst))
}

// ReadWindow decodes a payload.
func ReadWindow(payload []byte) (f Flow, window int64, err error) {
	r := field.Read(payload)
	f, window = Flow{Dest: readName(&r), Gateway: r.Text()}, int64(readCount(&r))-1
	f.Criteria = readOptional(&r)
	return f, window, r.Err()
}

// A Barrier asks whether the messages that were sent ahead of it, for a gateway and along a topic's route, are stored there.
type Barrier struct {
	ID      uint64 // that its answer bears
	Gateway string
	Topic   name.Name
	Hops    int // the links that it has crossed before
}

// Append appends a frame.
func (b *Barrier) Append(dst []byte) []byte {
	return End(Begin(dst, TypeBarrier).Uint(b.ID).Text(b.Gateway).Text(b.Topic.Path).Int(int64(b.Hops)), len(dst))
}

// ReadBarrier decodes a payload.
func ReadBarrier(payload []byte) (Barrier, error) {
	r := field.Read(payload)
	b := Barrier{ID: r.Uint(), Gateway: readGateway(&r), Topic: name.Name{Kind: name.Topic, Path: r.Text()}, Hops: readCount(&r)}
	return b, r.Err()
}

// AppendRefusal appends a frame that says why the connection is about to close.
func AppendRefusal(dst []byte, reason string) []byte {
	return End(Begin(dst, TypeRefusal).Text(reason), len(dst))
}

func appendName(w field.Writer, n name.Name) field.Writer { return w.Uint(uint64(n.Kind)).Text(n.Path) }

func readName(r *field.Reader) name.Name {
	return name.Name{Kind: name.Kind(r.Uint() & 1), Path: r.Text()}
}

// appendOptional and readOptional are for a last field that is left out if it is 0.
func appendOptional(w field.Writer, n uint64) field.Writer {
	if n == 0 {
		return w
	}
	return w.Uint(n)
}

func readOptional(r *field.Reader) uint64 {
	if !r.More() {
		return 0
	}
	return r.Uint()
}

func readCount(r *field.Reader) int { return int(min(r.Uint(), math.MaxInt32>>1)) }

func readGateway(r *field.Reader) string {
	gateway := r.Text()
	if !legalName.MatchString(gateway) {
		r.Fail()
	}
	return gateway
}

func appendTexts(w field.Writer, texts []string) field.Writer {
	w = w.Uint(uint64(len(texts)))
	for _, text := range texts {
		w = w.Text(text)
	}
	return w
}

func readTexts(r *field.Reader) (texts []string) {
	for count := r.Count(); count > 0 && r.Err() == nil; count-- {
		texts = append(texts, r.Text())
	}
	return texts
}
