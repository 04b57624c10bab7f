package mqtt

import (
	"bytes"
	"strings"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// maxAliasedTopic is the length of the longest topic that the gateway gives an alias. It bounds what a connection remembers.
const maxAliasedTopic = 256

// inboundAliases are the MQTT 5 topic aliases that a client has defined.
type inboundAliases struct {
	topics map[uint16][]byte
	size   int // is the length of all the topics
}

// resolve returns the topic of a PUBLISH. One that has both a topic and an alias defines that alias.
func (a *inboundAliases) resolve(alias uint16, topic []byte, limits *Limits) ([]byte, error) {
	if alias == 0 {
		return topic, nil
	}
	if int(alias) > limits.MaxTopicAliases {
		return nil, limit.TopicAliases.Mark(packet.Errorf(packet.TopicAliasInvalid,
			"topic alias %d is above the Topic Alias Maximum of %d; use a lower one, or raise limits.max_topic_aliases", alias, limits.MaxTopicAliases))
	}
	known := a.topics[alias]
	if len(topic) == 0 {
		if known == nil {
			return nil, packet.Errorf(packet.ProtocolError, "topic alias %d has no topic on this connection; send it together with its topic first", alias)
		}
		return known, nil
	}
	if bytes.Equal(known, topic) {
		return topic, nil
	}

	maxSize := max(limits.MaxHeaderSize, limits.MaxTopicAliases*maxAliasedTopic)
	a.size += len(topic) - len(known)
	if a.size > maxSize {
		return nil, limit.TopicAliases.Mark(packet.Errorf(packet.QuotaExceeded,
			"the topics of this connection's aliases take more than %d bytes; alias fewer, or raise limits.max_topic_aliases", maxSize))
	}
	if a.topics == nil {
		a.topics = map[uint16][]byte{}
	}
	// The old topic's memory is used again, unless it is large. That would be held without being counted.
	if cap(known) > maxAliasedTopic {
		known = nil
	}
	a.topics[alias] = append(known[:0], topic...)
	return topic, nil
}

// outboundAliases are the MQTT 5 topic aliases that the gateway has defined for a client. The first topics get them, and keep them.
type outboundAliases struct {
	byTopic  map[string]uint16
	maxCount int
}

// find returns the alias of a topic, and whether the client knows it already.
// For a new topic it returns the alias that define would give it, or 0 if it cannot have one.
func (a *outboundAliases) find(topic string) (alias uint16, defined bool) {
	alias, defined = a.byTopic[topic]
	if defined || len(a.byTopic) >= a.maxCount || len(topic) > maxAliasedTopic {
		return alias, defined
	}
	return uint16(len(a.byTopic) + 1), false
}

// define records that the client is being sent a new alias together with its topic.
func (a *outboundAliases) define(topic string, alias uint16) {
	if a.byTopic == nil {
		a.byTopic = map[string]uint16{}
	}
	a.byTopic[strings.Clone(topic)] = alias
}
