// Package stomp is the server's side of STOMP 1.0, 1.1 and 1.2, in ActiveMQ's dialect. It turns frames into calls of the
// core, and deliveries into MESSAGE frames. It owns the meaning of headers, the syntax of destinations, ack ids and heart-beats.
// Routing and delivery belong to the core, the wire format to package frame, and the socket to package transport.
//
// The package promises that:
//
//   - A RECEIPT leaves only once its frame and all before it are durable, because replies go through [core.Client.Reply].
//   - An ack id names one delivery. One that is repeated, or comes from an earlier connection, settles nothing.
//   - While a frame waits for room in a queue, the client's acknowledgements behind it are still handled.
//   - A fault gets an ERROR frame that names it, and ends only that connection.
//
// A message comes in by connection.Handle and connection.send, and leaves by subscription.Offer.
package stomp

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
	"github.com/trestle-mq/trestle/protocols/transport"
)

const (
	// maxKeptBytes bounds each of the buffers that a connection keeps between batches.
	maxKeptBytes = 4 << 10
	// maxErrorHeader bounds the message header of an ERROR frame, because some clients fail on a long line.
	maxErrorHeader = 400
)

// A Server holds the settings that all STOMP connections share.
type Server struct {
	Broker  *core.Broker
	Log     zerolog.Logger
	Product string // begins the server header of CONNECTED
	// Limits may be replaced at any time.
	Limits atomic.Pointer[Limits]
}

// Limits are described in docs/configuration.md.
type Limits struct {
	frame.Limits
	MaxConnectSize int
	ConnectTimeout time.Duration
}

// A connection is one client. Its methods of core.Connection may be called from any goroutine, and so may
// those that encode a delivery for a subscription. The rest belongs to the reader of its transport.Conn.
type connection struct {
	speller
	server    *Server
	conn      *transport.Conn
	client    *core.Client
	parser    frame.Parser
	clientID  string
	connected bool // says that CONNECT has been accepted

	// These are for the frames behind one that waits. See lookAhead.
	disconnectAhead bool // says that a DISCONNECT is among them
	lookedAhead     int  // is how many bytes of the unconsumed input lookAhead has been through

	beats *heartBeats // is nil unless the client wants heart-beats

	// Subscriptions are found by the client's id for them, and by the serial that begins their ack ids.
	byID     map[string]*subscription
	bySerial map[uint64]*subscription
	holders  *queue.SharedIndex // gives the serial for a message id; it is nil until findMessage needs it
	senders  transport.Senders

	transactions map[string]*core.Transaction

	message       message.Message // is the one that a SEND is publishing
	scratch       []byte          // is where receipts are encoded
	failedReceipt []byte          // is the receipt header of the frame that has failed, for the ERROR frame
}

// Serve speaks STOMP on conn until that ends, and closes it. It may return sooner, as Conn.Run does.
func (s *Server) Serve(conn *transport.Conn) {
	c := &connection{server: s, conn: conn}
	c.client = s.Broker.Connect(c)
	conn.SetFraming(transport.Framing{Split: frame.Split, Text: true})
	conn.AwaitLogin(s.Limits.Load().ConnectTimeout, noConnectWithin)
	conn.Run(c, c.close)
}

func noConnectWithin(timeout time.Duration) error {
	return limit.ConnectTimeout.Errorf("no CONNECT frame came within %s; send it sooner, or raise limits.connect_timeout", timeout)
}

// Handle implements transport.Handler.
func (c *connection) Handle(input []byte) (consumed int, err error) {
	limits := c.server.Limits.Load()
	c.parser.Limits = limits.Limits
	for {
		f, n, err := c.parser.Parse(input[consumed:])
		if !c.connected && err == nil {
			size := n
			if f == nil {
				size = len(input) - consumed - n // This much of the frame has come so far.
			}
			if size > limits.MaxConnectSize {
				return consumed, limit.ConnectSize.Errorf("the first frame has more than %d bytes; shorten it, or raise limits.max_connect_size", limits.MaxConnectSize)
			}
		}
		if f != nil && err == nil {
			err = c.handleFrame(f)
			if err != nil && errors.Is(err, limit.ErrWait) {
				return consumed, c.wait(input[consumed:])
			}
		}
		consumed += n
		c.lookedAhead = max(c.lookedAhead-n, 0)
		if f != nil && err != nil {
			c.failedReceipt = f.Get("receipt")
		}
		if f == nil || err != nil {
			return consumed, err
		}
	}
}

// wait is called when the first frame of input has to wait. It returns transport.ErrRetry.
func (c *connection) wait(input []byte) error {
	c.lookAhead(input)
	if c.conn.HasHungUp() && !c.disconnectAhead {
		c.client.Hangup()
	}
	return transport.ErrRetry
}

