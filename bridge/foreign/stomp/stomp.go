// Package stomp is the driver of a bridge to a broker that speaks STOMP 1.1 or 1.2, such as ActiveMQ, RabbitMQ or a gateway.
//
// It promises that a message which may not have arrived whole is never acknowledged, and that the messages behind such a one go on.
// dialect.go and rabbitmq.go have what differs between brokers.
package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/bridge/foreign/internal/client"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/protocols/stomp"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

const (
	// These bound the head of a frame from the peer.
	maxHeaders     = 10_000
	maxHeaderBytes = 1 << 20
	// The peer is taken for dead after maxMissedBeats of its intervals without a byte.
	maxMissedBeats = 3
	goodbyeReceipt = "goodbye"
)

// A conn is one connection to a peer.
type conn struct {
	// These do not change after the login.
	*client.Socket
	bridge    *foreign.Bridge
	dialect   dialect
	version   frame.Version
	converter *stomp.Converter

	// These belong to the goroutine that reads.
	input   *frame.Reader
	handler foreign.Handler
	// unconfirmed has the subscriptions that the peer has yet to confirm, by the id of their receipt.
	unconfirmed map[string]*subscription
	received    message.Message

	// mu guards the rest, and the subscriptions. It may be held while the Socket is posted to.
	mu            sync.Mutex
	subscriptions map[string]*subscription // has each by its present id
	lastID        int
	// sent has the tags of the messages that wait for a receipt.
	sent map[uint64]struct{}
}

// Connect is a foreign.Driver.
func Connect(ctx context.Context, b *foreign.Bridge, dial func(context.Context) (net.Conn, error)) (foreign.Conn, error) {
	if strings.ContainsAny(b.User+b.Password+b.ClientID+b.VirtualHost, "\r\n\x00") {
		return nil, errors.New("a STOMP login cannot have a line break or a NUL; remove it from user, password, client_id or virtual_host")
	}
	c := &conn{bridge: b, unconfirmed: map[string]*subscription{}, subscriptions: map[string]*subscription{}, sent: map[uint64]struct{}{}}
	if err := client.Open(ctx, dial, c.logIn); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *conn) logIn(s *client.Socket) error {
	c.Socket = s
	c.input = frame.NewReader(s, frame.Limits{MaxBody: c.bridge.MaxMessageBytes, MaxHeaders: maxHeaders, MaxHeaderBytes: maxHeaderBytes})
	if err := cmp.Or(c.Write(c.appendConnect), c.Flush()); err != nil {
		return err
	}
	f, err := c.input.Next()
	switch {
	case err != nil:
		return fmt.Errorf("the login got no STOMP answer; check the protocol and the port in the peer's URL: %s", client.Quote(err.Error(), c.bridge.Password))
	case string(f.Command) == "ERROR":
		return errors.New("the peer has refused the login: " + c.quote(f))
	case string(f.Command) != "CONNECTED":
		return fmt.Errorf("the peer has answered the login with %.40q; check the protocol and the port in its URL", f.Command)
	}
	switch string(f.Get("version")) {
	case "1.2":
		c.version = frame.V12
	case "1.1":
		c.version = frame.V11
	default:
		return errors.New("the peer speaks only STOMP 1.0, in which messages cannot be acknowledged one by one; it needs 1.1 or 1.2")
	}
	c.input.Version, c.converter = c.version, stomp.NewConverter(c.version)
	c.dialect = dialectOf(string(f.Get("server")))
	c.startHeartBeats(string(f.Get("heart-beat")))
	return nil
}

// beatInterval is how often the bridge sends a heart-beat, and how often it asks for one.
func (c *conn) beatInterval() time.Duration { return c.bridge.KeepAlive / maxMissedBeats }

