package packet

// These are the identifiers of the properties that this package reads or writes.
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

// These are the properties that each place in a client's packets may hold.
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
	kindFlag propertyKind = iota // is a byte that is 0 or 1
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
	ifZero Reason // is the reason code for a value of 0, if that is not allowed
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
// appear, how often, and with what values. It keeps an error of its own, which
// the caller passes on to the packet's reader.
type propertyReader struct {
	reader
	allowed, seen propertySet

	// These hold the property that next has read.
	id     byte
	number uint32
	key    []byte // is set only for a user property
	value  []byte
}

// properties takes a block of properties, with its length, from r.
func (r *reader) properties(allowed propertySet) propertyReader {
	return propertyReader{reader: reader{packet: r.packet, rest: r.propertyBlock()}, allowed: allowed}
}

func (r *reader) propertyBlock() []byte { return r.take(r.varint("property length"), "property block") }

// skipProperties checks a block of properties that the server has no use for.
func (r *reader) skipProperties(allowed propertySet) {
	props := r.properties(allowed)
	for props.more() {
		props.next()
	}
	r.setError(props.err)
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
		p.number = uint32(p.uint8(name))
		if p.number > 1 {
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

// A UserProperty is a name and value that the application chose.
type UserProperty struct{ Key, Value []byte }

// PublishProperties are the MQTT 5 properties of a PUBLISH or a will.
type PublishProperties struct {
	PayloadFormat    byte // is 1 for a payload in UTF-8, which decoding does not verify
	HasPayloadFormat bool
	MessageExpiry    uint32 // is in seconds
	HasMessageExpiry bool
	TopicAlias       uint16 // is 0 if absent

	// Each of these is nil if it is absent. An empty slice that is not nil is a property with an empty value.
	ContentType, ResponseTopic, CorrelationData []byte

	SubscriptionIDs []uint32       // are only sent by a server, and each is 1 to 268,435,455
	User            []UserProperty // keep their order, and a key may repeat

	// Encoded are more properties to be sent, which Append has encoded earlier.
	Encoded []byte
}

// Decode replaces p with the properties in a Publish.PropertyBlock, which it aliases.
func (p *PublishProperties) Decode(block []byte) error {
	p.Reset()
	props := propertyReader{reader: reader{packet: TypePublish, rest: block}, allowed: publishProperties}
	for props.next() {
		p.set(&props)
	}
	return props.err
}

// Reset removes every property and keeps the capacity of the two lists.
func (p *PublishProperties) Reset() {
	clear(p.User) // Otherwise the spare capacity would keep an old packet's buffer alive.
	*p = PublishProperties{SubscriptionIDs: p.SubscriptionIDs[:0], User: p.User[:0]}
}

// set stores the property that from has just read.
func (p *PublishProperties) set(from *propertyReader) {
	switch from.id {
	case propPayloadFormat:
		p.PayloadFormat, p.HasPayloadFormat = byte(from.number), true
	case propMessageExpiry:
		p.MessageExpiry, p.HasMessageExpiry = from.number, true
	case propTopicAlias:
		p.TopicAlias = uint16(from.number)
	case propContentType:
		p.ContentType = from.value
	case propResponseTopic:
		if fault := topicFault(from.value); fault != "" {
			from.fail(ProtocolError, "Response Topic %s", fault)
		}
		p.ResponseTopic = from.value
	case propCorrelationData:
		p.CorrelationData = from.value
	case propSubscriptionID:
		from.fail(ProtocolError, "has a Subscription Identifier, which only a server may add")
	case propUser:
		p.User = append(p.User, UserProperty{Key: from.key, Value: from.value})
	}
}

// size returns the number of bytes that Append writes.
func (p *PublishProperties) size() int {
	n := len(p.Encoded)
	if p.HasPayloadFormat {
		n += 1 + 1
	}
	if p.HasMessageExpiry {
		n += 1 + 4
	}
	if p.TopicAlias != 0 {
		n += 1 + 2
	}
	if p.ContentType != nil {
		n += 1 + 2 + len(p.ContentType)
	}
	if p.ResponseTopic != nil {
		n += 1 + 2 + len(p.ResponseTopic)
	}
	if p.CorrelationData != nil {
		n += 1 + 2 + len(p.CorrelationData)
	}
	for _, id := range p.SubscriptionIDs {
		n += 1 + varintSize(int(id))
	}
	for i := range p.User {
		n += 1 + 2 + len(p.User[i].Key) + 2 + len(p.User[i].Value)
	}
	return n
}

// Append appends the properties, without their length.
func (p *PublishProperties) Append(dst []byte) []byte {
	if p.HasPayloadFormat {
		dst = append(dst, propPayloadFormat, p.PayloadFormat)
	}
	if p.HasMessageExpiry {
		dst = appendUint32(append(dst, propMessageExpiry), p.MessageExpiry)
	}
	if p.TopicAlias != 0 {
		dst = appendUint16(append(dst, propTopicAlias), p.TopicAlias)
	}
	if p.ContentType != nil {
		dst = appendPrefixed(append(dst, propContentType), p.ContentType)
	}
	if p.ResponseTopic != nil {
		dst = appendPrefixed(append(dst, propResponseTopic), p.ResponseTopic)
	}
	if p.CorrelationData != nil {
		dst = appendPrefixed(append(dst, propCorrelationData), p.CorrelationData)
	}
	for _, id := range p.SubscriptionIDs {
		dst = appendVarint(append(dst, propSubscriptionID), int(id))
	}
	for i := range p.User {
		dst = appendPrefixed(append(dst, propUser), p.User[i].Key)
		dst = appendPrefixed(dst, p.User[i].Value)
	}
	return append(dst, p.Encoded...)
}
