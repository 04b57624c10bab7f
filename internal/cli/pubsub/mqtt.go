package pubsub

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/cli/endpoint"
)

const keepAliveSeconds = 60

// A session suppresses Paho's acknowledgements, so that a receiver can send its own. Paho's automatic ones cannot be
// withheld, and its manual ones are sent on a timer.
type session struct{ *state.State }

func (session) Ack(*packets.Publish) error { return nil }

type mqttClient struct {
	*paho.Client
	endpoint  *endpoint.Endpoint
	state     *state.State
	maxPacket uint32
	ended     chan error // ended receives the reason why the connection ended.
	closeConn func() error
}

func dialMQTT(ctx context.Context, e *endpoint.Endpoint, window uint16) (*mqttClient, error) {
	ctx, cancel := e.WithTimeout(ctx)
	defer cancel()
	conn, err := e.Dial(ctx, "mqtt")
	if err != nil {
		return nil, e.Unreachable(ctx, err)
	}
	c := &mqttClient{endpoint: e, state: state.NewInMemory(), ended: make(chan error, 1), closeConn: conn.Close, maxPacket: math.MaxUint32}
	end := func(err error) {
		select {
		case c.ended <- err:
		default:
		}
	}
	c.Client = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), Session: session{c.state}, PacketTimeout: math.MaxInt64,
		OnClientError: func(err error) { end(lost(e, err)) },
		OnServerDisconnect: func(d *paho.Disconnect) {
			end(refused(e, cmp.Or(d.Properties.ReasonString, d.Packet().Reason())))
		},
	})
	answer, err := c.Connect(ctx, &paho.Connect{
		ClientID: "trestle-" + rand.Text()[:12], CleanStart: true, KeepAlive: keepAliveSeconds,
		Username: e.User, UsernameFlag: e.User != "", Password: []byte(e.Password), PasswordFlag: e.User != "",
		Properties: &paho.ConnectProperties{ReceiveMaximum: &window, RequestProblemInfo: true},
	})
	switch {
	case answer == nil:
		return nil, e.Unreachable(ctx, err)
	case answer.ReasonCode == packets.ConnackBadUsernameOrPassword || answer.ReasonCode == packets.ConnackNotAuthorized:
		return nil, refusedLogin(e, cmp.Or(answer.Properties.ReasonString, "the login is wrong"))
	case err != nil:
		return nil, refused(e, err.Error())
	case answer.Properties.MaximumPacketSize != nil:
		c.maxPacket = *answer.Properties.MaximumPacketSize
	}
	return c, nil
}

// request runs one request and waits for its response. It adds two things that Paho lacks: the reason why a connection
// ended, and the cancellation of a blocked write.
func (c *mqttClient) request(ctx context.Context, call func(context.Context) (refusal string, err error)) error {
	ctx, cancel := c.endpoint.WithTimeout(ctx)
	defer cancel()
	type result struct {
		refusal string
		err     error
	}
	done := make(chan result, 1)
	go func() {
		refusal, err := call(ctx)
		done <- result{refusal, err}
	}()
	var r result
	select {
	case r = <-done:
	case <-ctx.Done():
		_ = c.closeConn()
		return context.Cause(ctx)
	case err := <-c.ended:
		return err
	}
	switch {
	case r.refusal != "":
		return refused(c.endpoint, r.refusal)
	case r.err == nil || errors.Is(r.err, paho.ErrInvalidArguments) || errors.Is(r.err, packets.ErrEncoding):
		return r.err
	}
	select {
	case err := <-c.ended:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(time.Second):
		return lost(c.endpoint, r.err)
	}
}

// confirm makes a round trip, which the gateway answers only after it has handled everything that was sent before.
func (c *mqttClient) confirm(ctx context.Context, filter string) error {
	return c.request(ctx, func(ctx context.Context) (string, error) {
		_, err := c.Unsubscribe(ctx, &paho.Unsubscribe{Topics: []string{filter}})
		return "", err
	})
}

func (c *mqttClient) close() {
	// Errors are ignored, since the outcome has already been confirmed or reported.
	_ = c.Disconnect(&paho.Disconnect{})
	_ = c.state.Close()
}

