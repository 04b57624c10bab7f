// Package openwire is the driver of a bridge to ActiveMQ, as one of its JMS clients.
//
// It promises that a JMS message keeps its kind, its types and its fields in both directions, and that one which would
// not arrive whole is never acknowledged. The messages behind such a one go on.
package openwire

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/bridge/foreign/internal/client"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/protocols/openwire"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

const (
	product = "Trestle"
	// session is the number of the connection's one session.
	session = 1
	// greetingSize is enough of a peer's first bytes to tell whether it speaks OpenWire.
	greetingSize = 13
)

var keepAliveFrame = command.AppendKeepAlive(nil)

// A conn is one connection to a peer.
type conn struct {
	// These do not change after the login.
	*client.Socket
	bridge       *foreign.Bridge
	encoder      command.Encoder
	id, producer command.ID
	peer         command.WireFormatInfo
	// brokerSum is a checksum of the peer's id.
	brokerSum uint32

	// These belong to the goroutine that reads.
	input     *bufio.Reader
	decoder   command.Decoder
	handler   foreign.Handler
	consumers []*consumer // has each at the index that is the Value of its id
	// unconfirmed counts the subscriptions that the peer has yet to confirm.
	unconfirmed int
	received    message.Message

	// The Socket's lock guards these, since they are used only while a frame is encoded.
	writer   openwire.MessageWriter
	sequence int64

	mu            sync.Mutex
	lastCommandID int32
	requests      map[int32]request
}

// A request is a command that waits for its response. It starts a consumer, or has the tag of a message, or is neither.
type request struct {
	consumer *consumer
	tag      uint64
}

