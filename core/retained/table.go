// Package retained is the table of each topic's retained message, in memory and in the store.
//
// The table is as of the commit that is being written: only that commit's goroutine changes it, through a Commit.
// Anyone may read it. The index is always in memory, and small values are too, within a budget.
//
// In a network of gateways an entry may also be a copy of another gateway's value, or a clearing, which is no value
// but keeps an older one out. A Stamp orders the entries of one topic, so that every gateway picks the same winner.
// The package decides nothing about who is sent what.
package retained

import (
	"encoding/binary"
	"iter"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/core/ledger"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/scan"
	"github.com/trestle-mq/trestle/storage"
)

const (
	// A message stays in memory if it has at most maxCachedValue bytes, and those that do have less than cacheBudget together.
	maxCachedValue = 1 << 10
	cacheBudget    = 64 << 20
	// One page of the table looks at pageTopics topics at most, since the table is locked meanwhile.
	pageTopics = 20_000
)

// A Table has an Entry for each topic that has a retained value or a clearing.
type Table struct {
	// Ledger is where the table counts the values that name an account. It is set before the table has any.
	Ledger *ledger.Ledger

	store storage.Store
	ids   *record.IDs

	mu          sync.Mutex
	byPath      btree.Map[string, *Entry]
	expiring    btree.Set[string] // the expiryKeys of values
	clearings   btree.Set[string] // the expiryKeys of clearings
	copies      btree.Set[string] // the Paths whose values are copies
	usage       Usage
	cachedBytes int
	// senders has the accounts that values name, by Version. A field of Entry would cost memory for all the other values too.
	senders map[uint64]message.AccountID
	// repeated has the Versions of the values that MarkRepeated was called for.
	repeated map[uint64]struct{}

	lastStamp int64 // belongs to the goroutine that is writing a commit
}

// Usage is the size of a Table.
type Usage struct {
	Values, Clearings int
	// IndexBytes is the sum of the topics' IndexWeight.
	IndexBytes int64
}

// IndexWeight is roughly the memory that a topic takes in the table, beside its value.
func IndexWeight(path string) int64 { return int64(len(path)) + 160 }

// An Entry is one topic's value or clearing. Callers are given copies.
type Entry struct {
	Path string
	// Version is the id of its record. A later entry has a higher one.
	Version uint64
	// Due is an id from when subscribers last came to need the entry by a replay, or 0 if it reached them live.
	Due       uint64
	Size      int
	Timestamp int64
	// Expires is for a clearing the time from which it may be forgotten.
	Expires int64
	Stamp   Stamp
	QoS     uint8
	IsCopy  bool
	Cleared bool

	cached   bool   // encoded stays once it is committed
	bodySize uint32 // fits in the padding here, so that it costs an entry no memory
	encoded  []byte // is nil if the message is only on disk
}

func newEntry(version uint64, m *message.Message, encoded []byte, isCopy bool) *Entry {
	return &Entry{
		Path: strings.Clone(m.Dest.Path), Version: version, Size: len(encoded), Timestamp: m.Timestamp, Expires: m.Expires,
		Stamp: StampOf(m), QoS: m.QoS, IsCopy: isCopy, Cleared: len(m.Body) == 0, bodySize: uint32(len(m.Body)), encoded: encoded,
	}
}

// IsLive reports whether the entry is a value that has not expired.
func (e *Entry) IsLive(now int64) bool { return !e.Cleared && (e.Expires == 0 || e.Expires > now) }

// BodySize returns the length of the message's body. Size is that of the whole encoded message.
func (e *Entry) BodySize() int { return int(e.bodySize) }

// InMemory returns the entry's encoded message, or nil if that is only on disk.
func (e *Entry) InMemory() []byte { return e.encoded }

func (e *Entry) key() storage.Key {
	key := record.Key(record.SpaceRetained, e.Version)
	if e.IsCopy {
		key.Seq = 1
	}
	return key
}

// NewTable returns an empty table whose records are in a store.
func NewTable(store storage.Store, ids *record.IDs) *Table {
	return &Table{store: store, ids: ids, senders: map[uint64]message.AccountID{}, repeated: map[uint64]struct{}{}}
}

// Load fills a new table from the store.
func (t *Table) Load() error {
	return record.Walk(t.store, record.SpaceRetained, record.JoinPieces(t.store, func(r storage.Record) error {
		var m message.Message
		if err := m.Decode(r.Value); err != nil {
			return record.Damaged(r.Key, err)
		}
		e := newEntry(r.Key.ID, &m, r.Value, r.Key.Seq == 1)
		t.set(e.Path, e)
		t.charge(e, m.Account())
		if !e.cached {
			e.encoded = nil
		}
		return nil
	}))
}

// Get returns a topic's entry.
func (t *Table) Get(path string) (e Entry, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	found, ok := t.byPath.Get(path)
	if !ok {
		return Entry{}, false
	}
	return *found, true
}

// Read returns an entry's encoded message. If the entry has been replaced since, it may fail as if the store were damaged.
func (t *Table) Read(e *Entry) ([]byte, error) {
	if e.encoded != nil {
		return e.encoded, nil
	}
	return record.ReadLong(t.store, e.key())
}

// Decode reads an entry's encoded message as the message that is to be sent for it.
func Decode(m *message.Message, encoded []byte) error {
	err := m.Decode(encoded)
	if len(m.Body) == 0 {
		m.Retain, m.Expires = true, 0 // a clearing's expiry concerns only this gateway
	}
	return err
}

