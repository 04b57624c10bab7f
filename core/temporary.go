package core

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// Temporary returns the name of one of the client's temporary destinations.
// Only the client can subscribe to it, and it is gone when the client is.
func (c *Client) Temporary(kind name.Kind, path string) name.Name {
	b := c.broker
	if c.token == "" {
		c.token = rand.Text()[:16] // whoever knows it may send there
		b.mu.Lock()
		b.tokens[c.token] = struct{}{}
		b.mu.Unlock()
	}
	return name.Temporary(kind, b.opts.Name, c.token, path)
}

func (c *Client) ownsTemporary(n name.Name) bool {
	gateway, token, _ := n.SplitTemporary()
	return gateway == c.broker.opts.Name && token == c.token && token != ""
}

var errGone = errors.New("is gone: the connection that had it has ended")

// checkTemporary refuses a temporary destination whose connection has ended. The caller holds b.mu.
func (b *Broker) checkTemporary(n name.Name) error {
	if !n.IsTemporary() {
		return nil
	}
	gateway, token, _ := n.SplitTemporary()
	if _, open := b.tokens[token]; !open || gateway != b.opts.Name {
		return fmt.Errorf("temporary destination %.200s %w", n, errGone)
	}
	return nil
}

// isElsewhere reports whether n is a temporary destination of another gateway that messages can reach.
func (b *Broker) isElsewhere(n name.Name) bool {
	if !n.IsTemporary() || b.network() == nil {
		return false
	}
	gateway, _, _ := n.SplitTemporary()
	return gateway != b.opts.Name && b.network().Knows(gateway)
}

func (c *Client) endTemporaries() {
	if c.token == "" {
		return
	}
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.tokens, c.token)
	b.generation.Add(1)
	b.deleteTemporaries(c, name.Temporary(name.Queue, b.opts.Name, c.token, "").Path)
	c.token = ""
}

// deleteTemporaries needs b.mu.
func (b *Broker) deleteTemporaries(c *Client, prefix string) {
	var doomed []*queue
	b.named.Ascend(prefix, func(path string, q *queue) bool {
		if !strings.HasPrefix(path, prefix) {
			return false
		}
		doomed = append(doomed, q)
		return true
	})
	for _, q := range doomed {
		b.deleteQueue(c, q, "it was temporary, and its connection ended")
	}
}
