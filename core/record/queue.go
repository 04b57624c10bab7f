package record

import (
	"errors"
	"time"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A Kind says what a queue is for.
type Kind uint8

// The values are stored, so they never change.
const (
	KindBuffer  Kind = 0 // the backlog of a subscriber that ends with its connection; it has no QueueDef
	KindNamed   Kind = 1 // a queue that clients know by name
	KindSession Kind = 2 // the backlog of a persistent MQTT session
	KindDurable Kind = 3 // the backlog of a durable subscription
	KindOutbox  Kind = 4 // the numbered messages of a bridge's link
)

// A QueueDef says what a queue is. Which fields it has depends on its Kind.
type QueueDef struct {
	Kind Kind
	// Name is a named queue's Path, an outbox's label, or the client id of a session or durable subscription.
	Name string
	// Collects says that a named queue is a consumer queue whose group belongs to this gateway.
	Collects bool
	// Ended is set for a queue of another gateway's group, and takes effect whenever no mirror fills the queue. It is optional.
	Ended Ending
	// Filters are the Paths of the topic filters that fill a bridge's outbound queue. They are optional.
	Filters []string
	// User is who a session or durable subscription belongs to.
	User string
	// UserDetails is from access.Principal.AppendDetails. It is optional.
	UserDetails []byte
	Session     SessionDef
	Durable     DurableDef
}

// An Ending says what a queue does with its backlog while it does not collect for its group, which is at another gateway.
type Ending uint8

// These values are stored.
const (
	NotEnded Ending = iota
	KeepsBacklog
	DeadLettersBacklog
)

// A SessionDef is the part of a QueueDef that only a session has.
type SessionDef struct {
	Expiry time.Duration
	// LeftAt is when the client disconnected, or 0 while it is connected.
	LeftAt int64
	// DoubtedTo is the end of the part of the backlog that may have been sent just before a crash. It is optional.
	DoubtedTo uint64
}

// A DurableDef is the part of a QueueDef that only a durable subscription has.
type DurableDef struct {
	Name, Selector    string
	NoLocal, Retained bool
	Filters           []string // the Paths of its topic filters
	// Protocol is the name of the one in which it was last subscribed to. It is optional, and format 1 had only STOMP's.
	Protocol string
}

// Append appends the record.
func (d *QueueDef) Append(w field.Writer) field.Writer {
	w = w.Uint(uint64(d.Kind)).Text(d.Name)
	switch d.Kind {
	case KindNamed:
		w = w.Bool(d.Collects)
		for _, filter := range d.Filters {
			w = w.Text(filter)
		}
		if d.Ended != NotEnded { // An outbound queue has no group, so this never follows a filter.
			w = w.Uint(uint64(d.Ended))
		}
	case KindSession:
		w = w.Int(d.Session.Expiry.Milliseconds()).Int(d.Session.LeftAt).Text(d.User)
		if d.Session.DoubtedTo > 0 || len(d.UserDetails) > 0 {
			w = w.Uint(d.Session.DoubtedTo)
		}
	case KindDurable:
		s := &d.Durable
		w = w.Text(s.Name).Text(s.Selector).Bool(s.NoLocal).Bool(s.Retained).Uint(uint64(len(s.Filters)))
		for _, filter := range s.Filters {
			w = w.Text(filter)
		}
		w = w.Text(d.User)
		if s.Protocol != "" || len(d.UserDetails) > 0 {
			w = w.Text(s.Protocol)
		}
	}
	if len(d.UserDetails) > 0 {
		w = w.Bytes(d.UserDetails)
	}
	return w
}

// Decode reads the record.
func (d *QueueDef) Decode(value []byte) error {
	r := field.Read(value)
	*d = QueueDef{Kind: Kind(r.Uint()), Name: r.Text()}
	switch d.Kind {
	case KindNamed:
		d.Collects = r.Bool()
		for name.OfQueue(d.Name).IsOutbound() && r.More() {
			d.Filters = append(d.Filters, r.Text())
		}
		if r.More() {
			d.Ended = Ending(r.Uint())
		}
	case KindSession:
		d.Session = SessionDef{Expiry: time.Duration(r.Int()) * time.Millisecond, LeftAt: r.Int()}
		d.User = r.Text()
		if r.More() {
			d.Session.DoubtedTo = r.Uint()
		}
	case KindDurable:
		d.Durable = DurableDef{Name: r.Text(), Selector: r.Text(), NoLocal: r.Bool(), Retained: r.Bool()}
		for range r.Count() {
			d.Durable.Filters = append(d.Durable.Filters, r.Text())
		}
		d.User = r.Text()
		if r.More() {
			d.Durable.Protocol = r.Text()
		}
		if len(d.Durable.Filters) == 0 {
			r.Fail()
		}
	case KindOutbox:
	default:
		return errors.New("unknown kind of queue")
	}
	if r.More() && (d.Kind == KindSession || d.Kind == KindDurable) {
		d.UserDetails = r.Bytes()
	}
	return r.Err()
}

// A Head is what a start needs in order to resume a queue without reading a message.
type Head struct {
	Depth, Size int64
	// EarliestExpiry is a time before which no message expires, or 0 if none does.
	EarliestExpiry int64
	Bands          []Band
}

// A Band is the range of positions that a queue's messages of one priority have.
type Band struct {
	Priority uint8
	// Every message before Head is settled, and the next one to be stored gets the position Next.
	Head, Next uint64
}

// Append appends the record.
func (h *Head) Append(w field.Writer) field.Writer {
	w = w.Int(h.Depth).Int(h.Size).Int(h.EarliestExpiry).Uint(uint64(len(h.Bands)))
	for _, band := range h.Bands {
		w = w.Uint(uint64(band.Priority)).Uint(band.Head).Uint(band.Next)
	}
	return w
}

// Decode reads the record.
func (h *Head) Decode(value []byte) error {
	r := field.Read(value)
	*h = Head{Depth: r.Int(), Size: r.Int(), EarliestExpiry: r.Int()}
	for range r.Count() {
		band := Band{Priority: uint8(min(r.Uint(), message.MaxPriority)), Head: r.Uint(), Next: r.Uint()}
		if h.Depth == 0 {
			band.Head = band.Next // the stored Head may lag behind what has been settled
		}
		h.Bands = append(h.Bands, band)
	}
	return r.Err()
}
