package packet

import (
	"bytes"
	"math"
)

// A Will is the message to publish if a connection ends abnormally.
type Will struct {
	Topic      string
	Payload    []byte
	QoS        byte
	Retain     bool
	Delay      uint32 // is in seconds
	Properties PublishProperties
}

// A Connect is a CONNECT packet. Before MQTT 5, the fields that come from
// properties have the values that stand for their absence.
type Connect struct {
	Version    Version
	Bridge     bool // says that the protocol level had its top bit set, which marks another broker's bridge
	CleanStart bool // is called Clean Session before MQTT 5
	KeepAlive  uint16
	ClientID   string
	Will       *Will

	HasUsername bool
	Username    string
	Password    []byte // is nil if absent

	SessionExpiry      uint32
	ReceiveMaximum     uint16 // is 65535 if absent
	MaximumPacketSize  uint32 // is 0 if absent
	TopicAliasMaximum  uint16
	RequestProblemInfo bool // is true if absent
	HasAuthMethod      bool
	AuthMethod         string
}

// levelBridge is the bit that a bridge sets in protocol level 3 or 4.
const levelBridge = 0x80

// These are the bits of the connect flags.
const (
	connectReserved   = 0x01
	connectCleanStart = 0x02
	connectWill       = 0x04
	connectWillQoS    = 0x18
	connectWillRetain = 0x20
	connectPassword   = 0x40
	connectUsername   = 0x80
)

// DecodeConnect decodes the body of a CONNECT.
//
// With an error it returns the fields read so far, of which Version is the
// format to answer in. It is 0 if the packet ends before the level or names
// another protocol, and then no answer is due. For an unsupported level it is
// the oldest version with that protocol name, whose refusal any client can read.
func DecodeConnect(body []byte) (Connect, error) {
	c := Connect{ReceiveMaximum: math.MaxUint16, RequestProblemInfo: true}
	r := reader{packet: TypeConnect, rest: body}
	c.readProtocol(&r)
	flags := r.connectFlags(c.Version)
	c.CleanStart = flags&connectCleanStart != 0
	c.KeepAlive = r.uint16("keep alive")
	if c.Version == V5 {
		c.readProperties(&r)
	}
	c.ClientID = string(r.text("client identifier"))
	if flags&connectWill != 0 {
		c.Will = r.will(c.Version, flags)
	}
	c.readCredentials(&r, flags)
	if err := r.finish(); err != nil {
		return c, err
	}
	if c.ClientID == "" && !c.CleanStart && c.Version != V5 {
		return c, Errorf(ClientIdentifierNotValid, "a persistent session needs a client identifier; set one, or ask for a clean session")
	}
	return c, nil
}

func (c *Connect) readProtocol(r *reader) {
	name := string(r.binary("protocol name"))
	level := r.uint8("protocol level")
	if r.err != nil {
		return
	}
	switch name {
	case "MQIsdp":
		c.Version = V31
	case "MQTT":
		c.Version = V311
	default:
		r.fail(MalformedPacket, "names protocol %.16q; it must be MQTT or MQIsdp", name)
		return
	}
	switch {
	case Version(level&^levelBridge) == c.Version:
		c.Bridge = level&levelBridge != 0
	case Version(level) == V5 && c.Version == V311:
		c.Version = V5
	default:
		r.fail(UnsupportedProtocolVersion, "asks for %s level %d; use MQTT level 4 or 5, or MQIsdp level 3", name, level)
	}
}

func (r *reader) connectFlags(v Version) byte {
	flags := r.uint8("flags byte")
	hasWill := flags&connectWill != 0
	switch {
	case flags&connectReserved != 0:
		r.fail(MalformedPacket, "sets the reserved flag, which must be 0")
	case hasWill && flags&connectWillQoS == connectWillQoS:
		r.fail(MalformedPacket, "has will QoS 3; it must be 0, 1 or 2")
	case !hasWill && flags&(connectWillQoS|connectWillRetain) != 0 && v != V31: // MQTT 3.1 ignores these flags.
		r.fail(MalformedPacket, "sets will QoS or will retain without a will; both must be 0")
	case flags&(connectUsername|connectPassword) == connectPassword && v != V5:
		r.fail(MalformedPacket, "has a password without a user name, which needs MQTT 5")
	}
	return flags
}

func (c *Connect) readProperties(r *reader) {
	props := r.properties(connectProperties)
	for props.next() {
		switch props.id {
		case propSessionExpiry:
			c.SessionExpiry = props.number
		case propReceiveMaximum:
			c.ReceiveMaximum = uint16(props.number)
		case propMaximumPacketSize:
			c.MaximumPacketSize = props.number
		case propTopicAliasMaximum:
			c.TopicAliasMaximum = uint16(props.number)
		case propRequestProblemInfo:
			c.RequestProblemInfo = props.number == 1
		case propAuthMethod:
			c.AuthMethod, c.HasAuthMethod = string(props.value), true
		}
	}
	r.setError(props.err)
	if props.seen.has(propAuthData) && !c.HasAuthMethod {
		r.fail(ProtocolError, "has Authentication Data without an Authentication Method")
	}
}

