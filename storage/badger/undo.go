package badger

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/trestle-mq/trestle/storage/badger/files"
)

// undoFile is a manifest for a start to put in the place of Badger's.
const undoFile = "UNDO"

// An undoPoint is a state of Badger that a start can go back to.
type undoPoint struct {
	tables []badgerdb.TableInfo
	reader *badgerdb.Txn
	pin    *badgerdb.Iterator // while it is open, Badger deletes none of that state's tables and logs
	saved  bool

	owner     int
	finishing bool            // the tree may change at any moment
	known     map[uint64]bool // tables, by id
	owed      []uint64        // the numbers of keys of tables that were built and are not yet in the tree
}

func takeUndoPoint(db *badgerdb.DB, reader *badgerdb.Txn, owner int) (*undoPoint, error) {
	for {
		p := &undoPoint{tables: db.Tables(), reader: reader, owner: owner, known: map[uint64]bool{}}
		var err error
		if p.pin, err = newIterator(reader, nil); err != nil {
			return nil, err
		}
		if len(db.Tables()) == len(p.tables) {
			p.tickOff(p.tables)
			return p, nil
		}
		p.pin.Close() // a flush came between
	}
}

func (p *undoPoint) save(dir string) error {
	if p.saved {
		return nil
	}
	manifest, err := files.EncodeManifest(p.tables)
	if err == nil {
		err = replaceFile(filepath.Join(dir, undoFile), manifest)
	}
	p.saved = err == nil
	return err
}

// tickOff matches new tables with those that were built, by their numbers of keys.
func (p *undoPoint) tickOff(tables []badgerdb.TableInfo) {
	for _, table := range tables {
		if at := slices.Index(p.owed, uint64(table.KeyCount)); at >= 0 && !p.known[table.ID] {
			p.owed = slices.Delete(p.owed, at, at+1)
		}
		p.known[table.ID] = true
	}
}

// release lets Badger delete the old files, once no start can want them.
func (p *undoPoint) release(dir string) error {
	if p.saved {
		p.saved = false // also if the sync fails, so that the next compaction saves it again
		if err := errors.Join(os.Remove(filepath.Join(dir, undoFile)), syncDir(dir)); err != nil {
			return err
		}
	}
	p.pin.Close()
	return nil
}

// trustedManifest names the file that a start would take the list of tables from.
func trustedManifest(dir string) string {
	if _, err := os.Stat(filepath.Join(dir, undoFile)); err == nil {
		return undoFile
	}
	return badgerdb.ManifestFilename
}

// undoUncheckedCompaction goes back to the undo point that the last run left, if it left one.
func undoUncheckedCompaction(dir string) error {
	err := os.Rename(filepath.Join(dir, undoFile), filepath.Join(dir, badgerdb.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return syncDir(dir)
}
