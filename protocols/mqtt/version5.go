package mqtt

import (
	"bytes"
	"strings"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// Only a topic up to this long gets an alias on its way out, which bounds what a connection remembers.
const longestAliased = 256

// version5 is what only an MQTT 5 connection needs.
type version5 struct {
	mayKeepSession bool        // CONNECT asked for a session expiry
	greeted        atomic.Bool // CONNACK has left, so a DISCONNECT may
	contentType    string      // the last one published
	contentRole    message.Role
	aliasesIn      map[uint16][]byte
	aliasBytes     int // of their topics
	unreleased     int // QoS 2 publishes of this connection

	// These are guarded by the lock of the connection's output.
	aliasesOut  map[string]uint16
	mostAliases int
	outbound    outboundProperties
}

// topicOf resolves and learns the client's topic aliases.
func (c *connection) topicOf(p *packet.Publish) ([]byte, error) {
	alias, v5 := p.Properties.TopicAlias, c.v5
	switch {
	case alias == 0:
	case int(alias) > c.limits.MaxTopicAliases:
		return nil, limit.TopicAliases.Mark(packet.Errorf(packet.TopicAliasInvalid, "topic alias %d is above the Topic Alias Maximum of %d, which is limits.max_topic_aliases", alias, c.limits.MaxTopicAliases))
	case len(p.Topic) == 0:
		if topic := v5.aliasesIn[alias]; topic != nil {
			return topic, nil
		}
		return nil, packet.Errorf(packet.ProtocolError, "topic alias %d has not been given a topic on this connection", alias)
	case !bytes.Equal(v5.aliasesIn[alias], p.Topic):
		most := max(c.limits.MaxHeaderSize, c.limits.MaxTopicAliases*longestAliased)
		if v5.aliasBytes += len(p.Topic) - len(v5.aliasesIn[alias]); v5.aliasBytes > most {
			return nil, limit.TopicAliases.Mark(packet.Errorf(packet.QuotaExceeded,
				"the topics of this connection's aliases take more than %d bytes; alias fewer, or raise limits.max_topic_aliases", most))
		}
		if v5.aliasesIn == nil {
			v5.aliasesIn = map[uint16][]byte{}
		}
		room := v5.aliasesIn[alias][:0]
		if cap(room) > longestAliased {
			room = nil
		}
		v5.aliasesIn[alias] = append(room, p.Topic...)
	}
	return p.Topic, nil
}

// checkReceiveMaximum holds the client to the Receive Maximum that it was told. A publish that waits only
// for our disk is not held against it: many clients ignore the limit, and are slowed down instead.
func (c *connection) checkReceiveMaximum() error {
	if most := c.limits.ReceiveMaximum; c.v5.unreleased >= most {
		return limit.ReceiveMaximum.Mark(packet.Errorf(packet.ReceiveMaximumExceeded, "%d QoS 2 publishes await their PUBREL; finish them first, or raise limits.receive_maximum", most))
	}
	return nil
}

// checkFits refuses an answer that is larger than the client takes, and cannot be left out.
func (c *connection) checkFits(t packet.Type, answer []byte) error {
	if most := c.encoder.MaxSize; most != 0 && uint64(len(answer)) > uint64(most) {
		return packet.Errorf(packet.PacketTooLarge, "%s needs %d bytes, and the client's Maximum Packet Size is %d", t, len(answer), most)
	}
	return nil
}

// appendPublishHead encodes a delivery up to its body, unless it is larger than the client takes. The caller holds the output's lock.
func (c *connection) appendPublishHead(out []byte, flags byte, topic string, id uint16, d *queue.Delivery) ([]byte, bool) {
	v5 := c.v5
	p := &v5.outbound
	defer p.reset()
	if d.Expires != 0 {
		p.write(d.Message, time.Now().UnixMilli())
	} else if len(d.Headers) > 0 {
		p.write(d.Message, 0)
	}
	if d.Options == nil {
		p.SubscriptionIDs = append(p.SubscriptionIDs, d.SubscriptionIDs...)
	} else if id := d.Options.Label.(uint32); id != 0 {
		p.SubscriptionIDs = append(p.SubscriptionIDs, id)
	}
	fits := func(topic string) bool {
		return c.encoder.MaxSize == 0 || packet.PublishSize(packet.V5, d.DeliveryQoS, topic, &p.PublishProperties, len(d.Body)) <= int(c.encoder.MaxSize)
	}
	if v5.mostAliases > 0 {
		if p.TopicAlias = v5.aliasesOut[topic]; p.TopicAlias != 0 && fits("") {
			topic = ""
		} else if p.TopicAlias != 0 || len(v5.aliasesOut) >= v5.mostAliases || len(topic) > longestAliased {
			p.TopicAlias = 0
		} else if p.TopicAlias = uint16(len(v5.aliasesOut) + 1); fits(topic) {
			v5.aliasesOut[strings.Clone(topic)] = p.TopicAlias
		} else {
			p.TopicAlias = 0
		}
	}
	if !fits(topic) {
		return out, false
	}
	return packet.AppendPublishHead(out, packet.V5, flags, topic, id, &p.PublishProperties, len(d.Body)), true
}
