package retained

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
)

func TestRetainedValuesPastTheBudgetAreOnlyOnDisk(t *testing.T) {
	t.Parallel()
	const count, room = 100, 10 << 10
	store := memory.New()
	table := NewTable(store, new(record.IDs))
	table.cachedBytes = cacheBudget - room // as if other topics had the rest

	var batch storage.Batch
	var values [][]byte
	commit := table.NewCommit(&batch)
	for i := range count {
		m := &message.Message{Dest: name.OfTopic(fmt.Sprintf("state/%05d", i)), Body: bytes.Repeat([]byte{byte(i)}, maxCachedValue/2)}
		values = append(values, m.Append(nil))
		commit.Put(m, values[i], false)
	}
	if err := store.Commit(&batch); err != nil {
		t.Fatal(err)
	}
	commit.Committed()

	page := table.Page(Query{Filter: name.Parse("/topic/state.>"), Bytes: count * maxCachedValue, Wanted: func(*Entry) bool { return true }})
	if len(page.Entries) != count {
		t.Fatalf("the table has %d values, want %d", len(page.Entries), count)
	}
	inMemory := 0
	for i, e := range page.Entries {
		inMemory += len(e.InMemory())
		got, err := table.Read(&e)
		if err != nil || !bytes.Equal(got, values[i]) {
			t.Errorf("value %d has changed, or is out of order; the error is %v", i, err)
		}
	}
	if inMemory == 0 || inMemory > room {
		t.Errorf("%d bytes of values are in memory, and there is room for %d", inMemory, room)
	}
}
