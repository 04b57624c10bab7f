package pubsub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/cli/endpoint"
)

func subscribeMQTT(ctx context.Context, e *endpoint.Endpoint, s Subscription) error {
	if s.Selector != "" {
		return errors.New("MQTT has no selectors; use a stomp:// URL")
	}
	options := paho.SubscribeOptions{Topic: s.Destination, QoS: 1}
	if s.Retained != nil && !*s.Retained {
		options.RetainHandling = packets.RetainDoNotSend
	}
	size, queued := s.window(), name.ParseMQTT(s.Destination).Kind == name.Queue || strings.HasPrefix(s.Destination, name.SharePrefix)
	if !queued {
		size = math.MaxUint16 // there, a small window would only lose messages
	}
	c, err := dialMQTT(ctx, e, uint16(size))
	if err != nil {
		return err
	}
	r := &receiver{Subscription: s, queued: queued, state: c.state, done: make(chan struct{})}
	err = c.feed(ctx, r, options)
	c.close() // it waits until r has seen all that arrived
	if err == nil && r.taken > s.Count {
		return fmt.Errorf("took %d messages, not %d: those that are not persistent come at QoS 0, and cannot be given back; use a stomp:// URL", r.taken, s.Count)
	}
	return err
}

func (c *mqttClient) feed(ctx context.Context, r *receiver, options paho.SubscribeOptions) error {
	c.AddOnPublishReceived(r.receive)
	err := c.request(ctx, func(ctx context.Context) (string, error) {
		answer, err := c.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{options}})
		if err != nil && answer != nil {
			return cmp.Or(answer.Properties.ReasonString, fmt.Sprintf("reason code %#x", answer.Reasons)), nil
		}
		return "", err
	})
	if err != nil {
		_ = r.stop(nil)
		return err
	}
	r.Ready()
	select {
	case err := <-c.ended:
		_ = r.stop(nil)
		return err
	case <-ctx.Done():
	case <-r.done:
	}
	return finish(ctx, c.endpoint, r.stop(context.Cause(ctx)), func(ctx context.Context) error { return c.confirm(ctx, r.Destination) })
}

// A receiver handles and acknowledges messages until it stops. Later ones go back to the gateway.
type receiver struct {
	Subscription
	queued bool
	state  *state.State
	done   chan struct{}

	mu      sync.Mutex
	taken   int
	stopped bool
	outcome error
}

func (r *receiver) receive(p paho.PublishReceived) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		// At QoS 0 it has left its queue for good, and must not vanish.
		if r.queued && p.Packet.QoS == 0 {
			r.taken++
			return true, r.Handle(fromMQTT(p.Packet))
		}
		return false, nil
	}
	if r.outcome = r.Handle(fromMQTT(p.Packet)); r.outcome == nil {
		_ = r.state.Ack(p.Packet.Packet()) // a lost connection is reported by itself
		r.taken++
	}
	if r.stopped = r.outcome != nil || r.taken == r.Count; r.stopped {
		close(r.done)
	}
	return true, nil
}

// stop returns why the receiver has stopped, which is cause unless it had already.
func (r *receiver) stop(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		r.stopped, r.outcome = true, cause
	}
	return r.outcome
}
