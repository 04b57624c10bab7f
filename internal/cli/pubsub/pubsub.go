// Package pubsub sends and receives messages as a STOMP or MQTT client, for the command line. It reports success only
// for what the gateway has confirmed, and acknowledges a message only after it has been handled.
package pubsub

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/cli/endpoint"
	"github.com/trestle-mq/trestle/protocols/stomp"
)

// Schemes lists the URL schemes that carry messages.
var Schemes = []string{"stomp", "stomp+tls", "mqtt", "mqtt+tls", "ws", "wss"}

// window is the maximum number of messages that a subscriber holds unacknowledged.
const window = 100

// A Header is a name and a value. Headers with a special meaning have their STOMP names in both protocols.
type Header [2]string

// A Message is a message to send, or one that has arrived. Persistent and Retain are used only for sending.
type Message struct {
	Destination        string
	Headers            []Header
	Body               []byte
	Persistent, Retain bool
}

// A Subscription says what to receive.
type Subscription struct {
	Destination, Selector string
	// Count is how many messages to consume. Zero means no limit.
	Count int
	// Retained says whether to start with a topic's retained values. If it is nil, the protocol's default applies.
	Retained *bool
	// Ready is called once the gateway has confirmed the subscription.
	Ready func()
	// Handle is called for one message at a time, which is acknowledged if it returns nil.
	Handle func(Message) error
}

func (s *Subscription) window() int {
	if s.Count > 0 {
		return min(s.Count, window)
	}
	return window
}

// Publish sends one message, and returns nil once the gateway has confirmed it.
func Publish(ctx context.Context, e *endpoint.Endpoint, m Message) (err error) {
	mqtt := speaksMQTT(e, m.Destination)
	m.Destination, err = spell(m.Destination, mqtt)
	if err != nil {
		return err
	}
	if mqtt {
		return publishMQTT(ctx, e, m)
	}
	return publishSTOMP(ctx, e, m)
}

// Subscribe receives until it has s.Count messages, ctx ends or something fails.
// It returns nil or the cause of ctx only if the gateway has confirmed every acknowledgement.
func Subscribe(ctx context.Context, e *endpoint.Endpoint, s Subscription) (err error) {
	mqtt := speaksMQTT(e, s.Destination)
	s.Destination, err = spell(s.Destination, mqtt)
	if err != nil {
		return err
	}
	if mqtt {
		return subscribeMQTT(ctx, e, s)
	}
	return subscribeSTOMP(ctx, e, s)
}

// speaksMQTT reports whether to use MQTT. A WebSocket carries both protocols, so there the path or the destination
// decides.
func speaksMQTT(e *endpoint.Endpoint, destination string) bool {
	if e.IsWebSocket() && e.Path != "/stomp" {
		return e.Path == "/mqtt" || !name.HasPrefix(destination) && strings.Contains(destination, "/")
	}
	return strings.HasPrefix(e.Scheme, "mqtt")
}

// spell translates a destination into the syntax of the protocol in use.
func spell(destination string, mqtt bool) (string, error) {
	switch {
	case destination == "":
		return "", errors.New("the destination is empty; give one, such as /queue/jobs or /topic/plant.7")
	case !mqtt && strings.HasPrefix(destination, "$queue/"):
		return stomp.Destination(name.ParseMQTT(destination)), nil
	case !mqtt:
		return STOMPName(destination)
	case !name.HasPrefix(destination):
		return destination, nil
	case strings.Contains(destination, ",/queue/") || strings.Contains(destination, ",/topic/"):
		return "", errors.New("MQTT has no lists of destinations; name one, or use a stomp:// URL")
	}
	return name.Parse(destination).MQTT(), nil
}

// STOMPName returns STOMP's spelling of a destination. It refuses one that the two protocols would read differently.
func STOMPName(text string) (string, error) {
	switch {
	case name.HasPrefix(text) || !strings.Contains(text, "/"):
		return text, nil
	case strings.HasPrefix(text, "$queue/"):
		return name.ParseMQTT(text).String(), nil
	case strings.HasPrefix(text, name.SharePrefix):
		return "", errors.New("only MQTT has shared subscriptions; use an mqtt:// URL")
	}
	return "", fmt.Errorf("%q is a topic in MQTT but a queue in STOMP; write %q or %q", text, name.ParseMQTT(text), name.Parse(text))
}

func refused(e *endpoint.Endpoint, reason string) error {
	return fmt.Errorf("%s refused: %s", e, display.Text(reason))
}

func refusedLogin(e *endpoint.Endpoint, reason string) error {
	return fmt.Errorf("%w; %s", refused(e, reason), endpoint.LoginFix)
}

func lost(e *endpoint.Endpoint, err error) error {
	return fmt.Errorf("lost the connection to %s: %w; see the gateway's log", e, err)
}

func unconfirmed(err error) error {
	return fmt.Errorf("the message is not confirmed: %w", err)
}

// finish waits for the acknowledgements to be confirmed, even after ctx has ended.
func finish(ctx context.Context, e *endpoint.Endpoint, outcome error, confirm func(context.Context) error) error {
	ctx, cancel := e.WithTimeout(context.WithoutCancel(ctx))
	defer cancel()
	if err := confirm(ctx); err != nil {
		return fmt.Errorf("the last messages may be delivered again: %w", err)
	}
	return outcome
}
