package badger

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/files"
)

// Badger's collector copies a value forward under its old version, even one that a tombstone hides. If a
// compaction then drops the tombstone before it meets the copy, the record comes back. So the store moves
// values itself, by plain writes, and gives the collector only logs that no key points into.

// movedInRound bounds the extra disk and memory that collecting takes.
const movedInRound = 128 << 20

// recountGarbage comes before Badger opens. Its own counts miss what a crash cut off, and a power cut can undo them.
func (s *Store) recountGarbage(manifest files.Manifest) error {
	counts, err := files.CountGarbage(s.badgerDir(), manifest)
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(s.badgerDir(), files.GarbageFile), counts)
}

// collect empties and deletes some value logs, and reports whether another round would pay.
func (s *Store) collect() (more bool, err error) {
	candidates, err := files.Candidates(s.badgerDir())
	if err != nil {
		return false, err
	}
	chosen, more := choose(candidates, min(movedInRound, s.Free()-badgerHeadroom))
	if len(chosen) == 0 {
		return false, nil
	}
	keys, deleted, err := s.deleteUnused(chosen)
	if err != nil || len(keys) == 0 {
		return more && deleted, err
	}
	m := move{store: s, keys: keys}
	for len(m.keys) > 0 && err == nil {
		err = s.exclusively(m.step)
	}
	if err == nil {
		err = s.compact()
	}
	if err == nil {
		_, deleted, err = s.deleteUnused(nil)
	}
	return more && deleted, cmp.Or(err, m.damage)
}

// choose takes runs of logs that together are at least half dead. Badger deletes logs only in the order
// given, so a long one that is mostly alive must go too, if it stands before enough short ones that are dead.
func choose(candidates []files.Candidate, room int64) (chosen map[uint32]bool, more bool) {
	chosen = map[uint32]bool{}
	var size, dead int64
	for i, c := range candidates {
		if size, dead = size+c.Size, dead+c.Dead; 2*dead < size {
			continue
		}
		for _, c := range candidates[len(chosen) : i+1] {
			if room -= max(c.Size-c.Dead, 0); room < 0 {
				return chosen, true
			}
			chosen[c.Log] = true
		}
		size, dead = 0, 0
	}
	return chosen, false
}

// deleteUnused deletes the logs that no key points into, up to the first in Badger's order that one does.
// It returns the keys that point into the chosen logs.
func (s *Store) deleteUnused(chosen map[uint32]bool) (keys []storage.Key, deleted bool, err error) {
	var newest uint32 // every older log has all the keys that it will ever have
	if err := s.exclusively(func() (err error) {
		newest, err = files.NewestValueLog(s.badgerDir())
		return err
	}); err != nil {
		return nil, false, err
	}
	used := map[uint32]bool{}
	s.awaitReaders() // they keep replaced tables on the disk
	err = s.compactions.without(func() error {
		return files.ScanPointers(s.badgerDir(), func(e files.Entry, to files.Pointer) {
			if used[to.Log] = true; chosen[to.Log] && len(e.Key) == storage.KeySize {
				keys = append(keys, storage.ParseKey(e.Key))
			}
		})
	})
	for err == nil && s.err() == nil {
		// A compaction could change Badger's order between our look at it and Badger's.
		err = s.compactions.without(func() error {
			next, err := files.Candidates(s.badgerDir())
			if err != nil {
				return err
			} else if len(next) == 0 || used[next[0].Log] || next[0].Log >= newest {
				return badgerdb.ErrNoRewrite
			}
			return s.db.RunValueLogGC(min(float64(next[0].Dead)/float64(next[0].Size+1), 0.999))
		})
		deleted = deleted || err == nil
	}
	if errors.Is(err, badgerdb.ErrNoRewrite) {
		err = nil
	}
	slices.SortFunc(keys, storage.Key.Compare)
	return slices.Compact(keys), deleted, err
}
