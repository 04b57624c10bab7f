package badger

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/files"
)

var _, lastKey = storage.SpaceRange(math.MaxUint8)

// A finding is the newest version of a key that a salvage has seen.
type finding struct {
	key     storage.Key
	version uint64
	sealed  []byte        // nil for a deletion, or a value in a log
	at      files.Pointer // of a value in a log
}

// A hole is a loss of keys, whose longer values may still be in the value logs.
type hole struct {
	storage.Loss
	oldest uint64 // version that it may have held
}

type salvage struct {
	dir, badgerDir string
	found          *btree.BTreeG[finding]
	holes          []hole
	losses         []storage.Loss
}

// Salvage visits the readable records of a folder in order, and returns what it could not read. It changes nothing.
// Where it cannot tell whether a record had been deleted, it visits it.
func Salvage(dir string, visit func(storage.Record) error) ([]storage.Loss, error) {
	marked, err := readMark(filepath.Join(dir, markFile))
	if err != nil && !errors.Is(err, errBadMark) {
		return nil, err
	}
	if err := checkUnlocked(dir); err != nil {
		return nil, err
	}
	s := &salvage{dir: dir, badgerDir: filepath.Join(dir, badgerFolder)}
	s.found = btree.NewBTreeGOptions(func(a, b finding) bool { return a.key.Compare(b.key) < 0 }, btree.Options{NoLocks: true})
	if err := errors.Join(s.readTables(), s.readKeyLogs(), s.fillHoles(), s.readJournal(marked)); err != nil {
		return nil, err
	}
	if s.found.Len() == 0 {
		return nil, errors.New("it holds no record; name a gateway's data folder")
	}
	s.found.Ascend(finding{key: storage.Key{Space: 1}}, func(f finding) bool {
		if value, ok := s.value(f); ok {
			err = visit(storage.Record{Key: f.key, Value: value})
		}
		return err == nil
	})
	return s.losses, err
}

func (s *salvage) note(e files.Entry, _ files.Pointer) {
	if len(e.Key) != storage.KeySize {
		return // Badger's own
	}
	f := finding{key: storage.ParseKey(e.Key), version: e.Version}
	if at, elsewhere := e.Pointer(); elsewhere {
		f.at = at
	} else if !e.Deleted() {
		f.sealed = bytes.Clone(e.Value)
	}
	s.keepIfNewer(f)
}

// keepIfNewer also prefers the later copy of a value that Badger's collector has moved.
func (s *salvage) keepIfNewer(f finding) {
	if old, had := s.found.Get(f); !had || old.version < f.version || old.version == f.version && old.at.Log < f.at.Log {
		s.found.Set(f)
	}
}

func (s *salvage) addHole(h hole) {
	s.holes, s.losses = append(s.holes, h), append(s.losses, h.Loss)
}

func describeGap(gap files.Gap) string {
	return fmt.Sprintf("cannot be read from byte %d to %d", gap.From, gap.To)
}

func (s *salvage) readTables() error {
	paths, err := files.List(s.badgerDir, files.Table)
	if err != nil {
		return err
	}
	manifest, manifestErr := files.ReadManifest(s.badgerDir, trustedManifest(s.badgerDir))
	for _, path := range paths {
		gaps, err := files.Scan(path, s.note)
		if err != nil {
			return err
		}
		if manifestErr == nil && len(manifest.Tables) > 0 && !manifest.Tables[path] {
			continue // a crash left it half written
		}
		for _, gap := range gaps {
			loss := storage.Loss{File: path, Fault: describeGap(gap), Last: lastKey}
			if len(gap.Before.Key) == storage.KeySize {
				loss.First = storage.ParseKey(gap.Before.Key)
			}
			if len(gap.After.Key) == storage.KeySize {
				loss.Last = storage.ParseKey(gap.After.Key)
			}
			s.addHole(hole{Loss: loss})
		}
	}
	for _, path := range slices.Sorted(maps.Keys(manifest.Tables)) {
		if !slices.Contains(paths, path) {
			s.addHole(hole{Loss: storage.Loss{File: path, Fault: "is missing, or else the manifest has lost its end", Last: lastKey}})
		}
	}
	return nil
}

func (s *salvage) readKeyLogs() error {
	paths, err := files.List(s.badgerDir, files.KeyLog)
	for i, path := range paths {
		checkpointed := 0
		gaps, err := files.Scan(path, func(e files.Entry, at files.Pointer) {
			if s.note(e, at); bytes.Equal(e.Key, metaKey) {
				checkpointed = int(at.Offset)
			}
		})
		if err != nil {
			return err
		}
		for _, gap := range gaps {
			h := hole{storage.Loss{File: path, Fault: describeGap(gap), Last: lastKey}, gap.Before.Version}
			if i == len(paths)-1 && gap.From > checkpointed {
				s.holes = append(s.holes, h) // a crash tore it, and the journal has the same changes or tells of their loss
			} else {
				s.addHole(h)
			}
		}
	}
	return err
}

// fillHoles reads the value logs, where each value has its key beside it.
func (s *salvage) fillHoles() error {
	if len(s.holes) == 0 {
		return nil
	}
	paths, err := files.List(s.badgerDir, files.ValueLog)
	for _, path := range paths {
		if _, err := files.Scan(path, func(e files.Entry, at files.Pointer) {
			if len(e.Key) != storage.KeySize {
				return
			}
			key := storage.ParseKey(e.Key)
			if slices.ContainsFunc(s.holes, func(h hole) bool {
				return e.Version >= h.oldest && h.First.Compare(key) <= 0 && key.Compare(h.Last) <= 0
			}) {
				s.keepIfNewer(finding{key: key, version: e.Version, at: at})
			}
		}); err != nil {
			return err
		}
	}
	return err
}

// value returns a finding's, or notes its loss.
func (s *salvage) value(f finding) (value []byte, ok bool) {
	var err error
	loss := storage.Loss{File: s.badgerDir, Fault: "has a value that fails its checksum", First: f.key, Last: f.key}
	if f.at.Log != 0 {
		loss.File = files.ValueLogPath(s.badgerDir, f.at.Log)
		if f.sealed, err = files.ReadValue(s.badgerDir, f.at); errors.Is(err, os.ErrNotExist) {
			loss.Fault = "is missing"
		}
	} else if f.sealed == nil {
		return nil, false
	}
	if value, err = storage.Unseal(f.key, f.sealed); err != nil {
		s.losses = append(s.losses, loss)
	}
	return value, err == nil
}
