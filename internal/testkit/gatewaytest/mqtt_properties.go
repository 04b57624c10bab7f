package gatewaytest

import (
	"encoding/binary"
	"fmt"
)

// A PropertyID names an MQTT 5 property.
type PropertyID byte

// The properties of MQTT 5.
const (
	PayloadFormat              PropertyID = 0x01
	MessageExpiry              PropertyID = 0x02
	ContentType                PropertyID = 0x03
	ResponseTopic              PropertyID = 0x08
	CorrelationData            PropertyID = 0x09
	SubscriptionID             PropertyID = 0x0B
	SessionExpiry              PropertyID = 0x11
	AssignedClientID           PropertyID = 0x12
	ServerKeepAlive            PropertyID = 0x13
	AuthenticationMethod       PropertyID = 0x15
	AuthenticationData         PropertyID = 0x16
	RequestProblemInformation  PropertyID = 0x17
	WillDelay                  PropertyID = 0x18
	RequestResponseInformation PropertyID = 0x19
	ResponseInformation        PropertyID = 0x1A
	ServerReference            PropertyID = 0x1C
	ReasonString               PropertyID = 0x1F
	ReceiveMaximum             PropertyID = 0x21
	TopicAliasMaximum          PropertyID = 0x22
	TopicAlias                 PropertyID = 0x23
	MaximumQoS                 PropertyID = 0x24
	RetainAvailable            PropertyID = 0x25
	UserProperty               PropertyID = 0x26
	MaximumPacketSize          PropertyID = 0x27
	WildcardsAvailable         PropertyID = 0x28
	SubscriptionIDsAvailable   PropertyID = 0x29
	SharedAvailable            PropertyID = 0x2A
)

// A Property holds a Number or a Text, as its ID says. Only a user property has a Key.
type Property struct {
	ID        PropertyID
	Number    int
	Key, Text string
}

// Number makes a numeric property.
func (id PropertyID) Number(n int) Property { return Property{ID: id, Number: n} }

// Text makes a property that holds a string or binary data.
func (id PropertyID) Text(text string) Property { return Property{ID: id, Text: text} }

// User makes a user property.
func User(key, value string) Property { return Property{ID: UserProperty, Key: key, Text: value} }

func (p Property) String() string {
	if p.Key == "" && p.Text == "" {
		return fmt.Sprintf("%#x:%d", byte(p.ID), p.Number)
	}
	return fmt.Sprintf("%#x:%.50s=%.200q", byte(p.ID), p.Key, p.Text)
}

// Properties are in the order of the wire.
type Properties []Property

// All returns the properties with this id.
func (ps Properties) All(id PropertyID) (found Properties) {
	for _, p := range ps {
		if p.ID == id {
			found = append(found, p)
		}
	}
	return found
}

// Has reports whether there is a property with this id.
func (ps Properties) Has(id PropertyID) bool { return len(ps.All(id)) > 0 }

// Number returns a property's number, or -1 if it is absent.
func (ps Properties) Number(id PropertyID) int { return append(ps.All(id), id.Number(-1))[0].Number }

// Text returns a property's text, or "" if it is absent.
func (ps Properties) Text(id PropertyID) string { return append(ps.All(id), Property{})[0].Text }

// User returns the value of the first user property with this key, or "".
func (ps Properties) User(key string) string {
	for _, p := range ps.All(UserProperty) {
		if p.Key == key {
			return p.Text
		}
	}
	return ""
}

// width is the size of a fixed-size number, and 0 for any other property.
func (id PropertyID) width() int {
	switch id {
	case PayloadFormat, RequestProblemInformation, RequestResponseInformation, MaximumQoS,
		RetainAvailable, WildcardsAvailable, SubscriptionIDsAvailable, SharedAvailable:
		return 1
	case ServerKeepAlive, ReceiveMaximum, TopicAliasMaximum, TopicAlias:
		return 2
	case MessageExpiry, SessionExpiry, WillDelay, MaximumPacketSize:
		return 4
	}
	return 0
}

// encode returns nothing for a version before MQTT 5.
func (ps Properties) encode(version MQTTVersion) string {
	if version != MQTT5 {
		return ""
	}
	var wire string
	for _, p := range ps {
		wire += string([]byte{byte(p.ID)})
		switch {
		case p.ID.width() > 0:
			wire += string(binary.BigEndian.AppendUint32(nil, uint32(p.Number))[4-p.ID.width():])
		case p.ID == SubscriptionID:
			wire += varint(p.Number)
		case p.ID == UserProperty:
			wire += MQTTString(p.Key) + MQTTString(p.Text)
		default:
			wire += MQTTString(p.Text)
		}
	}
	return varint(len(wire)) + wire
}

func (f *fields) properties(version MQTTVersion) (ps Properties) {
	if version != MQTT5 {
		return nil
	}
	block := fields{rest: f.take(f.varint())}
	for block.rest != "" {
		p := Property{ID: PropertyID(block.number(1))}
		switch {
		case p.ID.width() > 0:
			p.Number = block.number(p.ID.width())
		case p.ID == SubscriptionID:
			p.Number = block.varint()
		case p.ID == UserProperty:
			p.Key, p.Text = block.text(), block.text()
		case p.ID == CorrelationData || p.ID == AuthenticationData:
			p.Text = block.take(block.number(2))
		default:
			p.Text = block.text()
		}
		block.require(p.ID == UserProperty || p.ID == SubscriptionID || !ps.Has(p.ID), "a property is repeated")
		ps = append(ps, p)
	}
	f.require(block.fault == "", block.fault)
	return ps
}
