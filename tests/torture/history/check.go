//go:build torture && linux

package history

import (
	"fmt"
	"slices"
)

// A Kind is a way to break a promise.
type Kind string

// The kinds of violation.
const (
	Lost      Kind = "lost"
	Skipped   Kind = "skipped within a connection"
	Doubled   Kind = "doubled"
	Reordered Kind = "out of order"
	Partial   Kind = "stored in part"
	Undone    Kind = "acknowledgement undone"
	Stale     Kind = "retained value went back"
	Invented  Kind = "never sent"
	Unopened  Kind = "store did not open"
)

// examplesPerKind keeps one fault that loses thousands of messages from hiding another.
const examplesPerKind = 5

// A Report is the outcome of a check.
type Report struct {
	// Violations counts each kind that occurred, and Examples describes the first few of each.
	Violations map[Kind]int
	Examples   []string

	// Confirmed and InDoubt count units. One in doubt was neither confirmed nor refused.
	Confirmed, InDoubt       int
	Deliveries, Redeliveries int
	Reads                    int
}

func (r Report) String() string {
	return fmt.Sprintf("%d publishes and transactions confirmed, %d left in doubt, %d deliveries, %d of them repeats, %d retained values read, violations: %v",
		r.Confirmed, r.InDoubt, r.Deliveries, r.Redeliveries, r.Reads, r.Violations)
}

type unitState struct {
	confirmed, refused bool
	seen               bool  // a copy reached a consumer, so the unit was stored
	faults             int32 // how many came before it was sent
}

type copyState struct {
	unit                        Unit       // 0 if it was never sent
	connection                  Connection // of its last delivery, or 0
	acknowledging, acknowledged bool
	skipped                     bool // a live subscriber got an earlier and a later one on one connection
}

type flowState struct {
	Terms
	copies     []copyState // by number
	highest    int32       // of all deliveries
	connection Connection  // of the last delivery
	last       int32       // its number
}

type checker struct {
	*History
	report Report
	units  []unitState
	states []flowState
	faults []string
}

// Check holds the history against the promises. It can tell what is lost only once Drain is recorded.
func (h *History) Check() Report {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := checker{History: h, report: Report{Violations: map[Kind]int{}}, units: make([]unitState, h.units+1)}
	for _, f := range h.flows {
		c.states = append(c.states, flowState{Terms: h.terms[f.queue]})
	}
	for _, e := range h.events {
		c.apply(e)
	}
	for _, u := range c.units[1:] {
		if u.confirmed {
			c.report.Confirmed++
		} else if !u.refused {
			c.report.InDoubt++
		}
	}
	return c.report
}

func (c *checker) apply(e event) {
	switch e.action {
	case sent:
		f := &c.states[e.flow]
		f.copies = append(f.copies, make([]copyState, max(0, int(e.number)+1-len(f.copies)))...)
		f.copies[e.number].unit = Unit(e.ref)
		c.units[e.ref].faults = int32(len(c.faults))
	case confirmed:
		c.units[e.ref].confirmed = true
	case refused:
		c.units[e.ref].refused = true
		if c.units[e.ref].seen {
			c.violate(Invented, "unit %d was delivered, and then refused", e.ref)
		}
	case delivered, acknowledging, acknowledged, read:
		c.applyToCopy(e)
	case garbled:
		c.violate(Invented, "%s", c.texts[e.ref])
	case unopened:
		c.violate(Unopened, "%s", c.texts[e.ref])
	case fault:
		c.faults = append(c.faults, c.texts[e.ref])
	case drained:
		c.findMissing()
	}
}

func (c *checker) applyToCopy(e event) {
	f := &c.states[e.flow]
	if int(e.number) >= len(f.copies) || f.copies[e.number].unit == 0 || c.units[f.copies[e.number].unit].refused {
		if e.action == delivered || e.action == read {
			c.violate(Invented, "%s came, but was refused or never sent", c.nameCopy(e.flow, e.number))
		}
		return
	}
	state := &f.copies[e.number]
	c.units[state.unit].seen = true
	switch e.action {
	case delivered:
		c.deliver(e, f, state)
	case acknowledging:
		state.acknowledging = true
	case acknowledged:
		state.acknowledged = true
	case read:
		c.report.Reads++
		if slices.ContainsFunc(f.copies[e.number+1:], c.wasStored) {
			c.violate(Stale, "%s was read after a later value was stored", c.nameCopy(e.flow, e.number))
		}
	}
}

func (c *checker) wasStored(state copyState) bool {
	return c.units[state.unit].confirmed || c.units[state.unit].seen
}

func (c *checker) deliver(e event, f *flowState, state *copyState) {
	on, repeat := Connection(e.ref), state.connection != 0
	c.report.Deliveries++
	if repeat {
		c.report.Redeliveries++
	}
	switch {
	case repeat && f.Repeats:
	case repeat && (f.Once || state.connection == on):
		c.violate(Doubled, "%s came twice", c.nameCopy(e.flow, e.number))
	case state.acknowledged:
		c.violate(Undone, "%s came again after its acknowledgement was confirmed", c.nameCopy(e.flow, e.number))
	case f.AnyOrder:
	case !repeat && e.number < f.highest:
		c.violate(Reordered, "%s first came after %d", c.nameCopy(e.flow, e.number), f.highest)
	case on == f.connection && e.number < f.last:
		c.violate(Reordered, "%s came again after %d, on one connection", c.nameCopy(e.flow, e.number), f.last)
	}
	if f.Live && on == f.connection {
		for number := f.last + 1; number < e.number; number++ {
			f.copies[number].skipped = true
		}
	}
	state.connection = on
	f.highest, f.connection, f.last = max(f.highest, e.number), on, e.number
}

// findMissing looks for copies that were stored, and went without their consumer's leave.
func (c *checker) findMissing() {
	for index, f := range c.states {
		for number, state := range f.copies {
			if f.Retained || f.Live && !state.skipped || state.acknowledging || !c.wasStored(state) {
				continue
			}
			unit, name := c.units[state.unit], c.nameCopy(uint16(index), int32(number))
			switch {
			case f.Live:
				c.violate(Skipped, "%s, sent after fault %d, never came, but its neighbours did", name, unit.faults)
			case state.connection != 0:
				c.violate(Lost, "%s, sent after fault %d, was left unacknowledged and never came again", name, unit.faults)
			case unit.confirmed:
				c.violate(Lost, "%s, sent after fault %d, was confirmed and never came", name, unit.faults)
			default:
				c.violate(Partial, "%s, sent after fault %d, never came, but others of unit %d did", name, unit.faults, state.unit)
			}
		}
	}
}

func (c *checker) violate(kind Kind, format string, args ...any) {
	c.report.Violations[kind]++
	if c.report.Violations[kind] > examplesPerKind {
		return
	}
	example := fmt.Sprintf("%s: %s", kind, fmt.Sprintf(format, args...))
	if count := len(c.faults); count > 0 {
		example += fmt.Sprintf(" (found after fault %d: %s)", count, c.faults[count-1])
	}
	c.report.Examples = append(c.report.Examples, example)
}
