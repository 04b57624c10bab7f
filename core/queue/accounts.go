package queue

import (
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
)

// This file is the queues' part of max_stored_bytes. A Shared queue counts its messages toward
// the accounts that they name, and the backlog of one subscriber can be held to its owner's share.

// accounts has the size of each account's messages in one queue. A message counts from
// when a commit takes it until it is settled, so each commit can store the sizes as they are.
type accounts struct {
	bytes   map[message.AccountID]int64
	changed map[message.AccountID]struct{} // since a commit last stored them
}

// RestoreAccount gives a new queue what one of its record.AccountBytes says.
func (q *Queue) RestoreAccount(account message.AccountID, size int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.charge(account, size)
	q.accounts.changed = nil
}

// charge changes the bytes that an account has in the queue.
func (q *Queue) charge(account message.AccountID, change int64) {
	if q.accounts == nil {
		q.accounts = &accounts{bytes: map[message.AccountID]int64{}}
	}
	a := q.accounts
	change = max(change, -a.bytes[account])
	a.bytes[account] += change
	if a.changed == nil {
		a.changed = map[message.AccountID]struct{}{}
	}
	a.changed[account] = struct{}{}
	if !q.deleted {
		q.env.Ledger.Add(account, change)
	}
}

// releaseAccounts takes the messages of a queue that is being deleted out of the ledger.
func (q *Queue) releaseAccounts() {
	if q.accounts == nil || q.deleted {
		return
	}
	for account, size := range q.accounts.bytes {
		q.env.Ledger.Add(account, -size)
	}
}

// writeAccounts stores the sizes that have changed. The caller holds q.mu.
func (c *Commit) writeAccounts(q *Queue) {
	a := q.accounts
	if a == nil {
		return
	}
	for account := range a.changed {
		key, held := record.AccountBytesKey(q.ID(), account), record.AccountBytes{Size: a.bytes[account]}
		if held.Size > 0 {
			c.Batch.Put(key, held.Append(c.Fields()))
		} else {
			c.Batch.Delete(key)
			delete(a.bytes, account)
		}
	}
	a.changed = nil
	if len(a.bytes) == 0 {
		q.accounts = nil
	}
}

// SetShare has the queue drop its oldest messages while it holds more than maxBytes, whatever its Rules say.
// With 0 it has no share. The next dispatch or Sweep does the dropping.
func (q *Queue) SetShare(maxBytes int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.share = maxBytes
}

// isBoundByShare reports whether the queue reaches its share before any bound in its Rules.
func (q *Queue) isBoundByShare() bool {
	return q.share > 0 && (q.rules.MaxBytes == 0 || q.share < q.rules.MaxBytes)
}

// maxBytes returns the lower of the queue's share and the bound in its Rules, or 0 if it has neither.
func (q *Queue) maxBytes() int64 {
	if q.isBoundByShare() {
		return q.share
	}
	return q.rules.MaxBytes
}
