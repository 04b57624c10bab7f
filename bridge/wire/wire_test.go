package wire

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

// random makes values in the form in which they are decoded: an empty list is nil.
type random struct{ *rand.Rand }

func seeded(seed uint64) random { return random{rand.New(rand.NewPCG(seed, 0))} }

func list[T any](r random, item func() T) (items []T) {
	for range r.IntN(3) {
		items = append(items, item())
	}
	return items
}

func (r random) flag() bool     { return r.IntN(2) == 0 }
func (r random) number() uint64 { return r.Uint64() >> r.IntN(64) }
func (r random) count() int     { return r.IntN(1 << r.IntN(20)) }
func (r random) word() string   { return fmt.Sprint("w", r.number()) }
func (r random) name() name.Name {
	return name.Name{Kind: name.Kind(r.IntN(2)), Path: r.word() + "/" + r.word()}
}

func (r random) options() routing.Options {
	return routing.Options{
		TTL: 1 + r.count(), Conduit: r.flag(), DynamicOnly: r.flag(), PreferLocal: r.flag(),
		Include: list(r, r.name), Exclude: list(r, r.name), Static: list(r, r.name),
	}
}

func (r random) hello() Hello {
	settings := Settings{Name: r.word(), Duplex: r.flag(), Timeout: time.Duration(10+r.count()) * time.Millisecond, Options: r.options()}
	return Hello{r.word(), r.number(), r.number(), settings, list(r, r.word), r.word(), r.word()}
}

func (r random) change() routing.Change {
	d := demand.Demand{Kind: demand.Kind(1 + r.IntN(4)), Name: r.name(), Selector: r.word(), Durable: r.flag(), Exact: r.flag()}
	d.Name.Kind = name.Topic
	if d.Kind == demand.Queue || d.Kind == demand.Group {
		d.Name.Kind, d.Feed = name.Queue, policy.Feed{Filter: name.Name{Path: r.word() + "/#"}, SelectorAware: r.flag()}
	}
	return routing.Change{Demand: d, Amount: routing.Amount{Consumers: r.count(), Window: r.count(), Since: r.number()}}
}

func (r random) update() routing.Update {
	return routing.Update{
		Gateway: r.word(), Identity: r.number(), Version: routing.Version{Epoch: r.number(), Seq: r.number()}, Whole: r.flag(), HasEdges: r.flag(),
		Edges: list(r, func() routing.Edge {
			return routing.Edge{Link: r.word(), To: r.word(), Live: r.flag(), Options: r.options()}
		}),
		Changes: list(r, r.change),
	}
}

func (r random) envelope() Envelope {
	e := Envelope{Queue: r.word(), Hops: r.count(), Window: r.count(), Replay: r.flag(), Static: r.flag(), Pushed: list(r, r.word)}
	for i := range 1 + r.IntN(3) {
		e.Targets = append(e.Targets, Target{fmt.Sprint(i, r.word()), list(r, r.word)})
	}
	return e
}

func (r random) carried() Carried {
	c := Carried{Envelope: new(r.envelope()).Encode(), Message: &message.Message{
		ID: message.ID{Origin: r.number(), Seq: r.number()}, Dest: r.name(), Timestamp: r.Int64(), Expires: r.Int64(), QoS: uint8(r.IntN(3)),
		Retain: r.flag(), Headers: message.Headers{}.AddText(r.word(), r.word()), Body: []byte(r.word()),
	}}
	if r.flag() {
		c.Number, c.History = max(r.number(), 1), message.History{Deliveries: uint16(r.number()), Nacks: uint16(r.number())}
	}
	return c
}

// frames returns one of each kind that has a decoder.
func (r random) frames() [][]byte {
	return [][]byte{
		new(r.hello()).Append(nil), AppendUpdate(nil, new(r.update())), new(r.carried()).Append(nil),
		AppendWindow(nil, Flow{r.name(), r.word(), uint64(r.count())}, int64(r.count())-1),
	}
}

// decode returns a payload's value, and the frames for that.
func decode(t Type, payload []byte) (value any, again []byte, err error) {
	switch t {
	case TypeHello:
		h, err := ReadHello(payload, true)
		return h, h.Append(nil), err
	case TypeUpdate:
		var u routing.Update
		if more, err := ReadUpdate(&u, payload); more || err != nil {
			return nil, nil, err
		}
		if len(u.Changes) == 0 {
			u.Changes = nil
		}
		return u, AppendUpdate(nil, &u), nil
	case TypeWindow:
		f, window, err := ReadWindow(payload)
		return []any{f, window}, AppendWindow(nil, f, window), err
	case TypeNumbered, TypeTransient:
		c := Carried{Message: new(message.Message)}
		if err := c.Decode(t, payload); err != nil {
			return nil, nil, err
		}
		_, err := ReadEnvelope(c.Envelope)
		return c, c.Append(nil), err
	}
	return nil, nil, nil
}

