package auth

import (
	"bytes"
	"context"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// maxWorkers bounds the memory that hashing takes on a large machine.
	maxWorkers = 4
	// maxChecks bounds the number of distinct credentials that wait to be checked.
	maxChecks = 1024
	// maxWaiters bounds the number of logins that wait for one check.
	maxWaiters = 1 << 16
)

// A credential is one name and password, tried against one secret.
type credential struct {
	secret *secret
	digest digest
}

// A check is one run of the slow hash. Every login that presents the same credential in the meantime shares it.
type check struct {
	credential
	against  *hash
	password []byte

	// verifier.mu guards waiters and line. The line is nil once the check has left the queue.
	waiters int
	line    *line

	done chan struct{}
	// err is set before done is closed.
	err error
}

// A verifier runs slow hashes, a few at a time. It has no goroutine while idle.
type verifier struct {
	matches func(hash, []byte) bool

	mu sync.Mutex
	// idle is the number of workers that may still be started.
	idle int
	// checks has those that are waiting or running.
	checks map[credential]*check
	queue  fairQueue
}

// workerCount returns how many slow hashes may run at once on a number of CPUs.
func workerCount(cpus int) int { return min(max(cpus/2, 1), maxWorkers) }

func newVerifier() *verifier {
	return &verifier{
		matches: hash.matches,
		idle:    workerCount(runtime.GOMAXPROCS(0)),
		checks:  map[credential]*check{},
	}
}

// verify returns nil only if against is the secret's own hash, and password matches it.
func (v *verifier) verify(ctx context.Context, c credential, against *hash, password []byte, from netip.Addr) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	joined, err := v.join(c, against, password, from)
	if joined == nil {
		return err
	}
	select {
	case <-joined.done:
		return joined.err
	case <-ctx.Done():
		v.leave(joined)
		return ctx.Err()
	}
}

// join returns the check to wait for. If there is nothing to wait for, it returns nil and the result of the login.
func (v *verifier) join(c credential, against *hash, password []byte, from netip.Addr) (*check, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	// The check may have finished since the caller looked.
	if c.secret.knows(c.digest) {
		return nil, nil
	}
	if shared := v.checks[c]; shared != nil {
		if shared.waiters == maxWaiters {
			return nil, ErrBusy
		}
		shared.waiters++
		v.queue.promote(shared, from)
		return shared, nil
	}
	if v.queue.length == maxChecks {
		evicted := v.queue.evictFor(from)
		if evicted == nil {
			return nil, ErrBusy
		}
		v.finish(evicted, ErrBusy)
	}
	fresh := &check{credential: c, against: against, password: bytes.Clone(password), waiters: 1, done: make(chan struct{})}
	v.checks[c] = fresh
	v.queue.push(fresh, from)
	if v.idle > 0 {
		v.idle--
		go v.work()
	}
	return fresh, nil
}

// leave drops a check that has not started, once nobody waits for it.
func (v *verifier) leave(c *check) {
	v.mu.Lock()
	defer v.mu.Unlock()
	c.waiters--
	if c.waiters == 0 && c.line != nil {
		v.queue.remove(c)
		v.finish(c, context.Canceled)
	}
}

// finish gives a check its result. The caller holds mu.
func (v *verifier) finish(c *check, err error) {
	delete(v.checks, c.credential)
	c.err = err
	close(c.done)
}

func (v *verifier) work() {
	for c := v.next(); c != nil; c = v.next() {
		start := time.Now()
		err := ErrRefused
		if v.matches(*c.against, c.password) && c.against == c.secret.hash {
			c.secret.known.Store(new(c.digest))
			err = nil
		}
		clear(c.password)
		v.mu.Lock()
		v.finish(c, err)
		v.mu.Unlock()
		if err != nil {
			// Pausing for as long as the hash took halves the share of the CPUs that failed logins can use.
			time.Sleep(time.Since(start))
		}
	}
}

// next returns the check whose turn it is. If there is none, it returns nil and counts the worker as idle.
func (v *verifier) next() *check {
	v.mu.Lock()
	defer v.mu.Unlock()
	c := v.queue.pop()
	if c == nil {
		v.idle++
	}
	return c
}

// A line holds the waiting checks of one source, oldest first. A line in a fairQueue is never empty.
type line struct {
	source netip.Prefix
	checks []*check
}

// A fairQueue serves its sources round-robin, one check at a time. Its owner does the locking.
type fairQueue struct {
	// lines are in the order in which they will be served.
	lines  []*line
	length int
}

// sourceOf counts an IPv6 network as one source, since one machine may use all its addresses.
func sourceOf(address netip.Addr) netip.Prefix {
	address = address.Unmap()
	return netip.PrefixFrom(address, min(address.BitLen(), 64)).Masked()
}

// lineFor returns the line of an address. It returns a new line if no check from that address is waiting.
func (q *fairQueue) lineFor(from netip.Addr) *line {
	source := sourceOf(from)
	if i := slices.IndexFunc(q.lines, func(l *line) bool { return l.source == source }); i >= 0 {
		return q.lines[i]
	}
	return &line{source: source}
}

func (q *fairQueue) push(c *check, from netip.Addr) {
	c.line = q.lineFor(from)
	if len(c.line.checks) == 0 {
		q.lines = append(q.lines, c.line)
	}
	c.line.checks = append(c.line.checks, c)
	q.length++
}

func (q *fairQueue) remove(c *check) {
	l := c.line
	l.checks = without(l.checks, c)
	if len(l.checks) == 0 {
		q.lines = without(q.lines, l)
	}
	c.line = nil
	q.length--
}

func (q *fairQueue) pop() *check {
	if q.length == 0 {
		return nil
	}
	first := q.lines[0]
	q.lines = append(without(q.lines, first), first)
	c := first.checks[0]
	q.remove(c)
	return c
}

// promote moves c to the line of from if it would be further ahead there,
// so that a login never waits behind a flood from somewhere else.
func (q *fairQueue) promote(c *check, from netip.Addr) {
	if c.line == nil {
		return
	}
	if ahead := slices.Index(c.line.checks, c); ahead > 0 && len(q.lineFor(from).checks) < ahead {
		q.remove(c)
		q.push(c, from)
	}
}

// evictFor makes room for a check from an address, by removing and returning the newest check of the longest line. It
// returns nil if one more check would make the address's own line just as long.
func (q *fairQueue) evictFor(from netip.Addr) *check {
	longest := slices.MaxFunc(q.lines, func(a, b *line) int { return len(a.checks) - len(b.checks) })
	if len(q.lineFor(from).checks)+1 >= len(longest.checks) {
		return nil
	}
	newest := longest.checks[len(longest.checks)-1]
	q.remove(newest)
	return newest
}

func without[T comparable](items []T, item T) []T {
	i := slices.Index(items, item)
	return slices.Delete(items, i, i+1)
}
