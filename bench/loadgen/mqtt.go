//go:build linux

package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// First bytes of MQTT packets.
const (
	mqttConnect     = 0x10
	mqttConnack     = 0x20
	mqttPublish     = 0x30
	mqttPuback      = 0x40
	mqttPubrec      = 0x50
	mqttPubrel      = 0x62
	mqttPubcomp     = 0x70
	mqttSubscribe   = 0x82
	mqttSuback      = 0x90
	mqttUnsubscribe = 0xa2
	mqttUnsuback    = 0xb0
	mqttDisconnect  = 0xe0

	mqttRetainFlag = 0x01
	mqttQoSFlags   = 0x06
	mqttQoS2Flag   = 0x04
	mqttLoginFlags = 0xc0
	mqttKeepAlive  = 3600 // seconds; runs are shorter, so nothing pings

	// A high packet id: some brokers refuse one that their own deliveries are using.
	mqttRequestID = 0xffff
)

var errMalformedMQTT = errors.New("malformed MQTT packet")

// mqtt is version 3.1.1 with durable messages at QoS 1, unless it says otherwise.
type mqtt struct {
	v5     bool // every message carries sentProperties; not for durable workloads
	qos2   bool
	retain bool
	login  login // takes the place of -login
}

func (m mqtt) qos(durable bool) byte {
	switch {
	case !durable:
		return 0
	case m.qos2:
		return 2
	}
	return 1
}

func mqttPacketID(seq uint64) uint16 { return uint16(seq%65535 + 1) }

func mqttPacket(first byte, rest []byte) []byte {
	return append(binary.AppendUvarint([]byte{first}, uint64(len(rest))), rest...)
}

func appendMQTTString(b []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}

func cutMQTTString(b []byte) (s, rest []byte, ok bool) {
	if len(b) < 2 {
		return nil, nil, false
	}
	end := 2 + int(binary.BigEndian.Uint16(b))
	if len(b) < end {
		return nil, nil, false
	}
	return b[2:end], b[end:], true
}

func readMQTTPacket(c *conn) (first byte, rest []byte, err error) {
	for {
		if b := c.unread(); len(b) >= 2 {
			size, n := binary.Uvarint(b[1:])
			if n < 0 || n > 4 {
				return 0, nil, errMalformedMQTT
			}
			end := 1 + n + int(size)
			if n > 0 && end <= len(b) {
				c.r += end
				return b[0], b[1+n : end], nil
			}
		}
		if err := c.fill(); err != nil {
			return 0, nil, err
		}
	}
}

func (m mqtt) connect(c *conn, clientID string, durable bool) error {
	level, flags := byte(4), byte(0x02) // clean session
	if m.v5 {
		level = 5
	}
	if durable {
		flags = 0
	}
	payload := appendMQTTString(nil, clientID)
	who := cmp.Or(m.login, c.login)
	if who.Name != "" {
		flags |= mqttLoginFlags
		payload = appendMQTTString(appendMQTTString(payload, who.Name), who.Password)
	}
	b := append(appendMQTTString(nil, "MQTT"), level, flags)
	b = m.appendProperties(binary.BigEndian.AppendUint16(b, mqttKeepAlive), nil)
	return c.send(mqttPacket(mqttConnect, append(b, payload...)))
}

func (m mqtt) subscribePacket(id uint16, durable bool, filters ...string) []byte {
	b := m.appendProperties(binary.BigEndian.AppendUint16(nil, id), nil)
	for _, filter := range filters {
		b = append(appendMQTTString(b, filter), m.qos(durable))
	}
	return mqttPacket(mqttSubscribe, b)
}

func (m mqtt) unsubscribePacket(id uint16, filter string) []byte {
	b := m.appendProperties(binary.BigEndian.AppendUint16(nil, id), nil)
	return mqttPacket(mqttUnsubscribe, appendMQTTString(b, filter))
}

func (m mqtt) subscribe(c *conn, filter string, durable bool) error {
	return c.send(m.subscribePacket(mqttRequestID, durable, filter))
}

func (m mqtt) unsubscribe(c *conn, filter string) error {
	return c.send(m.unsubscribePacket(mqttRequestID-1, filter))
}

func (mqtt) disconnect(c *conn) error { return c.send([]byte{mqttDisconnect, 0}) }

