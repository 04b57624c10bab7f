package mqtt

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/eclipse/paho.golang/packets"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// This file makes a connection's subscriptions.

const (
	// maxFilters is the most filters in one SUBSCRIBE, which is what AWS IoT Core allows.
	maxFilters = 8
	// subscribeOverhead is the most that a SUBSCRIBE has besides its filters, and filterOverhead what each filter adds to its text.
	subscribeOverhead, filterOverhead = 13, 3
)

// subscribe asks for the subscriptions. It does so on a resumed session too, since the routes may have changed.
func (r *reader) subscribe(subscriptions []foreign.Subscription) error {
	var batch []packets.SubOptions
	size := subscribeOverhead
	for _, s := range subscriptions {
		options := packets.SubOptions{Topic: s.Filter.MQTT(), QoS: s.QoS, NoLocal: true, RetainAsPublished: true}
		if s.QoS > 0 {
			// The session has kept the changes to retained values. At QoS 0 it has not, so the values are sent again.
			options.RetainHandling = packets.RetainSendOnSubscribeIfNew
		}
		overlaps := slices.ContainsFunc(subscriptions, func(other foreign.Subscription) bool {
			return other.Filter != s.Filter && other.Filter.Overlaps(s.Filter)
		})
		if overlaps && r.takesSubscriptionIDs {
			// The identifier lets isCopy see a message that comes once for each filter. It is the same on every connection.
			id := int(crc32.ChecksumIEEE([]byte(options.Topic))%maxPacketSize) + 1
			if err := r.sendSubscribe([]packets.SubOptions{options}, &id); err != nil {
				return err
			}
			continue
		}
		added := filterOverhead + len(options.Topic)
		if len(batch) == maxFilters || int64(size+added) > r.maxPacketSize {
			if err := r.sendSubscribe(batch, nil); err != nil {
				return err
			}
			batch, size = nil, subscribeOverhead
		}
		batch, size = append(batch, options), size+added
	}
	if len(subscriptions) == 0 {
		r.handler.Subscribed()
	}
	return r.sendSubscribe(batch, nil)
}

func (r *reader) sendSubscribe(filters []packets.SubOptions, subscriptionID *int) error {
	if len(filters) == 0 {
		return nil
	}
	r.mu.Lock()
	id := r.freeID()
	r.unanswered[id] = request{}
	r.mu.Unlock()
	if id == 0 {
		return errOutOfIDs
	}
	r.subscribing[id] = filters
	err := r.reply(&packets.Subscribe{PacketID: id, Subscriptions: filters, Properties: &packets.Properties{SubscriptionIdentifier: subscriptionID}})
	if err != nil {
		return fmt.Errorf("cannot subscribe to %.100q: %w", filters[0].Topic, err)
	}
	return nil
}

func (r *reader) handleSuback(p *packets.Suback) error {
	filters, ok := r.subscribing[p.PacketID]
	if !ok || len(p.Reasons) != len(filters) {
		return errors.New("the peer sent a SUBACK that fits no SUBSCRIBE")
	}
	for i, code := range p.Reasons {
		reason := packet.Reason(code)
		if reason == packet.UnspecifiedError {
			return fmt.Errorf("the peer refused the subscription to %.100q; check the bridge's rights there, or remove the route", filters[i].Topic)
		}
		if reason.Failed() {
			return fmt.Errorf("the peer refused the subscription to %.100q: %s", filters[i].Topic, r.explain(reason, p.Properties))
		}
	}
	r.release(p.PacketID)
	delete(r.subscribing, p.PacketID)
	if len(r.subscribing) == 0 {
		r.handler.Subscribed()
	}
	return nil
}
