package packet

import (
	"bytes"
	"math"

	"pgregory.net/rapid"
)

// The generators draw only what the Paho packages can express: those cannot
// tell an empty property from an absent one.
var (
	anyID    = rapid.Uint16Min(1)
	anyQoS   = rapid.ByteMax(2)
	anyText  = rapid.StringMatching(`[^\x00]{0,60}`)
	anyLabel = rapid.StringMatching(`[\pL\pN /]{1,60}`)
	anyTopic = rapid.StringMatching(`[^\x00+#]{1,60}`)
	anyBytes = rapid.Custom(func(t *rapid.T) []byte {
		unit := rapid.SliceOfN(rapid.Byte(), 0, 40).Draw(t, "unit")
		times := rapid.SampledFrom([]int{1, 5, 1000}).Draw(t, "times")
		return append([]byte{}, bytes.Repeat(unit, times)...)
	})
	anySubscriptionID = rapid.Uint32Range(1, 268435455)
)

func coin(t *rapid.T, label string) bool { return rapid.Bool().Draw(t, label) }

// maybe draws from g, or returns the zero value and false.
func maybe[T any](t *rapid.T, g *rapid.Generator[T], label string) (value T, present bool) {
	if !coin(t, "has "+label) {
		return value, false
	}
	return g.Draw(t, label), true
}

func orZero[T any](t *rapid.T, g *rapid.Generator[T], label string) T {
	value, _ := maybe(t, g, label)
	return value
}

func drawMessageProperties(t *rapid.T) PublishProperties {
	asBytes := func(s string) []byte { return []byte(s) }
	var p PublishProperties
	p.PayloadFormat, p.HasPayloadFormat = maybe(t, rapid.ByteMax(1), "payload format")
	p.MessageExpiry, p.HasMessageExpiry = maybe(t, rapid.Uint32(), "expiry")
	p.ContentType = orZero(t, rapid.Map(anyLabel, asBytes), "content type")
	p.ResponseTopic = orZero(t, rapid.Map(anyTopic, asBytes), "response topic")
	p.CorrelationData = orZero(t, rapid.SliceOfN(rapid.Byte(), 1, 200), "correlation data")
	for range rapid.IntRange(0, 3).Draw(t, "users") {
		p.User = append(p.User, UserProperty{[]byte(anyText.Draw(t, "key")), []byte(anyText.Draw(t, "value"))})
	}
	return p
}

func drawPublish(t *rapid.T, v Version) wholePublish {
	p := wholePublish{
		QoS: anyQoS.Draw(t, "QoS"), Retain: coin(t, "retain"),
		Topic: []byte(anyTopic.Draw(t, "topic")), Payload: anyBytes.Draw(t, "payload"),
	}
	if p.QoS > 0 {
		p.ID, p.Dup = anyID.Draw(t, "id"), coin(t, "dup")
	}
	if v == V5 && coin(t, "properties") {
		p.Properties = drawMessageProperties(t)
		p.Properties.TopicAlias = orZero(t, anyID, "alias")
		p.HasProperties = p.Properties.size() > 0
	}
	return p
}

func drawConnect(t *rapid.T, v Version) Connect {
	c := Connect{
		Version: v, Bridge: v != V5 && coin(t, "bridge"), KeepAlive: rapid.Uint16().Draw(t, "keep alive"),
		ClientID: anyText.Draw(t, "client"), ReceiveMaximum: math.MaxUint16, RequestProblemInfo: true,
	}
	c.CleanStart = coin(t, "clean") || c.ClientID == "" && v != V5
	if coin(t, "will") {
		c.Will = &Will{
			Topic: anyTopic.Draw(t, "will topic"), Payload: anyBytes.Draw(t, "will payload"),
			QoS: anyQoS.Draw(t, "will QoS"), Retain: coin(t, "will retain"),
		}
	}
	c.Username, c.HasUsername = maybe(t, anyText, "user")
	if c.HasUsername || v == V5 {
		c.Password, _ = maybe(t, anyBytes, "password")
	}
	return c
}

func drawSubscribe(t *rapid.T, v Version) Subscribe {
	s := Subscribe{ID: anyID.Draw(t, "id")}
	for _, name := range rapid.SliceOfN(anyText, 1, 5).Draw(t, "filters") {
		f := Filter{Filter: name, QoS: anyQoS.Draw(t, "QoS")}
		if v == V5 {
			f.NoLocal, f.RetainAsPublished = coin(t, "no local"), coin(t, "as published")
			f.RetainHandling = rapid.ByteMax(2).Draw(t, "retain handling")
		}
		s.Filters = append(s.Filters, f)
	}
	if v == V5 {
		s.SubscriptionID = orZero(t, anySubscriptionID, "subscription id")
	}
	return s
}

func drawUnsubscribe(t *rapid.T) Unsubscribe {
	return Unsubscribe{ID: anyID.Draw(t, "id"), Filters: rapid.SliceOfN(anyText, 1, 5).Draw(t, "filters")}
}

func encodePublish(v Version, p *wholePublish) []byte {
	return AppendPublish(nil, v, PublishFlags(p.QoS, p.Dup, p.Retain), string(p.Topic), p.ID, &p.Properties, p.Payload)
}
