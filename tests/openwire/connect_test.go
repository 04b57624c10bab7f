package openwire_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/config"
	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const users = `
[[user]]
name = 'ann'
password = 'secret'
publish = ['/queue/a']
subscribe = ['/queue/a']
[[user]]
name = 'bob'
password = 'other'
`

var ann = gt.JMSLogin{User: "ann", Password: "secret"}

func TestVersionsFrom9AreSpoken(t *testing.T) {
	g := start(t)
	for version := int32(9); version <= 13; version++ {
		c := dial(t, g).Negotiate(version, 0).Connect(gt.JMSLogin{})
		c.Subscribe("topic://a", 1)
		c.Send("topic://a", "1", "2")
		c.Post(c.MessageAck(gt.AckStandard, 0, c.Expect("1")...))
		c.Expect("2")
	}
	old := dial(t, g)
	old.Offer(8, 0)
	contains(t, old.AwaitClose(), "version 8")
}

func TestAnotherProtocolIsClosedAtOnce(t *testing.T) {
	g := start(t)
	c := dial(t, g)
	c.Write([]byte("CONNECT\n"))
	c.AwaitClose()
	g.AwaitLog("does not speak OpenWire")
}

func TestSilentClientGetsKeepAlivesAndIsThenClosed(t *testing.T) {
	c := dial(t, start(t)).Negotiate(12, 90*time.Millisecond)
	c.Await(gt.KeepAliveInfo)
	contains(t, c.AwaitClose(), "maxInactivityDuration")
}

func TestKeepAliveThatAsksIsAnswered(t *testing.T) {
	c := start(t).OpenWire()
	c.Ask(gt.OpenWireCommand{Type: gt.KeepAliveInfo})
	c.Await(gt.KeepAliveInfo)
}

func TestPortIsSharedWithBridges(t *testing.T) {
	hub := start(t, "name = 'hub'")
	// Listeners with port 0 never share, so the gateway starts again on a named port.
	address := gt.UnassignedAddress(t)
	hub.Stop()
	hub.Config.Listen = []config.Listener{{Scheme: "bridge", Address: address}, {Scheme: "openwire", Address: address}}
	hub.Start()
	edge := gt.StartIn(t, t.TempDir(), listeners+"[[bridge]]\nname = 'up'\npeers = 'bridge://"+address+"'")
	c := hub.OpenWire()
	c.Subscribe(queue, 1)
	edge.OpenWire().Send(queue, "across")
	c.Expect("across")
}

func TestNothingWorksWithoutALogin(t *testing.T) {
	g := start(t, users)
	c := negotiate(t, g)
	c.Refused(c.Message(gt.Text(queue, "early")), jmsException, "not logged in")
	c.Refused(c.ConsumerInfo(c.Consumer(queue, 1)), jmsException, "not logged in")
	c.Refused(c.ConnectionInfo(gt.JMSLogin{User: "ann", Password: "wrong"}), security, "")
	// A second guess needs a new connection.
	c.Refused(c.ConnectionInfo(ann), security, "")
	c.Refused(c.Message(gt.Text(queue, "refused")), security, "")

	c = negotiate(t, g).Connect(ann)
	c.Send(queue, marker)
	c.Subscribe(queue, 1)
	c.Expect(marker)
}

func TestRefusalsHaveTheirClassAndLeaveTheConnection(t *testing.T) {
	c := negotiate(t, start(t, users)).Connect(ann)
	denied := gt.Text("queue://b", "denied")
	c.Refused(c.Message(denied), security, "/queue/b")
	c.Refused(c.ProducerInfo("queue://b", 0), security, "/queue/b")
	c.Refused(c.ConsumerInfo(c.Consumer("queue://a,b", 1)), security, "/queue/b")
	c.Post(c.Message(denied))
	equal(t, "the class for a send that asks for no response", c.Await(gt.ConnectionError).Class, security)

	s := c.Consumer(queue, 1)
	s.Selector = "a ="
	c.Refused(c.ConsumerInfo(s), "javax.jms.InvalidSelectorException", "selector")
	c.Refused(c.Message(gt.Text("", "nowhere")), invalidDestination, "missing")
	c.Refused(c.Message(gt.Text("queue://,", "nowhere")), invalidDestination, "missing")
	c.Refused(c.Message(gt.Text("topic://ActiveMQ.Advisory.TempQueue", "forged")), invalidDestination, "only a broker")
	c.Refused(c.Message(gt.JMSMessage{Type: gt.MapMessage, Destination: queue, Content: "\x00\x00\x00\x01"}), messageFormat, "body")
	c.Refused(c.Message(gt.JMSMessage{Type: gt.PlainMessage, Destination: queue, Properties: "\x00\x00\x00\x01"}), messageFormat, "properties")
	c.Refused(c.Message(gt.JMSMessage{Type: gt.BlobMessage, Destination: queue}), jmsException, "blob")
	c.Refused(c.DestinationInfo(queue, true), jmsException, "trestle delete")
	c.Refused(gt.OpenWireCommand{Type: 99}, jmsException, "type 99")
	c.Send(queue, marker)
}