// Connect is a foreign.Driver.
func Connect(ctx context.Context, b *foreign.Bridge, dial func(context.Context) (net.Conn, error)) (foreign.Conn, error) {
	id := []byte("ID:trestle-" + rand.Text())
	c := &conn{
		bridge: b, requests: map[int32]request{},
		id:       command.ID{Type: command.TypeConnectionID, Connection: id},
		producer: command.ID{Type: command.TypeProducerID, Connection: id, Session: session, Value: 1},
	}
	err := client.Open(ctx, dial, func(s *client.Socket) error {
		c.Socket, c.input = s, bufio.NewReaderSize(s, readSize)
		if err := c.negotiate(); err != nil {
			return err
		}
		return c.logIn()
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// negotiate agrees with the peer on a version and on keep-alives.
func (c *conn) negotiate() error {
	timeout := c.bridge.KeepAlive
	ours := command.WireFormatInfo{Version: command.NewestVersion, MaxInactivity: timeout.Milliseconds(), InitialDelay: (timeout / 3).Milliseconds()}
	if err := c.writeNow(command.AppendWireFormat(nil, ours, product, "")); err != nil {
		return err
	}
	greeting, err := c.input.Peek(greetingSize)
	if !command.MayBegin(greeting) {
		return fmt.Errorf("the peer does not speak OpenWire: it began with %q; check the protocol and the port in its URL", greeting)
	}
	if err != nil {
		return fmt.Errorf("the peer has sent no OpenWire greeting; check the protocol and the port in its URL: %w", err)
	}
	frame, _, err := c.readFrame()
	if err != nil {
		return err
	}
	c.peer, err = command.DecodeWireFormat(frame)
	if err != nil {
		return err
	}
	if c.peer.Version < command.OldestVersion {
		return fmt.Errorf("the peer speaks OpenWire version %d, and the gateway %d to %d; use STOMP, or ActiveMQ 5.8 or later",
			c.peer.Version, command.OldestVersion, command.NewestVersion)
	}
	c.encoder.Version = min(c.peer.Version, ours.Version)
	c.decoder.SetVersion(c.encoder.Version)
	timeout = time.Duration(max(min(c.peer.MaxInactivity, ours.MaxInactivity), 0)) * time.Millisecond
	c.KeepAlive(keepAliveFrame, timeout/3, timeout)
	return c.awaitBrokerInfo()
}

// awaitBrokerInfo reads the frame in which a broker names itself, unasked.
func (c *conn) awaitBrokerInfo() error {
	for {
		frame, _, err := c.readFrame()
		if err != nil {
			return err
		}
		switch c.decoder.Begin(frame).Type {
		case command.TypeBrokerInfo:
			c.brokerSum = crc32.ChecksumIEEE(c.decoder.BrokerInfo())
			return c.decoder.Err()
		case command.TypeConnectionError:
			return c.loginRefusal(c.decoder.Exception())
		}
	}
}

func (c *conn) logIn() error {
	b := c.bridge
	login := command.ConnectionInfo{ID: c.id, ClientID: nullIfEmpty(b.ClientID), User: nullIfEmpty(b.User), Password: nullIfEmpty(b.Password)}
	if err := c.call(func(id int32) []byte { return c.encoder.AppendConnectionInfo(nil, id, &login) }); err != nil {
		return err
	}
	return c.call(func(id int32) []byte {
		out := c.encoder.AppendSessionInfo(nil, 0, &command.ID{Type: command.TypeSessionID, Connection: c.id.Connection, Session: session})
		return c.encoder.AppendProducerInfo(out, id, &command.ProducerInfo{ID: c.producer})
	})
}

func nullIfEmpty(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

func (c *conn) writeNow(frames []byte) error {
	if err := c.Write(func(out []byte) []byte { return append(out, frames...) }); err != nil {
		return err
	}
	return c.Flush()
}

// call sends one step of the login, and waits for its response.
func (c *conn) call(encode func(commandID int32) []byte) error {
	if err := c.writeNow(encode(c.expect(request{}))); err != nil {
		return err
	}
	for {
		frame, _, err := c.readFrame()
		if err != nil {
			return fmt.Errorf("the login got no answer: %w", err)
		}
		switch c.decoder.Begin(frame).Type {
		case command.TypeResponse:
			c.answered(c.decoder.Response())
			return c.decoder.Err()
		case command.TypeExceptionResponse:
			c.decoder.Response()
			return c.loginRefusal(c.decoder.Exception())
		case command.TypeConnectionError:
			return c.loginRefusal(c.decoder.Exception())
		}
	}
}

func (c *conn) loginRefusal(e command.Exception) error {
	text := "the peer has refused the login: " + c.quote(e)
	switch {
	case isOfClass(e, "SecurityException"):
		text += "; check the bridge's user and password"
	case isOfClass(e, "InvalidClientIDException"):
		text += "; that ends by itself if it is this bridge's last connection, and otherwise the bridge needs another client_id"
	}
	return errors.New(text)
}

// expect returns the id for a command whose response is to be waited for.
func (c *conn) expect(r request) int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastCommandID = max(c.lastCommandID+1, 1) // It starts again after an overflow.
	c.requests[c.lastCommandID] = r
	return c.lastCommandID
}

// answered undoes expect.
func (c *conn) answered(commandID int32) request {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.requests[commandID]
	delete(c.requests, commandID)
	return r
}

// isGateway reports whether the peer is another gateway, and not ActiveMQ.
func (c *conn) isGateway() bool { return c.peer.Provider == product }

// Terms implements foreign.Conn. A consumer's noLocal does not cover what an earlier connection has sent, so it is not used.
func (c *conn) Terms() foreign.Terms { return foreign.Terms{Echo: foreign.EchoByHeader} }

// Close implements foreign.Conn.
func (c *conn) Close(goodbye bool) {
	if !goodbye {
		c.Socket.Close()
		return
	}
	c.Leave(func(out []byte) []byte {
		out = c.encoder.AppendRemoveInfo(out, goodbyeID, &command.RemoveInfo{ID: c.id, LastDelivered: command.NoneDelivered})
		return c.encoder.AppendShutdown(out)
	})
}

// goodbyeID is the id of the command that ends the connection. expect never returns it.
const goodbyeID = -1
