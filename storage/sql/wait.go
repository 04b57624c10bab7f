package sql

import "time"

// StopWaiting makes a commit or read that has taken longer than a lease end the store, from now on.
// A member that is shutting down calls it, so that a table lock cannot keep its process alive.
func (s *Store) StopWaiting() {
	s.stopOnce.Do(func() { close(s.stopping) })
}

// run runs a transaction on conn for as long as the database needs, which may be the length of a dump.
// It repeats a transaction that the server has rolled back to break a deadlock, since that outcome is known.
func (s *Store) run(conn session, transaction func() error) error {
	done := make(chan struct{})
	defer close(done)
	overdue := time.AfterFunc(s.group.options.Lease, func() { s.watchOverdue(done) })
	defer overdue.Stop()
	for {
		err := transaction()
		if err == nil || s.group.dialect.classify(err) != faultDeadlock {
			return err
		}
		// MySQL would commit whatever is left of a transaction when the next one starts.
		if err := conn.exec(s.alive, "ROLLBACK"); err != nil {
			return err
		}
	}
}

// watchOverdue tells the operator of a transaction that has taken a lease, and ends it at a shutdown.
func (s *Store) watchOverdue(done <-chan struct{}) {
	if !s.Held() {
		return
	}
	log := s.group.options.Log
	started := time.Now().Add(-s.group.options.Lease)
	log.Warn().Msg("a transaction is waiting for the database, and clients wait with it; look for a table lock, such as a dump's")
	select {
	case <-s.stopping:
		_ = s.lose(errAbandoned)
	case <-done:
		if s.Held() {
			log.Info().Stringer("waited", time.Since(started).Round(time.Millisecond)).Msg("the database has finished the transaction")
		}
	}
}
