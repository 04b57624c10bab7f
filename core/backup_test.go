package core_test

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/salvage"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/backup"
	"github.com/trestle-mq/trestle/storage/memory"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

// runOn opens and closes a broker, and returns its identity and the first id that it gave out.
func runOn(store storage.Store) (identity, id uint64, err error) {
	b, err := core.Open(store, core.Options{Log: zerolog.Nop()}, core.Settings{IdleQueueTimeout: time.Hour})
	if err != nil {
		return 0, 0, err
	}
	identity, id = b.Federation().Identity(), b.Federation().NewStateID()
	return identity, id, b.Close()
}

func backupOf(t *testing.T, store storage.Store) (open func() (io.ReadCloser, error)) {
	t.Helper()
	var file bytes.Buffer
	if err := backup.NewTap(store).Write(t.Context(), &file); err != nil {
		t.Fatal(err)
	}
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(file.Bytes())), nil }
}

func TestARestoredStoreOpensOnlyOnceFinishedAndAsANewOne(t *testing.T) {
	t.Parallel()
	original, restored := memory.New(), memory.New()
	if _, _, err := runOn(original); err != nil {
		t.Fatal(err)
	}
	open := backupOf(t, original)

	opened, gone := 0, errors.New("the file is gone")
	err := salvage.Restore(func() (io.ReadCloser, error) {
		opened++
		if opened > 1 {
			return nil, gone
		}
		return open()
	}, restored, nil)
	if !errors.Is(err, gone) {
		t.Fatalf("the interrupted restore returned %v", err)
	}
	if _, _, err := runOn(restored); !errors.Is(err, record.ErrUnfinishedRestore) {
		t.Fatalf("opening an unfinished restore returned %v", err)
	}

	if err := salvage.Restore(open, restored, nil); err != nil {
		t.Fatal(err)
	}
	oldIdentity, oldID, oldErr := runOn(original)
	identity, id, err := runOn(restored)
	err = errors.Join(oldErr, err)
	if err != nil || identity == oldIdentity || id <= oldID {
		t.Errorf("identity %x and id %x follow the original's %x and %x; error %v", identity, id, oldIdentity, oldID, err)
	}
	if err := salvage.Restore(open, restored, nil); !errors.Is(err, backup.ErrNotEmpty) {
		t.Errorf("restoring over a finished restore returned %v", err)
	}
}

func TestBackupsThatNoGatewayCouldOpenAreRefused(t *testing.T) {
	t.Parallel()
	newer, target := memory.New(), memory.New()
	storagetest.Model{}.Commit(t, newer, func(b *storage.Batch) { b.Put(record.MetaKey, field.Writer{}.Uint(1000)) })
	if err := salvage.Restore(backupOf(t, newer), target, nil); !errors.Is(err, backup.ErrNewer) {
		t.Errorf("restoring newer records returned %v", err)
	}
	if err := salvage.Restore(backupOf(t, memory.New()), target, nil); err == nil {
		t.Error("a backup with no meta record was restored")
	}
	storagetest.Expect(t, target, nil)
}
