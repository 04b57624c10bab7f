package core

import (
	"context"
	"fmt"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
)

// The core stores users, since it has the store's only writer, but never reads them. That is left to the Authority.

// WriteUsers stores some users and deletes others in one commit, and returns once that is synced.
func (a Admin) WriteUsers(put []record.User, remove []string) error {
	w := a.broker.newWriter()
	for i := range put {
		w.stagePut(record.UserKey(put[i].Name), put[i].Append(nil))
	}
	for _, user := range remove {
		w.stagePut(record.UserKey(user), nil)
	}
	return w.Sync()
}

// CountSessionsOf returns how many persistent sessions and durable subscriptions belong to a user.
func (a Admin) CountSessionsOf(user string) int {
	a.broker.mu.RLock()
	defer a.broker.mu.RUnlock()
	if account := a.broker.accounts[user]; account != nil {
		return account.privateCount
	}
	return 0
}

// DeleteSessionsOf removes the persistent sessions and durable subscriptions of users whose
// connections have been told to end, and returns how many those were. It waits for the connections.
func (a Admin) DeleteSessionsOf(ctx context.Context, users []string) (count int, err error) {
	w := a.broker.newWriter()
	defer w.endBatch()
	for _, user := range users {
		for {
			deleted, released := a.broker.deleteSessionsOf(w, user)
			count += deleted
			if released == nil {
				break
			}
			select {
			case <-released:
			case <-ctx.Done():
				return count, context.Cause(ctx)
			}
		}
		if err := w.Pace(); err != nil {
			return count, err
		}
	}
	return count, w.Sync()
}

// deleteSessionsOf returns a channel if it has come to one that still has a client. That is closed when the client lets go.
func (b *Broker) deleteSessionsOf(w *Writer, user string) (count int, released <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.accounts[user] != nil && b.accounts[user].owned.Len() > 0 {
		d := b.accounts[user].owned.Items()[0]
		switch {
		case d.session != nil && d.session.client != nil:
			return count, d.session.whenLeft()
		case d.session != nil:
			d.session.end(w, "its user was deleted")
		case d.HasConsumer():
			return count, b.clientIDs[d.durable.clientID]
		default:
			b.deleteDestination(w, d, "its user was deleted")
		}
		count++
	}
	return count, nil
}

// CheckAccess says why a principal's client may not publish or subscribe to n, or returns nil. It applies the same rules as a real client meets.
func (a Admin) CheckAccess(who *access.Principal, clientID string, action access.Action, n name.Name) error {
	b := a.broker
	if b.opts.Authority == nil {
		return nil
	}
	acl, err := b.opts.Authority.ACL(who, clientID)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", who, ErrNotFound)
	case action == access.Publish:
		return b.checkPublisher(acl, who, n)
	case acl != nil && !n.IsFilter():
		// A subscription that is accepted only to be filtered would not get the message.
		strict := *acl
		strict.FiltersWide = false
		return b.checkSubscriber(&strict, who, n)
	default:
		return b.checkSubscriber(acl, who, n)
	}
}
