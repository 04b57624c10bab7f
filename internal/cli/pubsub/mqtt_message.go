package pubsub

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/trestle-mq/trestle/core/name"
)

func toMQTT(m Message) (_ *paho.Publish, err error) {
	if err := name.ParseMQTT(m.Destination).CheckPublish(); err != nil {
		return nil, err
	}
	p := &paho.Publish{Topic: m.Destination, Payload: m.Body, Retain: m.Retain, Properties: &paho.PublishProperties{}}
	if m.Persistent {
		p.QoS = 1
	}
	for _, h := range m.Headers {
		switch key, value := h[0], h[1]; key {
		case "content-type":
			p.Properties.ContentType = value
		case "correlation-id":
			p.Properties.CorrelationData = []byte(value)
		case "reply-to":
			p.Properties.ResponseTopic, err = spell(value, true)
		case "expires":
			p.Properties.MessageExpiry, err = secondsUntil(value)
		default:
			p.Properties.User.Add(key, value)
		}
		if err != nil {
			return nil, fmt.Errorf("header %s: %w", h[0], err)
		}
	}
	return p, nil
}

func secondsUntil(expires string) (*uint32, error) {
	at, err := strconv.ParseInt(expires, 10, 64)
	if err != nil || at < 0 {
		return nil, fmt.Errorf("%q is no time; give milliseconds since 1970", expires)
	} else if at == 0 {
		return nil, nil
	}
	return new(uint32(min(max((at-time.Now().UnixMilli()+999)/1000, 1), math.MaxUint32))), nil
}

func fromMQTT(p *paho.Publish) Message {
	m := Message{Destination: p.Topic, Body: p.Payload}
	for _, h := range []Header{
		{"content-type", p.Properties.ContentType}, {"correlation-id", string(p.Properties.CorrelationData)}, {"reply-to", p.Properties.ResponseTopic},
	} {
		if h[1] != "" {
			m.Headers = append(m.Headers, h)
		}
	}
	for _, property := range p.Properties.User {
		m.Headers = append(m.Headers, Header{property.Key, property.Value})
	}
	return m
}
