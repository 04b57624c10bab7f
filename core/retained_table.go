package core

import (
	"encoding/binary"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
)

const (
	// A retained message stays in memory if it has at most longestCachedValue bytes, and those that do have less than valueBudget together.
	longestCachedValue = 1 << 10
	valueBudget        = 64 << 20
	// One page of the table looks at this many topics at most, since the table is locked meanwhile.
	pageTopics = 20_000
)

// The retainedTable has each topic's retained message as of the commit being written.
// Only the committer changes it, and replays choose from it inside the log, so nobody sees a value before it is synced.
type retainedTable struct {
	mu         sync.Mutex
	byPath     btree.Map[string, *retained]
	expiring   btree.Set[string] // the expiryKeys of values
	clearings  btree.Set[string] // the expiryKeys of clearings
	copies     btree.Set[string] // the paths whose values are copies
	values     int               // that are no clearing
	indexBytes int64
	valueBytes int // of the values that stay in memory

	lastStamp int64 // the committer owns it
}

// A retained is one topic's entry in the table. It is guarded by retainedTable.mu.
type retained struct {
	version   uint64 // its record's id; a later value has a higher one
	due       uint64 // an id from when subscribers last came to need it by a replay, or 0 if it reached them live
	size      int
	timestamp int64
	expires   int64 // for a clearing, when it may be forgotten
	stamp     stamp
	qos       uint8
	copy      bool   // of another gateway's value
	cleared   bool   // it is no value, but keeps an older one from elsewhere out
	cached    bool   // encoded stays once it is committed
	encoded   []byte // nil if only on disk
}

func newRetained(version uint64, m *message.Message, encoded []byte, isCopy bool) *retained {
	return &retained{
		version: version, size: len(encoded), timestamp: m.Timestamp, expires: m.Expires, stamp: stampOf(m),
		qos: m.QoS, copy: isCopy, cleared: len(m.Body) == 0, encoded: encoded,
	}
}

func (r *retained) key() storage.Key {
	key := storage.Key{Space: spaceRetained, ID: r.version}
	if r.copy {
		key.Seq = 1
	}
	return key
}

// read is for a copy of the entry. It fails as if the store were damaged if the value has been replaced meanwhile.
func (r *retained) read(store storage.Store) ([]byte, error) {
	if r.encoded != nil {
		return r.encoded, nil
	}
	return readLong(store, r.key(), nil)
}

// isLive reports whether the entry is a value that has not expired.
func (r *retained) isLive(now int64) bool { return !r.cleared && (r.expires == 0 || r.expires > now) }

// indexWeight is roughly the memory that a topic takes in the table, beside its value.
func indexWeight(path string) int64 { return int64(len(path)) + 160 }

// expiryKey sorts by time, and ends in the path.
func expiryKey(expires int64, path string) string {
	return string(append(binary.BigEndian.AppendUint64(nil, uint64(expires)), path...))
}

const expiryKeyTime = 8

// get returns a copy of a topic's entry.
func (t *retainedTable) get(path string) (value retained, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if found, ok := t.byPath.Get(path); ok {
		return *found, true
	}
	return retained{}, false
}

// set gives a topic a value, or with nil none, and returns the one before. The caller holds t.mu.
func (t *retainedTable) set(path string, value *retained) (old *retained) {
	if value == nil {
		old, _ = t.byPath.Delete(path)
	} else {
		path = strings.Clone(path)
		old, _ = t.byPath.Set(path, value)
	}
	if old != nil {
		t.account(path, old, -1)
	}
	if value != nil {
		value.cached = value.size <= longestCachedValue && t.valueBytes+value.size <= valueBudget
		t.account(path, value, 1)
	}
	return old
}

// account adds an entry to the table's counts and sets, or with a change of -1 takes it out.
func (t *retainedTable) account(path string, value *retained, change int) {
	update := func(set *btree.Set[string], key string) {
		if change > 0 {
			set.Insert(key)
		} else {
			set.Delete(key)
		}
	}
	t.indexBytes += int64(change) * indexWeight(path)
	if value.cached {
		t.valueBytes += change * value.size
	}
	if value.cleared {
		update(&t.clearings, expiryKey(value.expires, path))
		return
	}
	t.values += change
	if value.copy {
		update(&t.copies, path)
	}
	if value.expires != 0 {
		update(&t.expiring, expiryKey(value.expires, path))
	}
}

// oldest returns the first topics of one of the table's sets of expiryKeys, up to a time.
func (t *retainedTable) oldest(set *btree.Set[string], until int64, most int) (paths []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	end := expiryKey(until+1, "")
	set.Scan(func(key string) bool {
		if key >= end || len(paths) == most {
			return false
		}
		paths = append(paths, key[expiryKeyTime:])
		return true
	})
	return paths
}

// hasAny reports whether a filter may match an entry. The caller holds t.mu.
func (t *retainedTable) hasAny(filter name.Name) (exists bool) {
	prefix := filter.LiteralPrefix()
	t.byPath.Ascend(prefix, func(path string, _ *retained) bool {
		exists = path == prefix || filter.IsFilter() && strings.HasPrefix(path, prefix)
		return false
	})
	return exists
}

// A tableQuery picks entries of the table.
type tableQuery struct {
	filter name.Name
	from   string // the first Path to look at
	to     string // the last, or "" for no bound
	bytes  int    // of values, past which the page ends
	wanted func(*retained) bool
}

// A tablePage is copies of the first entries that a query picks.
type tablePage struct {
	entries []tableEntry
	size    int
	more    bool
	next    string // where to go on, if more may follow
}

type tableEntry struct {
	path string
	retained
}

func (t *retainedTable) page(query tableQuery) (page tablePage) {
	prefix, exact := query.filter.LiteralPrefix(), !query.filter.IsFilter()
	seen := 0
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byPath.Ascend(max(query.from, prefix), func(path string, value *retained) bool {
		if !strings.HasPrefix(path, prefix) || exact && path != prefix || query.to != "" && path > query.to {
			return false
		}
		seen++
		if page.size >= query.bytes || seen > pageTopics {
			page.next, page.more = path, true
			return false
		}
		if query.wanted(value) && query.filter.Covers(name.Name{Kind: name.Topic, Path: path}) {
			page.entries = append(page.entries, tableEntry{path, *value})
			page.size += value.size
		}
		return true
	})
	return page
}
