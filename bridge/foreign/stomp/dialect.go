package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/bridge/foreign/internal/client"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
	"github.com/trestle-mq/trestle/protocols/stomp"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

// A dialect is what one make of broker has added to STOMP, which leaves names, windows and durable subscriptions open.
type dialect uint8

const (
	// other is any broker that is not known. It is given ActiveMQ's names, and every header that might make a subscription durable.
	other dialect = iota
	activeMQ
	rabbitMQ
	gateway
)

// dialectOf reads the server header of a CONNECTED frame.
func dialectOf(server string) dialect {
	product, _, _ := strings.Cut(strings.ToLower(server), "/")
	switch product {
	case "activemq":
		return activeMQ
	case "rabbitmq":
		return rabbitMQ
	case "trestle":
		return gateway
	default:
		return other
	}
}

// requeuesAtUnsubscribe reports whether the peer is known to take unacknowledged messages back before the connection ends.
func (d dialect) requeuesAtUnsubscribe() bool { return d == activeMQ || d == gateway }

// spell returns the destination header for a name, or for the filter of a subscription.
func (c *conn) spell(n name.Name, isSubscription bool) (string, error) {
	if c.dialect == rabbitMQ {
		return c.spellForRabbit(n, isSubscription)
	}
	encoded := stomp.Destination(n)
	if c.dialect != gateway && encoded != n.String() {
		return "", fmt.Errorf("STOMP cannot spell the name %.200q; avoid commas, question marks and spaces at its ends", n)
	}
	return encoded, nil
}

// nameOf reads the destination header of a MESSAGE.
func (d dialect) nameOf(header string) name.Name {
	switch d {
	case gateway:
		return stomp.ParseDestination(header)
	case rabbitMQ:
		unescaped, err := url.PathUnescape(header)
		if err == nil {
			header = unescaped
		}
	}
	return name.Parse(header)
}

// appendSubscribe appends the SUBSCRIBE frame of s. It asks for a receipt unless that is "".
func (d dialect) appendSubscribe(out []byte, v frame.Version, b *foreign.Bridge, s *subscription, receipt string) []byte {
	add := func(key, value string) {
		if value != "" {
			out = frame.AppendHeader(out, v, key, value)
		}
	}
	out = append(out, "SUBSCRIBE\nack:client-individual\n"...)
	add("id", s.id)
	add("destination", s.destination)
	window, durable := strconv.Itoa(s.window), client.DurableName(s.Subscription)
	if d != rabbitMQ {
		add("activemq.prefetchSize", window)
		add("activemq.subscriptionName", durable)
	}
	if d == rabbitMQ || d == other {
		add("prefetch-count", window)
		if durable != "" {
			add("durable", "true")
			add("auto-delete", "false")
			add("x-queue-name", b.ClientID+":"+durable)
		}
	}
	if d == activeMQ {
		add("selector", client.SelectorFor(s.Filter))
	}
	if d == activeMQ && s.Filter.IsFilter() && receipt != "" {
		// Asked for a receipt, ActiveMQ would create a destination with the filter as its name, and let
		// the backlogs of the others wait. So a transaction that does nothing asks for it instead.
		out = fmt.Appendf(out, "\n\x00BEGIN\ntransaction:%s\n\n\x00ABORT\ntransaction:%[1]s\n", receipt)
	}
	add("receipt", receipt)
	return append(out, "\n\x00"...)
}

// appendMessage ends a SEND frame with a message.
func (d dialect) appendMessage(out []byte, converter *stomp.Converter, m *message.Message) []byte {
	if d == rabbitMQ {
		return appendForRabbit(out, converter, m)
	}
	if m.Retain {
		out = append(out, "ActiveMQ.Retain:true\n"...)
	}
	return converter.Append(out, m)
}

var errMayLackBody = errors.New("ActiveMQ has sent it without a body, as it does over STOMP with every map, object, stream and blob message; " +
	"give the bridge an openwire:// peer")

// readMessage makes m the message of a MESSAGE frame. It returns an error if m might not be whole.
func (d dialect) readMessage(m *message.Message, converter *stomp.Converter, f *frame.Frame) error {
	if d == activeMQ && !f.HasLength {
		if len(f.Body) == 0 && !isTextOfStompClient(f) {
			return errMayLackBody
		}
		f.Body = command.FromJavaText(f.Body) // ActiveMQ hands out a text as Java has stored it.
	}
	if err := converter.Read(m, f); err != nil {
		return err
	}
	if d == rabbitMQ {
		readRabbitHeaders(m)
	}
	return nil
}

// isTextOfStompClient reports whether a MESSAGE of ActiveMQ's that has no content-length is surely a text.
//
// The frame of an empty text is like that of a map, but for its id. That has the number of the sender's session, which is -1 only
// for the clients of STOMP and MQTT. Those send texts and bytes, unless they ask for a transformation, and bytes have a content-length.
func isTextOfStompClient(f *frame.Frame) bool {
	parts := bytes.Split(f.Get("message-id"), []byte(":"))
	return len(parts) > 3 && string(parts[len(parts)-3]) == "-1" && f.Get("transformation") == nil
}

// activeMQFrameLimit matches the error with which ActiveMQ closes a connection whose frame is too long. That has no receipt-id.
var activeMQFrameLimit = regexp.MustCompile(`The maximum [a-z ]+ was exceeded`)

// isRefusedForGood reports whether the words of an ERROR frame say that the peer will never take the message that it is about.
// namesMessage says that its receipt-id is that of a message.
func (d dialect) isRefusedForGood(words string, namesMessage bool) bool {
	switch {
	case d == rabbitMQ:
		return rabbitRefusal.MatchString(words)
	case d == gateway && namesMessage:
		return !strings.Contains(words, limit.ErrFull.Error()) && !strings.Contains(words, core.ErrStopped.Error())
	default:
		return client.IsRefusedForGood(words)
	}
}
