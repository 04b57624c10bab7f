package badger

import (
	"bytes"
	"fmt"
	"slices"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/internal/workaround"
)

// Read implements storage.Store.
func (s *Store) Read(first, last storage.Key, limit int) ([]storage.Record, error) {
	s.readMu.RLock()
	defer s.readMu.RUnlock()
	if s.released {
		return nil, storage.ErrClosed
	}
	if first.Space == 0 {
		first = storage.Key{Space: 1}
	}
	// Badger's snapshot is taken before the journal's. While readMu is held, no segment is reused,
	// so whatever Badger gains in between is in the journal's snapshot too.
	p := page{room: limit, store: s}
	err := s.db.View(func(txn *badgerdb.Txn) error {
		return p.merge(txn, s.snapshotJournal(first, last), first, last)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the store in %s: %w", s.dir, s.withAdvice(err))
	}
	return p.records, nil
}

// locate names the file that holds a stored value. It remembers the answer,
// because the search is slow and a queue with a damaged record asks again and again.
func (s *Store) locate(item *badgerdb.Item) string {
	key := storage.ParseKey(item.Key())
	path, known := s.located.Load(key)
	if !known {
		path = s.db.Locate(item)
		s.located.Store(key, path)
	}
	return fmt.Sprint(path)
}

// A cursor walks one segment's index.
type cursor struct {
	in    *segment
	iter  btree.IterG[location]
	valid bool
}

// A journalSnapshot walks the journal's last change to each key, in order, as of one moment.
type journalSnapshot struct {
	cursors [2]cursor // The active segment's cursor comes first, because its changes are newer.
	last    storage.Key
}

func (s *Store) snapshotJournal(first, last storage.Key) *journalSnapshot {
	r := &journalSnapshot{last: last}
	s.indexMu.Lock()
	// The copy shares the index's nodes until a commit changes them.
	r.cursors[0] = cursor{in: s.active, iter: s.active.index.Copy().Iter()}
	if s.sealed != nil {
		r.cursors[1] = cursor{in: s.sealed, iter: s.sealed.index.Iter()}
	}
	s.indexMu.Unlock()
	for i := range r.cursors {
		c := &r.cursors[i]
		c.valid = c.in != nil && c.iter.Seek(location{key: first})
	}
	return r
}

// peek returns the next change and its segment, which is nil at the end.
func (r *journalSnapshot) peek() (at location, in *segment) {
	for i := range r.cursors {
		c := &r.cursors[i]
		if c.valid && (in == nil || c.iter.Item().key.Compare(at.key) < 0) {
			at, in = c.iter.Item(), c.in
		}
	}
	if at.key.Compare(r.last) > 0 {
		return location{}, nil
	}
	return at, in
}

func (r *journalSnapshot) skip(key storage.Key) {
	for i := range r.cursors {
		c := &r.cursors[i]
		if c.valid && c.iter.Item().key == key {
			c.valid = c.iter.Next()
		}
	}
}

// A page gathers the answer to a Read.
type page struct {
	store   *Store
	records []storage.Record
	room    int // room is what is left of the limit, in bytes.
}

func (p *page) full() bool { return p.room <= 0 && len(p.records) > 0 }

// merge fills the page from the journal and from Badger. A change in the journal hides what Badger has for its key.
func (p *page) merge(txn *badgerdb.Txn, journal *journalSnapshot, first, last storage.Key) error {
	if first == last {
		at, in := journal.peek()
		if in != nil {
			return p.addFromJournal(at, in)
		}
	}
	from, to := first.Append(nil), last.Append(nil)
	// Without a prefix, Badger looks ahead through the tombstones of whatever follows.
	stored, err := workaround.NewIterator(txn, commonPrefix(from, to))
	if err != nil {
		return err
	}
	defer stored.Close()
	stored.Seek(from)
	for !p.full() {
		at, in := journal.peek()
		inBadger := stored.Valid() && bytes.Compare(stored.Item().Key(), to) <= 0
		var order int // The order is negative if Badger's key comes first, and positive if the journal's does.
		switch {
		case inBadger && in != nil:
			order = storage.ParseKey(stored.Item().Key()).Compare(at.key)
		case inBadger:
			order = -1
		case in != nil:
			order = 1
		default:
			return nil
		}
		if order < 0 {
			err = p.addFromBadger(stored.Item())
		} else {
			err = p.addFromJournal(at, in)
			journal.skip(at.key)
		}
		if err != nil {
			return err
		}
		if order <= 0 {
			stored.Next()
		}
	}
	return nil
}

func (p *page) addFromBadger(item *badgerdb.Item) error {
	// Badger answers a failed read with an empty value, which then fails its checksum.
	sealed, err := item.ValueCopy(nil)
	if err != nil {
		return err
	}
	if err := p.add(storage.ParseKey(item.Key()), sealed); err != nil {
		return fmt.Errorf("%s: %w", p.store.locate(item), err)
	}
	return nil
}

func (p *page) addFromJournal(at location, in *segment) error {
	if at.deleted() {
		return nil
	}
	sealed, err := in.sealedValue(at)
	if err != nil {
		return err
	}
	if err := p.add(at.key, sealed); err != nil {
		return fmt.Errorf("%s: %w", in.file.Name(), err)
	}
	return nil
}

func (p *page) add(key storage.Key, sealed []byte) error {
	value, err := storage.Unseal(key, sealed)
	if err != nil {
		return err
	}
	record := storage.Record{Key: key, Value: value}
	if len(p.records) == cap(p.records) {
		p.records = slices.Grow(p.records, len(p.records)) // Growing by append would copy a large page five times over.
	}
	p.records = append(p.records, record)
	p.room -= record.Size()
	return nil
}

func commonPrefix(a, b []byte) []byte {
	n := 0
	for n < len(a) && a[n] == b[n] {
		n++
	}
	return a[:n]
}
