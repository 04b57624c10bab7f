//go:build torture && linux

package load

import (
	"strings"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/history"
)

const (
	openWireVersion = 12
	jmsPrefetch     = 100
	// The content of a text message begins with its length, in so many bytes.
	textLengthSize = 4
)

// jmsName turns /queue/jobs into queue://jobs, so that JMS and STOMP clients can share their targets.
func jmsName(destination string) string {
	return strings.Replace(strings.TrimPrefix(destination, "/"), "/", "://", 1)
}

func jmsBody(m gatewaytest.JMSMessage) string {
	if m.Type == gatewaytest.TextMessage && len(m.Content) >= textLengthSize {
		return m.Content[textLengthSize:]
	}
	return m.Content
}

// openWire returns a client that has yet to log in.
func (a *attempt) openWire() *gatewaytest.OpenWire {
	return gatewaytest.NewOpenWire(a, a.dial("openwire")).Negotiate(openWireVersion, 0)
}

// JMSSender adds a producer that sends synchronously, as over the failover transport. After a fault it
// resumes its connection and sends the unconfirmed message again, which the gateway must store only once.
func (l *Load) JMSSender(site Site, name string, to Target) {
	login := gatewaytest.JMSLogin{FaultTolerant: true}
	id := gatewaytest.JMSID{Connection: "ID:" + name + ":1", Session: 1, Producer: 1}
	var unconfirmed *gatewaytest.JMSMessage
	var unit history.Unit
	l.add(&l.producers, name, site, func(a *attempt) {
		c := a.openWire()
		c.ID = id.Connection
		c.Connect(login)
		login.Reconnects = true
		for count := a.nextBurst(); count > 0; count = a.nextBurst() {
			for range count {
				if unconfirmed == nil {
					text, copies := a.compose(to, a.anyPadding())
					unconfirmed = new(gatewaytest.Text(jmsName(to.Destination), text))
					id.Sequence++
					unconfirmed.ID = id
					unit = l.History.Send(copies...)
				}
				c.Request(c.Message(*unconfirmed))
				l.History.Confirm(unit)
				unconfirmed = nil
				a.steps.Add(1)
			}
		}
	})
}

// JMSTransactor adds a producer that spreads transactions over the targets, and rolls one in eight back.
func (l *Load) JMSTransactor(site Site, name string, targets ...Target) {
	l.add(&l.producers, name, site, func(a *attempt) {
		c := a.openWire().Connect(gatewaytest.JMSLogin{})
		var transaction int64
		for count := a.nextBurst(); count > 0; count = a.nextBurst() {
			transaction++
			commands := []gatewaytest.OpenWireCommand{c.TransactionInfo(gatewaytest.Begin, transaction)}
			var all []history.Copy
			for range count {
				to := targets[a.random.IntN(len(targets))]
				text, copies := a.compose(to, a.anyPadding())
				m := gatewaytest.Text(jmsName(to.Destination), text)
				m.Transaction = transaction
				commands = append(commands, c.Message(m))
				all = append(all, copies...)
			}
			unit := l.History.Send(all...)
			for _, command := range commands {
				c.Post(command)
			}
			if a.random.IntN(8) == 0 {
				l.History.Refuse(unit)
				c.Post(c.TransactionInfo(gatewaytest.Rollback, transaction))
				continue
			}
			c.Request(c.TransactionInfo(gatewaytest.Commit, transaction))
			l.History.Confirm(unit)
			a.steps.Add(1)
		}
	})
}

// JMSWorker adds the only consumer of a queue, and returns that as its queue's name.
// It has no transactions, so nothing confirms its acknowledgements.
func (l *Load) JMSWorker(site Site, destination string) (queue string) {
	l.add(&l.consumers, destination, site, func(a *attempt) {
		c := a.subscribeJMS(destination, "")
		for connection := l.History.Connect(); ; a.steps.Add(1) {
			dispatch := c.Await(gatewaytest.MessageDispatch)
			message, whole := a.identify(destination, jmsBody(dispatch.Message))
			if whole {
				l.History.Deliver(message, connection)
				l.History.Acknowledge(message)
			}
			c.Post(c.MessageAck(gatewaytest.AckStandard, 0, dispatch))
		}
	})
	return destination
}

// JMSTransactedWorker adds the only consumer of a queue, or of a topic's durable subscription if that has a name, and
// returns its queue's name. The response to each commit confirms the acknowledgements in it.
func (l *Load) JMSTransactedWorker(site Site, destination, subscription string) (queue string) {
	queue = strings.TrimSpace(destination + " " + subscription)
	l.add(&l.consumers, queue, site, func(a *attempt) {
		c := a.subscribeJMS(destination, subscription)
		connection := l.History.Connect()
		for transaction := int64(1); ; transaction++ {
			dispatches := awaitDispatches(c)
			var messages []history.Copy
			for _, dispatch := range dispatches {
				message, whole := a.identify(queue, jmsBody(dispatch.Message))
				if whole {
					l.History.Deliver(message, connection)
					messages = append(messages, message)
				}
			}
			c.Post(c.TransactionInfo(gatewaytest.Begin, transaction))
			c.Post(c.MessageAck(gatewaytest.AckStandard, transaction, dispatches...))
			for _, message := range messages {
				l.History.Acknowledge(message)
			}
			c.Request(c.TransactionInfo(gatewaytest.Commit, transaction))
			for _, message := range messages {
				l.History.ConfirmAcknowledgement(message)
			}
			a.steps.Add(1)
		}
	})
	return queue
}

// JMSMover adds a consumer that acknowledges messages and sends them on, in one transaction.
// It rolls one in eight back, and then takes the same messages from its own buffer, as the Java client does.
func (l *Load) JMSMover(site Site, from, to string) {
	l.add(&l.consumers, from, site, func(a *attempt) {
		c := a.subscribeJMS(from, "")
		dispatches := awaitDispatches(c)
		for transaction := int64(1); ; transaction++ {
			c.Post(c.TransactionInfo(gatewaytest.Begin, transaction))
			for _, dispatch := range dispatches {
				m := gatewaytest.Text(jmsName(to), jmsBody(dispatch.Message))
				m.Transaction = transaction
				c.Post(c.Message(m))
			}
			c.Post(c.MessageAck(gatewaytest.AckStandard, transaction, dispatches...))
			if a.random.IntN(8) == 0 {
				c.Post(c.TransactionInfo(gatewaytest.Rollback, transaction))
				continue
			}
			c.Request(c.TransactionInfo(gatewaytest.Commit, transaction))
			a.steps.Add(1)
			dispatches = awaitDispatches(c)
		}
	})
}

// subscribeJMS has a client id, so that it is refused for as long as the gateway believes in the last connection.
func (a *attempt) subscribeJMS(destination, subscription string) *gatewaytest.OpenWire {
	c := a.openWire().Connect(gatewaytest.JMSLogin{ClientID: a.name})
	consumer := c.Consumer(jmsName(destination), jmsPrefetch)
	consumer.Durable = subscription
	c.Request(c.ConsumerInfo(consumer))
	a.subscribed.Store(true)
	return c
}

// awaitDispatches returns one dispatch or more. It takes all that came during the last commit, so that a consumer keeps up with a slow disk.
func awaitDispatches(c *gatewaytest.OpenWire) (dispatches []gatewaytest.OpenWireFrame) {
	for range max(1, c.Unread()) {
		dispatches = append(dispatches, c.Await(gatewaytest.MessageDispatch))
	}
	return dispatches
}
