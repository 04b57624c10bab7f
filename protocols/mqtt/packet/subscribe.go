package packet

// A Filter is one topic filter of a SUBSCRIBE, with its options.
type Filter struct {
	Filter                     string
	QoS                        byte
	NoLocal, RetainAsPublished bool
	RetainHandling             byte // is 0 to send retained messages always, 1 only for a new subscription, and 2 never
}

// A Subscribe is a SUBSCRIBE packet.
type Subscribe struct {
	ID             uint16
	SubscriptionID uint32 // is 0 if absent
	Filters        []Filter
}

// These are the bits of a filter's options byte.
const (
	optionsQoS              = 0x03
	optionNoLocal           = 0x04
	optionRetainAsPublished = 0x08
	optionsRetainHandling   = 0x30
	optionsReserved         = 0xC0
)

// DecodeSubscribe decodes the body of a SUBSCRIBE. It leaves [CheckFilter] and
// the rules of shared subscriptions to the caller.
func DecodeSubscribe(v Version, body []byte) (Subscribe, error) {
	r := reader{packet: TypeSubscribe, rest: body}
	s := Subscribe{ID: r.packetID()}
	if v == V5 {
		props := r.properties(subscribeProperties)
		for props.next() {
			if props.id == propSubscriptionID {
				s.SubscriptionID = props.number
			}
		}
		r.setError(props.err)
	}
	r.requireFilter()
	for r.anotherFilter(len(s.Filters)) {
		s.Filters = append(s.Filters, r.filter(v))
	}
	if r.err != nil {
		return Subscribe{}, r.err
	}
	return s, nil
}

func (r *reader) requireFilter() {
	if !r.more() {
		r.fail(ProtocolError, "has no topic filter; it needs at least one")
	}
}

// maxFilters bounds the work of one packet, which could hold millions of copies of one filter.
const maxFilters = 100_000

// anotherFilter reports whether a filter follows the count that have been read. It fails the reader if that is one too many.
func (r *reader) anotherFilter(count int) bool {
	if count == maxFilters && r.more() {
		r.fail(QuotaExceeded, "has more than %d topic filters; send them in several packets", maxFilters)
		return false
	}
	return r.more()
}

func (r *reader) filter(v Version) Filter {
	name := r.text("topic filter")
	options := r.uint8("options byte")
	f := Filter{
		Filter:            string(name),
		QoS:               options & optionsQoS,
		NoLocal:           options&optionNoLocal != 0,
		RetainAsPublished: options&optionRetainAsPublished != 0,
		RetainHandling:    options & optionsRetainHandling >> 4,
	}
	switch {
	case v != V5 && options > 2:
		r.fail(MalformedPacket, "requests QoS %d; it must be 0, 1 or 2, and other options need MQTT 5", options)
	case options&optionsReserved != 0:
		r.fail(MalformedPacket, "options %08b set reserved bits; the top two must be 0", options)
	case f.QoS > 2:
		r.fail(ProtocolError, "requests QoS 3; it must be 0, 1 or 2")
	case f.RetainHandling > 2:
		r.fail(ProtocolError, "has Retain Handling 3; it must be 0, 1 or 2")
	}
	return f
}

// An Unsubscribe is an UNSUBSCRIBE packet.
type Unsubscribe struct {
	ID      uint16
	Filters []string
}

// DecodeUnsubscribe decodes the body of an UNSUBSCRIBE. Like [DecodeSubscribe],
// it leaves [CheckFilter] to the caller.
func DecodeUnsubscribe(v Version, body []byte) (Unsubscribe, error) {
	r := reader{packet: TypeUnsubscribe, rest: body}
	u := Unsubscribe{ID: r.packetID()}
	if v == V5 {
		r.skipProperties(unsubscribeProperties)
	}
	r.requireFilter()
	for r.anotherFilter(len(u.Filters)) {
		u.Filters = append(u.Filters, string(r.text("topic filter")))
	}
	if r.err != nil {
		return Unsubscribe{}, r.err
	}
	return u, nil
}
