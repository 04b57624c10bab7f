package openwire_test

import (
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// A tightQueue holds two messages of ballast, and only room ends a wait for it.
const tightQueue = "limits.full_queue_timeout = '1h'\n[[policy]]\nmatch = '/queue/a'\nmax_bytes = '150KiB'"

var ballast = strings.Repeat("x", 64<<10)

func inTransaction(number int64, m gt.JMSMessage) gt.JMSMessage {
	m.Transaction = number
	return m
}

func TestTransactionSendsAndAcknowledgesAtItsCommit(t *testing.T) {
	for name, tc := range map[string]struct {
		end     gt.TransactionStep
		in, out []string
	}{
		"commit":   {gt.Commit, nil, []string{"out"}},
		"rollback": {gt.Rollback, []string{"in"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t)
			c := g.OpenWire()
			c.Send(queue, "in")
			c.Subscribe(queue, 10)
			c.Post(c.TransactionInfo(gt.Begin, 1))
			c.Post(c.MessageAck(gt.AckStandard, 1, c.Expect("in")...))
			c.Request(c.Message(inTransaction(1, gt.Text("queue://b", "out"))))
			drain(g, "queue://b")
			c.Request(c.TransactionInfo(tc.end, 1))
			g.Crash()
			drain(g, queue, tc.in...)
			drain(g, "queue://b", tc.out...)
		})
	}
}

func TestCommitThatWouldNotBeWholeRollsBack(t *testing.T) {
	g := start(t)
	c := g.OpenWire()
	c.Post(c.TransactionInfo(gt.Begin, 1))
	c.Post(c.Message(inTransaction(1, gt.Text(queue, "good"))))
	c.Post(c.Message(inTransaction(1, gt.Text("", "bad"))))
	c.Refused(c.TransactionInfo(gt.Commit, 1), rolledBack, "destination is missing")
	c.Refused(c.TransactionInfo(gt.Commit, 2), rolledBack, "does not know")
	drain(g, queue)
}

func TestXAIsRefused(t *testing.T) {
	c := start(t).OpenWire()
	const xaTransaction = gt.OpenWireType(112)
	begin := gt.OpenWireCommand{Type: gt.TransactionInfo, Fields: gt.Wire(nil, true, xaTransaction, int32(1), nil, nil, gt.Begin)}
	c.Refused(begin, "javax.transaction.xa.XAException", "XA transactions are not supported")
	c.Quiet()
}

func TestProducerGetsItsWindowBackOnceAMessageHasRoom(t *testing.T) {
	g := start(t, tightQueue)
	c := g.OpenWire()
	c.Request(c.ProducerInfo(queue, 1<<20))
	m := gt.Text(queue, ballast)
	for range 2 {
		c.Post(c.Message(m))
		equal(t, "the size", c.Await(gt.ProducerAck).Size, int32(1024+len(m.Content)))
	}
	c.Post(c.Message(m))
	c.Quiet()
	g.Operate("purge", map[string]any{"queue": "/queue/a"})
	c.Await(gt.ProducerAck)

	c.Post(c.Message(gt.Text("", "refused")))
	c.Await(gt.ConnectionError)
	c.Await(gt.ProducerAck)
}

func TestSessionAtAFullQueueStallsNoOther(t *testing.T) {
	g := start(t, tightQueue)
	c := g.OpenWire()
	c.Send(queue, ballast, ballast)
	waiting, behind := c.Ask(c.Message(gt.Text(queue, ballast))), c.Ask(c.Message(gt.Text("queue://b", "behind")))

	other := gt.Text("queue://b", "other session")
	other.ID = gt.JMSID{Connection: c.ID, Session: 2, Producer: 1, Sequence: 1}
	c.Request(c.Message(other))
	s := c.Consumer(queue, 2)
	s.Session = 2
	c.Request(c.ConsumerInfo(s))
	c.Post(c.MessageAck(gt.AckStandard, 0, c.Expect(ballast, ballast)...))
	c.AwaitResponse(waiting)
	c.AwaitResponse(behind)
	drain(g, "queue://b", "other session", "behind")
}

func TestResendIsStoredOnceAcrossACrash(t *testing.T) {
	g := start(t)
	c := negotiate(t, g).Connect(gt.JMSLogin{FaultTolerant: true})
	numbered := func(sequence int64, text string) gt.OpenWireCommand {
		m := gt.Text(queue, text)
		m.ID = gt.JMSID{Connection: c.ID, Session: 1, Producer: 1, Sequence: sequence}
		return c.Message(m)
	}
	c.Request(numbered(1, "1"))
	c.Request(numbered(2, "2"))
	g.Crash()
	again := negotiate(t, g)
	again.ID = c.ID
	again.Connect(gt.JMSLogin{FaultTolerant: true, Reconnects: true})
	again.Request(numbered(2, "2"))
	again.Request(numbered(3, "3"))
	drain(g, queue, "1", "2", "3")
}

func TestRefusalLeavesEarlierMessagesRecognised(t *testing.T) {
	g := start(t)
	c := negotiate(t, g).Connect(gt.JMSLogin{FaultTolerant: true})
	numbered := func(sequence int64, destination, text string) gt.OpenWireCommand {
		m := gt.Text(destination, text)
		m.ID = gt.JMSID{Connection: c.ID, Session: 1, Producer: 1, Sequence: sequence}
		return c.Message(m)
	}
	c.Request(numbered(1, queue, "1"))
	c.Refused(numbered(2, "topic://a.*", "2"), "javax.jms.InvalidDestinationException", "wildcard")
	c.Request(numbered(3, queue, "3"))
	g.Crash()
	again := negotiate(t, g)
	again.ID = c.ID
	again.Connect(gt.JMSLogin{FaultTolerant: true, Reconnects: true})
	for i, text := range []string{"1", "2", "3"} {
		again.Request(numbered(int64(i+1), queue, text))
	}
	drain(g, queue, "1", "3", "2")
}
