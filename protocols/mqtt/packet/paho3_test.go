package packet

import (
	"bytes"
	"testing"

	paho3 "github.com/eclipse/paho.mqtt.golang/packets"
	"pgregory.net/rapid"
)

func check3(t *testing.T, property func(*rapid.T, Version)) {
	rapid.Check(t, func(t *rapid.T) { property(t, rapid.SampledFrom([]Version{V31, V311}).Draw(t, "version")) })
}

func write3(t tester, p paho3.ControlPacket) []byte {
	var b bytes.Buffer
	wantEqual(t, p.Write(&b), nil)
	return b.Bytes()
}

func read3(t tester, packet []byte) paho3.ControlPacket {
	r := bytes.NewReader(packet)
	p, err := paho3.ReadPacket(r)
	wantEqual(t, err, nil)
	wantEqual(t, r.Len(), 0)
	return p
}

func TestPaho3Connect(t *testing.T) {
	check3(t, func(t *rapid.T, v Version) {
		c := drawConnect(t, v)
		p := paho3.NewControlPacket(paho3.Connect).(*paho3.ConnectPacket)
		p.ProtocolName, p.ProtocolVersion = map[Version]string{V31: "MQIsdp", V311: "MQTT"}[v], byte(v)
		if c.Bridge {
			p.ProtocolVersion += 0x80
		}
		p.CleanSession, p.Keepalive, p.ClientIdentifier = c.CleanStart, c.KeepAlive, c.ClientID
		p.UsernameFlag, p.Username, p.PasswordFlag, p.Password = c.HasUsername, c.Username, c.Password != nil, c.Password
		if w := c.Will; w != nil {
			p.WillFlag, p.WillTopic, p.WillMessage, p.WillQos, p.WillRetain = true, w.Topic, w.Payload, w.QoS, w.Retain
		}
		wantDecoded(t, 0, write3(t, p), c)
	})
}

func TestPaho3Publish(t *testing.T) {
	check3(t, func(t *rapid.T, v Version) {
		ours := drawPublish(t, v)
		theirs := &paho3.PublishPacket{
			FixedHeader: paho3.FixedHeader{MessageType: paho3.Publish, Dup: ours.Dup, Qos: ours.QoS, Retain: ours.Retain},
			TopicName:   string(ours.Topic), MessageID: ours.ID, Payload: ours.Payload,
		}
		packet := write3(t, theirs)
		wantDecoded(t, v, packet, ours)
		wantBytes(t, encodePublish(v, &ours), packet)
		wantEqual(t, PublishSize(v, ours.QoS, theirs.TopicName, nil, len(ours.Payload)), len(packet))
	})
}

func TestPaho3Acks(t *testing.T) {
	check3(t, func(t *rapid.T, v Version) {
		id, packetType := anyID.Draw(t, "id"), rapid.SampledFrom(ackTypes).Draw(t, "type")
		theirs := paho3.NewControlPacket(byte(packetType))
		wantEqual(t, theirs.Unpack(bytes.NewReader(wire(byte(id>>8), byte(id)))), nil)
		packet := write3(t, theirs)
		wantDecoded(t, v, packet, Ack{ID: id})
		wantBytes(t, Encoder{Version: v}.Ack(nil, packetType, id, Success, ""), packet)
	})
}

func TestPaho3Subscribe(t *testing.T) {
	check3(t, func(t *rapid.T, v Version) {
		s := drawSubscribe(t, v)
		p := paho3.NewControlPacket(paho3.Subscribe).(*paho3.SubscribePacket)
		p.MessageID, p.Dup = s.ID, v == V31 && coin(t, "retry")
		for _, f := range s.Filters {
			p.Topics, p.Qoss = append(p.Topics, f.Filter), append(p.Qoss, f.QoS)
		}
		wantDecoded(t, v, write3(t, p), s)

		reasons := rapid.SliceOfN(rapid.SampledFrom(serverCodes[TypeSuback]), 1, 200).Draw(t, "reasons")
		ack := read3(t, Encoder{Version: v}.Suback(nil, s.ID, reasons, "text")).(*paho3.SubackPacket)
		wantEqual(t, ack.MessageID, s.ID)
		wantEqual(t, len(ack.ReturnCodes), len(reasons))
		for i, r := range reasons {
			wantEqual(t, ack.ReturnCodes[i], min(byte(r), 0x80))
		}
	})
}

func TestPaho3Unsubscribe(t *testing.T) {
	check3(t, func(t *rapid.T, v Version) {
		u := drawUnsubscribe(t)
		p := paho3.NewControlPacket(paho3.Unsubscribe).(*paho3.UnsubscribePacket)
		p.MessageID, p.Topics, p.Dup = u.ID, u.Filters, v == V31 && coin(t, "retry")
		wantDecoded(t, v, write3(t, p), u)

		ack := read3(t, Encoder{Version: v}.Unsuback(nil, u.ID, []Reason{NoSubscriptionExisted}, "text"))
		wantEqual(t, ack.(*paho3.UnsubackPacket).MessageID, u.ID)
	})
}

func TestPaho3Connack(t *testing.T) {
	for reason, code := range map[Reason]byte{
		Success:                    paho3.Accepted,
		UnsupportedProtocolVersion: paho3.ErrRefusedBadProtocolVersion,
		ClientIdentifierNotValid:   paho3.ErrRefusedIDRejected,
		ServerUnavailable:          paho3.ErrRefusedServerUnavailable,
		BadUserNameOrPassword:      paho3.ErrRefusedBadUsernameOrPassword,
		NotAuthorized:              paho3.ErrRefusedNotAuthorised,
	} {
		ack := read3(t, Encoder{Version: V311}.Connack(nil, Connack{SessionPresent: true, Reason: reason})).(*paho3.ConnackPacket)
		wantEqual(t, ack.ReturnCode, code)
		wantEqual(t, ack.SessionPresent, reason == Success)
	}
}

func TestPaho3EmptyPackets(t *testing.T) {
	wantDecoded(t, V311, write3(t, paho3.NewControlPacket(paho3.Pingreq)), TypePingreq)
	wantDecoded(t, V311, write3(t, paho3.NewControlPacket(paho3.Disconnect)), Disconnect{})
	wantBytes(t, AppendPingresp(nil), write3(t, paho3.NewControlPacket(paho3.Pingresp)))
}
