package workaround

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/storage"
)

var _, lastKey = storage.SpaceRange(math.MaxUint8)

// A Salvage is an index of what can still be read in the files of a damaged database.
// Badger has no way to read past damage, so a Salvage reads the files itself. It never changes them.
type Salvage struct {
	// Losses lists the parts that could not be read. Walk adds the values that it finds unreadable.
	Losses []storage.Loss

	dir     string
	records *btree.BTreeG[salvagedRecord]
	holes   []hole
}

// A salvagedRecord is the newest version of a key that a Salvage has seen.
type salvagedRecord struct {
	key     storage.Key
	version uint64
	value   []byte  // value is nil for a deletion, and for a value that is in a value log.
	at      pointer // at is the position of a value that is in a value log.
}

// A hole is a range of lost keys. Their longer values may still be in the value logs.
type hole struct {
	storage.Loss
	oldest uint64 // oldest is the lowest version that the hole may have held.
}

// NewSalvage indexes the database in dir, which must not be open. The checkpointKey is as in Config.
func NewSalvage(dir string, checkpointKey []byte) (*Salvage, error) {
	if err := checkUnlocked(dir); err != nil {
		return nil, err
	}
	less := func(a, b salvagedRecord) bool { return a.key.Compare(b.key) < 0 }
	s := &Salvage{dir: dir, records: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
	if err := errors.Join(s.readTables(), s.readWALs(checkpointKey), s.fillHoles()); err != nil {
		return nil, err
	}
	return s, nil
}

// Len returns the number of keys in the index, including deleted ones.
func (s *Salvage) Len() int { return s.records.Len() }

// ShortValue returns the value of a key, or nil if it has none or the value is in a value log.
func (s *Salvage) ShortValue(key storage.Key) []byte {
	record, _ := s.records.Get(salvagedRecord{key: key})
	return record.value
}

// Override replaces what the files hold for a key. A nil value deletes the key.
func (s *Salvage) Override(key storage.Key, sealed []byte) {
	s.records.Set(salvagedRecord{key: key, version: math.MaxUint64, value: sealed})
}

// Walk visits, in order, the records from first on that pass their checksums.
func (s *Salvage) Walk(first storage.Key, visit func(storage.Record) error) (err error) {
	s.records.Ascend(salvagedRecord{key: first}, func(record salvagedRecord) bool {
		if value, ok := s.unseal(record); ok {
			err = visit(storage.Record{Key: record.key, Value: value})
		}
		return err == nil
	})
	return err
}

// unseal returns the value of a record that is not deleted. If the value is unreadable, it records the loss.
func (s *Salvage) unseal(record salvagedRecord) (value []byte, ok bool) {
	sealed, inLog := record.value, record.at.log != 0
	if sealed == nil && !inLog {
		return nil, false
	}
	loss := storage.Loss{File: s.dir, Fault: "has a value that fails its checksum", First: record.key, Last: record.key}
	var err error
	if inLog {
		loss.File = valueLogPath(s.dir, record.at.log)
		sealed, err = readValue(s.dir, record.at)
		if errors.Is(err, os.ErrNotExist) {
			loss.Fault = "is missing"
		}
	}
	value, err = storage.Unseal(record.key, sealed)
	if err != nil {
		s.Losses = append(s.Losses, loss)
	}
	return value, err == nil
}

func (s *Salvage) addEntry(e entry, _ pointer) {
	if len(e.key) != storage.KeySize {
		return // The key is one of Badger's own.
	}
	record := salvagedRecord{key: storage.ParseKey(e.key), version: e.version}
	if at, ok := e.valuePointer(); ok {
		record.at = at
	} else if !e.isTombstone() {
		record.value = bytes.Clone(e.value)
	}
	s.keepIfNewer(record)
}

// keepIfNewer indexes a record unless a newer version is known.
// Of two copies of one version, which Badger's garbage collector can make, it keeps the later.
func (s *Salvage) keepIfNewer(record salvagedRecord) {
	old, found := s.records.Get(record)
	if !found || old.version < record.version || old.version == record.version && old.at.log < record.at.log {
		s.records.Set(record)
	}
}

func (s *Salvage) reportHole(h hole) {
	s.holes = append(s.holes, h)
	s.Losses = append(s.Losses, h.Loss)
}

// lossOf describes a gap in a file as a loss that may have held any key.
func lossOf(path string, g gap) storage.Loss {
	return storage.Loss{File: path, Fault: fmt.Sprintf("cannot be read from byte %d to %d", g.from, g.to), Last: lastKey}
}

// effectiveManifest names the file that Open would take the list of tables from.
func effectiveManifest(dir string) string {
	if _, err := os.Stat(filepath.Join(dir, rollbackFile)); err == nil {
		return rollbackFile
	}
	return badgerdb.ManifestFilename
}

func (s *Salvage) readTables() error {
	paths, err := listFiles(s.dir, tableSuffix)
	if err != nil {
		return err
	}
	m, manifestErr := readManifest(s.dir, effectiveManifest(s.dir))
	for _, path := range paths {
		gaps, err := scanFile(path, s.addEntry)
		if err != nil {
			return err
		}
		if manifestErr == nil && len(m.tables) > 0 && !m.tables[path] {
			continue // A crash left this table half written, so its gaps are no loss.
		}
		for _, g := range gaps {
			loss := lossOf(path, g)
			if len(g.before.key) == storage.KeySize {
				loss.First = storage.ParseKey(g.before.key)
			}
			if len(g.after.key) == storage.KeySize {
				loss.Last = storage.ParseKey(g.after.key)
			}
			s.reportHole(hole{Loss: loss})
		}
	}
	for _, path := range slices.Sorted(maps.Keys(m.tables)) {
		if !slices.Contains(paths, path) {
			s.reportHole(hole{Loss: storage.Loss{File: path, Fault: "is missing, or else the manifest is truncated", Last: lastKey}})
		}
	}
	return nil
}

func (s *Salvage) readWALs(checkpointKey []byte) error {
	paths, err := listFiles(s.dir, walSuffix)
	if err != nil {
		return err
	}
	for i, path := range paths {
		lastCheckpoint := 0
		gaps, err := scanFile(path, func(e entry, position pointer) {
			s.addEntry(e, position)
			if bytes.Equal(e.key, checkpointKey) {
				lastCheckpoint = int(position.offset)
			}
		})
		if err != nil {
			return err
		}
		for _, g := range gaps {
			h := hole{Loss: lossOf(path, g), oldest: g.before.version}
			if i == len(paths)-1 && g.from > lastCheckpoint {
				// A crash tore this write. The store's journal has the same changes, or shows that they are lost.
				s.holes = append(s.holes, h)
			} else {
				s.reportHole(h)
			}
		}
	}
	return nil
}

// fillHoles looks for lost keys in the value logs, where each value has its key beside it.
func (s *Salvage) fillHoles() error {
	if len(s.holes) == 0 {
		return nil
	}
	paths, err := listFiles(s.dir, valueLogSuffix)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if _, err := scanFile(path, s.addIfLost); err != nil {
			return err
		}
	}
	return nil
}

func (s *Salvage) addIfLost(e entry, position pointer) {
	if len(e.key) != storage.KeySize {
		return
	}
	key := storage.ParseKey(e.key)
	covers := func(h hole) bool {
		return e.version >= h.oldest && h.First.Compare(key) <= 0 && key.Compare(h.Last) <= 0
	}
	if slices.ContainsFunc(s.holes, covers) {
		s.keepIfNewer(salvagedRecord{key: key, version: e.version, at: position})
	}
}
