package record_test

import (
	"reflect"
	"testing"

	"github.com/trestle-mq/trestle/core/record"
)

func TestUserRoundTrip(t *testing.T) {
	t.Parallel()
	for _, want := range []record.User{{Name: "u"}, {Name: "u", Hash: "$h", Roles: []string{"a", "b"}, Changed: 1 << 40}} {
		value := want.Append(nil)
		var got record.User
		if err := got.Decode(value); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
		for length := range len(value) {
			if got.Decode(value[:length]) == nil {
				t.Errorf("%+v was read from its first %d bytes", want, length)
			}
		}
	}
}

func TestUserDetailsFollowAbsentOptionalFields(t *testing.T) {
	t.Parallel()
	for _, want := range []record.QueueDef{{Kind: record.KindSession}, {Kind: record.KindDurable, Durable: record.DurableDef{Filters: []string{"a"}}}} {
		want.User, want.UserDetails = "u", []byte("details")
		var got record.QueueDef
		if err := got.Decode(want.Append(nil)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
	}
}
