package selector

import (
	"testing"

	"github.com/trestle-mq/trestle/core/message"
)

func TestTypedPropertiesFollowJMS(t *testing.T) {
	m := message.Message{ID: message.ID{Origin: 10, Seq: 11}, Headers: message.Headers{}.AddText("stomp", "10").AddText("word", "true")}
	for _, p := range []struct {
		key, text string
		t         message.Type
	}{
		{"digits", "10", message.String}, {"truth", "true", message.String}, {"flag", "true", message.Boolean},
		{"b", "-1", message.Byte}, {"s", "2", message.Short}, {"i", "10", message.Int}, {"l", "9007199254740993", message.Long},
		{"f", "0.1", message.Float}, {"d", "0.1", message.Double}, {"nan", "NaN", message.Double}, {"inf", "Infinity", message.Double},
		{"nothing", "", message.Null}, {"raw", "AQ==", message.Bytes}, {"type", "mine", message.String}, {"type", "order", message.Field},
	} {
		m.Headers = m.Headers.AddTyped([]byte(p.key), []byte(p.text), []message.Type{p.t})
	}
	for want, texts := range map[truth]conditions{
		yes: {
			"i = 10", "i = 10.0", "b + s = 1", "i BETWEEN s AND l", "l > 9007199254740992", "d = 0.1", "f > d", "inf > l",
			"flag", "flag = TRUE", "digits = '10'", "digits LIKE '1_'", "digits IN ('10')", "digits <> 10",
			"nothing IS NULL", "raw IS NOT NULL", "nan IS NOT NULL", "type = 'mine' AND JMSType = 'order'",
			"JMSMessageID = 'ID:a-b'", "JMSMessageID IN ('ID:a-b')", "JMSMessageID LIKE 'ID:a-%'", "JMSMessageID LIKE 'a-%'",
			// A header from STOMP has no type, and is read as the comparison needs.
			"stomp = 10", "stomp = '10'", "stomp + 1 = 11", "word", "word = TRUE",
		},
		no: {
			"digits = 10", "digits > 9", "digits = i", "i = '10'", "i LIKE '1%'", "i IN ('10')", "truth", "truth = TRUE", "flag = 'true'", "flag = 1",
			"l = 9007199254740992", "nan = nan", "nan > 0", "raw = 'AQ=='", "raw = TRUE", "JMSMessageID LIKE 'ID:b%'",
		},
		unknown: {"nothing = ''", "nothing <> 1", "digits + 1 = 11"},
	} {
		for _, text := range texts {
			got := verdict(t, text, &MessageFields{Message: &m})
			if got != want {
				t.Errorf("%s is %s, want %s", text, truthNames[got], truthNames[want])
			}
		}
	}
}

func TestSendersMessageIDIsMatchedAsItIs(t *testing.T) {
	fields := MessageFields{Message: &message.Message{Headers: message.Headers{}.AddRole(message.SenderID, []byte("ID:host:1:1:7"))}}
	if !mustParse(t, "JMSMessageID = 'ID:host:1:1:7' AND JMSMessageID <> 'host:1:1:7'").Matches(&fields) {
		t.Error("the selector does not match")
	}
}
