package message_test

import (
	"bytes"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
)

func TestAccountComesAndGoesWithoutChangingOtherHeaders(t *testing.T) {
	account := message.AccountIDOf("u")
	lookalike := new(message.Message).WithAccount(account).Headers
	for _, headers := range []message.Headers{
		nil,
		message.Headers{}.Add(lookalike, lookalike),
		message.Headers{}.AddRole(message.SenderID, []byte("ID:host:1")).AddText("k", "v"),
	} {
		plain := &message.Message{Headers: headers}
		charged := plain.WithAccount(account)
		if plain.Account() != message.NoAccount || charged.Account() != account || charged.Size() != plain.Size()+message.AccountSize {
			t.Errorf("%x has become %x", plain.Headers, charged.Headers)
		}
		if !bytes.Equal(charged.SenderID(), plain.SenderID()) {
			t.Errorf("the sender's id has become %q", charged.SenderID())
		}
		if got := charged.WithAccount(message.NoAccount).Headers; !bytes.Equal(got, headers) {
			t.Errorf("%x has come back as %x", headers, got)
		}
	}
}