// appendConnect appends the login. STOMP escapes nothing in that, but ActiveMQ and RabbitMQ unescape it all the same.
// The client id also keeps a new connection out until the peer has requeued the messages of the last, which keeps their order.
func (c *conn) appendConnect(out []byte) []byte {
	b := c.bridge
	out = fmt.Appendf(out, "CONNECT\naccept-version:1.1,1.2\nheart-beat:%d,%d\n", b.KeepAlive.Milliseconds(), c.beatInterval().Milliseconds())
	for _, h := range [...][2]string{{"host", b.VirtualHost}, {"login", b.User}, {"client-id", b.ClientID}, {"passcode", strings.ReplaceAll(b.Password, `\`, `\\`)}} {
		if h[1] != "" {
			out = fmt.Appendf(out, "%s:%s\n", h[0], h[1])
		}
	}
	return append(out, "\n\x00"...)
}

// startHeartBeats reads the peer's heart-beat header. A number that is missing is 0, which means never.
func (c *conn) startHeartBeats(header string) {
	offered, _, _ := strings.Cut(header, ",")
	milliseconds, _ := strconv.ParseUint(strings.TrimSpace(offered), 10, 32)
	var timeout time.Duration
	if milliseconds > 0 && c.beatInterval() > 0 {
		timeout = maxMissedBeats * max(time.Duration(milliseconds)*time.Millisecond, c.beatInterval())
	}
	c.KeepAlive([]byte{'\n'}, c.beatInterval(), timeout)
}

// quote returns what an ERROR frame says. A body that is a Java stack trace, or only repeats the header, is left out.
func (c *conn) quote(f *frame.Frame) string {
	summary, details := string(f.Get("message")), strings.TrimSpace(string(f.Body))
	details, _, _ = strings.Cut(details, "\n\tat ")
	text := details
	if !strings.Contains(details, summary) {
		text = strings.TrimSuffix(summary+": "+details, ": ")
	}
	return client.Quote(cmp.Or(text, "it gave no reason"), c.bridge.Password)
}

// Terms implements foreign.Conn.
func (c *conn) Terms() foreign.Terms { return foreign.Terms{Echo: foreign.EchoByHeader} }

// Send implements foreign.Conn. The id of a message's receipt is its tag.
func (c *conn) Send(tag uint64, m *message.Message) error {
	destination, err := c.spell(client.PeersName(c.bridge, m.Dest), false)
	if err != nil {
		return &foreign.Refusal{Reason: err.Error()}
	}
	if tag != 0 {
		c.mu.Lock()
		c.sent[tag] = struct{}{}
		c.mu.Unlock()
	}
	return c.Write(func(out []byte) []byte {
		out = frame.AppendHeader(append(out, "SEND\n"...), c.version, "destination", destination)
		if tag != 0 {
			out = append(strconv.AppendUint(append(out, "receipt:"...), tag, 10), '\n')
		}
		return c.dialect.appendMessage(out, c.converter, m)
	})
}

// Serve implements foreign.Conn.
func (c *conn) Serve(subscriptions []foreign.Subscription, h foreign.Handler) error {
	c.handler = h
	return c.Socket.Serve(h.EndBatch, func() error {
		for _, s := range subscriptions {
			if err := c.subscribe(s); err != nil {
				return err
			}
		}
		if len(subscriptions) == 0 {
			h.Subscribed()
		}
		for {
			if err := c.handleNext(); err != nil {
				return err
			}
		}
	})
}

// handleNext reads a frame and acts on it. An error ends the connection.
func (c *conn) handleNext() error {
	f, err := c.input.Next()
	if f == nil {
		return c.explainEnd(err)
	}
	switch string(f.Command) {
	case "MESSAGE":
		c.receive(f, err == nil)
		return nil
	case "RECEIPT":
		return c.handleReceipt(f.Get("receipt-id"))
	case "ERROR":
		return c.handleError(f)
	default:
		return fmt.Errorf("the peer has sent the frame %.40q, which STOMP does not allow here", f.Command)
	}
}

func (c *conn) handleReceipt(id []byte) error {
	tag := c.takeSent(id)
	switch {
	case tag != 0:
		c.handler.Confirmed(tag)
	case string(id) == goodbyeReceipt:
		return io.EOF
	case c.unconfirmed[string(id)] != nil:
		delete(c.unconfirmed, string(id))
		if len(c.unconfirmed) == 0 {
			c.handler.Subscribed()
		}
	}
	return nil
}

// takeSent returns the tag of the message that the id of a receipt names, and forgets it. It returns 0 if there is none.
func (c *conn) takeSent(id []byte) uint64 {
	tag, _ := strconv.ParseUint(message.View(id), 10, 64)
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.sent[tag]; !ok {
		return 0
	}
	delete(c.sent, tag)
	return tag
}

// handleError handles an ERROR frame. Its receipt-id says which frame has failed, and only its words say whether that will pass.
// ActiveMQ goes on after one. A gateway closes the connection, and has dropped the frames behind the one that failed.
// RabbitMQ closes it too, and gives no receipt-id, so the bridge has to find the message by sending each alone.
func (c *conn) handleError(f *frame.Frame) error {
	text, id := c.quote(f), f.Get("receipt-id")
	if s := c.unconfirmed[string(id)]; s != nil {
		return fmt.Errorf("the peer has refused the subscription to %s: %s", s.Filter, text)
	}
	words := string(f.Get("message")) + "\n" + string(f.Body)
	if c.dialect == rabbitMQ && c.noteDeclaration(words) {
		return errors.New("the peer's queue is not as the bridge took it to be, and the next connection allows for that: " + text)
	}
	tag := c.takeSent(id)
	isForGood := c.dialect.isRefusedForGood(words, tag != 0)
	switch {
	case c.dialect == activeMQ && activeMQFrameLimit.MatchString(words):
		return &foreign.Refusal{Reason: "the peer has refused a message: " + text}
	case tag != 0 && !isForGood:
		return errors.New("the peer cannot take a message now: " + text)
	case len(c.unconfirmed) > 0 && tag == 0:
		return errors.New("the peer has refused a subscription: " + text)
	case !isForGood:
		return errors.New("the peer has reported an error: " + text)
	case c.dialect == activeMQ:
		c.handler.Refused(tag, text)
		return nil
	case tag == 0:
		return &foreign.Refusal{Reason: "the peer has refused a message: " + text}
	default:
		c.handler.Refused(tag, text)
		return errors.New("the peer has refused a message, and closed the connection: " + text)
	}
}

// Close implements foreign.Conn.
func (c *conn) Close(goodbye bool) {
	if !goodbye {
		c.Socket.Close()
		return
	}
	c.Leave(func(out []byte) []byte { return append(out, "DISCONNECT\nreceipt:"+goodbyeReceipt+"\n\n\x00"...) })
}
