package packet

// Identifiers of the properties that this package reads or writes.
const (
	propPayloadFormat       = 0x01
	propMessageExpiry       = 0x02
	propContentType         = 0x03
	propResponseTopic       = 0x08
	propCorrelationData     = 0x09
	propSubscriptionID      = 0x0B
	propSessionExpiry       = 0x11
	propAssignedClientID    = 0x12
	propServerKeepAlive     = 0x13
	propAuthMethod          = 0x15
	propAuthData            = 0x16
	propRequestProblemInfo  = 0x17
	propWillDelay           = 0x18
	propRequestResponseInfo = 0x19
	propServerReference     = 0x1C
	propReasonString        = 0x1F
	propReceiveMaximum      = 0x21
	propTopicAliasMaximum   = 0x22
	propTopicAlias          = 0x23
	propUser                = 0x26
	propMaximumPacketSize   = 0x27
)

// A propertySet has one bit for each property identifier.
type propertySet uint64

func (s propertySet) has(id byte) bool { return s&(1<<id) != 0 }

// The properties that each place in a client's packets may hold.
const (
	messageProperties propertySet = 1<<propPayloadFormat | 1<<propMessageExpiry | 1<<propContentType |
		1<<propResponseTopic | 1<<propCorrelationData | 1<<propUser
	connectProperties propertySet = 1<<propSessionExpiry | 1<<propReceiveMaximum | 1<<propMaximumPacketSize |
		1<<propTopicAliasMaximum | 1<<propRequestResponseInfo | 1<<propRequestProblemInfo |
		1<<propAuthMethod | 1<<propAuthData | 1<<propUser
	publishProperties     propertySet = messageProperties | 1<<propTopicAlias | 1<<propSubscriptionID
	willProperties        propertySet = messageProperties | 1<<propWillDelay
	ackProperties         propertySet = 1<<propReasonString | 1<<propUser
	subscribeProperties   propertySet = 1<<propSubscriptionID | 1<<propUser
	unsubscribeProperties propertySet = 1 << propUser
	disconnectProperties  propertySet = ackProperties | 1<<propSessionExpiry | 1<<propServerReference
)

type propertyKind uint8

const (
	kindFlag propertyKind = iota // a byte that is 0 or 1
	kindUint16
	kindUint32
	kindVarint
	kindText
	kindBinary
	kindTextPair
)

// clientProperties describes every property that a client may send.
var clientProperties = [...]struct {
	name   string
	kind   propertyKind
	ifZero Reason // the failure that a value of 0 is, if any
}{
	propPayloadFormat:       {name: "Payload Format Indicator", kind: kindFlag},
	propMessageExpiry:       {name: "Message Expiry Interval", kind: kindUint32},
	propContentType:         {name: "Content Type", kind: kindText},
	propResponseTopic:       {name: "Response Topic", kind: kindText},
	propCorrelationData:     {name: "Correlation Data", kind: kindBinary},
	propSubscriptionID:      {name: "Subscription Identifier", kind: kindVarint, ifZero: ProtocolError},
	propSessionExpiry:       {name: "Session Expiry Interval", kind: kindUint32},
	propAuthMethod:          {name: "Authentication Method", kind: kindText},
	propAuthData:            {name: "Authentication Data", kind: kindBinary},
	propRequestProblemInfo:  {name: "Request Problem Information", kind: kindFlag},
	propWillDelay:           {name: "Will Delay Interval", kind: kindUint32},
	propRequestResponseInfo: {name: "Request Response Information", kind: kindFlag},
	propServerReference:     {name: "Server Reference", kind: kindText},
	propReasonString:        {name: "Reason String", kind: kindText},
	propReceiveMaximum:      {name: "Receive Maximum", kind: kindUint16, ifZero: ProtocolError},
	propTopicAliasMaximum:   {name: "Topic Alias Maximum", kind: kindUint16},
	propTopicAlias:          {name: "Topic Alias", kind: kindUint16, ifZero: TopicAliasInvalid},
	propUser:                {name: "User Property", kind: kindTextPair},
	propMaximumPacketSize:   {name: "Maximum Packet Size", kind: kindUint32, ifZero: ProtocolError},
}

// A propertyReader steps through a block of properties, checking where each may
// appear, how often, and with what values. Its error is its own: the packet's
// reader adopts it afterwards.
type propertyReader struct {
	reader
	allowed, seen propertySet

	// The current property.
	id     byte
	number uint32
	key    []byte // of a user property
	value  []byte
}

// properties takes a block of properties, with its length, from r.
func (r *reader) properties(allowed propertySet) propertyReader {
	block := r.take(r.varint("property length"), "property block")
	return propertyReader{reader: reader{packet: r.packet, rest: block}, allowed: allowed}
}

// skipProperties checks a block of properties that the server has no use for.
func (r *reader) skipProperties(allowed propertySet) {
	props := r.properties(allowed)
	for props.more() {
		props.next()
	}
	r.adopt(props.err)
}

// next reads one property. It returns false at the block's end or on an error.
func (p *propertyReader) next() bool {
	if !p.more() {
		return false
	}
	// An identifier is a Variable Byte Integer, but all defined ones fit a byte.
	p.id, p.rest = p.rest[0], p.rest[1:]
	if !p.allowed.has(p.id) {
		p.fail(MalformedPacket, "has property 0x%02X where it is not allowed", p.id)
		return false
	}
	spec := &clientProperties[p.id]
	if p.seen.has(p.id) && p.id != propUser {
		p.fail(ProtocolError, "repeats %s, which may appear only once", spec.name)
		return false
	}
	p.seen |= 1 << p.id
	p.readValue(spec.kind, spec.name)
	if spec.ifZero.Failed() && p.number == 0 {
		p.fail(spec.ifZero, "%s is 0; raise it or leave it out", spec.name)
	}
	return p.err == nil
}

func (p *propertyReader) readValue(kind propertyKind, name string) {
	switch kind {
	case kindFlag:
		if p.number = uint32(p.uint8(name)); p.number > 1 {
			p.fail(ProtocolError, "%s is %d; it must be 0 or 1", name, p.number)
		}
	case kindUint16:
		p.number = uint32(p.uint16(name))
	case kindUint32:
		p.number = p.uint32(name)
	case kindVarint:
		p.number = uint32(p.varint(name))
	case kindText:
		p.value = p.text(name)
	case kindBinary:
		p.value = p.binary(name)
	case kindTextPair:
		p.key = p.text(name)
		p.value = p.text(name)
	}
}
