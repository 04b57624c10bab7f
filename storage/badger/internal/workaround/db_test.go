package workaround

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/rs/zerolog"
)

var longValue = bytes.Repeat([]byte("long"), 100)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testSettings(dir string) badgerdb.Options {
	return badgerdb.DefaultOptions(dir).WithLogger(nil).WithCompression(options.None).WithBlockCacheSize(0).
		WithMemTableSize(1 << 20).WithValueThreshold(128).WithValueLogFileSize(1 << 20).WithMetricsEnabled(false)
}

func mustOpen(t *testing.T, dir string) *DB {
	t.Helper()
	db, err := Open(testSettings(dir), Config{CheckpointKey: []byte("checkpoint"), OnFailure: func(error) {}, Log: zerolog.Nop()})
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func set(db *DB, key string, value []byte) error {
	txn, err := db.NewTransaction()
	if err != nil {
		return err
	}
	defer txn.Discard()
	if err := txn.Set([]byte(key), value); err != nil {
		return err
	}
	return db.Commit(txn)
}

func get(db *DB, key string) (value []byte, err error) {
	err = db.View(func(txn *badgerdb.Txn) error {
		item, err := txn.Get([]byte(key))
		if err != nil {
			return err
		}
		value, err = item.ValueCopy(nil)
		return err
	})
	return value, err
}

func expectEveryCallFails(t *testing.T, db *DB, cause string) {
	t.Helper()
	_, readErr := get(db, "key")
	for call, err := range map[string]error{
		"View": readErr, "Commit": set(db, "key", nil), "DropPrefix": db.DropPrefix([]byte("key")), "Flatten": db.Flatten(), "Close": db.Close(),
	} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s = %v, want an error with %q", call, err, cause)
		}
	}
}

// A syncFailer reports a failed sync of the value log as Badger would: on its writing goroutine, before the keys are written.
type syncFailer struct {
	*logger
	armed atomic.Bool
}

func (s *syncFailer) Debugf(format string, args ...any) {
	if format == "Writing to memtable" && s.armed.Load() {
		s.Errorf(logValueSyncFailed, syscall.EIO)
	}
	s.logger.Debugf(format, args...)
}

func TestAFailedSyncOfAValueLogIsAnErrorAndKeepsTheOldValue(t *testing.T) {
	t.Parallel()
	dir, reported := t.TempDir(), make(chan error, 1)
	db := &DB{dir: dir, monitor: newMonitor(dir, func(err error) { reported <- err }), commitLock: make(chan struct{}, 1)}
	failer := &syncFailer{logger: newLogger(db.monitor, zerolog.Nop())}
	var err error
	db.badger, err = badgerdb.Open(testSettings(dir).WithLogger(failer))
	must(t, err)
	must(t, set(db, "key", longValue))

	failer.armed.Store(true)
	err = set(db, "key", bytes.ToUpper(longValue))
	if err == nil || !errors.Is(<-reported, err) {
		t.Fatalf("Commit = %v, want the error that OnFailure gets", err)
	}
	expectEveryCallFails(t, db, syscall.EIO.Error())

	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(dir)))
	value, err := get(mustOpen(t, copied), "key")
	if err != nil || !bytes.Equal(value, longValue) {
		t.Errorf("after a restart the key has %.8q and error %v, want its old value", value, err)
	}
}

func TestAFlushThatKeepsFailingBecomesAnError(t *testing.T) {
	t.Parallel()
	db := mustOpen(t, t.TempDir())
	log := newLogger(db.monitor, zerolog.Nop())
	for range maxFlushFailures - 1 {
		log.Errorf(logFlushFailed, syscall.EMFILE)
	}
	must(t, set(db, "key", nil))
	go log.Errorf(logFlushFailed, syscall.EMFILE)
	<-db.monitor.halted
	expectEveryCallFails(t, db, syscall.EMFILE.Error())
}

func TestADropPrefixThatIsNeverVerifiedBlocksNoRead(t *testing.T) {
	t.Parallel()
	db := mustOpen(t, t.TempDir())
	// No key has the prefix, so Badger returns without the log call that ends the rollback point.
	if err := db.DropPrefix([]byte("absent")); err == nil {
		t.Fatal("DropPrefix succeeded")
	}
	if _, err := get(db, "key"); !errors.Is(err, db.monitor.err()) {
		t.Errorf("View = %v, want the failure", err)
	}
}

func TestAReadStopsWaitingForACompactionThatNeverEnds(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := newMonitor("", nil)
		m.point = &rollbackPoint{installing: true}
		if err := m.verifyRead(); !errors.Is(err, errReadTimeout) {
			t.Errorf("got %v, want %v", err, errReadTimeout)
		}
	})
}

func TestAFlushDoesNotPassForALostTable(t *testing.T) {
	t.Parallel()
	table := func(id, maxVersion uint64) badgerdb.TableInfo {
		return badgerdb.TableInfo{ID: id, MaxVersion: maxVersion, KeyCount: 100} // All tables have the same number of keys.
	}
	type tree = []badgerdb.TableInfo
	inputs := tree{table(1, 10), table(2, 20)}
	for name, tc := range map[string]struct {
		midway, after tree
		complete      bool
	}{
		"both tables arrive":                  {inputs, tree{table(3, 20), table(4, 15)}, true},
		"both arrive beside a flush":          {inputs, tree{table(3, 20), table(4, 30), table(5, 15)}, true},
		"one is lost":                         {inputs, tree{table(3, 20)}, false},
		"one is lost, and a flush follows":    {inputs, tree{table(3, 20), table(5, 30)}, false},
		"one is lost, and a flush came first": {tree{table(1, 10), table(2, 20), table(4, 30)}, tree{table(3, 20), table(4, 30)}, false},
	} {
		ledger := newTableLedger(inputs)
		ledger.expect(inputs, false)
		ledger.expect(tc.midway, false)
		ledger.expect(tc.midway, true)
		ledger.observe(tc.after)
		if ledger.complete() != tc.complete {
			t.Errorf("%s: got the ids %v for %d tables", name, ledger.arrived, ledger.built)
		}
	}
}

func TestAManifestErrorIsReportedAndRecorded(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "badger")
	var reported error
	log := newLogger(newMonitor(dir, func(err error) { reported = err }), zerolog.Nop())
	log.Errorf(logFlushFailed, &os.PathError{Op: "sync", Path: filepath.Join(dir, badgerdb.ManifestFilename), Err: syscall.EIO})
	_, err := os.Stat(failedEditPath(dir))
	if reported == nil || err != nil {
		t.Errorf("OnFailure got %v, and the marker file has error %v", reported, err)
	}
}
