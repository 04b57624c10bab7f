package core

import (
	"crypto/rand"
	"encoding/base32"
	"errors"
	"fmt"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/name"
)

// A temporary destination's name has its gateway, and a token that stands for its connection. Whoever knows the name may send there,
// only that connection may subscribe, and the destination ends with it. Most protocols make one by using its name. In JMS a
// connection creates and deletes each, and then only those exist.

const tempTokenLength = 16

// errGone is wrapped by the error for a temporary destination that has been deleted, or whose connection has ended.
var errGone = errors.New("is gone: the connection that had it has ended, or has deleted it")

// A tempSet is the temporary destinations that one connection has created. It is nil if the connection has all that bear its token.
type tempSet map[name.Name]struct{}

// Temporary returns the name of one of the client's temporary destinations.
func (c *Client) Temporary(kind name.Kind, path string) name.Name {
	if c.tempToken == "" {
		c.beginTemporaries(rand.Text()[:tempTokenLength], nil)
	}
	return name.Temporary(kind, c.broker.opts.Name, c.tempToken, path)
}

func (c *Client) beginTemporaries(token string, created tempSet) {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	c.tempToken = token
	c.broker.temporaries[token] = created
}

// CreateTemporary creates a temporary destination, and returns its name. A client that calls it must not have called Temporary first.
// connectionID tells the client from its user's others. A later connection with that id gets the same names, also after a
// restart or a failover, so replies to its earlier requests still reach it. The earlier connection must have been closed.
func (c *Client) CreateTemporary(connectionID string, kind name.Kind, path string) (name.Name, error) {
	b := c.broker
	if c.tempToken == "" {
		key := c.privateKey("temporary", connectionID)
		c.beginTemporaries(base32.StdEncoding.EncodeToString(key[:])[:tempTokenLength], tempSet{})
	}
	n := c.Temporary(kind, path)
	if err := c.checkPublish(n); err != nil {
		return n, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	created, maxCount := b.temporaries[c.tempToken], b.limits().MaxSubscriptions
	if limit.Exceeds(len(created)+1, maxCount) {
		return n, limit.Subscriptions.Errorf("%w for another temporary destination: a client may have %d; delete some, or raise limits.max_subscriptions",
			limit.ErrFull, maxCount)
	}
	created[n] = struct{}{}
	b.generation.Add(1) // a route that has been discarding its messages must stop
	return n, nil
}

// DeleteTemporary deletes a destination that CreateTemporary has made, with its messages. The client must not be subscribed to it.
func (c *Client) DeleteTemporary(n name.Name) error {
	b := c.broker
	c.endRun()
	b.mu.Lock()
	defer b.mu.Unlock()
	d, hasQueue := b.named.Get(n.Path)
	hasQueue = hasQueue && n.Kind == name.Queue
	if hasQueue && d.HasConsumer() {
		return fmt.Errorf("temporary queue %.200s is %w; close its consumers first", n, ErrInUse)
	}
	delete(b.temporaries[c.tempToken], n)
	b.generation.Add(1)
	if hasQueue {
		b.deleteDestination(&c.Writer, d, "it was temporary, and its connection deleted it")
	}
	return nil
}

func (c *Client) ownsTemporary(n name.Name) bool {
	gateway, token, _ := n.SplitTemporary()
	return gateway == c.broker.opts.Name && token == c.tempToken && token != ""
}

// checkTemporary refuses a temporary destination that is gone. The caller holds b.mu.
func (b *Broker) checkTemporary(n name.Name) error {
	if !n.IsTemporary() {
		return nil
	}
	gateway, token, _ := n.SplitTemporary()
	created, exists := b.temporaries[token]
	if created != nil {
		_, exists = created[n]
	}
	if !exists || gateway != b.opts.Name {
		return fmt.Errorf("temporary destination %.200s %w", n, errGone)
	}
	return nil
}

// isElsewhere reports whether n is a temporary destination of another gateway that messages can reach.
func (b *Broker) isElsewhere(n name.Name) bool {
	return n.IsTemporary() && b.network() != nil && b.network().IsElsewhere(n)
}

// endTemporaries deletes the temporary destinations of a client that is closing.
func (c *Client) endTemporaries() {
	if c.tempToken == "" {
		return
	}
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.temporaries, c.tempToken)
	b.generation.Add(1)
	b.deleteTemporaries(&c.Writer, name.Temporary(name.Queue, b.opts.Name, c.tempToken, "").Path)
	c.tempToken = ""
}

// deleteTemporaries needs b.mu.
func (b *Broker) deleteTemporaries(w *Writer, prefix string) {
	for _, d := range b.queuesWithPrefix(prefix, true) {
		b.deleteDestination(w, d, "it was temporary, and its connection ended")
	}
}
