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
	// row's Scan fails with the standard library's ErrNoRows if there is none.
	row(ctx context.Context, query string, args ...any) scanner

	// findSchema returns the schema that has the gateway's tables or is to get them, and makes the session use it.
	findSchema(ctx context.Context, gateway string) (string, error)

	// write is one transaction. It first locks the lease row, and the
	// server itself abandons it unless that row has the write's epoch.
	write(ctx context.Context, w *write) error
	// read fills the page from one snapshot, and returns the epoch as it was then or later.
	read(ctx context.Context, first, last storage.Key, p *page) (epoch int64, err error)
	// longestValue is the most that write takes for one record.
	longestValue() int

	// inspect returns a refusal if the server cannot keep the store's promises at all.
	inspect(ctx context.Context) error
	// syncRisks names each setting that can lose a commit in a crash, with its fix.
	syncRisks(ctx context.Context) ([]string, error)
	close()
}

type scanner interface{ Scan(into ...any) error }

// A dialect is the election's SQL for one kind of server.
type dialect struct {
	tryLock    string   // gives whether this session now has the lock
	lockHolder string   // gives the id of the session that has it, or 0
	evict      string   // ends the session whose id replaces %d
	create     []string // makes the tables; each can be run again
	enrol      string   // inserts the lease row: version, name
	claim      string   // raises the epoch and names this session in the lease row: member, microseconds
	lease      string   // gives the row's session and member, and whether it has expired
	tryLease   string   // gives whether this session now has the lease's lock: the writer's id
	leaseHeld  string   // gives whether any session has that lock: the writer's id
	register   string   // gives this session's id, and lets the query from sessions find it
	// sessions returns a query that gives how many of these sessions are open, and a number that stays the
	// same while the server waits in vain for one of them. That is 0 if the server's timeouts cover every wait.
	sessions func(ids []int64) string
	// lockCreation and unlockCreation keep apart members that would make tables in different schemas.
	// They are empty if a database has only one schema.
	lockCreation, unlockCreation string
	// vacuum frees dead rows, and with %t true shortens the files. Empty if the server needs none.
	vacuum   string
	classify func(error) fault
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
	damage  error // of a row, which is no fault of the connection
}

// rowOverhead is what a row counts toward a page's limit, beyond its sealed value.
const rowOverhead = storage.KeySize - storage.SealSize

// add keeps sealed.
func (p *page) add(rawKey, sealed []byte) error {
	if len(rawKey) != storage.KeySize {
		return storage.ErrDamaged
	}
	key := storage.ParseKey(rawKey)
	value, err := storage.Unseal(key, sealed)
	p.records, p.damage = append(p.records, storage.Record{Key: key, Value: value}), cmp.Or(p.damage, err)
	return nil
}