func whole(t *testing.T, frame []byte) (Type, []byte) {
	t.Helper()
	kind, payload, length, err := Read(frame, FrameLimit)
	if err != nil || length != len(frame) {
		t.Fatalf("read %d of %d bytes: %v", length, len(frame), err)
	}
	return kind, payload
}

func TestRoundTrips(t *testing.T) {
	t.Parallel()
	for seed := range uint64(500) {
		r := seeded(seed)
		hello, update, carried, flow, window := r.hello(), r.update(), r.carried(), Flow{r.name(), r.word(), uint64(r.count())}, int64(r.count())-1
		for _, tc := range []struct {
			want  any
			frame []byte
		}{
			{hello, hello.Append(nil)}, {update, AppendUpdate(nil, &update)}, {carried, carried.Append(nil)},
			{[]any{flow, window}, AppendWindow(nil, flow, window)},
		} {
			if got, _, err := decode(whole(t, tc.frame)); err != nil || !reflect.DeepEqual(got, tc.want) {
				t.Fatalf("seed %d: got %+v (%v), want %+v", seed, got, err, tc.want)
			}
		}
		if size := len(carried.Append(nil)); size > carried.Size() {
			t.Fatalf("seed %d: a frame has %d bytes, and Size says %d", seed, size, carried.Size())
		}
		want := r.envelope()
		if got, err := ReadEnvelope(want.Encode()); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: got %+v (%v), want %+v", seed, got, err, want)
		}
	}
}

func TestLongUpdateComesInPages(t *testing.T) {
	t.Parallel()
	for _, count := range []int{changesPerFrame, changesPerFrame + 1, 3 * changesPerFrame} {
		r := seeded(1)
		want := r.update()
		for want.Changes = nil; len(want.Changes) < count; {
			want.Changes = append(want.Changes, r.change())
		}
		var got routing.Update
		for rest := AppendUpdate(nil, &want); len(rest) > 0; {
			_, payload, length, _ := Read(rest, FrameLimit)
			rest = rest[length:]
			if more, err := ReadUpdate(&got, payload); err != nil || more != (len(rest) > 0) {
				t.Fatalf("%d changes: more is %t with %d bytes left: %v", count, more, len(rest), err)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("an update of %d changes differs", count)
		}
	}
}

func TestInputCutAtEveryByte(t *testing.T) {
	t.Parallel()
	for seed := range uint64(30) {
		for _, frame := range seeded(seed).frames() {
			for end := range frame {
				if _, _, length, err := Read(frame[:end], FrameLimit); length != 0 || err != nil {
					t.Fatalf("seed %d: %d of %d bytes give a frame of %d: %v", seed, end, len(frame), length, err)
				}
			}
			kind, payload := whole(t, frame)
			needed := len(payload)
			if kind == TypeNumbered || kind == TypeTransient { // a body has no length but the frame's
				value, _, _ := decode(kind, payload)
				needed -= len(value.(Carried).Message.Body)
			}
			if kind == TypeWindow { // its criteria may be left out
				flow, window, _ := ReadWindow(payload)
				needed = len(AppendWindow(nil, Flow{Dest: flow.Dest, Gateway: flow.Gateway}, window)) - Overhead
			}
			for end := range needed {
				if _, _, err := decode(kind, payload[:end]); err == nil {
					t.Fatalf("seed %d: %d of %d bytes of a payload of type %d are accepted", seed, end, len(payload), kind)
				}
			}
		}
	}
	preamble := AppendPreamble(nil)
	for end := range preamble {
		if length, err := ReadPreamble(preamble[:end]); length != 0 || err != nil {
			t.Errorf("%q gives %d: %v", preamble[:end], length, err)
		}
	}
}

func TestAnyFlippedBitIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	for seed := range uint64(30) {
		for _, frame := range seeded(seed).frames() {
			for bit := range 8 * len(frame) {
				frame[bit/8] ^= 1 << (bit % 8)
				if _, _, _, err := Read(frame, FrameLimit); err == nil {
					t.Fatalf("seed %d: bit %d of %q is not missed", seed, bit, frame)
				}
				frame[bit/8] ^= 1 << (bit % 8)
			}
		}
	}
}

