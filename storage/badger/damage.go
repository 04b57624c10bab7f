package badger

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	badgerdb "github.com/dgraph-io/badger/v4"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger/files"
)

// prepareBadger refuses files that are damaged, and mends a manifest that a power cut has torn, which Badger would refuse.
func (s *Store) prepareBadger() error {
	if err := undoUncheckedCompaction(s.badgerDir()); err != nil {
		return err
	}
	if err := s.undoAbandonedEdits(); err != nil {
		return err
	}
	manifest, err := files.ReadManifest(s.badgerDir(), badgerdb.ManifestFilename)
	if err == nil {
		err = s.verifyAndClearLogs(manifest)
	}
	if err == nil && manifest.TornAt > 0 {
		err = os.Truncate(manifest.Path, manifest.TornAt)
	}
	if err == nil {
		err = s.recountGarbage(manifest)
	}
	// With no encryption the registry holds nothing, and Badger writes it again.
	registry := filepath.Join(s.badgerDir(), badgerdb.KeyRegistryFileName)
	if content, readErr := os.ReadFile(registry); err == nil && readErr == nil && !bytes.HasSuffix(content, []byte("Hello Badger")) {
		err = os.Remove(registry)
	}
	return err
}

// verifyAndClearLogs removes two kinds of log that a crash can leave. Badger fails on an empty one.
// And the replay of one that had been flushed would bring back records whose tombstones are gone.
func (s *Store) verifyAndClearLogs(manifest files.Manifest) error {
	needless, err := files.Verify(s.badgerDir(), manifest, metaKey)
	if err != nil {
		return err
	}
	for _, kind := range []string{files.KeyLog, files.ValueLog} {
		paths, err := files.List(s.badgerDir(), kind)
		if err != nil {
			return err
		}
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Size() == 0 {
				needless = append(needless, path)
			}
		}
	}
	if len(needless) == 0 {
		return nil
	}
	// A kill may have left the flush's entry in the manifest unsynced, and the log is its only other copy.
	if err := errors.Join(syncFile(manifest.Path), syncDir(s.badgerDir())); err != nil {
		return err
	}
	for _, path := range needless {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return s.verifyAndClearLogs(manifest) // another value log may now be the last
}

func syncFile(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// When Badger fails to sync an edit of its manifest, it deletes the edit's new tables and keeps the old ones,
// yet the edit may stay in the file. This file says that missing tables have that cause.
const failedEditFile = "failed-edit"

func (s *Store) noteFailedEdit() error {
	return errors.Join(os.WriteFile(filepath.Join(s.dir, failedEditFile), nil, 0o600), syncDir(s.dir))
}

func (s *Store) undoAbandonedEdits() error {
	note := filepath.Join(s.dir, failedEditFile)
	if _, err := os.Stat(note); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	manifest, err := files.ReadManifest(s.badgerDir(), badgerdb.ManifestFilename)
	if err != nil {
		return err
	}
	if err := replaceFile(manifest.Path, manifest.WithoutAbandoned()); err != nil {
		return err
	}
	return errors.Join(os.Remove(note), syncDir(s.dir))
}

func replaceFile(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// withWayOut adds to a report of damage what to do about it.
func (s *Store) withWayOut(err error) error {
	if !errors.Is(err, storage.ErrDamaged) || errors.Is(err, errBadMark) {
		return err
	}
	return fmt.Errorf("%w; restore a backup, or save what is readable with: trestle salvage %s NEW-FOLDER", err, s.dir)
}

// locate names the file that holds a stored value. That is slow, and a queue that is held up asks again and again.
func (s *Store) locate(item *badgerdb.Item) string {
	key := storage.ParseKey(item.Key())
	path, known := s.located.Load(key)
	if !known {
		path = files.Locate(s.badgerDir(), item.Key(), item.Version())
		s.located.Store(key, path)
	}
	return fmt.Sprint(path)
}
