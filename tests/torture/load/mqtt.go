//go:build torture && linux

package load

import (
	"fmt"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/history"
)

type packet = gatewaytest.Packet

// A flight is an unfinished publish. Its packet is what to send next: the PUBLISH, and then a PUBREL.
type flight struct {
	packet
	unit history.Unit
}

// Publisher adds an MQTT producer. At QoS 1 it speaks MQTT 5, and leaves in doubt what a fault cuts short.
// At QoS 2 it speaks 3.1.1, and sends that again in its persistent session.
func (l *Load) Publisher(site Site, name string, qos byte, to Target) {
	var flights []flight
	l.add(&l.producers, name, site, func(a *attempt) {
		version := gatewaytest.MQTT311
		if qos == 1 {
			version, flights = gatewaytest.MQTT5, nil
		}
		c := a.mqtt(version, gatewaytest.Hello{ID: name, Resume: qos == 2})
		for a.land(c, &flights); ; a.steps.Add(1) {
			count := a.nextBurst()
			if count == 0 {
				return
			}
			// Each burst has the same packet ids, so one that the gateway wrongly remembers swallows a message.
			for id := range uint16(count) {
				text, copies := a.compose(to, a.anyPadding())
				publish := packet{Type: gatewaytest.Publish, ID: id + 1, QoS: qos, Topic: to.Destination, Payload: text}
				flights = append(flights, flight{publish, l.History.Send(copies...)})
			}
			a.land(c, &flights)
		}
	})
}

// land sends the flights, and removes each when its handshake is done.
func (a *attempt) land(c *gatewaytest.MQTT, flights *[]flight) {
	var packets []packet
	for i, f := range *flights {
		packets, (*flights)[i].Dup = append(packets, f.packet), true
	}
	for c.Post(packets...); len(*flights) > 0; {
		answer := c.Next()
		i := slices.IndexFunc(*flights, func(f flight) bool { return f.ID == answer.ID })
		if i < 0 {
			a.Fatalf("got %s, which answers nothing", answer)
		}
		f := &(*flights)[i]
		switch {
		case answer.Type == gatewaytest.Pubrec:
			a.load.History.Confirm(f.unit)
			f.packet = packet{Type: gatewaytest.Pubrel, ID: f.ID}
			c.Post(f.packet)
			continue
		case answer.Type == gatewaytest.Puback && answer.Reason >= 0x80:
			a.load.History.Refuse(f.unit)
		case answer.Type == gatewaytest.Puback:
			a.load.History.Confirm(f.unit)
		}
		*flights = slices.Delete(*flights, i, i+1)
	}
}

// Session adds an MQTT client that subscribes once, in a persistent session, and returns its name as its queue's.
func (l *Load) Session(site Site, name string, version gatewaytest.MQTTVersion, qos byte, filter string) (queue string) {
	l.History.Declare(name, history.Terms{Once: qos == 2})
	hello := gatewaytest.Hello{ID: name, Resume: true, Properties: gatewaytest.Properties{gatewaytest.SessionExpiry.Number(3600)}}
	unreleased := map[uint16]history.Copy{}
	l.add(&l.consumers, name, site, func(a *attempt) {
		c := a.mqtt(version, hello)
		if !a.subscribed.Load() {
			c.Subscribe(filter, qos)
			a.subscribed.Store(true)
		} else if !c.Connack.SessionPresent {
			a.Errorf("the session of %s is gone", name)
		}
		a.receive(c, unreleased)
	})
	return name
}

// Listener adds an MQTT client with a clean session, and returns its name as its queue's.
// It has a small window and stalls now and then, so that its backlog spills to the disk.
func (l *Load) Listener(site Site, name, filter string) (queue string) {
	const stall = 400 * time.Millisecond
	l.History.Declare(name, history.Terms{Live: true})
	hello := gatewaytest.Hello{ID: name, Properties: gatewaytest.Properties{gatewaytest.ReceiveMaximum.Number(32)}}
	l.add(&l.consumers, name, site, func(a *attempt) {
		c := a.mqtt(gatewaytest.MQTT5, hello).Subscribe(filter, 1)
		a.subscribed.Store(true)
		for connection := l.History.Connect(); ; a.steps.Add(1) {
			p := c.Message()
			if message, whole := a.identify(name, p.Payload); whole {
				l.History.Deliver(message, connection)
				l.History.Acknowledge(message)
			}
			if a.steps.Load()%200 == 50 {
				a.pause(stall)
			}
			c.Post(packet{Type: gatewaytest.Puback, ID: p.ID})
		}
	})
	return name
}

// receive is the receiver of the specification: a QoS 2 message whose packet id awaits its PUBREL is not delivered again.
func (a *attempt) receive(c *gatewaytest.MQTT, unreleased map[uint16]history.Copy) {
	record := &a.load.History
	for connection := record.Connect(); ; a.steps.Add(1) {
		p := c.Next()
		earlier, known := unreleased[p.ID]
		switch {
		case p.Type == gatewaytest.Pubrel:
			if known {
				record.ConfirmAcknowledgement(earlier)
			}
			delete(unreleased, p.ID)
			c.Post(packet{Type: gatewaytest.Pubcomp, ID: p.ID})
		case p.Type != gatewaytest.Publish:
			a.Fatalf("got %s", p)
		case p.QoS == 2 && known:
			c.Post(packet{Type: gatewaytest.Pubrec, ID: p.ID})
		default:
			message, whole := a.identify(a.name, p.Payload)
			if whole {
				record.Deliver(message, connection)
				record.Acknowledge(message)
			}
			answer := packet{Type: gatewaytest.Puback, ID: p.ID}
			if p.QoS == 2 {
				answer.Type, unreleased[p.ID] = gatewaytest.Pubrec, message
			}
			c.Post(answer)
		}
	}
}

// Retainer adds a client that keeps replacing the retained values of a few topics, and reads them back on each new connection.
func (l *Load) Retainer(site Site, name string) {
	var topics []string
	for i := range 4 {
		topics = append(topics, fmt.Sprint(name, "/", i))
		l.History.Declare(topics[i], history.Terms{Retained: true})
	}
	filled := 0 // topics that have a confirmed value
	l.add(&l.producers, name, site, func(a *attempt) {
		c := a.mqtt(gatewaytest.MQTT311, gatewaytest.Hello{ID: name})
		for _, topic := range topics[:filled] {
			if value, whole := a.identify(topic, c.Subscribe(topic, 0).Message().Payload); whole {
				l.History.Read(value)
			}
			c.Unsubscribe(topic)
		}
		for i := filled; a.nextBurst() > 0; i++ {
			topic := topics[i%len(topics)]
			text, copies := a.compose(To(topic, topic), a.anyPadding())
			unit := l.History.Send(copies...)
			c.Retain(topic, text, 1)
			l.History.Confirm(unit)
			filled = min(filled+1, len(topics))
			if filled == len(topics) {
				a.steps.Add(1)
			}
		}
	})
}
