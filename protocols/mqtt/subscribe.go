package mqtt

import (
	"strings"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

func (c *connection) subscribe(body []byte) error {
	request, err := packet.DecodeSubscribe(c.encoder.Version, body)
	if err != nil {
		return err
	}
	wanted := make([]core.SessionFilter, len(request.Filters))
	for i, f := range request.Filters {
		if wanted[i], err = c.subscriptionOf(f); err != nil {
			return err
		}
		wanted[i].ID = request.SubscriptionID
	}
	// What the client has just retained or cleared must be found as such, and not arrive as a live message.
	if c.hasRetained {
		c.hasRetained = false
		if err := c.client.Sync(); err != nil {
			return err
		}
	}

	c.channel.Pause() // SUBACK goes first
	defer c.channel.Unpause()
	reasons, text := make([]packet.Reason, len(wanted)), ""
	for i, want := range wanted {
		reasons[i] = packet.Reason(want.MaxQoS)
		if err := c.session.Subscribe(want, core.RetainHandling(request.Filters[i].RetainHandling)); err != nil {
			reasons[i], text = reasonFor(orInvalid(packet.TopicFilterInvalid, err))
			c.server.Broker.Refusals.Note(err)
			c.server.Log.Warn().Stringer("client", c).Err(err).Msg("refused a subscription")
		}
		if err := c.client.Pace(); err != nil {
			return err
		}
	}
	return c.replyIfFits(packet.TypeSuback, c.encoder.Suback(nil, request.ID, reasons, text))
}

func (c *connection) replyIfFits(t packet.Type, answer []byte) error {
	err := c.checkFits(t, answer)
	if err == nil {
		c.client.Reply(answer)
	}
	return err
}

func (c *connection) subscriptionOf(f packet.Filter) (core.SessionFilter, error) {
	if err := packet.CheckFilter(f.Filter); err != nil {
		return core.SessionFilter{}, err
	}
	sub := core.SessionFilter{
		Name: name.ParseMQTT(f.Filter), MaxQoS: f.QoS,
		NoLocal: f.NoLocal || c.bridge, KeepRetain: f.RetainAsPublished || c.bridge,
	}
	if strings.HasPrefix(f.Filter, name.SharePrefix) {
		if sub.Name.Kind = name.Queue; f.NoLocal {
			return sub, packet.Errorf(packet.ProtocolError, "shared subscription %.100q has No Local set; clear it", f.Filter)
		}
	}
	if sub.Name.Kind == name.Queue {
		// What one consumer leaves unfinished goes to another, which exactly-once would forbid.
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
		sub, err := c.subscriptionOf(packet.Filter{Filter: filter})
		if err != nil {
			return err
		}
		if !c.session.Unsubscribe(sub.Name) {
			reasons[i] = packet.NoSubscriptionExisted
		}
	}
	return c.replyIfFits(packet.TypeUnsuback, c.encoder.Unsuback(nil, request.ID, reasons, ""))
}
