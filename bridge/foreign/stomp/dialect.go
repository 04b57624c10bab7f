package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/bridge/foreign/internal/client"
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

// rabbitReplyQueue begins RabbitMQ's name for another connection's temporary queue.
const rabbitReplyQueue = "/reply-queue/"

// spell returns the destination header for a name, or for the filter of a subscription.
func (d dialect) spell(n name.Name, isSubscription bool) (string, error) {
	text := n.String()
	if d != rabbitMQ {
		encoded := stomp.Destination(n)
		if encoded != text && d != gateway {
			return "", fmt.Errorf("STOMP cannot spell the name %.200q; avoid commas, question marks and spaces at its ends", text)
		}
		return encoded, nil
	}
	prefix, levels, _ := strings.Cut(text[1:], "/")
	switch {
	case n.IsTemporary():
		return rabbitReplyQueue + levels, nil
	case isSubscription && n.Kind == name.Queue && n.IsFilter():
		return "", fmt.Errorf("RabbitMQ has no wildcards for queues, so the bridge cannot subscribe to %s; give each queue a route", n)
	case isSubscription && strings.HasSuffix(name.Separator+n.Path, name.Separator+name.AnyLevels):
		levels = strings.TrimSuffix(levels, ">") + "#"
	}
	return "/" + prefix + "/" + strings.ReplaceAll(levels, "/", "%2F"), nil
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
	if d != rabbitMQ {
		if m.Retain {
			out = append(out, "ActiveMQ.Retain:true\n"...)
		}
		return converter.Append(out, m)
	}
	// RabbitMQ has a message's time in seconds, and its expiry as the milliseconds that it has to live.
	if m.Expires != 0 {
		out = fmt.Appendf(out, "expiration:%d\n", min(max(m.Expires-message.Now(), 0), maxRabbitExpiration))
	}
	inSeconds := *m
	inSeconds.Timestamp /= 1000
	return converter.Append(out, &inSeconds)
}

const (
	// maxRabbitExpiration is ten years, in milliseconds. RabbitMQ refuses a message that is to live longer.
	maxRabbitExpiration = 315_360_000_000
	// A timestamp below maxSeconds is in seconds, since in milliseconds it would be before 1974.
	maxSeconds = 100_000_000_000
)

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

// readRabbitHeaders undoes what appendMessage does for RabbitMQ, and gives a temporary reply address the name that other brokers use.
func readRabbitHeaders(m *message.Message) {
	if m.Timestamp < maxSeconds {
		m.Timestamp *= 1000
	}
	timeToLive, err := strconv.ParseInt(string(m.Headers.Get("expiration")), 10, 48)
	if err == nil {
		if m.Expires == 0 {
			m.Expires = message.Now() + timeToLive
		}
		m.Headers = m.Headers.Without(func(h message.Header) bool { return string(h.Key) == "expiration" })
	}
	if queue, ok := bytes.CutPrefix(m.Headers.Role(message.ReplyTo), []byte(rabbitReplyQueue)); ok {
		address := name.OfQueue(name.TemporaryPrefix + name.PathOf(string(queue))).Append(nil)
		m.Headers = m.Headers.Without(func(h message.Header) bool { return h.Role == message.ReplyTo }).AddRole(message.ReplyTo, address)
	}
}

// isRefusedForGood reports whether the text of an ERROR frame says that the peer will never take the message that it is about.
func (d dialect) isRefusedForGood(text string) bool {
	return client.IsRefusedForGood(text)
}
