package format_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

// These stand for the frames that have no type of their own in wire.
type (
	preamble struct{}
	refusal  string
	window   struct {
		flow wire.Flow
		size int64
	}
	numbers struct {
		frame  wire.Type
		values []uint64
	}
	carried struct {
		number   uint64
		history  message.History
		envelope wire.Envelope
		message  message.Message
	}
)

const eastIdentity, eastOutbox = 0x0123456789abcdef, 1<<40 + 5

func names(text string) []name.Name { return []name.Name{name.Parse(text)} }

func change(d demand.Demand, consumers, window int, since uint64) routing.Change {
	return routing.Change{Demand: d, Amount: routing.Amount{Consumers: consumers, Window: window, Since: since}}
}

// frames are what the gateway east may say to west. No two fields of a type agree in all of them, so a swap shows.
var frames = map[string]any{
	"preamble": preamble{},
	"hello": wire.Hello{
		Gateway: "east", Identity: eastIdentity, Epoch: 300, Bridges: []string{"east-west", "east-north"}, User: "dialler", Password: "example",
		Settings: wire.Settings{Name: "east-west", Duplex: true, Timeout: time.Minute, Options: routing.Options{
			TTL: 8, Conduit: true, PreferLocal: true, Include: names("/topic/plant.>"), Exclude: names("/topic/plant.*.raw"), Static: names("/queue/jobs"),
		}},
	},
	"hello-in-answer": wire.Hello{
		Gateway: "east", Identity: eastIdentity, Epoch: 300,
		Settings: wire.Settings{Options: routing.Options{Limited: true, Granted: names("/queue/>")}},
	},
	"hello-of-a-leaf": wire.Hello{
		Gateway: "east", Identity: eastIdentity, Epoch: 300, Bridges: []string{"up"},
		Settings: wire.Settings{Name: "up", Duplex: true, Timeout: time.Minute, Options: routing.Options{TTL: 1}, Leaf: true, Prefix: "sites/east/"},
	},
	"refusal": refusal("the fixture has ended"),
	"resume":  numbers{wire.TypeResume, []uint64{eastIdentity, eastOutbox, 42}},
	"update": routing.Update{
		Gateway: "east", Identity: eastIdentity, Version: routing.Version{Epoch: 300, Seq: 9}, Whole: true, HasEdges: true,
		Edges: []routing.Edge{{Link: "east-north>north", To: "north", Live: true, Options: routing.Options{
			TTL: 2, Conduit: true, DynamicOnly: true, Limited: true, Granted: names("/topic/>"),
		}}},
		Changes: []routing.Change{
			change(demand.Demand{Kind: demand.Topic, Name: name.Parse("/topic/plant.*"), Selector: "level > 3", Durable: true}, 2, 0, 5),
			change(demand.Demand{Kind: demand.Queue, Name: name.Parse("/queue/answers"), Exact: true}, 3, 1000, 6),
			change(demand.Demand{
				Kind: demand.Group, Name: name.Parse("/queue/Consumer.A.VirtualTopic.Orders"), Durable: true, Exact: true,
				Feed: policy.Feed{Filter: name.Parse("/topic/VirtualTopic.Orders"), SelectorAware: true},
			}, 1, 0, 7),
			change(demand.Demand{Kind: demand.Retained, Name: name.Parse("/topic/state.>")}, 1, 0, 8),
		},
	},
	"update-in-two-frames": routing.Update{
		Gateway: "east", Identity: eastIdentity, Version: routing.Version{Epoch: 300, Seq: 10}, HasEdges: true,
		Changes: slices.Repeat([]routing.Change{change(demand.Demand{Kind: demand.Topic, Name: name.Parse("/topic/a")}, 0, 0, 0)}, 257),
	},
	"synced": numbers{frame: wire.TypeSynced},
	"start":  numbers{wire.TypeStart, []uint64{eastIdentity, eastOutbox, 41}},
	"numbered": carried{
		number: 42, history: message.History{Deliveries: 2, Nacks: 1},
		envelope: wire.Envelope{Targets: []wire.Target{{Gateway: "west"}}, Queue: "jobs", Hops: 1, Window: 200, Static: true, Pushed: []string{"east"}},
		message: message.Message{
			ID: message.ID{Origin: 0xfeed, Seq: 1}, Dest: name.Parse("/queue/jobs"), Timestamp: 1_700_000_000_000, Expires: 7_258_118_400_000,
			Priority: 7, QoS: 1, Headers: message.Headers{}.AddText("colour", "red").AddRole(message.CorrelationID, []byte("7")), Body: []byte("a job"),
		},
	},
	"transient": carried{
		envelope: wire.Envelope{Targets: []wire.Target{{Gateway: "north", ConsumerQueues: []string{"$share/group/plant/#"}}, {Gateway: "west"}}},
		message: message.Message{
			ID: message.ID{Origin: 0xfeed, Seq: 2}, Dest: name.Parse("/topic/plant.7"), Timestamp: 1_700_000_000_001,
			Priority: message.DefaultPriority, Headers: message.Headers{}, Body: []byte("21.5"),
		},
	},
	"numbered-retained": carried{
		number: 43, envelope: wire.Envelope{Targets: []wire.Target{{Gateway: "west"}}, Replay: true},
		message: message.Message{
			ID: message.ID{Origin: 0xfeed, Seq: 3}, Dest: name.Parse("/topic/plant.8"), Timestamp: 1_700_000_000_002,
			QoS: 2, Retain: true, Headers: message.Headers{}, Body: []byte("\x00\xff"),
		},
	},
	"ack":            numbers{wire.TypeAck, []uint64{42}},
	"window":         window{wire.Flow{Dest: name.Parse("/queue/answers"), Gateway: "east"}, 4096},
	"window-revoked": window{wire.Flow{Dest: name.Parse("/topic/plant.7")}, wire.NoWindow},
	"pause":          numbers{wire.TypePause, []uint64{1}},
	"beat":           numbers{frame: wire.TypeBeat},
	"optional":       numbers{wire.Optional, []uint64{1, 2}},

	"probe":   numbers{wire.TypeProbe, []uint64{77}},
	"heard":   numbers{wire.TypeHeard, []uint64{77}},
	"fetched": numbers{wire.TypeFetched, []uint64{77}},
	"barrier": wire.Barrier{ID: 77, Gateway: "north", Topic: name.Parse("/topic/plant.8"), Hops: 2},
	"retire":  wire.Retirement{Gateway: "north", Epoch: 300, Time: 1_700_000_000_004_005},
	"update-with-size": routing.Update{
		Gateway: "east", Identity: eastIdentity, Version: routing.Version{Epoch: 300, Seq: 11},
		Changes: []routing.Change{change(demand.Demand{Kind: demand.Queue, Name: name.Parse("/queue/small"), MaxSize: 512, Exact: true}, 1, 20, 11)},
	},
	"update-with-orphan": routing.Update{
		Gateway: "east", Identity: eastIdentity, Version: routing.Version{Epoch: 300, Seq: 12},
		Changes: []routing.Change{change(demand.Demand{
			Kind: demand.Orphaned, Name: name.Parse("/queue/Consumer.A.VirtualTopic.Orders"), Feed: policy.Feed{Filter: name.Parse("/topic/VirtualTopic.Orders")},
		}, 1, 0, 12)},
	},
	"window-with-criteria": window{wire.Flow{Dest: name.Parse("/queue/answers"), Gateway: "east", Criteria: 0xc0ffee01}, 64},
	"numbered-with-losses": carried{
		number: 44, history: message.History{Deliveries: 6, Nacks: 3, Losses: 2},
		envelope: wire.Envelope{Targets: []wire.Target{{Gateway: "west"}}, Queue: "jobs", Window: 20, Criteria: 0xc0ffee01},
		message: message.Message{
			ID: message.ID{Origin: 0xfeed, Seq: 4}, Dest: name.Parse("/queue/jobs"), Timestamp: 1_700_000_000_003,
			QoS: 1, Headers: message.Headers{}.AddRole(message.TextBody, nil), Body: []byte("a fatal job"),
		},
	},
	"numbered-stamped":  stamped(45, "21.5"),
	"numbered-clearing": stamped(46, ""),
}

