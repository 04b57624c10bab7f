//go:build torture && linux

// Package history records what clients sent, were told and received, and checks that against the gateway's promises.
// It knows no protocol and no fault.
package history

import (
	"bufio"
	"fmt"
	"io"
	"sync"
)

// A Copy is one message in one queue. A producer numbers its messages upwards from 0, and sends none as new twice.
type Copy struct {
	Producer, Queue string
	Number          int
}

// A Unit is the copies that are stored together or not at all: those of one publish, or of one transaction.
type Unit int32

// A Connection is one spell of one consumer.
type Connection int32

// Terms say how a queue differs from the usual, which is at least once and in each producer's order.
type Terms struct {
	// Once forbids any redelivery, as QoS 2 does.
	Once bool
	// Repeats allows a message to be stored again, as a bridge to another maker's broker may. It must still first come in order.
	Repeats bool
	// AnyOrder is for messages that may take several routes.
	AnyOrder bool
	// Retained makes the queue a topic that keeps only its newest value.
	Retained bool
	// Live makes the queue a subscription that ends with each connection, and has no gap within one.
	Live bool
}

type action uint8

const (
	sent action = iota
	confirmed
	refused
	delivered
	acknowledging
	acknowledged
	read
	garbled
	unopened
	fault
	drained
)

func (a action) String() string {
	return [...]string{"sent", "confirmed", "refused", "delivered", "acknowledging", "acknowledged", "read", "garbled", "unopened", "fault", "drained"}[a]
}

// An event is small, since a long run has tens of millions.
type event struct {
	action action
	flow   uint16
	number int32
	ref    int32 // a Unit, a Connection or an index of texts, as the action needs
}

// A flow is what one producer sends to one queue.
type flow struct{ producer, queue string }

// A History is safe for any number of goroutines. Its zero value is empty.
type History struct {
	mu          sync.Mutex
	events      []event
	flows       []flow
	flowIndex   map[flow]uint16
	terms       map[string]Terms
	texts       []string
	units       Unit
	connections Connection
}

// Declare sets a queue's terms.
func (h *History) Declare(queue string, terms Terms) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.terms == nil {
		h.terms = map[string]Terms{}
	}
	h.terms[queue] = terms
}

// Send is called before the first byte of a unit is written.
func (h *History) Send(copies ...Copy) Unit {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.units++
	for _, c := range copies {
		h.events = append(h.events, event{sent, h.flowOf(c), int32(c.Number), int32(h.units)})
	}
	return h.units
}

// Confirm records a RECEIPT, PUBACK or PUBREC.
func (h *History) Confirm(u Unit) { h.add(event{action: confirmed, ref: int32(u)}) }

// Refuse records that a unit was turned down or aborted.
func (h *History) Refuse(u Unit) { h.add(event{action: refused, ref: int32(u)}) }

// Connect begins a consumer's connection.
func (h *History) Connect() Connection {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.connections++
	return h.connections
}

// Deliver records that a copy reached the consumer's application.
func (h *History) Deliver(c Copy, on Connection) { h.addCopy(delivered, c, int32(on)) }

// Acknowledge is called before an acknowledgement is written. From then on the gateway may forget the copy.
func (h *History) Acknowledge(c Copy) { h.addCopy(acknowledging, c, 0) }

// ConfirmAcknowledgement records the RECEIPT of an ACK, or a PUBREL. From then on the gateway must have forgotten the copy.
func (h *History) ConfirmAcknowledgement(c Copy) { h.addCopy(acknowledged, c, 0) }

// Read records a topic's retained value, fetched while its producer was not writing.
func (h *History) Read(c Copy) { h.addCopy(read, c, 0) }

// Garble records a delivery whose body nobody sent.
func (h *History) Garble(queue, body string) {
	h.addText(garbled, fmt.Sprintf("%s delivered %d bytes that begin %.60q", queue, len(body), body))
}

// FailToOpen records a gateway that did not start, with its last words.
func (h *History) FailToOpen(why string) { h.addText(unopened, why) }

// Fault records what was done to the gateways, so that a violation can name the last one.
func (h *History) Fault(what string) { h.addText(fault, what) }

// Drain records that the producers have stopped and the gateways hold no more, so what has not come never will.
func (h *History) Drain() { h.add(event{action: drained}) }

func (h *History) add(e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, e)
}

func (h *History) addCopy(a action, c Copy, ref int32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, event{a, h.flowOf(c), int32(c.Number), ref})
}

func (h *History) addText(a action, text string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, event{action: a, ref: int32(len(h.texts))})
	h.texts = append(h.texts, text)
}

func (h *History) flowOf(c Copy) uint16 {
	f := flow{c.Producer, c.Queue}
	index, known := h.flowIndex[f]
	if !known {
		if h.flowIndex == nil {
			h.flowIndex = map[flow]uint16{}
		}
		index = uint16(len(h.flows))
		h.flows, h.flowIndex[f] = append(h.flows, f), index
	}
	return index
}

// Dump writes a line for each event.
func (h *History) Dump(to io.Writer) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	out := bufio.NewWriter(to)
	for _, e := range h.events {
		fmt.Fprintln(out, e.action, h.describe(e))
	}
	return out.Flush()
}

func (h *History) describe(e event) string {
	switch e.action {
	case sent:
		return fmt.Sprintf("%s, in unit %d", h.nameCopy(e.flow, e.number), e.ref)
	case delivered:
		return fmt.Sprintf("%s, on connection %d", h.nameCopy(e.flow, e.number), e.ref)
	case confirmed, refused:
		return fmt.Sprint("unit ", e.ref)
	case garbled, unopened, fault:
		return h.texts[e.ref]
	case drained:
		return "every queue"
	}
	return h.nameCopy(e.flow, e.number)
}

func (h *History) nameCopy(flow uint16, number int32) string {
	return fmt.Sprintf("%s %d for %s", h.flows[flow].producer, number, h.flows[flow].queue)
}