// Usage returns the table's size.
func (t *Table) Usage() Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.usage
}

// BytesOf returns what an entry counts toward an account.
func (t *Table) BytesOf(e *Entry, account message.AccountID) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.senders[e.Version] != account {
		return 0
	}
	return int64(e.Size)
}

// charge counts a new value toward the account that it names.
func (t *Table) charge(e *Entry, account message.AccountID) {
	if account == message.NoAccount {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.senders[e.Version] = account
	t.Ledger.Add(account, int64(e.Size))
}

// From yields the entries in the order of their Paths, from one on. The loop's body runs with the table locked.
func (t *Table) From(path string) iter.Seq2[string, *Entry] {
	return scan.Locked(&t.mu, &t.byPath, path)
}

// MayMatch reports whether a filter may match an entry, and returns a version that no entry so far is above.
func (t *Table) MayMatch(filter name.Name) (may bool, upTo uint64) {
	prefix := filter.LiteralPrefix()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byPath.Ascend(prefix, func(path string, _ *Entry) bool {
		may = path == prefix || filter.IsFilter() && strings.HasPrefix(path, prefix)
		return false
	})
	return may, t.ids.Last()
}

// A Query picks entries of the table.
type Query struct {
	Filter name.Name
	// From and To are the first and the last Path to look at. An empty To is no bound.
	From, To string
	// Bytes is the size of the entries' messages at which a page ends.
	Bytes int
	// Wanted is called with the table locked.
	Wanted func(*Entry) bool
}

// A Page is the first entries that a Query picks.
type Page struct {
	Entries []Entry
	Size    int
	// Next is the Path at which to go on, or "" if no more can follow.
	Next string
}

// Page returns the first page of a query.
func (t *Table) Page(query Query) (page Page) {
	prefix, exact := query.Filter.LiteralPrefix(), !query.Filter.IsFilter()
	seen := 0
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byPath.Ascend(max(query.From, prefix), func(path string, e *Entry) bool {
		if !strings.HasPrefix(path, prefix) || exact && path != prefix || query.To != "" && path > query.To {
			return false
		}
		seen++
		if page.Size >= query.Bytes || seen > pageTopics {
			page.Next = path
			return false
		}
		if query.Wanted(e) && query.Filter.Covers(name.OfTopic(path)) {
			page.Entries = append(page.Entries, *e)
			page.Size += e.Size
		}
		return true
	})
	return page
}

// Copies returns a page of the topics under a filter whose values are copies, from a Path on. The zero Name stands for all topics.
// next is where the following page begins, or "" if there is none.
func (t *Table) Copies(filter name.Name, from string) (paths []string, next string) {
	all, prefix, seen := filter.Path == "", filter.LiteralPrefix(), 0
	t.mu.Lock()
	defer t.mu.Unlock()
	t.copies.Ascend(max(from, prefix), func(path string) bool {
		seen++
		if seen > pageTopics {
			next = path
			return false
		}
		if all || filter.Covers(name.OfTopic(path)) {
			paths = append(paths, path)
		}
		return strings.HasPrefix(path, prefix) && (all || filter.IsFilter())
	})
	return paths, next
}

// ExpiredValues returns up to limit topics whose values have expired by a time, the earliest first.
func (t *Table) ExpiredValues(by int64, limit int) []string { return t.expired(&t.expiring, by, limit) }

// ExpiredClearings is ExpiredValues for clearings.
func (t *Table) ExpiredClearings(by int64, limit int) []string {
	return t.expired(&t.clearings, by, limit)
}

func (t *Table) expired(set *btree.Set[string], by int64, limit int) (paths []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	end := expiryKey(by+1, "")
	set.Scan(func(key string) bool {
		if key >= end || len(paths) == limit {
			return false
		}
		paths = append(paths, key[len(end):])
		return true
	})
	return paths
}

// expiryKey sorts by time, and ends in the Path.
func expiryKey(expires int64, path string) string {
	return string(append(binary.BigEndian.AppendUint64(nil, uint64(expires)), path...))
}

// set gives a topic an entry, or with nil none, and returns the entry before. The caller holds t.mu.
func (t *Table) set(path string, e *Entry) (old *Entry) {
	if e == nil {
		old, _ = t.byPath.Delete(path)
	} else {
		old, _ = t.byPath.Set(path, e)
	}
	if old != nil {
		t.account(old, -1)
		t.Ledger.Add(t.senders[old.Version], -int64(old.Size))
		delete(t.senders, old.Version)
		delete(t.repeated, old.Version)
	}
	if e != nil {
		e.cached = e.Size <= maxCachedValue && t.cachedBytes+e.Size <= cacheBudget
		t.account(e, 1)
	}
	return old
}

// account adds an entry to the table's counts and sets, or with a change of -1 takes it out. The caller holds t.mu.
func (t *Table) account(e *Entry, change int) {
	update := func(set *btree.Set[string], key string) {
		if change > 0 {
			set.Insert(key)
		} else {
			set.Delete(key)
		}
	}
	t.usage.IndexBytes += int64(change) * IndexWeight(e.Path)
	if e.cached {
		t.cachedBytes += change * e.Size
	}
	if e.Cleared {
		t.usage.Clearings += change
		update(&t.clearings, expiryKey(e.Expires, e.Path))
		return
	}
	t.usage.Values += change
	if e.IsCopy {
		update(&t.copies, e.Path)
	}
	if e.Expires != 0 {
		update(&t.expiring, expiryKey(e.Expires, e.Path))
	}
}
