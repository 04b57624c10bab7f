package mqtt

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

func TestInboundAliases(t *testing.T) {
	limits := &Limits{MaxTopicAliases: 2}
	long := strings.Repeat("x", 2*maxAliasedTopic-1)
	var aliases inboundAliases
	for _, step := range []struct {
		rule        string
		alias       uint16
		sent, means string
		refusal     packet.Reason
	}{
		{"a topic needs no alias", 0, "a", "a", packet.Success},
		{"an alias must be defined first", 1, "", "", packet.ProtocolError},
		{"an alias has a maximum", 3, "a", "", packet.TopicAliasInvalid},
		{"a topic defines its alias", 1, long, long, packet.Success},
		{"the topics may fill their limit", 2, "b", "b", packet.Success},
		{"a replaced topic no longer counts", 1, "c", "c", packet.Success},
		{"so another can take its room", 2, long, long, packet.Success},
		{"an alias outlives the read buffer", 1, "", "c", packet.Success},
		{"the topics may not pass their limit", 1, "cc", "", packet.QuotaExceeded},
	} {
		buffer := []byte(step.sent)
		topic, err := aliases.resolve(step.alias, buffer, limits)
		refusal := packet.Success
		if err != nil {
			refusal, _ = reasonFor(err)
		}
		equal(t, step.rule, refusal, step.refusal)
		equal(t, step.rule, string(topic), step.means)
		clear(buffer)
	}
}

func TestFirstShortTopicsGetTheOutboundAliases(t *testing.T) {
	aliases := outboundAliases{maxCount: 2}
	for _, step := range []struct {
		topic   string
		alias   uint16
		defined bool
	}{
		{"a", 1, false},
		{strings.Repeat("x", maxAliasedTopic+1), 0, false},
		{strings.Repeat("x", maxAliasedTopic), 2, false},
		{"c", 0, false},
		{"a", 1, true},
	} {
		alias, defined := aliases.find(step.topic)
		equal(t, "the alias of "+step.topic, alias, step.alias)
		equal(t, "whether it is defined", defined, step.defined)
		if alias != 0 && !defined {
			aliases.define(step.topic, alias)
		}
	}
}
