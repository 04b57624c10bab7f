package packet

// A Connack is the answer to a CONNECT. The fields from Text on are MQTT 5
// properties, each left out if it is zero or, where it has one, its Has field is false.
type Connack struct {
	SessionPresent bool
	Reason         Reason
	Text           string

	AssignedClientID                  string // left out if over 65,535 bytes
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
	props := c.appendBindingProperties(scratch[:0])
	props = appendTextProperty(props, propReasonString, e.reasonString(TypeConnack, c.Text, flagsAndReason, len(props)))

	dst = appendHeader(dst, TypeConnack, flagsAndReason+blockSize(len(props)))
	dst = append(dst, flags, byte(c.Reason.sentIn(TypeConnack)))
	return append(appendVarint(dst, len(props)), props...)
}

// appendBindingProperties appends the properties that the client must be told.
func (c *Connack) appendBindingProperties(dst []byte) []byte {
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
	if len(c.AssignedClientID) <= maxStringLen {
		dst = appendTextProperty(dst, propAssignedClientID, c.AssignedClientID)
	}
	return dst
}

// The CONNACK return codes of 3.1 and 3.1.1.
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
