package mqtt

import (
	"testing"

	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func newTable(persistent bool) *inflightTable {
	table := new(inflightTable)
	if persistent {
		table.reserveDerivedIDs()
	}
	return table
}

func TestEveryFreeIDIsHandedOutOnceAndThenReused(t *testing.T) {
	for persistent, lowest := range map[bool]int{false: 1, true: maxDerivedID + 1} {
		table, d := newTable(persistent), &queue.Delivery{DeliveryQoS: 1}
		count := maxPacketID + 1 - lowest
		for range count {
			if id := table.begin(d); int(id) < lowest {
				t.Fatalf("got the id %d, want one from %d up", id, lowest)
			}
		}
		equal(t, "distinct ids", table.count(), count)
		equal(t, "the id when all are in use", table.begin(d), 0)

		const freed = maxPacketID - 7
		table.remove(freed)
		equal(t, "the id after wrapping around", table.begin(d), freed)
	}
}

func TestBacklogPositionGivesTheSameIDOnEveryConnection(t *testing.T) {
	for position, want := range map[uint64]uint16{1: 1, maxDerivedID: maxDerivedID, maxDerivedID + 1: 1, 5*maxDerivedID + 9: 9} {
		equal(t, "id", newTable(true).begin(&queue.Delivery{DeliveryQoS: 2, Position: position}), want)
	}
}

func TestOnlyQoS1TakesAnotherIDWhenItsOwnIsInUse(t *testing.T) {
	table := newTable(true)
	table.resume(1)
	equal(t, "the id at QoS 2", table.begin(&queue.Delivery{DeliveryQoS: 2, Position: 1}), 0)
	if id := table.begin(&queue.Delivery{DeliveryQoS: 1, Position: 1}); id <= maxDerivedID {
		t.Errorf("QoS 1 got the id %d, want one that no position gives", id)
	}
}

func TestHandshakeSteps(t *testing.T) {
	const tag, ended = 42, packet.Type(0)
	const puback, pubrec, pubcomp = packet.TypePuback, packet.TypePubrec, packet.TypePubcomp
	for _, tc := range []struct {
		rule    string
		qos     uint8
		got     []packet.Type
		refused bool
		awaits  packet.Type
	}{
		{"PUBACK ends QoS 1", 1, []packet.Type{puback}, false, ended},
		{"PUBREC does not end QoS 1", 1, []packet.Type{pubrec}, false, puback},
		{"PUBACK does not end QoS 2", 2, []packet.Type{puback}, false, pubrec},
		{"PUBCOMP cannot come first", 2, []packet.Type{pubcomp}, false, pubrec},
		{"PUBREC may be repeated", 2, []packet.Type{pubrec, pubrec}, false, pubcomp},
		{"a PUBREC that refuses ends QoS 2", 2, []packet.Type{pubrec}, true, ended},
		{"PUBCOMP leaves the id in use until its end is stored", 2, []packet.Type{pubrec, pubcomp}, false, pubcomp},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			table := newTable(false)
			id := table.begin(&queue.Delivery{Tag: tag, DeliveryQoS: tc.qos})
			for _, got := range tc.got {
				entry, _ := table.advance(id, got, tc.refused)
				equal(t, "tag", entry.tag, tag)
			}
			equal(t, "the awaited packet", table.byID[uint32(id)].awaits, tc.awaits)
			equal(t, "found by its tag", table.awaitingPubrec(tag) == id, tc.awaits == pubrec)
		})
	}
}
