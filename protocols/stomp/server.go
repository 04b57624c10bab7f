// Package stomp translates between STOMP 1.0, 1.1 and 1.2, in ActiveMQ's dialect, and the core.
// It decides nothing about delivery. Any fault gets an ERROR frame that names it, and ends that connection.
package stomp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// A Server is the settings that all STOMP connections share.
type Server struct {
	Broker  *core.Broker
	Log     zerolog.Logger
	Product string // for the server header
	// Limits may be replaced at any time.
	Limits atomic.Pointer[Limits]
}

// Limits are described in docs/configuration.md.
type Limits struct {
	frame.Limits
	MaxConnectSize int
	ConnectTimeout time.Duration
}

// A connection is one client. Only its reader touches it, but for the methods of core.Connection and queue.Sink.
type connection struct {
	server    *Server
	conn      *transport.Conn
	client    *core.Client
	parser    frame.Parser
	version   frame.Version
	connected bool
	clientID  string

	connectTimer *time.Timer
	beats        *heartBeats

	byID     map[string]*subscription
	bySerial map[uint64]*subscription
	waiters  waiters

	transactions map[string]*core.Transaction
	tempPath     atomic.Pointer[string] // begins the Path of each of its temporary destinations
	lookedAhead  int                    // bytes of the unconsumed input whose ACKs and NACKs have been handled
	goodbyeAhead bool                   // a DISCONNECT is among those

	message   message.Message // the one being sent
	scratch   []byte
	receiptID []byte // of the frame that failed
}

// Serve speaks STOMP on conn until that ends, and closes it. It may return sooner, as Conn.Run does.
func (s *Server) Serve(conn *transport.Conn) {
	c := &connection{server: s, conn: conn}
	timeout := s.Limits.Load().ConnectTimeout
	c.client = s.Broker.Connect(c)
	conn.SetFraming(transport.Framing{Split: frame.Split, Text: true})
	c.connectTimer = time.AfterFunc(timeout, func() {
		conn.Interrupt(limit.ConnectTimeout.Errorf("no CONNECT frame within limits.connect_timeout (%s)", timeout))
	})
	conn.Run(c, c.close)
}

// Handle implements transport.Handler.
func (c *connection) Handle(input []byte) (consumed int, err error) {
	limits := c.server.Limits.Load()
	c.parser.Limits = limits.Limits
	for {
		f, n, err := c.parser.Parse(input[consumed:])
		if size := len(input) - consumed - n; !c.connected && err == nil && (f != nil && n > limits.MaxConnectSize || f == nil && size > limits.MaxConnectSize) {
			return consumed, limit.ConnectSize.Errorf("the first frame has more than %d bytes; shorten it, or raise limits.max_connect_size", limits.MaxConnectSize)
		}
		if f != nil && err == nil {
			if err = c.handle(f); err != nil && errors.Is(err, limit.ErrWait) {
				c.acknowledgeAhead(input[consumed:])
				if c.conn.HasHungUp() && !c.goodbyeAhead {
					c.client.Hangup()
				}
				return consumed, transport.ErrRetry
			}
		}
		consumed, c.lookedAhead = consumed+n, max(c.lookedAhead-n, 0)
		if f != nil && err != nil {
			c.receiptID = f.Get("receipt")
		}
		if f == nil || err != nil {
			return consumed, err
		}
	}
}

// EndBatch implements transport.Handler.
func (c *connection) EndBatch() error {
	c.parser.Release()
	c.message.Body = nil
	if cap(c.message.Headers) > 4096 || cap(c.scratch) > 4096 {
		c.message.Headers, c.scratch = nil, nil
	}
	return c.client.Flush()
}

func (c *connection) handle(f *frame.Frame) (err error) {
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
			_, _, err = c.findDelivery(f) // a second time, it could settle another copy of the message
		} else {
			err = c.acknowledge(f)
		}
	case "SUBSCRIBE":
		return c.subscribe(f)
	case "UNSUBSCRIBE":
		err = c.unsubscribe(f)
	case "BEGIN", "COMMIT", "ABORT":
		err = c.transact(f)
	case "DISCONNECT":
		c.leave()
		c.client.Barrier()
		c.receipt(f)
		return transport.ErrDone
	case "CONNECT", "STOMP":
		err = errors.New("this connection has sent CONNECT already")
	default:
		err = fmt.Errorf("unknown command %q", command)
	}
	if err == nil {
		c.receipt(f)
	}
	return err
}

// receipt answers a frame that asks for it, once all that the frame did is durable.
func (c *connection) receipt(f *frame.Frame) {
	if id := f.Get("receipt"); id != nil {
		c.scratch = append(frame.AppendEscaped(append(c.scratch[:0], "RECEIPT\nreceipt-id:"...), c.version, id), "\n\n\x00"...)
		c.client.Reply(c.scratch)
	}
}

// close lets the receipts that are due leave, then says what went wrong.
func (c *connection) close(reason error) {
	c.connectTimer.Stop()
	c.client.Lost(reason, nil) // after a DISCONNECT the client is closed already, and this does nothing
	c.leave()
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
	// Some clients fail on a long header line, so only the body has all of a long text.
	out = frame.AppendHeader(out, version, "message", strings.ToValidUTF8(text[:min(len(text), 400)], ""))
	if c.receiptID != nil {
		out = frame.AppendHeader(out, version, "receipt-id", c.receiptID)
	}
	out = strconv.AppendInt(append(out, "content-type:text/plain\ncontent-length:"...), int64(len(text)), 10)
	return append(append(append(out, "\n\n"...), text...), 0)
}

// Reply implements core.Connection.
func (c *connection) Reply(b []byte) { c.conn.Reply(b) }

// Flush implements core.Connection.
func (c *connection) Flush() { c.conn.Flush() }

// Wake implements core.Connection.
func (c *connection) Wake() { c.conn.Wake() }

// Evict implements core.Connection.
func (c *connection) Evict(reason error) { c.conn.Interrupt(reason) }

func (c *connection) String() string { return "stomp " + c.conn.RemoteAddr().String() }
