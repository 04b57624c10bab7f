// Package ledger adds up the bytes that the gateway stores for each user who has a max_stored_bytes.
//
// It is only in memory. The queues, the retained table and the scheduler each report the messages that name
// an account as those come and go, and report them again at a start. Other messages never reach the ledger.
package ledger

import (
	"sync"

	"github.com/trestle-mq/trestle/core/message"
)

// A Ledger has the bytes of each account. Its zero value is ready for use, and it may be called with any lock held.
type Ledger struct {
	mu    sync.Mutex
	bytes map[message.AccountID]int64
}

// Bytes returns what is stored for an account, or is on its way to the store.
func (l *Ledger) Bytes(account message.AccountID) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bytes[account]
}

// Add changes an account's bytes. For message.NoAccount it does nothing, and takes no lock.
func (l *Ledger) Add(account message.AccountID, change int64) {
	if account == message.NoAccount {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.set(account, l.bytes[account]+change)
}

// TryAdd is Add unless the account would then have more than maxBytes. It reports whether it has added.
func (l *Ledger) TryAdd(account message.AccountID, size, maxBytes int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	total := l.bytes[account] + size
	if total > maxBytes {
		return false
	}
	l.set(account, total)
	return true
}

func (l *Ledger) set(account message.AccountID, total int64) {
	if total == 0 {
		delete(l.bytes, account)
		return
	}
	if l.bytes == nil {
		l.bytes = map[message.AccountID]int64{}
	}
	l.bytes[account] = total
}
