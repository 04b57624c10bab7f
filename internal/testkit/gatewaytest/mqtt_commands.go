package gatewaytest

import "slices"

// A Hello is a CONNECT packet.
type Hello struct {
	ID string
	// Resume clears the Clean Session or Clean Start flag.
	Resume bool
	// Bridge sets the top bit of the protocol level.
	Bridge         bool
	KeepAlive      int
	User, Password string
	// Will uses the Topic, Payload, QoS, Retain and Properties of a packet.
	Will       *Packet
	Properties Properties
}

// Encode encodes the packet, without validating it.
func (h Hello) Encode(version MQTTVersion) string {
	protocol, flags, payload := "MQTT", bit(!h.Resume)<<1, MQTTString(h.ID)
	if version == MQTT31 {
		protocol = "MQIsdp"
	}
	if will := h.Will; will != nil {
		flags |= 0x04 | will.QoS<<3 | bit(will.Retain)<<5
		payload += will.Properties.encode(version) + MQTTString(will.Topic) + MQTTString(will.Payload)
	}
	if h.User != "" {
		flags, payload = flags|0x80, payload+MQTTString(h.User)
	}
	if h.Password != "" {
		flags, payload = flags|0x40, payload+MQTTString(h.Password)
	}
	level := byte(version) | bit(h.Bridge)<<7
	return MQTTFrame(0x10, MQTTString(protocol), string([]byte{level, flags}), twoBytes(h.KeepAlive), h.Properties.encode(version), payload)
}

// Connect sends CONNECT, requires it to be accepted, and returns c.
func (c *MQTT) Connect(h Hello) *MQTT {
	c.t.Helper()
	c.Write(h.Encode(c.Version))
	c.AwaitConnack(0)
	return c
}

// AwaitConnack requires the next packet to be a CONNACK with this code.
func (c *MQTT) AwaitConnack(reason byte) {
	c.t.Helper()
	c.Connack = c.Next()
	if c.Connack.Type != Connack || c.Connack.Reason != reason {
		c.t.Fatalf("got %s, want a CONNACK with the code %#x", c.Connack, reason)
	}
}

// Disconnect sends DISCONNECT, and waits until the gateway has closed the connection.
func (c *MQTT) Disconnect(properties ...Property) {
	c.t.Helper()
	c.Post(Packet{Type: Disconnect, Properties: properties})
	for {
		if p, err := c.read(Timeout); err != nil {
			break
		} else if p.Type != Publish {
			c.t.Fatalf("got %s, want the connection closed", p)
		}
	}
	c.Close()
}

// Publish is Send for a message that is not retained.
func (c *MQTT) Publish(topic, payload string, qos byte, properties ...Property) {
	c.t.Helper()
	c.Send(Packet{Topic: topic, Payload: payload, QoS: qos, Properties: properties})
}

// Retain is Send for a retained message.
func (c *MQTT) Retain(topic, payload string, qos byte, properties ...Property) {
	c.t.Helper()
	c.Send(Packet{Topic: topic, Payload: payload, QoS: qos, Retain: true, Properties: properties})
}

// Send publishes p under a new packet id, and requires its whole handshake to succeed. QoS 0 has none.
func (c *MQTT) Send(p Packet) {
	c.t.Helper()
	p.Type, p.ID = Publish, c.NextID()
	c.Post(p)
	switch p.QoS {
	case 1:
		c.awaitSuccess(Puback, p.ID)
	case 2:
		c.awaitSuccess(Pubrec, p.ID)
		c.Post(Packet{Type: Pubrel, ID: p.ID})
		c.awaitSuccess(Pubcomp, p.ID)
	}
}

func (c *MQTT) awaitSuccess(t PacketType, id uint16) {
	c.t.Helper()
	if p := c.Await(t, id); p.Reason >= 0x80 {
		c.t.Fatalf("got %s, want success", p)
	}
}

// Subscribe requires a filter to be granted at the QoS in its options, and returns c.
func (c *MQTT) Subscribe(filter string, options byte, properties ...Property) *MQTT {
	c.t.Helper()
	p := c.Request(Packet{Type: Subscribe, Filters: []Filter{{filter, options}}, Properties: properties})
	if !slices.Equal(p.Reasons, []byte{options & 3}) {
		c.t.Fatalf("got %s, want %q granted at QoS %d", p, filter, options&3)
	}
	return c
}

// Unsubscribe returns the UNSUBACK.
func (c *MQTT) Unsubscribe(filters ...string) Packet {
	c.t.Helper()
	p := Packet{Type: Unsubscribe}
	for _, filter := range filters {
		p.Filters = append(p.Filters, Filter{Filter: filter})
	}
	return c.Request(p)
}

// Request sends a packet under a new packet id, and returns its first answer, whatever the reason code.
func (c *MQTT) Request(p Packet) Packet {
	c.t.Helper()
	p.ID = c.NextID()
	c.Post(p)
	if p.Type == Publish && p.QoS == 2 {
		return c.Await(Pubrec, p.ID)
	}
	return c.Await(p.Type+1, p.ID)
}

// Message requires the next packet to be a PUBLISH, and returns it unacknowledged.
func (c *MQTT) Message() Packet {
	c.t.Helper()
	p := c.Next()
	if p.Type != Publish {
		c.t.Fatalf("got %s, want a PUBLISH", p)
	}
	return p
}

// Expect requires the next packet to be a PUBLISH with this payload, and returns it unacknowledged.
func (c *MQTT) Expect(payload string) Packet {
	c.t.Helper()
	p, err := c.Poll(Timeout)
	if err != nil || p.Type != Publish || p.Payload != payload {
		c.t.Fatalf("got %s and error %v, want a PUBLISH of %.200q", p, err, payload)
	}
	return p
}

// Ack does the receiver's whole part of a message's handshake.
func (c *MQTT) Ack(message Packet) {
	c.t.Helper()
	switch message.QoS {
	case 1:
		c.Post(Packet{Type: Puback, ID: message.ID})
	case 2:
		c.Post(Packet{Type: Pubrec, ID: message.ID})
		c.awaitSuccess(Pubrel, message.ID)
		c.Post(Packet{Type: Pubcomp, ID: message.ID})
	}
}

// Take is Expect and Ack for each payload in turn. It returns the last message.
func (c *MQTT) Take(payloads ...string) (last Packet) {
	c.t.Helper()
	for _, payload := range payloads {
		last = c.Expect(payload)
		c.Ack(last)
	}
	return last
}

// Ping makes a round trip, so the gateway has read all that was sent before.
func (c *MQTT) Ping() {
	c.t.Helper()
	c.Post(Packet{Type: Pingreq})
	c.Await(Pingresp, 0)
}

// Sync makes a round trip without side effects, whose answer waits for all that was sent before.
func (c *MQTT) Sync() {
	c.t.Helper()
	c.Unsubscribe("gatewaytest-sync")
}

// Quiet requires that no unread message comes ahead of a Sync.
func (c *MQTT) Quiet() {
	c.t.Helper()
	c.Sync()
	if len(c.early) > 0 {
		c.t.Fatalf("got %s (%d messages in all), want nothing", c.early[0], len(c.early))
	}
}
