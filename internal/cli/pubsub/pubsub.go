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
		return e.Path == "/mqtt" || name.IsTypedAsMQTT(destination)
	}
	return strings.HasPrefix(e.Scheme, "mqtt")
}

// spell translates a typed destination into the spelling of the protocol in use.
// Over MQTT, text without a prefix is a topic even if it has one level, as it is for any other MQTT client.
func spell(destination string, mqtt bool) (string, error) {
	text := strings.TrimSpace(destination)
	if text == "" {
		return "", errors.New("the destination is empty; give one, such as /queue/jobs, /topic/plant.7 or plant/7")
	}
	if mqtt && !name.HasPrefix(text) && !name.IsTypedAsMQTT(text) {
		text = name.MQTTPrefix + text
	}
	n, err := name.ParseTyped(text)
	isSTOMP := !name.IsTypedAsMQTT(text)
	switch {
	case err != nil:
		return "", fmt.Errorf("%q %w", destination, err)
	case mqtt && isSTOMP && (strings.Contains(text, ",/queue/") || strings.Contains(text, ",/topic/")):
		return "", errors.New("MQTT has no lists of destinations; name one, or use a stomp:// URL")
	case mqtt:
		return n.MQTTFilter(), nil
	case isSTOMP:
		// The text may be a list or have options, which the gateway reads.
		return text, nil
	case n.IsShare():
		return "", errors.New("only MQTT has shared subscriptions; use an mqtt:// URL")
	}
	return stomp.Destination(n), nil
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
