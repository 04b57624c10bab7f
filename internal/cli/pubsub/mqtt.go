package pubsub

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/trestle-mq/trestle/internal/cli/endpoint"
)

const keepAliveSeconds = 60

// A session withholds Paho's acknowledgements: its automatic ones cannot be refused, and its manual ones leave on a timer.
type session struct{ *state.State }

func (session) Ack(*packets.Publish) error { return nil }

type mqttClient struct {
	*paho.Client
	endpoint  *endpoint.Endpoint
	state     *state.State
	maxPacket uint32
	ended     chan error // why the connection has
	hangUp    func() error
}

func dialMQTT(ctx context.Context, e *endpoint.Endpoint, window uint16) (*mqttClient, error) {
	ctx, cancel := e.Patiently(ctx)
	defer cancel()
	conn, err := e.Dial(ctx, "mqtt")
	if err != nil {
		return nil, e.Unreachable(ctx, err)
	}
	c := &mqttClient{endpoint: e, state: state.NewInMemory(), ended: make(chan error, 1), hangUp: conn.Close, maxPacket: math.MaxUint32}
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

// request runs one exchange. Paho's error does not say why a connection ended, and a write heeds no context.
func (c *mqttClient) request(ctx context.Context, exchange func(context.Context) (refusal string, err error)) error {
	ctx, cancel := c.endpoint.Patiently(ctx)
	defer cancel()
	type result struct {
		refusal string
		err     error
	}
	done := make(chan result, 1)
	go func() {
		refusal, err := exchange(ctx)
		done <- result{refusal, err}
	}()
	var r result
	select {
	case r = <-done:
	case <-ctx.Done():
		_ = c.hangUp()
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

// confirm makes a round trip whose answer waits for everything that was sent before.
func (c *mqttClient) confirm(ctx context.Context, filter string) error {
	return c.request(ctx, func(ctx context.Context) (string, error) {
		_, err := c.Unsubscribe(ctx, &paho.Unsubscribe{Topics: []string{filter}})
		return "", err
	})
}

func (c *mqttClient) close() {
	_ = c.Disconnect(&paho.Disconnect{}) // what matters has been confirmed, or reported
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
		return fmt.Errorf("the body has %d bytes, and %s takes packets of up to %d; send less, or raise limits.max_message_size", len(m.Body), e, c.maxPacket)
	}
	err = c.request(ctx, func(ctx context.Context) (string, error) {
		answer, err := c.Publish(ctx, packet)
		if err != nil && answer != nil {
			return cmp.Or(answer.Properties.ReasonString, err.Error()), nil
		}
		return "", err
	})
	if err == nil && !m.Persistent {
		err = c.confirm(ctx, "none") // QoS 0 has no answer, but any refusal other than a denial ends the connection
	}
	if err != nil {
		return unconfirmed(err)
	}
	return nil
}
