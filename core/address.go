package core

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// An Address is one or more destinations as a client spelled them, with their routes.
// It belongs to that client's goroutine.
type Address struct {
	text   string
	routes []route
}

const (
	// addressCacheWeight bounds, in rough bytes, the addresses that one client remembers.
	addressCacheWeight = 256 << 10
	// A full cache starts afresh after this many misses. To make room at each would cost more than the cache saves.
	missesPerRefill = 1 << 16
	targetWeight    = 64
)

// passing is the one Address that serves for all those that a full cache lacks, so that they leave next to no garbage.
type passing struct {
	Address
	misses int
}

// Address returns the address that the client's Peer resolves text to, which is valid until the next call.
// Recent ones cost one comparison or look-up.
func (c *Client) Address(text []byte) (*Address, error) {
	if a := c.lastAddress; a != nil && a.text == string(text) {
		return a, nil
	}
	a := c.addresses[string(text)]
	if a == nil {
		a = c.vacantAddress()
		if err := c.resolve(a, string(text)); err != nil {
			return nil, err
		}
		c.remember(a)
	}
	c.lastAddress = a
	return a, nil
}

func (c *Client) vacantAddress() *Address {
	if c.addressWeight <= addressCacheWeight {
		return new(Address)
	}
	if c.passing == nil {
		c.passing = new(passing)
	}
	if c.passing.misses++; c.passing.misses > missesPerRefill {
		clear(c.addresses)
		c.addressWeight, c.passing = 0, nil
		return new(Address)
	}
	c.countRoutes(c.Now()) // its routes may be waiting for that
	return &c.passing.Address
}

// resolve leaves a as it was, if it fails.
func (c *Client) resolve(a *Address, text string) error {
	w := c.scratch()
	names, err := c.peer.Resolve(w.names[:0], text)
	if err != nil {
		return err
	}
	defer clear(names)
	w.names = names
	for _, n := range names {
		if err := n.CheckPublish(); err != nil {
			return err
		}
	}
	if a.text = text; len(a.routes) != len(names) {
		a.routes = make([]route, len(names))
	}
	for i, n := range names {
		a.routes[i] = route{dest: n, chosen: true, targets: a.routes[i].targets}
	}
	return nil
}

func (c *Client) isPassing(a *Address) bool { return c.passing != nil && a == &c.passing.Address }

// keep returns an address that outlasts the next call of Address.
func (c *Client) keep(a *Address) *Address {
	if !c.isPassing(a) {
		return a
	}
	c.countRoutes(c.Now())
	return &Address{a.text, slices.Clone(a.routes)}
}

func (c *Client) remember(a *Address) {
	switch {
	case c.lastAddress == nil, c.isPassing(a): // a device with one topic needs no map
		return
	case c.addresses == nil:
		c.addresses = map[string]*Address{c.lastAddress.text: c.lastAddress}
	}
	c.addresses[a.text] = a
	c.addressWeight += 2*len(a.text) + 160*len(a.routes)
}

// reweigh counts the targets that a route has gained, and empties a cache that they have made far too heavy.
func (c *Client) reweigh(r *route, gained int) {
	if c.passing != nil && len(c.passing.routes) > 0 && r == &c.passing.routes[0] {
		return
	}
	if c.addressWeight = max(0, c.addressWeight+targetWeight*gained); c.addressWeight > 32*addressCacheWeight {
		c.ownRoutes, c.addresses, c.passing, c.addressWeight = nil, nil, nil, 0
	}
}

// ownRoute is Address for the broker's own messages, whose destinations have no spelling.
func (c *Client) ownRoute(dest name.Name) *route {
	r := c.ownRoutes[dest]
	if r == nil {
		if c.ownRoutes == nil || c.addressWeight > addressCacheWeight {
			c.ownRoutes, c.addresses, c.lastAddress, c.passing, c.addressWeight = map[name.Name]*route{}, nil, nil, nil, 0
		}
		dest.Path = strings.Clone(dest.Path)
		r = &route{dest: dest}
		c.ownRoutes[dest] = r
		c.addressWeight += len(dest.Path) + 160
	}
	return r
}

// HasEnded reports whether the last message to the address was dropped, because it names a temporary destination that is gone.
func (a *Address) HasEnded() bool { return len(a.routes) == 1 && a.routes[0].discards }
