package selector_test

import (
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
)

func TestMessageHasTheFieldsOfJMSAndSTOMP(t *testing.T) {
	headers := message.Headers{}.AddText("type", "order").AddText("empty", "").AddText("JMSPriority", "1").AddText("timestamp", "mine").
		AddRole(message.CorrelationID, []byte("c1")).AddRole(message.ReplyTo, []byte("/queue/r")).AddRole(message.ContentType, []byte("text/plain"))
	full := selector.MessageFields{
		Message: &message.Message{
			ID: message.ID{Origin: 10, Seq: 11}, Dest: name.OfTopic("a/b"), Timestamp: 5, Expires: 6, Priority: 7, QoS: 1, Headers: headers,
		},
		Deliveries: 2,
	}
	bare := selector.MessageFields{Message: new(message.Message)}
	for text, fields := range map[string]selector.MessageFields{
		`JMSCorrelationID = 'c1' AND "correlation-id" = 'c1'`:            full,
		`JMSReplyTo = '/queue/r' AND "reply-to" = '/queue/r'`:            full,
		`JMSType = 'order' AND "content-type" = 'text/plain'`:            full,
		`JMSExpiration = 6 AND expires = 6`:                              full,
		`JMSMessageID = 'a-b' AND "message-id" = 'a-b'`:                  full,
		`JMSDestination = '/topic/a.b' AND destination = JMSDestination`: full,
		`JMSRedelivered AND redelivered AND JMSXDeliveryCount = 3`:       full,
		`JMSDeliveryMode = 'PERSISTENT' AND persistent`:                  full,
		`empty = '' AND missing IS NULL`:                                 full,
		// A sender's header hides a name of STOMP, but none of JMS.
		`JMSTimestamp = 5 AND timestamp = 'mine'`: full,
		`JMSPriority = 7 AND priority = 7`:        full,

		`NOT JMSRedelivered AND JMSXDeliveryCount = 1`:                            bare,
		`JMSDeliveryMode = 'NON_PERSISTENT' AND NOT persistent`:                   bare,
		`JMSCorrelationID IS NULL AND JMSType IS NULL AND "content-type" IS NULL`: bare,
	} {
		s, err := selector.Parse(text)
		if err != nil || !s.Matches(&fields) {
			t.Errorf("%s does not match: %v", text, err)
		}
	}
}
