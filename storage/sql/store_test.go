//go:build databases

package sql_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

func TestContract(t *testing.T) {
	onEachServer(t, func(t *testing.T, server *databasetest.Server) {
		storagetest.Run(t, func(t *testing.T) storagetest.Open {
			m := join(t, server.NewDatabase(t).URL, longLease)
			return func() storage.Store { return m.acquire() }
		})
	})
}

func TestChangedRowIsReportedAsDamage(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		store := join(t, db.URL, longLease).acquire()
		must(t, put(store, 1, []byte("value")))
		db.Exec(t, "UPDATE trestle_records SET v = 'something else'")
		_, err := store.Read(seq(0), seq(9), 1)
		expectLine(t, err, storage.ErrDamaged.Error(), "1/0/0/1")
		must(t, put(store, 2, []byte("the other queues go on")))
	})
}

func TestErrorLateInABatchUndoesAllOfIt(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *databasetest.Database) {
		m, model := join(t, db.URL, longLease), storagetest.Model{}
		store := m.acquire()
		model.Commit(t, store, func(b *storage.Batch) { b.Put(seq(0)) })
		db.Exec(t, "ALTER TABLE trestle_records ADD CONSTRAINT unlucky CHECK (length(v) <> 13)")
		var batch storage.Batch
		batch.Delete(seq(0))
		batch.Put(seq(1), make([]byte, 2<<20))
		batch.Put(seq(2), make([]byte, 13-storage.SealSize))
		expectLine(t, store.Commit(&batch), "unlucky")
		expectLost(t, store)
		storagetest.Expect(t, m.acquire(), model) // The lost store has released the lock by itself.
	})
}

func TestSpaceIsGivenBack(t *testing.T) {
	onEachServer(t, func(t *testing.T, server *databasetest.Server) {
		const count, size = 100, 256 << 10
		db := server.NewDatabase(t)
		store := join(t, db.URL, longLease).acquire()
		// PostgreSQL's files shrink. InnoDB keeps the pages, for the next records.
		measure := func() (bytes int64) {
			query := "SELECT pg_total_relation_size('trestle_records')"
			if server.Kind == databasetest.MariaDB {
				db.Exec(t, "ANALYZE TABLE trestle_records")
				query = "SELECT data_length FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'trestle_records'"
			}
			must(t, db.Admin.QueryRow(query).Scan(&bytes))
			return bytes
		}
		var deletions storage.Batch
		for n := range count {
			must(t, put(store, n, storagetest.Noise(uint64(n), size)))
			deletions.Delete(seq(n))
		}
		full := measure()
		if full < count*size {
			t.Fatalf("the full table measures %d bytes", full)
		}
		must(t, store.Commit(&deletions))
		eventually(t, "the table shrinks", func() bool { return measure() < count*size/8 })
	})
}

func BenchmarkCommit(b *testing.B) {
	for _, server := range servers {
		b.Run(server.Kind.String(), func(b *testing.B) {
			storagetest.BenchmarkCommit(b, func(b *testing.B) storage.Store { return join(b, server.NewDatabase(b).URL, 0).acquire() })
		})
	}
}
