//go:build !race

package format_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/backup"
	"github.com/trestle-mq/trestle/storage/badger"
)

// These tests check the real binary, which is built without the race detector in any case.
// The detector would only slow down the unpacking of the archives.

func TestKeptFoldersOpenWhole(t *testing.T) {
	t.Parallel()
	folders.checkKept(t)
}

// Otherwise the older release would open the store again, and misread what this one has added.
func TestAnOlderStoreTakesThisFormatWhenItIsOpened(t *testing.T) {
	t.Parallel()
	dir := unpack(t, read(t, "testdata/folders/format-1.tar.gz"))
	storedFormat := func() uint64 {
		store, err := badger.Open(filepath.Join(dir, "far"), zerolog.Nop())
		must(t, err)
		value, _, err := storage.Get(store, record.MetaKey)
		must(t, err)
		var meta record.Meta
		must(t, meta.Decode(value))
		must(t, store.Close())
		return meta.Format
	}
	equal(t, "the format before", storedFormat(), 1)
	serve(t, foldersIn(dir), "far", "").Kill()
	equal(t, "the format after", storedFormat(), record.Format)
}

func TestFreshFoldersOpenWhole(t *testing.T) {
	if !gatewaytest.Long && *write == "" {
		t.Skip("it waits for checkpoints and timers; run it with -tags long")
	}
	t.Parallel()
	dir := generate(t)
	if *write != "" {
		folders.add(t, dir)
	} else {
		check(t, foldersIn(dir), gatewaysIn(t, dir), bridgedOnce)
	}
}

func TestKeptBackupsRestoreWhole(t *testing.T) {
	t.Parallel()
	if *write != "" {
		dir := t.TempDir()
		eachFolder(t, newestFolders(t), func(gateway string, store storage.Store) {
			var file bytes.Buffer
			must(t, backup.NewTap(store).Write(t.Context(), &file))
			must(t, os.WriteFile(filepath.Join(dir, gateway+".backup"), file.Bytes(), 0o600))
		})
		backups.add(t, dir)
	}
	backups.checkKept(t)
}