func TestClientIDHasOneHolder(t *testing.T) {
	g := start(t)
	login := gt.JMSLogin{ClientID: "app"}
	first, second := negotiate(t, g).Connect(login), negotiate(t, g)
	second.Refused(second.ConnectionInfo(login), "javax.jms.InvalidClientIDException", "app")
	first.Logout()
	second.Connect(login)
}

func TestOnlyItsOwnUserReplacesAConnection(t *testing.T) {
	g := start(t, users)
	old, other, again := negotiate(t, g).Connect(ann), negotiate(t, g), negotiate(t, g)
	other.ID, again.ID = old.ID, old.ID
	other.Refused(other.ConnectionInfo(gt.JMSLogin{User: "bob", Password: "other"}), security, "another user")
	old.Quiet()
	again.Connect(ann)
	old.AwaitClose()
}

func TestIDsOfAnotherConnectionHaveNoEffect(t *testing.T) {
	g := start(t)
	owner, c := g.OpenWire(), g.OpenWire()
	owner.Send(queue, "held")
	s := owner.Subscribe(queue, 1)
	held := owner.Expect("held")

	m := gt.Text(queue, "foreign")
	m.ID = gt.JMSID{Connection: owner.ID, Session: 1, Producer: 1, Sequence: 9}
	c.Refused(c.Message(m), jmsException, "names connection")
	c.Refused(c.ConsumerInfo(s), jmsException, "names connection")
	c.Refused(s.RemoveInfo(-1), jmsException, "names connection")
	c.Request(c.MessageAck(gt.AckStandard, 0, held...))
	owner.Drop()
	drain(g, queue, "held")
}

func TestMalformedCommandEndsTheConnection(t *testing.T) {
	g := start(t)
	c := g.OpenWire()
	send := c.Message(gt.Text(queue, "cut"))
	send.Fields = send.Fields[:len(send.Fields)/2]
	c.Post(send)
	contains(t, c.AwaitClose(), "malformed")
	drain(g, queue)
}

func TestOversizedMessageIsRefusedAndSkipped(t *testing.T) {
	g := start(t, "[limits]", "max_message_size = '1KiB'", "max_header_size = '1KiB'")
	c := g.OpenWire()
	longest := strings.Repeat("x", 1024)
	c.Refused(c.Message(gt.Text(queue, longest+"x")), resourceAllocation, "max_message_size")
	c.Refused(c.Message(gt.Text(queue, strings.Repeat(longest, 1024))), resourceAllocation, "max_message_size")
	m := gt.Text(queue, "")
	m.CorrelationID = longest
	c.Refused(c.Message(m), resourceAllocation, "max_header_size")
	c.Send(queue, longest)
	drain(g, queue, longest)
}

func TestOversizedFrameBeforeTheLoginEndsTheConnection(t *testing.T) {
	g := start(t, "[limits]", "max_message_size = '1KiB'", "max_header_size = '1KiB'", "max_connect_size = '1MiB'")
	c := negotiate(t, g)
	c.Write(gt.Wire(int32(1 << 20)))
	contains(t, c.AwaitClose(), "max_connect_size")

	// This frame is short enough for a login, and too long for a message.
	c = negotiate(t, g)
	c.Write(c.Message(gt.Text(queue, strings.Repeat("x", 768<<10))).Encode(1, true)[:512<<10])
	contains(t, c.AwaitClose(), "max_message_size")
}

// The failover transport reads no response to what it replays, so only the program's ExceptionListener can hear of a refusal.
func TestRefusalOfReplayedStateIsAlsoAConnectionError(t *testing.T) {
	g := start(t, users)
	c := negotiate(t, g)
	c.Refused(c.ConnectionInfo(gt.JMSLogin{User: "ann", Password: "old", FaultTolerant: true, Reconnects: true}), security, "wrong")
	contains(t, c.Await(gt.ConnectionError).Text, "wrong")

	returning := ann
	returning.FaultTolerant, returning.Reconnects = true, true
	c = negotiate(t, g).Connect(returning)
	c.Refused(c.ConsumerInfo(c.Consumer("queue://b", 1)), security, "/queue/b")
	contains(t, c.Await(gt.ConnectionError).Text, "/queue/b")
}
