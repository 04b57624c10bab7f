package sql

import (
	"fmt"
	"time"
)

const (
	vacuumInterval = 2 * time.Second
	// vacuumPauseFactor keeps vacuuming to a twentieth of the time, however large the table.
	vacuumPauseFactor = 20
	// busyDeletions is the number of deletions between vacuums at which the files
	// are no longer shortened, because the freed pages are about to be used again.
	busyDeletions = 1000
)

// vacuumLoop frees the space of deleted rows, and sleeps while there are none. PostgreSQL's
// own vacuum looks only once a minute, and a busy queue writes gigabytes in that time.
func (s *Store) vacuumLoop() {
	warned := false
	again := true // The previous active member may have left dead rows.
	delay := vacuumInterval
	for s.sleep(delay) {
		delay = vacuumInterval
		deleted := s.deleted.Swap(0)
		if deleted == 0 && !again {
			select {
			case <-s.Lost():
			case <-s.wakeVacuum:
			}
			continue
		}
		// One more round follows the last deletion, for the rows that a snapshot still needed.
		again = deleted > 0
		started := time.Now()
		_ = s.withReader(func(conn session) error { // A broken connection ends the store.
			err := conn.exec(s.alive, fmt.Sprintf(s.group.dialect.vacuum, deleted < busyDeletions))
			if err == nil || s.group.dialect.classify(err) == kindConnection {
				return err
			}
			if !warned {
				s.group.options.Log.Warn().Err(s.group.explain(err)).Msg("could not free the database space of deleted records")
			}
			warned = true
			return nil
		})
		delay = max(delay, vacuumPauseFactor*time.Since(started))
	}
}