// stamped returns a retained value or a clearing as it is fetched.
func stamped(number uint64, body string) carried {
	written := binary.LittleEndian.AppendUint64(nil, 1_700_000_000_004_005)
	return carried{
		number: number, envelope: wire.Envelope{Targets: []wire.Target{{Gateway: "west"}}, Replay: true},
		message: message.Message{
			ID: message.ID{Origin: 0xfeed, Seq: number}, Dest: name.Parse("/topic/plant.9"), Timestamp: 1,
			QoS: 1, Retain: true, Headers: message.Headers{}.AddRole(message.WriteTime, written), Body: []byte(body),
		},
	}
}

func encode(value any) []byte {
	switch v := value.(type) {
	case wire.Hello:
		return v.Append(nil)
	case wire.Barrier:
		return v.Append(nil)
	case wire.Retirement:
		return v.Append(nil)
	case refusal:
		return wire.AppendRefusal(nil, string(v))
	case routing.Update:
		return wire.AppendUpdate(nil, &v)
	case window:
		return wire.AppendWindow(nil, v.flow, v.size)
	case carried:
		return (&wire.Carried{Number: v.number, History: v.history, Envelope: v.envelope.Encode(), Message: &v.message}).Append(nil)
	case numbers:
		return wire.Append(nil, v.frame, v.values...)
	}
	return wire.AppendPreamble(nil)
}

// decode requires b to be one value and no more.
func decode(t *testing.T, b []byte) (value any) {
	if length, _ := wire.ReadPreamble(b); length == len(b) {
		return preamble{}
	}
	var update routing.Update
	for more := true; more; {
		frame, payload, length, err := wire.Read(b, wire.FrameLimit)
		if length == 0 {
			t.Fatalf("%x is no whole frame: %v", b, err)
		}
		b, more = b[length:], false
		if frame == wire.TypeUpdate {
			more, err = wire.ReadUpdate(&update, payload)
			value = update
		} else {
			value, err = decodePayload(frame, payload)
		}
		must(t, err)
	}
	equal(t, "the count of bytes left over", len(b), 0)
	return value
}

func decodePayload(frame wire.Type, payload []byte) (any, error) {
	r := field.Read(payload)
	switch frame {
	case wire.TypeHello:
		return wire.ReadHello(payload, false)
	case wire.TypeBarrier:
		return wire.ReadBarrier(payload)
	case wire.TypeRetire:
		return wire.ReadRetirement(payload)
	case wire.TypeRefusal:
		return refusal(r.Text()), r.Err()
	case wire.TypeWindow:
		flow, size, err := wire.ReadWindow(payload)
		return window{flow, size}, err
	case wire.TypeNumbered, wire.TypeTransient:
		c := wire.Carried{Message: new(message.Message)}
		if err := c.Decode(frame, payload); err != nil {
			return nil, err
		}
		envelope, err := wire.ReadEnvelope(c.Envelope)
		return carried{c.Number, c.History, envelope, *c.Message}, err
	}
	n := numbers{frame: frame}
	for r.More() {
		n.values = append(n.values, r.Uint())
	}
	return n, r.Err()
}
