package openwire

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

// maxBegun bounds the transactions that a connection remembers. A client does not say when it has left one that holds nothing.
const maxBegun = 1 << 16

// replayTime is how long after a reconnect a client may still be replaying its open transactions.
const replayTime = 30 * time.Second

// A transaction is a local transaction of one session.
type transaction struct {
	// isUsed says that a send or an acknowledgement has come for it, which has told its session.
	isUsed  bool
	session int64
	// core is nil until it holds something, and again once it has failed.
	core *core.Transaction
	// failure is why its commit is going to be refused, or nil.
	failure error
	// mayLackAcks says that its acknowledgements may have been lost with an earlier connection. See mayBeReplayed.
	mayLackAcks bool
}

var errAcksLost = errors.New("the connection was lost, and the acknowledgements of the transaction may have been lost with it")

// errUnknownTransaction is for a transaction that was open at a connection which has been lost, and that the client has not begun again.
var errUnknownTransaction = errors.New("the gateway does not know the transaction")

// transact handles a TransactionInfo.
func (c *connection) transact(h command.Header, info command.TransactionInfo) error {
	if err := c.decoder.Err(); err != nil {
		return err
	}
	id := info.Transaction.Value
	var refusal error
	switch {
	case info.Transaction.Type != command.TypeLocalTransaction:
		refusal = errXA
	case info.Step == command.StepBegin:
		c.begin(id)
	case info.Step == command.StepRollback:
		c.rollBack(id)
	case info.Step == command.StepCommit:
		refusal = c.commit(id)
	default:
		refusal = errXA
	}
	if errors.Is(refusal, limit.ErrWait) {
		waiting := &c.login.waiting
		if len(waiting.commits) >= len(c.login.transactions) { // the client has repeated a commit
			return refusal
		}
		waiting.commits = append(waiting.commits, &waitingCommit{c.client.SetAside(), h, id})
		return nil
	}
	c.respond(h, refusal)
	return nil
}

// begin cannot be refused, since the client waits for no answer. If there is no room for the transaction, its commit fails.
func (c *connection) begin(id int64) {
	l := c.login
	if l.transactions == nil {
		l.transactions = map[int64]*transaction{}
	}
	if len(l.transactions) == maxBegun && id%(maxBegun/16) == 0 {
		maps.DeleteFunc(l.transactions, func(other int64, t *transaction) bool { return t.core == nil && other < id-maxBegun/2 })
	}
	if l.transactions[id] == nil && len(l.transactions) < maxBegun {
		l.transactions[id] = new(transaction)
	}
}

// enlist returns the core's transaction that a session's send or acknowledgement goes into.
func (c *connection) enlist(id command.TransactionID, session int64) (_ *core.Transaction, err error) {
	if id.Type != command.TypeLocalTransaction {
		return nil, errXA
	}
	t := c.login.transactions[id.Value]
	if t == nil {
		return nil, errUnknownTransaction
	}
	if !t.isUsed {
		t.isUsed, t.session, t.mayLackAcks = true, session, c.mayBeReplayed(session)
	}
	if t.failure == nil && t.core == nil {
		t.core, err = c.client.Begin(0)
	}
	return t.core, errors.Join(t.failure, err)
}

// mayBeReplayed reports whether a session's new transaction may have consumed messages on an earlier connection.
//
// The failover transport replays a transaction's sends, but not its acknowledgements, which it sends just ahead of the commit.
// If the connection breaks between the two, the commit would store the sends and leave the consumed messages to come again.
// The wire does not mark a replay, so this holds for the first transaction after a reconnect of each session that has a consumer.
func (c *connection) mayBeReplayed(session int64) (mayBe bool) {
	l := c.login
	if l.audit == nil || !l.audit.ResumedWithin(replayTime) {
		return false
	}
	for id, s := range l.consumers {
		if id.session == session && s.browser == nil && !s.isPastReplay {
			s.isPastReplay, mayBe = true, true
		}
	}
	return mayBe
}

func (c *connection) publishInTransaction(s *send) error {
	t, err := c.enlist(s.transaction, s.producer.session)
	if err != nil {
		return err
	}
	address, err := c.client.Address(s.address)
	if err != nil {
		return aboutDestination(err)
	}
	return t.Publish(address, &s.message)
}

// failTransaction makes a transaction's commit fail, and frees what it holds.
func (c *connection) failTransaction(id int64, failure error) {
	t := c.login.transactions[id]
	if t == nil || t.failure != nil {
		return
	}
	t.failure = failure
	t.abort()
}

func (t *transaction) abort() {
	if t.core != nil {
		t.core.Abort()
		t.core = nil
	}
}

// commit ends a transaction, one way or the other, unless it returns limit.ErrWait.
func (c *connection) commit(id int64) error {
	t, err := c.login.transactions[id], errUnknownTransaction
	if t != nil {
		err = t.failure
	}
	if err == nil && t.mayLackAcks {
		err = errAcksLost
	}
	if err == nil && t.core != nil {
		err = t.core.Commit()
	}
	switch {
	case err == nil:
		delete(c.login.transactions, id)
		return nil
	case errors.Is(err, limit.ErrWait):
		return err
	default:
		c.rollBack(id)
		return as(command.TransactionRolledBack, fmt.Errorf("the transaction was rolled back: %w", err))
	}
}

// rollBack discards a transaction's sends. What it has consumed stays with the client, which shows that to its program again by itself.
func (c *connection) rollBack(id int64) {
	if t := c.login.transactions[id]; t != nil {
		t.abort()
		delete(c.login.transactions, id)
	}
	if len(c.login.waiting.commits) > 0 { // one of those may be this transaction's
		c.Wake()
	}
}
