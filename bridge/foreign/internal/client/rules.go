package client

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// advisories are the topics on which ActiveMQ tells of its own events.
var advisories = name.Parse("/topic/ActiveMQ.Advisory.>")

// IsAdvisory reports whether n is a topic of ActiveMQ's own events, or a filter over only those.
func IsAdvisory(n name.Name) bool { return advisories.Covers(n) }

// CheckFilter returns an error if a subscription could never carry a message.
func CheckFilter(filter name.Name) error {
	if IsAdvisory(filter) {
		return fmt.Errorf("%s names the peer's advisory topics, which do not cross a bridge; remove that route", filter)
	}
	return nil
}

// SelectorFor returns the selector that keeps ActiveMQ's advisories from a subscription, or "" if the filter matches none.
func SelectorFor(filter name.Name) string {
	if !advisories.Overlaps(filter) {
		return ""
	}
	return "JMSDestination IS NULL OR JMSDestination NOT LIKE 'topic://ActiveMQ.Advisory.%'"
}

// IsKept reports whether the peer keeps the messages that a subscription has not acknowledged.
func IsKept(s foreign.Subscription) bool { return s.Filter.Kind == name.Queue || s.QoS > 0 }

// DurableName returns the name of the peer's durable subscription, or "" if s needs none.
// The peer stores a backlog under that name and the client id, so the name must never change.
func DurableName(s foreign.Subscription) string {
	if s.Filter.Kind == name.Queue || s.QoS == 0 {
		return ""
	}
	return s.Filter.String()
}

// NotCovered is the reason to leave a message whose queue the peer's wildcards match, and the gateway's do not.
func NotCovered(filter name.Name) string {
	return fmt.Sprintf("the peer has sent it for %s, which does not match that name here; give the queue a route of its own", filter)
}

// TooLong is the reason to leave a message that is longer than the gateway takes.
func TooLong(b *foreign.Bridge) string {
	return fmt.Sprintf("it has more than %d bytes; raise limits.max_message_size", b.MaxMessageBytes)
}

// IsRefusedForGood reports whether the text of an error says that ActiveMQ or a gateway will never take a message.
func IsRefusedForGood(text string) bool {
	for _, phrase := range [...]string{
		"is not authorized to write", "is not authorized to create", "not authorised to publish",
		"limits.max_message_size", "limits.max_header", "limits.max_name",
		"Cannot publish to a deleted Destination", "DestinationDoesNotExistException",
	} {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}

// replyPrefix begins the names that stand for the temporary destinations of a bridge's peer. A route can carry what is sent to them.
func replyPrefix(b *foreign.Bridge) string { return "$reply/" + b.Name + "/" }

// PeersName returns the peer's temporary destination for a reply address that Adopt has made, and any other name as it is.
func PeersName(b *foreign.Bridge, n name.Name) name.Name {
	if !strings.HasPrefix(n.Path, "$") {
		return n
	}
	if rest, ok := strings.CutPrefix(n.Path, replyPrefix(b)); ok {
		n.Path = name.TemporaryPrefix + rest
	}
	return n
}

// scheduleHeader begins the keys of the headers that delay or repeat a message.
var scheduleHeader = []byte("AMQ_SCHEDULED_")

// Adopt changes the headers of a message from the peer that would mean something else at this gateway.
// A message that the peer has handed out is due, so it is not delayed or repeated again. A temporary reply address gets the replyPrefix.
func Adopt(b *foreign.Bridge, m *message.Message) {
	if bytes.Contains(m.Headers, scheduleHeader) {
		m.Headers = m.Headers.Without(func(h message.Header) bool { return bytes.HasPrefix(h.Key, scheduleHeader) })
	}
	address := m.Headers.Role(message.ReplyTo)
	if address == nil || bytes.IndexByte(address, ',') >= 0 {
		return
	}
	n := name.Parse(string(address))
	if rest, ok := strings.CutPrefix(n.Path, name.TemporaryPrefix); ok {
		n.Path = replyPrefix(b) + rest
		m.Headers = m.Headers.Without(func(h message.Header) bool { return h.Role == message.ReplyTo }).AddRole(message.ReplyTo, n.Append(nil))
	}
}
