package core

import (
	"maps"
	"slices"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/retained"
)

// This file enforces max_stored_bytes, which bounds two things separately.
//
// One is what a user has sent and the gateway still holds: in named queues, as retained values and as delayed messages.
// Each such message names the user's account in a header, by which its holder keeps the ledger. Past the limit, the user is refused.
//
// The other is the backlogs of the user's sessions and durable subscriptions. Others fill those, and must not be refused, so the oldest messages go.

// A claim is room in an account for a message that is on its way to the store. It ends when the commit takes the message.
type claim struct {
	account message.AccountID
	size    int64
}

// release ends a claim, which may be nil.
func (b *Broker) release(c *claim) {
	if c != nil {
		b.queues.Ledger.Add(c.account, -c.size)
	}
}

// hasStorageLimit reports whether the route's messages count toward a max_stored_bytes.
func (r *route) hasStorageLimit() bool { return r.sender != nil && r.sender.share().MaxStoredBytes > 0 }

// charge returns m as it is to be stored for a route, with the claim on its sender's account if it needs one.
func (w *Writer) charge(r *route, m *message.Message) (*message.Message, *claim, error) {
	if r.inbound != nil && m.Account() != message.NoAccount {
		return m.WithAccount(message.NoAccount), nil, nil // a user's limit holds only at the gateway that it has sent to
	}
	if !r.hasStorageLimit() {
		return m, nil, nil
	}
	account, size := r.sender.login.account.id, int64(r.storedSize(m))
	copies := countNamed(w.targetsFor(r, m))
	need := size * copies
	if r.retains(m) {
		old, exists := w.broker.retained.Get(m.Dest.Path)
		switch {
		case len(m.Body) > 0:
			need += size - w.broker.retained.BytesOf(&old, account)
		case exists && !old.Cleared: // clearing a value is how a user makes room
			need = 0
		}
	} else if copies == 0 {
		return m, nil, nil
	}
	claimed, err := r.sender.claim(m.Dest, need)
	return m.WithAccount(account), claimed, err
}

// chargeDelayed is charge for a message that is to be scheduled.
func (c *Client) chargeDelayed(m *message.Message) (*message.Message, *claim, error) {
	if c.share().MaxStoredBytes == 0 {
		return m, nil, nil
	}
	m = m.WithAccount(c.login.account.id)
	claimed, err := c.claim(m.Dest, int64(m.Size()))
	return m, claimed, err
}

func countNamed(targets []queue.Target) (count int64) {
	for i := range targets {
		if targets[i].Queue.Properties().Shared {
			count++
		}
	}
	return count
}

// claim takes room in the client's account for a message, or says why there is none. It returns nil if no room is needed.
func (c *Client) claim(dest name.Name, size int64) (*claim, error) {
	account, maxBytes := c.login.account.id, c.share().MaxStoredBytes
	if size <= 0 || maxBytes == 0 {
		return nil, nil
	}
	if !c.broker.queues.Ledger.TryAdd(account, size, maxBytes) {
		return nil, c.broker.noRoomInAccount(c.login.principal, dest, maxBytes)
	}
	return &claim{account, size}, nil
}

func (b *Broker) noRoomInAccount(who *access.Principal, dest name.Name, maxBytes int64) error {
	return limit.StoredBytes.Errorf("%w for a message to %.200s: %s has %d bytes stored, and may have %d; consume its messages, clear its retained values, or raise its role's max_stored_bytes",
		limit.ErrFull, dest, who, b.queues.Ledger.Bytes(message.AccountIDOf(who.AccountKey())), maxBytes)
}

// isOverStorageLimit reports whether messages that nothing could refuse have taken a principal past its limit. The ACL may be nil.
func (b *Broker) isOverStorageLimit(acl *access.ACL, who *access.Principal) bool {
	if acl == nil || acl.Share.MaxStoredBytes == 0 {
		return false
	}
	return b.queues.Ledger.Bytes(message.AccountIDOf(who.AccountKey())) > acl.Share.MaxStoredBytes
}

// roomInAccountForWill is roomForWill for max_stored_bytes. A will may take its user to twice that.
func (w *Writer) roomInAccountForWill(due *will, m *message.Message) error {
	b := w.broker
	if due.maxStoredBytes == 0 || b.queues.Ledger.Bytes(m.Account())+int64(m.Size()+retained.StampSize) <= 2*due.maxStoredBytes {
		return nil
	}
	err := b.noRoomInAccount(due.sender, m.Dest, due.maxStoredBytes)
	for r := range w.copiesOf(w.routeForNew(m.Dest), m) {
		if countNamed(r.targets) > 0 {
			return err
		}
	}
	if m.Retain && len(m.Body) > 0 {
		b.Refusals.Note(err)
		b.opts.Log.Warn().Err(err).Msg("a will is published, but not retained")
		m.Retain = false
	}
	return nil
}

// limitBacklog holds a persistent session or a durable subscription to its owner's limit. The ACL may be nil. The caller holds Broker.mu.
func (d *destination) limitBacklog(acl *access.ACL) {
	a := d.account
	if a == nil || !d.isPrivate() {
		return
	}
	a.maxBacklogBytes = 0
	if acl != nil {
		a.maxBacklogBytes = acl.Share.MaxStoredBytes
	}
	d.SetShare(a.maxBacklogBytes)
	if a.maxBacklogBytes > 0 && a.privateCount > 1 {
		d.broker.sharedBacklogs[a] = struct{}{}
	}
}

// sweepBacklogs divides the limit of each account that has several backlogs among those. The sweep of each queue then does the dropping.
func (b *Broker) sweepBacklogs() {
	b.mu.RLock()
	accounts := slices.Collect(maps.Keys(b.sharedBacklogs))
	b.mu.RUnlock()
	for _, a := range accounts {
		b.mu.Lock()
		a.divideBacklogBytes()
		if a.maxBacklogBytes == 0 || a.privateCount <= 1 && !a.isDivided {
			delete(b.sharedBacklogs, a)
		}
		b.mu.Unlock()
	}
}

// divideBacklogBytes cuts the largest backlogs down while all together are past the limit, so that an abandoned session cannot crowd out a live one.
func (a *account) divideBacklogBytes() {
	var sizes []int64
	for _, d := range a.owned.Items() {
		if d.isPrivate() {
			sizes = append(sizes, d.Bytes())
		}
	}
	share := fairShare(sizes, a.maxBacklogBytes)
	wasDivided := a.isDivided
	a.isDivided = share != a.maxBacklogBytes
	if !a.isDivided && !wasDivided {
		return
	}
	for _, d := range a.owned.Items() {
		if d.isPrivate() {
			d.SetShare(share)
		}
	}
}

// fairShare returns the size to which the largest of some sizes must be cut, for all to fit
// into a total. It returns the total if they fit already, or if that is 0. It reorders sizes.
func fairShare(sizes []int64, total int64) int64 {
	var sum int64
	for _, size := range sizes {
		sum += size
	}
	if !limit.Exceeds(sum, total) {
		return total
	}
	slices.Sort(sizes)
	left := total
	for i, size := range sizes {
		share := left / int64(len(sizes)-i)
		if size > share {
			return max(share, 1)
		}
		left -= size
	}
	return total
}
