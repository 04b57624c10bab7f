package badger

import (
	"bytes"
	"errors"
	"fmt"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/storage"
)

// Read implements storage.Store.
func (s *Store) Read(first, last storage.Key, limit int) ([]storage.Record, error) {
	s.recycling.RLock()
	defer s.recycling.RUnlock()
	if s.db.IsClosed() {
		return nil, storage.ErrClosed
	}
	if first.Space == 0 {
		first = storage.Key{Space: 1}
	}
	// Badger's snapshot comes first: while recycling is held, all that Badger
	// gains is in the journal's snapshot too, and hidden by it.
	txn := s.db.NewTransaction(false)
	page := page{room: limit, store: s}
	err := page.merge(txn, s.recent(first, last), first, last)
	if !errors.Is(err, errNoKeyLog) {
		txn.Discard()
	}
	if err := errors.Join(err, s.compactions.vouch()); err != nil {
		return nil, fmt.Errorf("cannot read the store in %s: %w", s.dir, s.withWayOut(err))
	}
	return page.records, nil
}

var errNoKeyLog = errors.New("a key log could not be created; check the disk and the limit of open files")

// newIterator fails where Badger panics, as it does once it could not create a key log. Then txn cannot be discarded.
func newIterator(txn *badgerdb.Txn, prefix []byte) (iterator *badgerdb.Iterator, err error) {
	defer func() {
		if recover() != nil {
			err = errNoKeyLog
		}
	}()
	return txn.NewIterator(badgerdb.IteratorOptions{Prefix: prefix}), nil
}

// A cursor walks one segment's index.
type cursor struct {
	in    *segment
	iter  btree.IterG[location]
	valid bool
}

// recentChanges walks the journal's last change to each key, in order, as of one moment.
type recentChanges struct {
	cursors [2]cursor // the active segment's, then the sealed one's
	last    storage.Key
}

func (s *Store) recent(first, last storage.Key) *recentChanges {
	r := &recentChanges{last: last}
	s.indexing.Lock()
	// The copy shares the index's nodes until a commit changes them.
	r.cursors[0] = cursor{in: s.active, iter: s.active.index.Copy().Iter()}
	if s.sealed != nil {
		r.cursors[1] = cursor{in: s.sealed, iter: s.sealed.index.Iter()}
	}
	s.indexing.Unlock()
	for i := range r.cursors {
		c := &r.cursors[i]
		c.valid = c.in != nil && c.iter.Seek(location{key: first})
	}
	return r
}

// peek returns the next change and its segment, which is nil at the end.
func (r *recentChanges) peek() (at location, in *segment) {
	for i := range r.cursors {
		if c := &r.cursors[i]; c.valid && (in == nil || c.iter.Item().key.Compare(at.key) < 0) {
			at, in = c.iter.Item(), c.in
		}
	}
	if at.key.Compare(r.last) > 0 {
		return location{}, nil
	}
	return at, in
}

func (r *recentChanges) skip(key storage.Key) {
	for i := range r.cursors {
		if c := &r.cursors[i]; c.valid && c.iter.Item().key == key {
			c.valid = c.iter.Next()
		}
	}
}

type page struct {
	store   *Store
	records []storage.Record
	room    int
}

func (p *page) full() bool { return p.room <= 0 && len(p.records) > 0 }

// merge fills the page from both sources. A change in the journal hides what Badger has for its key.
func (p *page) merge(txn *badgerdb.Txn, changes *recentChanges, first, last storage.Key) error {
	if at, in := changes.peek(); first == last && in != nil {
		return p.addRecent(at, in)
	}
	from, to := first.Append(nil), last.Append(nil)
	// Without a prefix, Badger looks ahead through the tombstones of whatever follows.
	stored, err := newIterator(txn, commonPrefix(from, to))
	if err != nil {
		return err
	}
	defer stored.Close()
	for stored.Seek(from); !p.full(); {
		at, in := changes.peek()
		order := 1 // of Badger's next key against the journal's
		if stored.Valid() && bytes.Compare(stored.Item().Key(), to) <= 0 {
			if order = -1; in != nil {
				order = storage.ParseKey(stored.Item().Key()).Compare(at.key)
			}
		} else if in == nil {
			break
		}
		if order < 0 {
			err = p.addStored(stored.Item())
		} else {
			err = p.addRecent(at, in)
			changes.skip(at.key)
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

func (p *page) addStored(item *badgerdb.Item) error {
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

func (p *page) addRecent(at location, in *segment) error {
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
