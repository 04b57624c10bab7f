package core

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

const (
	// routeCacheWeight bounds, in rough bytes, the routes that one client or writer remembers.
	routeCacheWeight = 256 << 10
	routeWeight      = 160
	targetWeight     = 64
	// A full cache starts afresh after missesPerRefill misses. To make room at each miss would cost more than the cache saves.
	missesPerRefill = 1 << 16
)

// An Address is one or more destinations as a client spelled them, with their routes. It belongs to that client's goroutine.
type Address struct {
	text   string
	routes []route
}

// HasEnded reports whether the last message to the address was dropped, because it names a temporary destination that is gone.
func (a *Address) HasEnded() bool { return len(a.routes) == 1 && a.routes[0].discards }

// An addressCache is the addresses that a client has used.
type addressCache struct {
	last   *Address
	byText map[string]*Address
	weight int
	// uncached is set while the cache is full.
	uncached *uncachedAddress
}

// An uncachedAddress is reused for every address that a full cache lacks, so that a miss allocates almost nothing.
type uncachedAddress struct {
	Address
	misses int
}

func (cache *addressCache) isUncached(a *Address) bool {
	return cache.uncached != nil && a == &cache.uncached.Address
}

// Address returns the address that the client's Connection resolves a text to. It is valid until the next call.
// A recent address costs one comparison or one look-up.
func (c *Client) Address(text []byte) (*Address, error) {
	cache := &c.addresses
	if cache.last != nil && cache.last.text == string(text) {
		return cache.last, nil
	}
	a := cache.byText[string(text)]
	if a == nil {
		a = c.vacantAddress()
		if err := c.resolve(a, string(text)); err != nil {
			return nil, err
		}
		cache.remember(a)
	}
	cache.last = a
	return a, nil
}

func (c *Client) vacantAddress() *Address {
	cache := &c.addresses
	if cache.weight <= routeCacheWeight {
		return new(Address)
	}
	if cache.uncached == nil {
		cache.uncached = new(uncachedAddress)
	}
	cache.uncached.misses++
	if cache.uncached.misses > missesPerRefill {
		clear(cache.byText)
		cache.weight, cache.uncached = 0, nil
		return new(Address)
	}
	c.countTopics() // its routes are about to be overwritten
	return &cache.uncached.Address
}

// resolve gives an address the routes for a text. If it fails, it leaves the address as it was.
func (c *Client) resolve(a *Address, text string) error {
	s := c.scratch()
	names, err := c.conn.Resolve(s.names[:0], text)
	if err != nil {
		return err
	}
	s.names = names
	defer clear(names)
	for i, n := range names {
		if err := n.CheckPublish(); err != nil {
			return err
		}
		names[i] = c.mounted(n)
	}
	a.text = text
	if len(a.routes) != len(names) {
		a.routes = make([]route, len(names))
	}
	for i, n := range names {
		a.routes[i] = route{dest: n, sender: c, targets: a.routes[i].targets}
	}
	return nil
}

// keepAddress returns an address that outlasts the next call of Address.
func (c *Client) keepAddress(a *Address) *Address {
	if !c.addresses.isUncached(a) {
		return a
	}
	c.countTopics()
	return &Address{a.text, slices.Clone(a.routes)}
}

func (cache *addressCache) remember(a *Address) {
	if cache.last == nil || cache.isUncached(a) { // a device that has one topic needs no map
		return
	}
	if cache.byText == nil {
		cache.byText = map[string]*Address{cache.last.text: cache.last}
	}
	cache.byText[a.text] = a
	cache.weight += 2*len(a.text) + routeWeight*len(a.routes)
}

// reweigh counts the targets that a route has gained, and empties the cache if they have made it far too heavy.
func (cache *addressCache) reweigh(r *route, gained int) {
	if cache.uncached != nil && len(cache.uncached.routes) > 0 && r == &cache.uncached.routes[0] {
		return
	}
	cache.weight = max(0, cache.weight+targetWeight*gained)
	if cache.weight > 32*routeCacheWeight {
		*cache = addressCache{last: cache.last}
	}
}

// A routeCache is the routes of the messages that a Writer sends on the gateway's behalf, whose destinations have no spelling.
type routeCache struct {
	byKey  map[routeKey]*route
	weight int
}

type routeKey struct {
	dest             name.Name
	isMove, isReturn bool
}

// routeTo returns the writer's route for messages that have been published already. It is up to date.
func (w *Writer) routeTo(dest name.Name) *route {
	return w.ownRoute(routeKey{dest: dest, isMove: true})
}

// routeBack is routeTo for messages that come back from a bridge's queue.
func (w *Writer) routeBack(dest name.Name) *route {
	return w.ownRoute(routeKey{dest: dest, isMove: true, isReturn: true})
}

// routeForNew is routeTo for new messages, on which Forwards act.
func (w *Writer) routeForNew(dest name.Name) *route { return w.ownRoute(routeKey{dest: dest}) }

func (w *Writer) ownRoute(key routeKey) *route {
	if w.routes == nil || w.routes.weight > routeCacheWeight {
		w.routes = &routeCache{byKey: map[routeKey]*route{}}
	}
	r := w.routes.byKey[key]
	if r == nil {
		key.dest.Path = strings.Clone(key.dest.Path)
		r = &route{dest: key.dest, isMove: key.isMove, isReturn: key.isReturn}
		w.routes.byKey[key] = r
		w.routes.weight += len(key.dest.Path) + routeWeight
	}
	before := len(r.targets)
	w.freshen(r)
	w.routes.weight += targetWeight * max(len(r.targets)-before, 0) / 32 // Targets count for little here, because routes with many are rare and costly to rebuild.
	return r
}

func (w *Writer) isFresh(r *route) bool {
	return r.err == nil && r.generation == w.broker.generation.Load()
}

// freshen brings a route up to date.
func (w *Writer) freshen(r *route) {
	if w.isFresh(r) {
		return
	}
	before := len(r.targets)
	r.refresh(w)
	if r.sender != nil {
		r.sender.addresses.reweigh(r, len(r.targets)-before)
	}
}