func (r *reader) will(v Version, flags byte) *Will {
	w := &Will{QoS: flags & connectWillQoS >> 3, Retain: flags&connectWillRetain != 0}
	if v == V5 {
		props := r.properties(willProperties)
		props.rest = bytes.Clone(props.rest) // All the values point into this one copy.
		for props.next() {
			if props.id == propWillDelay {
				w.Delay = props.number
			} else {
				w.Properties.set(&props)
			}
		}
		r.setError(props.err)
	}
	topic := r.text("will topic")
	if fault := topicFault(topic); fault != "" {
		r.fail(TopicNameInvalid, "will topic %s", fault)
	}
	w.Topic, w.Payload = string(topic), bytes.Clone(r.binary("will payload"))
	return w
}

func (c *Connect) readCredentials(r *reader, flags byte) {
	// In 3.1 the packet may end before a credential that its flags announce.
	present := func(flag byte) bool { return flags&flag != 0 && (r.more() || c.Version != V31) }
	if present(connectUsername) {
		c.Username, c.HasUsername = string(r.text("user name")), true
	}
	if present(connectPassword) {
		c.Password = bytes.Clone(r.binary("password"))
	}
}

// A Connack is the answer to a CONNECT. The fields from Text on are MQTT 5
// properties, each left out if it is zero or, where it has one, its Has field is false.
type Connack struct {
	SessionPresent bool
	Reason         Reason
	Text           string

	AssignedClientID                  string // is left out if over 65,535 bytes
	SessionExpiry                     uint32
	HasSessionExpiry                  bool
	ServerKeepAlive                   uint16
	HasServerKeepAlive                bool
	ReceiveMaximum, TopicAliasMaximum uint16
	MaximumPacketSize                 uint32
}

// Connack appends a CONNACK. Session Present is never set in a refusal, or in 3.1.
//
// Before MQTT 5 a failure becomes the nearest return code, by default "server
// unavailable". Those versions answer a malformed CONNECT by closing the
// connection with no CONNACK, which is for the caller to do.
func (e Encoder) Connack(dst []byte, c Connack) []byte {
	const flagsAndReason = 2
	var flags byte
	if c.SessionPresent && !c.Reason.Failed() && e.Version != V31 {
		flags = 1
	}
	if e.Version != V5 {
		return append(appendHeader(dst, TypeConnack, flagsAndReason), flags, returnCode(c.Reason))
	}

	var scratch [128]byte
	props := c.appendRequiredProperties(scratch[:0])
	props = appendTextProperty(props, propReasonString, e.reasonString(TypeConnack, c.Text, flagsAndReason, len(props)))

	dst = appendHeader(dst, TypeConnack, flagsAndReason+blockSize(len(props)))
	dst = append(dst, flags, byte(c.Reason.sentIn(TypeConnack)))
	return append(appendVarint(dst, len(props)), props...)
}

// appendRequiredProperties appends the properties that the client must be told.
func (c *Connack) appendRequiredProperties(dst []byte) []byte {
	if c.HasSessionExpiry {
		dst = appendUint32(append(dst, propSessionExpiry), c.SessionExpiry)
	}
	if c.HasServerKeepAlive {
		dst = appendUint16(append(dst, propServerKeepAlive), c.ServerKeepAlive)
	}
	if c.ReceiveMaximum != 0 {
		dst = appendUint16(append(dst, propReceiveMaximum), c.ReceiveMaximum)
	}
	if c.TopicAliasMaximum != 0 {
		dst = appendUint16(append(dst, propTopicAliasMaximum), c.TopicAliasMaximum)
	}
	if c.MaximumPacketSize != 0 {
		dst = appendUint32(append(dst, propMaximumPacketSize), c.MaximumPacketSize)
	}
	if len(c.AssignedClientID) <= maxStringLength {
		dst = appendTextProperty(dst, propAssignedClientID, c.AssignedClientID)
	}
	return dst
}

// These are the CONNACK return codes of 3.1 and 3.1.1.
const (
	codeAccepted = iota
	codeUnacceptableVersion
	codeIdentifierRejected
	codeServerUnavailable
	codeBadCredentials
	codeNotAuthorized
)

func returnCode(r Reason) byte {
	switch r {
	case UnsupportedProtocolVersion:
		return codeUnacceptableVersion
	case ClientIdentifierNotValid:
		return codeIdentifierRejected
	case BadUserNameOrPassword:
		return codeBadCredentials
	case NotAuthorized, Banned, BadAuthenticationMethod:
		return codeNotAuthorized
	}
	if r.Failed() {
		return codeServerUnavailable
	}
	return codeAccepted
}

// A Disconnect is a DISCONNECT packet from a client.
type Disconnect struct {
	Reason           Reason
	SessionExpiry    uint32 // is in seconds
	HasSessionExpiry bool
}

// DecodeDisconnect decodes the body of a DISCONNECT. Properties other than the
// session expiry are checked and dropped.
func DecodeDisconnect(v Version, body []byte) (Disconnect, error) {
	var d Disconnect
	r := reader{packet: TypeDisconnect, rest: body}
	if v == V5 && r.more() {
		d.Reason = r.reason()
	}
	if v == V5 && r.more() {
		props := r.properties(disconnectProperties)
		for props.next() {
			if props.id == propSessionExpiry {
				d.SessionExpiry, d.HasSessionExpiry = props.number, true
			}
		}
		r.setError(props.err)
	}
	if err := r.finish(); err != nil {
		return Disconnect{}, err
	}
	return d, nil
}
