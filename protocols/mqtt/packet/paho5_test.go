package packet

import (
	"bytes"
	"testing"

	paho5 "github.com/eclipse/paho.golang/packets"
	"pgregory.net/rapid"
)

func write5(t tester, p paho5.Packet) []byte {
	var b bytes.Buffer
	_, err := p.WriteTo(&b)
	wantEqual(t, err, nil)
	return b.Bytes()
}

func read5(t tester, packet []byte) paho5.Packet {
	r := bytes.NewReader(packet)
	p, err := paho5.ReadPacket(r)
	wantEqual(t, err, nil)
	wantEqual(t, r.Len(), 0)
	return p.Content
}

// A reply is what Paho reads from a packet that appendReply wrote.
type reply struct {
	reason Reason
	text   string
}

func readReply5(t tester, packet []byte) reply {
	switch p := read5(t, packet).(type) {
	case *paho5.Connack:
		return reply{Reason(p.ReasonCode), p.Properties.ReasonString}
	case *paho5.Puback:
		return reply{Reason(p.ReasonCode), p.Properties.ReasonString}
	case *paho5.Pubrec:
		return reply{Reason(p.ReasonCode), p.Properties.ReasonString}
	case *paho5.Pubrel:
		return reply{Reason(p.ReasonCode), p.Properties.ReasonString}
	case *paho5.Pubcomp:
		return reply{Reason(p.ReasonCode), p.Properties.ReasonString}
	case *paho5.Suback:
		return reply{Reason(p.Reasons[0]), p.Properties.ReasonString}
	case *paho5.Unsuback:
		return reply{Reason(p.Reasons[0]), p.Properties.ReasonString}
	case *paho5.Disconnect:
		return reply{Reason(p.ReasonCode), p.Properties.ReasonString}
	}
	t.Fatalf("% x is not a reply", packet)
	return reply{}
}

func pointerIf[T any](value T, present bool) *T {
	if !present {
		return nil
	}
	return &value
}

func unlessZero[T comparable](value T) *T {
	var zero T
	return pointerIf(value, value != zero)
}

func toPaho5(p *PublishProperties) *paho5.Properties {
	theirs := &paho5.Properties{
		PayloadFormat: pointerIf(p.PayloadFormat, p.HasPayloadFormat),
		MessageExpiry: pointerIf(p.MessageExpiry, p.HasMessageExpiry),
		TopicAlias:    unlessZero(p.TopicAlias),
		ContentType:   string(p.ContentType), ResponseTopic: string(p.ResponseTopic), CorrelationData: p.CorrelationData,
	}
	for _, u := range p.User {
		theirs.User = append(theirs.User, paho5.User{Key: string(u.Key), Value: string(u.Value)})
	}
	return theirs
}

func TestPaho5Connect(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawConnect(t, V5)
		c.SessionExpiry = orZero(t, rapid.Uint32(), "session expiry")
		c.MaximumPacketSize = orZero(t, rapid.Uint32(), "maximum size")
		c.TopicAliasMaximum = orZero(t, anyID, "alias maximum")
		c.RequestProblemInfo = coin(t, "problem info")
		c.AuthMethod, c.HasAuthMethod = maybe(t, anyLabel, "method")
		if coin(t, "has receive maximum") {
			c.ReceiveMaximum = anyID.Draw(t, "receive maximum")
		}
		p := &paho5.Connect{
			ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: c.CleanStart, KeepAlive: c.KeepAlive, ClientID: c.ClientID,
			UsernameFlag: c.HasUsername, Username: c.Username, PasswordFlag: c.Password != nil, Password: c.Password,
			Properties: &paho5.Properties{
				SessionExpiryInterval: unlessZero(c.SessionExpiry),
				MaximumPacketSize:     unlessZero(c.MaximumPacketSize),
				TopicAliasMaximum:     unlessZero(c.TopicAliasMaximum),
				ReceiveMaximum:        pointerIf(c.ReceiveMaximum, c.ReceiveMaximum != 65535),
				RequestProblemInfo:    pointerIf(byte(0), !c.RequestProblemInfo),
				RequestResponseInfo:   pointerIf(byte(1), coin(t, "response info")),
				AuthMethod:            c.AuthMethod,
			},
		}
		if w := c.Will; w != nil {
			// Of a will's properties, Paho writes only these two.
			w.Delay, w.Properties.User = orZero(t, rapid.Uint32(), "delay"), drawMessageProperties(t).User
			p.WillFlag, p.WillTopic, p.WillMessage, p.WillQOS, p.WillRetain = true, w.Topic, w.Payload, w.QoS, w.Retain
			p.WillProperties = toPaho5(&w.Properties)
			p.WillProperties.WillDelayInterval = unlessZero(w.Delay)
		}
		wantDecoded(t, 0, write5(t, p), c)
	})
}

