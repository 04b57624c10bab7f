package message_test

import (
	"encoding/hex"
	"math"
	"testing"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
)

func TestHistoryKeepsItsStoredForm(t *testing.T) {
	for history, stored := range map[message.History]string{
		{}:                                   "0000",
		{Deliveries: 3, Nacks: 2, Losses: 1}: "03828004",
		{Deliveries: math.MaxUint16, Nacks: math.MaxUint16, Losses: math.MaxUint16}: "ffff03ffffffff0f",
	} {
		written := history.Append(nil)
		if hex.EncodeToString(written) != stored {
			t.Errorf("%+v is written as %x, want %s", history, written, stored)
		}
		r := field.Read(written)
		if got := message.ReadHistory(&r); got != history || r.Err() != nil || r.More() {
			t.Errorf("%+v came back as %+v: %v", history, got, r.Err())
		}
	}
}