func TestOversizedFrameIsRefusedByItsHeader(t *testing.T) {
	t.Parallel()
	frame := End(append(Begin(nil, TypeHello), make([]byte, 101)...), 0)
	if _, _, _, err := Read(frame[:headerSize], 100); err == nil || !strings.Contains(err.Error(), "101 bytes") {
		t.Errorf("got %v", err)
	}
	if _, _, length, err := Read(frame, 101); length != len(frame) {
		t.Errorf("a frame at the limit is refused: %v", err)
	}
}

func TestPreambles(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		string(AppendPreamble(nil)) + "more": "<nil>",
		magic + "1 9" + preambleEnd:          "<nil>",
		magic + "2 3" + preambleEnd:          "upgrade",
		magic + "x" + preambleEnd:            "upgrade",
		magic + strings.Repeat("1", 64):      "no bridge",
		"ERROR\nmessage:no\n\n\x00":          "no bridge",
		"\x00\x00\x01R\x01ActiveMQ\x00":      "OpenWire",
	} {
		if length, err := ReadPreamble([]byte(text)); !strings.Contains(fmt.Sprint(err), want) || err == nil && length != strings.IndexByte(text, 0)+1 {
			t.Errorf("%q gives %d, %v; want %s", text, length, err, want)
		}
	}
}

func TestIllegalValuesAreRefused(t *testing.T) {
	t.Parallel()
	r := seeded(1)
	hello := func(change func(*Hello)) []byte {
		h := r.hello()
		change(&h)
		return h.Append(nil)
	}
	demanding := func(d demand.Demand) []byte {
		return AppendUpdate(nil, &routing.Update{Gateway: "a", Changes: []routing.Change{{Demand: d}}})
	}
	targets := func(targets ...Target) []byte {
		c := r.carried()
		c.Envelope = (&Envelope{Targets: targets}).Encode()
		return c.Append(nil)
	}
	for what, frame := range map[string][]byte{
		"a gateway with a separator": hello(func(h *Hello) { h.Gateway = "a/b" }),
		"a bridge with no name":      hello(func(h *Hello) { h.Settings.Name = "" }),
		"no TTL":                     hello(func(h *Hello) { h.Settings.TTL = 0 }),
		"no timeout":                 hello(func(h *Hello) { h.Settings.Timeout = 0 }),
		"demand for a holding":       demanding(demand.Demand{Kind: demand.Queue, Name: name.Name{Kind: name.Queue, Path: name.BridgePrefix + "#"}}),
		"queue demand for a topic":   demanding(demand.Demand{Kind: demand.Queue, Name: name.Name{Path: "a"}}),
		"a group with no feed":       demanding(demand.Demand{Kind: demand.Group, Name: name.Name{Kind: name.Queue, Path: "a"}}),
		"no target":                  targets(),
		"one target twice":           targets(Target{Gateway: "a"}, Target{Gateway: "a"}),
	} {
		if _, _, err := decode(whole(t, frame)); err == nil {
			t.Errorf("%s is accepted", what)
		}
	}
}

func TestLaterFieldsAreIgnored(t *testing.T) {
	t.Parallel()
	want := seeded(1).hello()
	want.Settings.Leaf, want.Settings.Prefix = true, "site/" // a later field comes after all of today's
	_, payload := whole(t, want.Append(nil))
	if got, err := ReadHello(field.Writer(slices.Clip(payload)).Text("new"), true); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestMessagesCrossWithoutAllocating(t *testing.T) {
	sent, got := seeded(1).carried(), Carried{Message: new(message.Message)}
	out := make([]byte, 0, sent.Size())
	if allocations := testing.AllocsPerRun(100, func() {
		kind, payload, _, _ := Read(sent.Append(out), FrameLimit)
		_ = got.Decode(kind, payload)
	}); allocations > 0 || !bytes.Equal(got.Message.Body, sent.Message.Body) {
		t.Errorf("%v allocations, and the body %q", allocations, got.Message.Body)
	}
}

// FuzzDecoders wants no input to panic, and whatever is accepted to be passed on in a form that the next gateway accepts unchanged.
func FuzzDecoders(f *testing.F) {
	for seed := range uint64(8) {
		for _, frame := range seeded(seed).frames() {
			f.Add(frame[4], frame[headerSize:len(frame)-trailerSize])
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, payload []byte) {
		_, _ = ReadPreamble(payload)
		_, _, _, _ = Read(payload, HelloLimit)
		_, once, err := decode(Type(kind), payload)
		first, payload, length, _ := Read(once, FrameLimit)
		if err != nil || length == 0 || length < len(once) {
			return
		}
		if _, twice, err := decode(first, payload); err != nil || !bytes.Equal(once, twice) {
			t.Fatalf("%q is passed on as %q: %v", once, twice, err)
		}
	})
}