func TestPaho5Connack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := Connack{
			Reason: orZero(t, rapid.SampledFrom(serverCodes[TypeConnack]), "reason"), Text: orZero(t, anyLabel, "text"),
			AssignedClientID: anyText.Draw(t, "client"),
			ReceiveMaximum:   orZero(t, anyID, "receive maximum"), TopicAliasMaximum: orZero(t, anyID, "alias maximum"),
			MaximumPacketSize: orZero(t, rapid.Uint32(), "maximum size"),
		}
		c.SessionPresent = c.Reason == Success && coin(t, "session present")
		c.SessionExpiry, c.HasSessionExpiry = maybe(t, rapid.Uint32(), "session expiry")
		c.ServerKeepAlive, c.HasServerKeepAlive = maybe(t, rapid.Uint16(), "keep alive")
		wantEqual(t, read5(t, Encoder{Version: V5}.Connack(nil, c)), &paho5.Connack{
			ReasonCode: byte(c.Reason), SessionPresent: c.SessionPresent,
			Properties: &paho5.Properties{
				ReasonString: c.Text, AssignedClientID: c.AssignedClientID,
				SessionExpiryInterval: pointerIf(c.SessionExpiry, c.HasSessionExpiry),
				ServerKeepAlive:       pointerIf(c.ServerKeepAlive, c.HasServerKeepAlive),
				ReceiveMaximum:        unlessZero(c.ReceiveMaximum),
				TopicAliasMaximum:     unlessZero(c.TopicAliasMaximum),
				MaximumPacketSize:     unlessZero(c.MaximumPacketSize),
			},
		})
	})
}

func TestPaho5Publish(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ours := drawPublish(t, V5)
		theirs := &paho5.Publish{
			Duplicate: ours.Dup, QoS: ours.QoS, Retain: ours.Retain, PacketID: ours.ID,
			Topic: string(ours.Topic), Payload: ours.Payload, Properties: toPaho5(&ours.Properties),
		}
		wantDecoded(t, V5, write5(t, theirs), ours)

		if id, ok := maybe(t, anySubscriptionID, "subscription id"); ok {
			ours.Properties.SubscriptionIDs, theirs.Properties.SubscriptionIdentifier = []uint32{id}, new(int(id))
		}
		packet := encodePublish(V5, &ours)
		wantEqual(t, read5(t, packet), theirs)
		wantEqual(t, PublishSize(V5, ours.QoS, theirs.Topic, &ours.Properties, len(ours.Payload)), len(packet))
	})
}

func TestPaho5Acks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id, packetType := anyID.Draw(t, "id"), rapid.SampledFrom(ackTypes).Draw(t, "type")
		reason := rapid.SampledFrom(serverCodes[packetType]).Draw(t, "reason")
		props := &paho5.Properties{ReasonString: orZero(t, anyLabel, "text")}
		theirs := map[Type]paho5.Packet{
			TypePuback:  &paho5.Puback{PacketID: id, ReasonCode: byte(reason), Properties: props},
			TypePubrec:  &paho5.Pubrec{PacketID: id, ReasonCode: byte(reason), Properties: props},
			TypePubrel:  &paho5.Pubrel{PacketID: id, ReasonCode: byte(reason), Properties: props},
			TypePubcomp: &paho5.Pubcomp{PacketID: id, ReasonCode: byte(reason), Properties: props},
		}[packetType]
		wantDecoded(t, V5, write5(t, theirs), Ack{ID: id, Reason: reason})

		packet := Encoder{Version: V5}.Ack(nil, packetType, id, reason, props.ReasonString)
		if reason == Success {
			props.ReasonString = ""
		}
		wantEqual(t, read5(t, packet), theirs)
	})
}

func drawReasons(t *rapid.T, packet Type) (reasons []Reason, codes []byte) {
	reasons = rapid.SliceOfN(rapid.SampledFrom(serverCodes[packet]), 1, 200).Draw(t, "reasons")
	for _, r := range reasons {
		codes = append(codes, byte(r))
	}
	return reasons, codes
}

func TestPaho5Subscribe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSubscribe(t, V5)
		p := &paho5.Subscribe{PacketID: s.ID, Properties: &paho5.Properties{SubscriptionIdentifier: unlessZero(int(s.SubscriptionID))}}
		for _, f := range s.Filters {
			p.Subscriptions = append(p.Subscriptions, paho5.SubOptions{
				Topic: f.Filter, QoS: f.QoS, NoLocal: f.NoLocal, RetainAsPublished: f.RetainAsPublished, RetainHandling: f.RetainHandling,
			})
		}
		wantDecoded(t, V5, write5(t, p), s)

		reasons, codes := drawReasons(t, TypeSuback)
		text := orZero(t, anyLabel, "text")
		wantEqual(t, read5(t, Encoder{Version: V5}.Suback(nil, s.ID, reasons, text)),
			&paho5.Suback{PacketID: s.ID, Reasons: codes, Properties: &paho5.Properties{ReasonString: text}})
	})
}

func TestPaho5Unsubscribe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		u := drawUnsubscribe(t)
		wantDecoded(t, V5, write5(t, &paho5.Unsubscribe{PacketID: u.ID, Topics: u.Filters}), u)

		reasons, codes := drawReasons(t, TypeUnsuback)
		text := orZero(t, anyLabel, "text")
		wantEqual(t, read5(t, Encoder{Version: V5}.Unsuback(nil, u.ID, reasons, text)),
			&paho5.Unsuback{PacketID: u.ID, Reasons: codes, Properties: &paho5.Properties{ReasonString: text}})
	})
}

func TestPaho5Disconnect(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := Disconnect{Reason: rapid.SampledFrom(serverCodes[TypeDisconnect]).Draw(t, "reason")}
		text := orZero(t, anyLabel, "text")
		theirs := &paho5.Disconnect{ReasonCode: byte(d.Reason), Properties: &paho5.Properties{ReasonString: text}}
		wantEqual(t, read5(t, Encoder{Version: V5}.Disconnect(nil, d.Reason, text)), theirs)

		d.SessionExpiry, d.HasSessionExpiry = maybe(t, rapid.Uint32(), "session expiry")
		theirs.Properties.SessionExpiryInterval = pointerIf(d.SessionExpiry, d.HasSessionExpiry)
		wantDecoded(t, V5, write5(t, theirs), d)
	})
}