func publishMQTT(ctx context.Context, e *endpoint.Endpoint, m Message) error {
	packet, err := toMQTT(m)
	if err != nil {
		return err
	}
	c, err := dialMQTT(ctx, e, window)
	if err != nil {
		return err
	}
	defer c.close()
	if int64(len(m.Body)) >= int64(c.maxPacket) {
		return fmt.Errorf("the body has %d bytes, but %s accepts packets of at most %d; send less, or raise limits.max_message_size", len(m.Body), e, c.maxPacket)
	}
	err = c.request(ctx, func(ctx context.Context) (string, error) {
		answer, err := c.Publish(ctx, packet)
		if err != nil && answer != nil {
			return cmp.Or(answer.Properties.ReasonString, err.Error()), nil
		}
		return "", err
	})
	if err == nil && !m.Persistent {
		// QoS 0 has no confirmation, but every refusal except an ACL's ends the connection, which a round trip
		// detects.
		err = c.confirm(ctx, "none")
	}
	if err != nil {
		return unconfirmed(err)
	}
	return nil
}

func subscribeMQTT(ctx context.Context, e *endpoint.Endpoint, s Subscription) error {
	if s.Selector != "" {
		return errors.New("MQTT has no selectors; use a stomp:// URL")
	}
	options := paho.SubscribeOptions{Topic: s.Destination, QoS: 1}
	if s.Retained != nil && !*s.Retained {
		options.RetainHandling = packets.RetainDoNotSend
	}
	size := s.window()
	queued := name.ParseMQTT(s.Destination).Kind == name.Queue || strings.HasPrefix(s.Destination, name.SharePrefix)
	if !queued {
		// On a topic, a small window would only lose messages.
		size = math.MaxUint16
	}
	c, err := dialMQTT(ctx, e, uint16(size))
	if err != nil {
		return err
	}
	r := &receiver{Subscription: s, queued: queued, state: c.state, done: make(chan struct{})}
	err = c.feed(ctx, r, options)
	// Closing waits until r has seen every message that arrived.
	c.close()
	if err == nil && r.taken > s.Count {
		return fmt.Errorf("consumed %d messages instead of %d: transient messages arrive at QoS 0, and cannot be returned to the queue; use a stomp:// URL", r.taken, s.Count)
	}
	return err
}

// feed subscribes, and passes messages to r until it stops.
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

// A receiver handles and acknowledges messages until it stops. The gateway requeues those that arrive later.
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
		// A message at QoS 0 has left its queue for good, so it must be handled or it would be lost.
		if r.queued && p.Packet.QoS == 0 {
			r.taken++
			return true, r.Handle(fromMQTT(p.Packet))
		}
		return false, nil
	}
	r.outcome = r.Handle(fromMQTT(p.Packet))
	if r.outcome == nil {
		// A lost connection is reported through mqttClient.ended.
		_ = r.state.Ack(p.Packet.Packet())
		r.taken++
	}
	r.stopped = r.outcome != nil || r.taken == r.Count
	if r.stopped {
		close(r.done)
	}
	return true, nil
}

// stop stops the receiver because of cause. If it had already stopped, stop returns the earlier reason.
func (r *receiver) stop(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		r.stopped, r.outcome = true, cause
	}
	return r.outcome
}

func toMQTT(m Message) (_ *paho.Publish, err error) {
	if err := name.ParseMQTT(m.Destination).CheckPublish(); err != nil {
		return nil, err
	}
	p := &paho.Publish{Topic: m.Destination, Payload: m.Body, Retain: m.Retain, Properties: &paho.PublishProperties{}}
	if m.Persistent {
		p.QoS = 1
	}
	for _, h := range m.Headers {
		key, value := h[0], h[1]
		switch key {
		case "content-type":
			p.Properties.ContentType = value
		case "correlation-id":
			p.Properties.CorrelationData = []byte(value)
		case "reply-to":
			p.Properties.ResponseTopic, err = spell(value, true)
		case "expires":
			p.Properties.MessageExpiry, err = secondsUntil(value)
		default:
			p.Properties.User.Add(key, value)
		}
		if err != nil {
			return nil, fmt.Errorf("header %s: %w", h[0], err)
		}
	}
	return p, nil
}

func secondsUntil(expires string) (*uint32, error) {
	at, err := strconv.ParseInt(expires, 10, 64)
	if err != nil || at < 0 {
		return nil, fmt.Errorf("%q is not a time; give milliseconds since 1970", expires)
	}
	if at == 0 {
		return nil, nil
	}
	return new(uint32(min(max((at-time.Now().UnixMilli()+999)/1000, 1), math.MaxUint32))), nil
}

func fromMQTT(p *paho.Publish) Message {
	m := Message{Destination: p.Topic, Body: p.Payload}
	for _, h := range []Header{
		{"content-type", p.Properties.ContentType}, {"correlation-id", string(p.Properties.CorrelationData)}, {"reply-to", p.Properties.ResponseTopic},
	} {
		if h[1] != "" {
			m.Headers = append(m.Headers, h)
		}
	}
	for _, property := range p.Properties.User {
		m.Headers = append(m.Headers, Header{property.Key, property.Value})
	}
	return m
}
