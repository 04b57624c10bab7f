package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/trestle-mq/trestle/storage"
)

const restoreBatchSize = 4 << 20

// ErrNotEmpty refuses a store whose records a restore would destroy.
var ErrNotEmpty = errors.New("the store is not empty; restore into a new folder or an empty database")

// Hooks describe the one record that holds a store's identity, and says whether the store may be opened.
type Hooks struct {
	Key storage.Key
	// Unfinished is that record's value while a restore runs. Whoever opens stores must refuse that.
	Unfinished []byte
	// Renew turns the backup's value, or nil if it has none, into the restored store's. An error refuses the backup.
	Renew func(value []byte) ([]byte, error)
}

// Restore loads a backup into a store that is empty, or that an unfinished restore left.
// It reads the backup twice, and changes nothing until the first reading has passed.
// If progress is not nil, it gets a number that rises over both readings from 0 to the backup's size.
func Restore(open func() (io.ReadCloser, error), into storage.Store, progress func(bytes int64), hooks Hooks) error {
	if progress == nil {
		progress = func(int64) {}
	}
	if err := checkTarget(into, hooks); err != nil {
		return err
	}
	var old []byte
	verified, err := readFrom(open, func(e entry) error {
		if e.Key == hooks.Key {
			old = nil
			if !e.deleted {
				old = bytes.Clone(e.Value)
			}
		}
		return nil
	}, func(bytes int64) { progress(bytes / 2) })
	if err != nil {
		return err
	}
	renewed, err := hooks.Renew(old)
	if err != nil {
		return err
	}

	l := &loader{store: into, markerKey: hooks.Key}
	load := func() error {
		if err := l.begin(hooks.Unfinished); err != nil {
			return err
		}
		loaded, err := readFrom(open, l.apply, func(bytes int64) { progress((verified.Size + bytes) / 2) })
		if err != nil {
			return err
		}
		if loaded != verified {
			return errors.New("the backup changed while it was read")
		}
		l.batch.Put(hooks.Key, renewed)
		return l.commit()
	}
	if err := load(); err != nil {
		return fmt.Errorf("the restore is unfinished, and must be run again: %w", err)
	}
	return nil
}

func checkTarget(store storage.Store, hooks Hooks) error {
	value, found, err := storage.Get(store, hooks.Key)
	if err != nil || found && bytes.Equal(value, hooks.Unfinished) {
		return err
	}
	records, err := store.Read(firstKey, lastKey, 1)
	if len(records) > 0 {
		return ErrNotEmpty
	}
	return err
}

func readFrom(open func() (io.ReadCloser, error), visit func(entry) error, progress func(bytes int64)) (Summary, error) {
	r, err := open()
	if err != nil {
		return Summary{}, fmt.Errorf("cannot open the backup: %w", err)
	}
	defer r.Close()
	return read(r, visit, progress)
}

// A loader applies entries in batches, to every record but the one that marks the store as unfinished.
type loader struct {
	store     storage.Store
	markerKey storage.Key
	batch     storage.Batch
}

// begin marks the store, and deletes what an earlier restore left.
func (l *loader) begin(mark []byte) error {
	l.batch.Put(l.markerKey, mark)
	if err := l.commit(); err != nil {
		return err
	}
	return storage.Walk(l.store, firstKey, lastKey, func(r storage.Record) error {
		return l.apply(entry{storage.Record{Key: r.Key}, true})
	})
}

func (l *loader) apply(e entry) error {
	switch {
	case e.Key == l.markerKey:
		return nil
	case e.deleted:
		l.batch.Delete(e.Key)
	default:
		l.batch.Put(e.Key, e.Value)
	}
	if l.batch.Size() < restoreBatchSize {
		return nil
	}
	return l.commit()
}

func (l *loader) commit() error {
	defer l.batch.Reset()
	return l.store.Commit(&l.batch)
}
