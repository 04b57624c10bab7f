package sql

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"
)

const (
	// pollInterval is how often a standby asks for the lock. It cannot block on the lock instead,
	// because no server announces that a lease has expired, and the standby must look for that too.
	pollInterval  = 100 * time.Millisecond
	retryInterval = 250 * time.Millisecond
	// minAttemptTime leaves time to log in and make tables when the lease is short.
	minAttemptTime = 3 * time.Second
)

// Acquire waits as a standby until this member is the active one, and returns its Store.
// It keeps trying while the database is unreachable. It fails when ctx ends, when the tables belong
// to another gateway or a newer release, and when the server is unsuitable. If this Group has never
// joined, it also fails on any error that will not go away by itself, such as a wrong login.
//
// The Store outlives ctx. After it is lost, close it and call Acquire again.
func (g *Group) Acquire(ctx context.Context) (*Store, error) {
	c := candidate{Group: g}
	defer c.disconnect()
	g.observe(Leadership{State: Unknown})
	for {
		store, err := c.attempt(ctx)
		if store != nil {
			g.options.Log.Info().Int64("epoch", store.epoch).Msg("this member is active")
			return store, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		pause := pollInterval
		if err != nil {
			c.disconnect()
			err = g.explain(err)
			g.observe(Leadership{State: Unreachable, Err: err})
			if err := g.fatal(err); err != nil {
				return nil, fmt.Errorf("cannot use the database %s: %w", g, err)
			}
			if c.causeChanged(numbers.ReplaceAllString(err.Error(), "")) {
				g.options.Log.Warn().Err(err).Msg("waiting for the database")
			}
			pause = retryInterval
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// numbers matches ports, session ids and the like, which differ between errors that have one cause.
var numbers = regexp.MustCompile(`[0-9]+`)

// A candidate is the state of one Acquire.
type candidate struct {
	*Group
	conn   session
	schema string // schema is the one that conn uses.
	cause  string // cause is the reason for waiting that was logged last.

	holder      int64 // holder is the session that was last seen with the lock.
	holderSince time.Time
	announced   bool       // announced is set once the log has named that session's member.
	active      Leadership // active describes that member, once it is announced.
}

// causeChanged records the reason for waiting, and reports whether it is new and so worth logging.
func (c *candidate) causeChanged(cause string) bool {
	before := c.cause
	c.cause = cause
	return cause != before
}

func (c *candidate) disconnect() {
	if c.conn != nil {
		c.conn.close()
		c.conn, c.holder = nil, 0
	}
}

// attempt tries once to become active. While another member has the lock, it returns neither a store nor an error.
func (c *candidate) attempt(ctx context.Context) (*Store, error) {
	bounded, cancel := context.WithTimeout(ctx, max(c.options.Lease, minAttemptTime))
	defer cancel()
	won, err := c.tryLock(bounded)
	if err != nil {
		return nil, err
	}
	if !won {
		leadership, err := c.watch(bounded)
		if err == nil {
			c.observe(leadership)
		}
		return nil, err
	}
	risks, err := c.checkServer(bounded)
	if err != nil {
		return nil, err
	}
	if err := c.ensureSchema(bounded, c.conn, c.schema); err != nil {
		return nil, err
	}
	store := newStore(c.Group, c.conn)
	c.conn = nil
	err = store.connect(bounded, c.schema)
	if err == nil {
		// The lease runs from here on, so the claim can wait out a table lock or a long rollback.
		c.latest.Store(&observation{Leadership: leadershipOf(c.holderText(), Self), store: store})
		err = store.claim(ctx)
	}
	if err != nil {
		_ = store.Close() // Close never fails.
		return nil, err
	}
	c.hasJoined.Store(true)
	for _, risk := range risks {
		c.options.Log.Warn().Str("setting", risk).Msg("the database can lose confirmed messages in a crash")
	}
	return store, nil
}

// tryLock connects if need be, and asks for the group's lock.
func (c *candidate) tryLock(ctx context.Context) (won bool, err error) {
	if c.conn == nil {
		c.conn, err = c.connect(ctx, sessionOptions{idleTimeout: c.workTimeout()})
		if err != nil {
			return false, err
		}
		c.schema, err = c.conn.findSchema(ctx, c.options.Name)
		if err != nil {
			return false, err
		}
		if _, err := c.checkSchema(ctx, c.conn); err != nil {
			return false, err
		}
		// A standby should learn of an unsuitable server at its start, and not when it is needed.
		if _, err := c.checkServer(ctx); err != nil {
			return false, err
		}
	}
	err = c.conn.row(ctx, c.dialect.tryLock).Scan(&won)
	return won, err
}

// checkServer refuses an unsuitable server, and returns the risks that the options allow.
func (c *candidate) checkServer(ctx context.Context) (risks []string, err error) {
	if err := c.conn.inspect(ctx); err != nil {
		return nil, err
	}
	return c.checkSync(ctx, c.conn)
}

// watch finds out who is active. It ends the session that has the lock, if its lease has run out.
func (c *candidate) watch(ctx context.Context) (Leadership, error) {
	vacant := Leadership{State: Vacant}
	var holder, named int64
	err := c.conn.row(ctx, c.dialect.lockHolder).Scan(&holder)
	if err != nil || holder == 0 {
		return vacant, err
	}
	if holder != c.holder {
		c.holder, c.holderSince, c.announced = holder, time.Now(), false
	}
	var leased bool
	if err := c.conn.row(ctx, c.dialect.leaseHeld, holder).Scan(&leased); err != nil {
		return vacant, err
	}
	if leased && c.announced {
		return c.active, nil
	}
	// Older releases take no lock for their lease, so the row's expiry counts too.
	member, expired := "", true
	err = c.conn.row(ctx, c.dialect.lease).Scan(&named, &member, &expired)
	if err != nil && !c.tablesMissing(err) {
		return vacant, err
	}
	if leased || !expired {
		c.hasJoined.Store(true)
		c.announced = holder == named
		if !c.announced {
			return vacant, nil
		}
		c.active = leadershipOf(member, Other)
		if c.causeChanged("active " + member) {
			c.options.Log.Info().Str("active", c.active.Member).Msg("standing by")
		}
		return c.active, nil
	}
	if holder != named {
		// The holder has just won. It gets as long to put its name in the row as this member would take.
		if time.Since(c.holderSince) < max(c.options.Lease, minAttemptTime) {
			return vacant, nil
		}
		member = "unknown"
	}
	// The session may have just ended, or be another user's. Then the server's own timeouts are left to do it.
	err = c.conn.exec(ctx, fmt.Sprintf(c.dialect.terminate, holder))
	if err != nil && c.dialect.classify(err) == kindConnection {
		return vacant, err
	}
	if c.causeChanged(fmt.Sprint("expired ", holder)) {
		c.options.Log.Warn().Err(err).Str("active", member).Msg("the active member's lease has run out; ending its session")
	}
	return vacant, nil
}

// checkSync rejects a database that may confirm a commit before it is on disk, unless the options allow that.
func (g *Group) checkSync(ctx context.Context, conn session) (risks []string, err error) {
	risks, err = conn.syncRisks(ctx)
	if err != nil || len(risks) == 0 || g.options.AllowUnsynced {
		return risks, err
	}
	return nil, setupError{fmt.Errorf("it can lose confirmed messages in a crash: %s; or accept that with allow_unsynced = true under [storage]",
		strings.Join(risks, "; "))}
}
