package storage_test

import (
	"bytes"
	"testing"

	"github.com/trestle-mq/trestle/storage"
)

// FuzzChanges wants each change in a journal's batch to lie where it says, and a value that passes its checksum to be sealed the same again.
func FuzzChanges(f *testing.F) {
	var seed storage.Batch
	seed.Put(storage.Key{Space: 1}, []byte("value"))
	seed.Delete(storage.Key{Space: 2, ID: 3, Lane: 4, Seq: 5})
	seed.Insert(storage.Key{Space: 6, ID: 1 << 40})
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, encoded []byte) {
		start := 0
		for change := range storage.Changes(encoded) {
			end := change.Offset + len(change.Sealed)
			if !bytes.Equal(encoded[change.Offset:end], change.Sealed) || !bytes.HasPrefix(encoded[start:], change.Key.Append([]byte{byte(change.Op)})) {
				t.Fatalf("%+v is not what bytes %d to %d hold", change, start, end)
			}
			if value, err := storage.Unseal(change.Key, change.Sealed); err == nil {
				var again storage.Batch
				again.Put(change.Key, value)
				if !bytes.Equal(again.Bytes()[1:], encoded[start+1:end]) {
					t.Fatalf("%x is written again as %x", encoded[start:end], again.Bytes())
				}
			}
			start = end
		}
	})
}