// EndBatch implements transport.Handler.
func (c *connection) EndBatch() error {
	c.parser.Release()
	c.message.Body = nil
	if cap(c.message.Headers) > maxKeptBytes || cap(c.scratch) > maxKeptBytes {
		c.message.Headers, c.scratch = nil, nil
	}
	return c.client.Flush()
}

// handleFrame acts on one frame. If it returns limit.ErrWait, it is called again with the same frame.
func (c *connection) handleFrame(f *frame.Frame) (err error) {
	command := message.View(f.Command)
	if !c.connected {
		if command != "CONNECT" && command != "STOMP" {
			return fmt.Errorf("the first frame is %q; it must be CONNECT", command)
		}
		return c.connect(f)
	}
	switch command {
	case "SEND":
		err = c.send(f)
	case "ACK", "NACK":
		if c.lookedAhead > 0 && mayOvertake(f) {
			// lookAhead has settled it, so it is only checked. A second time, it could settle another copy of the message.
			_, _, err = c.findDelivery(f)
		} else {
			err = c.acknowledge(f)
		}
	case "SUBSCRIBE":
		return c.subscribe(f)
	case "UNSUBSCRIBE":
		err = c.unsubscribe(f)
	case "BEGIN", "COMMIT", "ABORT":
		err = c.handleTransaction(f)
	case "DISCONNECT":
		c.closeClient()
		c.client.Barrier()
		c.sendReceipt(f)
		return transport.ErrDone
	case "CONNECT", "STOMP":
		err = errors.New("this connection has sent CONNECT already; open another connection to connect again")
	default:
		err = fmt.Errorf("unknown command %q; send SEND, SUBSCRIBE, UNSUBSCRIBE, ACK, NACK, BEGIN, COMMIT, ABORT or DISCONNECT", command)
	}
	if err == nil {
		c.sendReceipt(f)
	}
	return err
}

// sendReceipt answers a frame that asks for a receipt, once all that the frame did is durable.
func (c *connection) sendReceipt(f *frame.Frame) {
	if id := f.Get("receipt"); id != nil {
		c.scratch = append(c.scratch[:0], "RECEIPT\nreceipt-id:"...)
		c.scratch = frame.AppendEscaped(c.scratch, c.version, id)
		c.scratch = append(c.scratch, "\n\n\x00"...)
		c.client.Reply(c.scratch)
	}
}

// close ends the connection. The receipts that are due leave first, and then any ERROR frame.
func (c *connection) close(reason error) {
	c.client.Lost(reason, nil) // After a DISCONNECT the client is closed already, and this does nothing.
	c.closeClient()
	if err := c.client.Sync(); err != nil {
		reason = core.ErrStopped
	}
	c.beats.stop()
	if !transport.IsOrderly(reason) {
		if errors.Is(reason, transport.ErrIdle) {
			reason = errors.New("no heart-beat or frame came in time; send beats as agreed in CONNECT, or offer heart-beat:0,0")
		}
		c.server.Broker.Refusals.Note(reason)
		c.conn.Reply(c.errorFrame(reason))
		if !errors.Is(reason, core.ErrStopped) {
			c.server.Log.Warn().Stringer("client", c).Err(reason).Msg("closed a connection")
		}
	}
	c.conn.Close()
}

// closeClient ends all that the connection has in the core. No MESSAGE is sent after it.
func (c *connection) closeClient() {
	for _, s := range c.byID {
		s.closed.Store(true)
	}
	c.client.Close()
}

// errorFrame encodes an ERROR frame. Its header has the start of the reason, and its body has all of it.
func (c *connection) errorFrame(reason error) []byte {
	text := reason.Error()
	version := c.version
	if !c.connected {
		version = frame.V10 // A client learns the version from CONNECTED, so until then it unescapes nothing.
	}
	out := []byte("ERROR\n")
	if errors.Is(reason, errNoCommonVersion) {
		out = append(out, "version:1.0,1.1,1.2\n"...)
	}
	out = frame.AppendHeader(out, version, "message", strings.ToValidUTF8(text[:min(len(text), maxErrorHeader)], ""))
	if c.failedReceipt != nil {
		out = frame.AppendHeader(out, version, "receipt-id", c.failedReceipt)
	}
	return fmt.Appendf(out, "content-type:text/plain\ncontent-length:%d\n\n%s\x00", len(text), text)
}

// Reply implements core.Connection.
func (c *connection) Reply(b []byte) { c.conn.Reply(b) }

// Flush implements core.Connection.
func (c *connection) Flush() { c.conn.Flush() }

// FlushLater implements queue.FlushDeferrer.
func (c *connection) FlushLater(f transport.Flusher) bool { return c.conn.FlushLater(f) }

// Wake implements core.Connection.
func (c *connection) Wake() { c.conn.Wake() }

// Evict implements core.Connection.
func (c *connection) Evict(reason error) { c.conn.Interrupt(reason) }

// String implements core.Connection.
func (c *connection) String() string { return "stomp " + c.conn.RemoteAddr().String() }