func (m mqtt) template(topic string, body []byte, durable bool) template {
	first, rest := mqttPublish|m.qos(durable)<<1, appendMQTTString(nil, topic)
	if m.retain {
		first |= mqttRetainFlag
	}
	topicEnd := len(rest)
	if durable {
		rest = binary.BigEndian.AppendUint16(rest, mqttPacketID(0))
	}
	rest = append(m.appendProperties(rest, sentProperties), body...)
	t := template{frame: mqttPacket(first, rest)}
	t.bodyAt = len(t.frame) - len(body)
	if durable {
		idAt := len(t.frame) - len(rest) + topicEnd
		t.patch = func(f []byte, seq uint64) { binary.BigEndian.PutUint16(f[idAt:], mqttPacketID(seq)) }
	}
	return t
}

func (m mqtt) next(c *conn) (event, []byte, error) {
	first, b, err := readMQTTPacket(c)
	if err != nil {
		return other, nil, err
	}
	if first&0xf0 != mqttPublish {
		ev, err := m.control(c, first, b)
		return ev, nil, err
	}
	_, body, ok := cutMQTTString(b)
	if qos := first & mqttQoSFlags; qos != 0 {
		if len(body) < 2 {
			return other, nil, errMalformedMQTT
		}
		reply := byte(mqttPuback)
		if qos == mqttQoS2Flag {
			reply = mqttPubrec
		}
		c.out, body = append(c.out, reply, 2, body[0], body[1]), body[2:]
	}
	if !ok {
		return other, nil, errMalformedMQTT
	}
	if m.v5 {
		body, err = checkProperties(c, body)
	}
	return message, body, err
}

// control handles every packet but PUBLISH.
func (m mqtt) control(c *conn, first byte, b []byte) (event, error) {
	if first == mqttDisconnect {
		return other, fmt.Errorf("broker sent DISCONNECT %.200q", b)
	}
	if len(b) < 2 {
		return other, errMalformedMQTT
	}
	switch first {
	case mqttPuback, mqttPubcomp:
		return confirmed, nil
	case mqttPubrec:
		c.out = append(c.out, mqttPubrel, 2, b[0], b[1])
	case mqttPubrel:
		c.out = append(c.out, mqttPubcomp, 2, b[0], b[1])
	case mqttConnack:
		if b[1] != 0 {
			return other, fmt.Errorf("connection refused: CONNACK % x", b)
		}
		return connected, nil
	case mqttSuback:
		return subscribed, m.checkGranted(b[2:])
	case mqttUnsuback:
		return unsubscribed, nil
	}
	return other, nil
}

func (m mqtt) checkGranted(codes []byte) error {
	if m.v5 {
		_, codes, _ = cutProperties(codes)
	}
	if len(codes) == 0 {
		return errMalformedMQTT
	}
	for _, code := range codes {
		if code > 2 || m.qos2 && code != 2 {
			return fmt.Errorf("subscription refused or downgraded: SUBACK code %#x", code)
		}
	}
	return nil
}

// sentProperties are those of every MQTT 5 message, each encoded.
var sentProperties = [][]byte{
	appendMQTTString([]byte{0x03}, "application/octet-stream"), // content type
	appendMQTTString([]byte{0x08}, "bench/replies"),            // response topic
	appendMQTTString([]byte{0x09}, "request-0001"),             // correlation data
	userProperty("region", "eu"),
	userProperty("firmware", "1.4.2"),
}

func userProperty(name, value string) []byte {
	return appendMQTTString(appendMQTTString([]byte{0x26}, name), value)
}

// appendProperties adds nothing before MQTT 5.
func (m mqtt) appendProperties(b []byte, properties [][]byte) []byte {
	if !m.v5 {
		return b
	}
	all := slices.Concat(properties...)
	return append(binary.AppendUvarint(b, uint64(len(all))), all...)
}

func cutProperties(b []byte) (properties, rest []byte, ok bool) {
	size, n := binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n) {
		return nil, nil, false
	}
	return b[n : n+int(size)], b[n+int(size):], true
}

// checkProperties returns the body that follows a delivery's properties. A
// broker may reorder them and add its own, but has to pass each one on.
func checkProperties(c *conn, b []byte) (body []byte, err error) {
	properties, body, ok := cutProperties(b)
	if !ok {
		return nil, errMalformedMQTT
	}
	if len(properties) > 0 && bytes.Equal(properties, c.properties) {
		return body, nil
	}
	for _, sent := range sentProperties {
		if !bytes.Contains(properties, sent) {
			return nil, fmt.Errorf("a message lost its property %q", sent)
		}
	}
	c.properties = append(c.properties[:0], properties...)
	return body, nil
}
