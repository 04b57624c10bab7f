package sql

import (
	"cmp"
	"context"
	"time"

	"github.com/trestle-mq/trestle/storage"
)

// A connector opens a session.
type connector func(context.Context, sessionOptions) (session, error)

type sessionOptions struct {
	// idleTimeout is how long the session may be silent before the server ends it.
	idleTimeout time.Duration
	// schema is what findSchema gave for another session. Without it, call findSchema before using a table.
	schema string
}

// A session is one connection, for one goroutine at a time. It never reconnects or retries.
type session interface {
	exec(ctx context.Context, statement string, args ...any) error
	// row runs a query for one row. If there is none, Scan fails with the standard library's ErrNoRows.
	row(ctx context.Context, query string, args ...any) scanner

	// findSchema returns the schema that has the gateway's tables or is to get them, and makes the session use it.
	findSchema(ctx context.Context, gateway string) (string, error)

	// write runs one transaction. It first locks the lease row, and the
	// server itself abandons it unless that row has the write's epoch.
	write(ctx context.Context, w *write) error
	// read fills the page from one snapshot, and returns the epoch as it was then or later.
	read(ctx context.Context, first, last storage.Key, p *page) (epoch int64, err error)
	// maxValueSize returns the size of the longest value that write takes.
	maxValueSize() int

	// inspect returns an unusableError if the server cannot keep the store's promises at all.
	inspect(ctx context.Context) error
	// syncRisks names each setting that can lose a commit in a crash, with its fix.
	syncRisks(ctx context.Context) ([]string, error)
	close()
}

type scanner interface{ Scan(into ...any) error }

// A dialect is the election's SQL for one kind of server.
type dialect struct {
	// tryLock asks for the group's lock, and returns whether this session now has it.
	tryLock string
	// lockHolder returns the id of the session that has the group's lock, or 0.
	lockHolder string
	// terminate ends the session whose id replaces %d.
	terminate string
	// create makes the tables. Each of its statements can be run again.
	create []string
	// insertLease inserts the lease row. It takes the schema's version and the gateway's name.
	insertLease string
	// claim raises the epoch and names this session in the lease row. It takes the member and the lease in microseconds.
	claim string
	// lease returns the lease row's session and member, and whether the row has expired.
	lease string
	// tryLease asks for the lease's lock, and returns whether this session now has it. It takes the writer's session id.
	tryLease string
	// leaseHeld returns whether any session has the lease's lock. It takes the writer's session id.
	leaseHeld string
	// register returns this session's id, and lets the query from sessions find it.
	register string
	// sessions returns a query that gives how many of these sessions are open, and a number that stays the
	// same while the server waits in vain for one of them. That is 0 if the server's timeouts cover every wait.
	sessions func(ids []int64) string
	// lockCreation and unlockCreation keep apart members that would make tables in different schemas.
	// They are empty if a database has only one schema.
	lockCreation, unlockCreation string
	// vacuum frees dead rows, and with %t true shortens the files. It is empty if the server needs no vacuum.
	vacuum   string
	classify func(error) errorKind
	describe func(error) string
}

const (
	selectVersion = "SELECT version FROM trestle_lease WHERE id = 1"
	selectName    = "SELECT name FROM trestle_lease WHERE id = 1"
	selectEpoch   = "SELECT epoch FROM trestle_lease WHERE id = 1"
)

// A page gathers the answer to a Read.
type page struct {
	records []storage.Record
	limit   int
	damage  error // damage reports a row that fails its checksum. That does not end the store.
}

// rowOverhead is what a row counts toward a page's limit, beyond its sealed value.
const rowOverhead = storage.KeySize - storage.SealSize

// add appends a row to the page, which keeps the slice sealed.
func (p *page) add(rawKey, sealed []byte) error {
	if len(rawKey) != storage.KeySize {
		return storage.ErrDamaged
	}
	key := storage.ParseKey(rawKey)
	value, err := storage.Unseal(key, sealed)
	p.records = append(p.records, storage.Record{Key: key, Value: value})
	p.damage = cmp.Or(p.damage, err)
	return nil
}
