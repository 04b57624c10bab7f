package packet

// A Publish is a PUBLISH packet from a client.
type Publish struct {
	Retain         bool
	QoS            byte
	ID             uint16 // is 0 at QoS 0
	Topic, Payload []byte
	// PropertyBlock is the properties as they came, which PublishProperties.Decode reads and checks.
	PropertyBlock []byte
}

// Decode replaces p with the packet that has these header flags and this body.
// The slices in p alias body, and reusing p avoids all allocation. After an
// error, the fields of p are undefined.
//
// Topic is not validated, so that a caller can cache the result of
// [CheckTopic] for each topic. It may be empty only beside a topic alias.
func (p *Publish) Decode(v Version, flags byte, body []byte) error {
	qos := flags & flagsQoS >> 1
	p.QoS, p.Retain = qos, flags&flagRetain != 0
	if qos > 2 {
		return Errorf(MalformedPacket, "PUBLISH has QoS 3; it must be 0, 1 or 2")
	}
	if qos == 0 && flags&flagDup != 0 {
		return Errorf(ProtocolError, "PUBLISH sets DUP at QoS 0; only QoS 1 and 2 are sent again")
	}

	// The fields before the properties are read without a reader, for speed.
	if len(body) < 2 {
		return publishCutShort("topic name")
	}
	end := 2 + int(body[0])<<8 + int(body[1])
	if end > len(body) {
		return publishCutShort("topic name")
	}
	p.Topic, p.ID, p.PropertyBlock = body[2:end:end], 0, nil
	rest := body[end:len(body):len(body)]
	if qos > 0 {
		if len(rest) < 2 {
			return publishCutShort("packet identifier")
		}
		p.ID = uint16(rest[0])<<8 | uint16(rest[1])
		rest = rest[2:]
		if p.ID == 0 {
			return Errorf(ProtocolError, "PUBLISH packet identifier is 0; it must be 1 to 65535")
		}
	}
	if v == V5 {
		if len(rest) == 0 || rest[0] != 0 {
			return p.cutPropertyBlock(rest)
		}
		rest = rest[1:]
	}
	p.Payload = rest
	return nil
}

func publishCutShort(field string) error {
	return Errorf(MalformedPacket, "PUBLISH %s is cut short; check the remaining length", field)
}

func (p *Publish) cutPropertyBlock(rest []byte) error {
	r := reader{packet: TypePublish, rest: rest}
	p.PropertyBlock = r.propertyBlock()
	p.Payload = r.rest
	return r.err
}

// PublishFlags returns the header flags of a PUBLISH. It ignores dup at QoS 0,
// where the flag is forbidden.
func PublishFlags(qos byte, dup, retain bool) byte {
	flags := qos << 1
	if dup && qos > 0 {
		flags |= flagDup
	}
	if retain {
		flags |= flagRetain
	}
	return flags
}

// AppendPublish appends a PUBLISH packet, allocating only if dst must grow.
// It writes id only above QoS 0, and props, which may be nil, only in MQTT 5.
//
// The caller guarantees that every string fits 65,535 bytes, and that the body
// fits the protocol's limit of 268,435,455.
func AppendPublish(dst []byte, v Version, flags byte, topic string, id uint16, props *PublishProperties, payload []byte) []byte {
	return append(AppendPublishHead(dst, v, flags, topic, id, props, len(payload)), payload...)
}

// AppendPublishHead is [AppendPublish] without the payload, which the caller sends behind it.
func AppendPublishHead(dst []byte, v Version, flags byte, topic string, id uint16, props *PublishProperties, payloadLen int) []byte {
	hasID := flags&flagsQoS != 0
	remaining, propsSize := 2+len(topic)+payloadLen, 0
	if hasID {
		remaining += 2
	}
	if v == V5 {
		if props != nil {
			propsSize = props.size()
		}
		remaining += varintSize(propsSize) + propsSize
	}

	first := byte(TypePublish)<<4 | flags
	topicHigh, topicLow := byte(len(topic)>>8), byte(len(topic))
	switch {
	case remaining < 1<<7:
		dst = append(dst, first, byte(remaining), topicHigh, topicLow)
	case remaining < 1<<14:
		dst = append(dst, first, byte(remaining)|0x80, byte(remaining>>7), topicHigh, topicLow)
	default:
		dst = append(appendVarint(append(dst, first), remaining), topicHigh, topicLow)
	}
	dst = append(dst, topic...)
	if hasID {
		dst = appendUint16(dst, id)
	}
	if propsSize > 0 {
		dst = props.Append(appendVarint(dst, propsSize))
	} else if v == V5 {
		dst = append(dst, 0)
	}
	return dst
}

// PublishSize returns the number of bytes that [AppendPublish] would append.
func PublishSize(v Version, qos byte, topic string, props *PublishProperties, payloadLen int) int {
	remaining := 2 + len(topic) + payloadLen
	if qos > 0 {
		remaining += 2
	}
	if v == V5 {
		propsSize := 0
		if props != nil {
			propsSize = props.size()
		}
		remaining += varintSize(propsSize) + propsSize
	}
	return packetSize(remaining)
}

// An Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP packet from a client.
type Ack struct {
	ID     uint16
	Reason Reason
}

// DecodeAck decodes the body of an acknowledgement of type t. Its properties
// are checked and dropped.
func DecodeAck(v Version, t Type, body []byte) (Ack, error) {
	if len(body) == 2 && body[0]|body[1] != 0 {
		return Ack{ID: uint16(body[0])<<8 | uint16(body[1])}, nil
	}
	r := reader{packet: t, rest: body}
	ack := Ack{ID: r.packetID()}
	if v == V5 && r.more() {
		ack.Reason = r.reason()
		if r.more() {
			r.skipProperties(ackProperties)
		}
	}
	if err := r.finish(); err != nil {
		return Ack{}, err
	}
	return ack, nil
}
