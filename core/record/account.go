package record

import (
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/storage"
)

// An AccountBytes is the size of one account's messages in one named queue. Each has a record
// of its own beside the Head, so that a commit does not grow with the number of the queue's senders.
type AccountBytes struct{ Size int64 }

// AccountBytesKey returns the key of an AccountBytes.
func AccountBytesKey(queue uint64, account message.AccountID) storage.Key {
	return storage.Key{Space: SpaceAccountBytes, ID: queue, Seq: uint64(account)}
}

// Append appends the record.
func (a *AccountBytes) Append(w field.Writer) field.Writer { return w.Int(a.Size) }

// Decode reads the record.
func (a *AccountBytes) Decode(value []byte) error {
	r := field.Read(value)
	a.Size = r.Int()
	return r.Err()
}
