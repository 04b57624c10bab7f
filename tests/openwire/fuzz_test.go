package openwire_test

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// FuzzConnection feeds three commands to a connection that has a consumer and a transaction.
// The gateway must not panic, must end the connection when the client does, and must serve the next one.
func FuzzConnection(f *testing.F) {
	const id = "ID:fuzz:1"
	g := gt.StartIn(f, f.TempDir(), listeners+"limits.full_queue_timeout = '1ms'")
	address := g.Addr("openwire")
	c := &gt.OpenWire{ID: id, Version: 12}
	s := c.Consumer("topic://a", 1)
	m := gt.JMSMessage{Type: gt.MapMessage, Destination: "topic://a,queue://b", ReplyTo: queue, Content: typedMap(), Properties: typedMap()}
	delivered := gt.OpenWireFrame{Consumer: s, Message: gt.JMSMessage{ID: gt.JMSID{Connection: id, Session: 1, Producer: 1, Sequence: 1}}}
	temporary := "temp-queue://" + id + ":1"
	for _, seed := range [][3]gt.OpenWireCommand{
		{c.ProducerInfo(queue, 1), c.Message(m), c.MessageAck(gt.AckPoison, 0, delivered)},
		{c.Message(inTransaction(1, m)), c.MessageAck(gt.AckStandard, 1, delivered), c.TransactionInfo(gt.Commit, 1)},
		{c.DestinationInfo(temporary, false), c.ConsumerInfo(c.Consumer(temporary, 0)), c.DestinationInfo(temporary, true)},
		{s.MessagePull(1), s.RemoveInfo(-1), c.ConnectionInfo(gt.JMSLogin{ClientID: "app", FaultTolerant: true})},
	} {
		f.Add(gt.Wire(seed[0].Type, seed[0].Fields), gt.Wire(seed[1].Type, seed[1].Fields), gt.Wire(seed[2].Type, seed[2].Fields))
	}
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		c := gt.DialOpenWire(t, address).Negotiate(12, 0)
		c.ID = id
		c.Connect(gt.JMSLogin{})
		c.Request(c.ConsumerInfo(s))
		c.Post(c.TransactionInfo(gt.Begin, 1))
		own := gt.Text("topic://a", "delivered")
		own.ID = delivered.Message.ID
		wire := c.Message(own).Encode(0, false)
		for i, command := range [][]byte{first, second, third} {
			if len(command) > 0 {
				wire = append(wire, gt.OpenWireCommand{Type: gt.OpenWireType(command[0]), Fields: command[1:]}.Encode(int32(i), i != 1)...)
			}
		}
		// The gateway may close the connection first, so these may fail.
		_ = c.Conn.SetDeadline(time.Now().Add(gt.Timeout))
		_, _ = c.Conn.Write(wire)
		_ = c.Conn.(*net.TCPConn).CloseWrite()
		if _, err := io.Copy(io.Discard, c.Conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the gateway did not close the connection")
		}
	})
}
