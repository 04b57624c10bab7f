package mqtt

import (
	"strings"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// subscribe handles SUBSCRIBE. A malformed filter ends the connection. One that the core refuses gets a failure code in the SUBACK.
func (c *connection) subscribe(body []byte) error {
	request, err := packet.DecodeSubscribe(c.encoder.Version, body)
	if err != nil {
		return err
	}
	wanted := make([]core.SessionFilter, len(request.Filters))
	for i, f := range request.Filters {
		wanted[i], err = c.sessionFilterOf(f)
		if err != nil {
			return err
		}
		wanted[i].ID = request.SubscriptionID
	}
	// The client's own retained messages are committed first, so that they arrive as retained values and not as live messages.
	if c.hasRetained {
		c.hasRetained = false
		if err := c.client.Sync(); err != nil {
			return err
		}
	}

	c.channel.Pause() // No delivery may come before the SUBACK.
	defer c.channel.Unpause()
	reasons, text := make([]packet.Reason, len(wanted)), ""
	for i, want := range wanted {
		reasons[i] = packet.Reason(want.MaxQoS)
		if err := c.session.Subscribe(want, core.RetainHandling(request.Filters[i].RetainHandling)); err != nil {
			reasons[i], text = reasonFor(withDefaultReason(packet.TopicFilterInvalid, err))
			c.server.Broker.Refusals.Note(err)
			c.server.Log.Warn().Stringer("client", c).Err(err).Msg("refused a subscription")
		}
		if err := c.client.Pace(); err != nil {
			return err
		}
	}
	return c.replyIfFits(packet.TypeSuback, c.encoder.Suback(nil, request.ID, reasons, text))
}

func (c *connection) replyIfFits(t packet.Type, reply []byte) error {
	err := c.checkFits(t, reply)
	if err == nil {
		c.client.Reply(reply)
	}
	return err
}

// sessionFilterOf checks a topic filter, and returns it in the core's form.
func (c *connection) sessionFilterOf(f packet.Filter) (core.SessionFilter, error) {
	if err := packet.CheckFilter(f.Filter); err != nil {
		return core.SessionFilter{}, err
	}
	sub := core.SessionFilter{
		Name: name.ParseMQTT(f.Filter), MaxQoS: f.QoS,
		NoLocal: f.NoLocal || c.isBridge, KeepRetain: f.RetainAsPublished || c.isBridge,
	}
	if strings.HasPrefix(f.Filter, name.SharePrefix) {
		sub.Name.Kind = name.Queue
		if f.NoLocal {
			return sub, packet.Errorf(packet.ProtocolError, "shared subscription %.100q has No Local set, which MQTT forbids; clear that option", f.Filter)
		}
	}
	if sub.Name.Kind == name.Queue {
		// What one consumer leaves unfinished goes to another, which QoS 2 would forbid.
		sub.MaxQoS = min(sub.MaxQoS, 1)
	}
	return sub, nil
}

func (c *connection) unsubscribe(body []byte) error {
	request, err := packet.DecodeUnsubscribe(c.encoder.Version, body)
	if err != nil {
		return err
	}
	reasons := make([]packet.Reason, len(request.Filters))
	for i, filter := range request.Filters {
		sub, err := c.sessionFilterOf(packet.Filter{Filter: filter})
		if err != nil {
			return err
		}
		existed := c.session.Unsubscribe(sub.Name)
		if !existed {
			reasons[i] = packet.NoSubscriptionExisted
		}
	}
	return c.replyIfFits(packet.TypeUnsuback, c.encoder.Unsuback(nil, request.ID, reasons, ""))
}
