package core

import (
	"maps"
	"sync"
	"testing"

	"github.com/trestle-mq/trestle/core/queue"
)

// groupOwners follows which worker has each message group. It hears of deliveries under their queue's lock, and so in their true order.
type groupOwners struct {
	mu     sync.Mutex
	owners map[groupKey]*worker
}

type groupKey struct{ holder, group string }

func (g *groupOwners) note(t testing.TB, w *worker, d *queue.Delivery) {
	key := groupKey{w.holder, string(d.Headers.Get("JMSXGroupID"))}
	if key.group == "" {
		return
	}
	if !g.allows(w, key.group) {
		t.Errorf("%v went to a second consumer", key)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.owners == nil {
		g.owners = map[groupKey]*worker{}
	}
	g.owners[key] = w
	if string(d.Headers.Get("JMSXGroupSeq")) == "-1" {
		delete(g.owners, key)
	}
}

// allows reports whether a worker may be given a message of a group.
func (g *groupOwners) allows(w *worker, group string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	owner := g.owners[groupKey{w.holder, group}]
	return owner == nil || owner == w
}

// release is for a worker that takes no more, and is about to leave.
func (g *groupOwners) release(w *worker) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.owners, func(_ groupKey, owner *worker) bool { return owner == w })
}
