package link

import (
	"slices"
	"sync"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// Every frame on a leaf's link has the hub's names. The leaf renames what it sends and what it receives, so
// that the rest of its code never sees the prefix, and a hub spends nothing on it however many leaves it has.

// A renaming turns the names of one end of a leaf's link into those of the other. The nil renaming, which every other link has, changes nothing.
type renaming struct {
	// rename reports false for a name that the other end has no name for.
	rename func(name.Name) (name.Name, bool)

	mu     sync.Mutex
	routes wire.EnvelopeCache[renamedRoute]
}

type renamedRoute struct {
	dest     name.Name
	envelope []byte
}

func toHub(leaf, hub string, prefix name.Mount) *renaming {
	return &renaming{rename: func(n name.Name) (name.Name, bool) {
		if n.IsTemporary() && gatewayOf(n) == leaf {
			return n.BehindHub(hub), true
		}
		return prefix.Add(n), true
	}}
}

func fromHub(leaf, hub string, prefix name.Mount) *renaming {
	return &renaming{rename: func(n name.Name) (name.Name, bool) {
		if own, isBehindHub := n.AtLeaf(hub); isBehindHub && gatewayOf(own) == leaf {
			return own, true
		}
		local, isInside := prefix.Strip(n)
		return local, isInside && !local.IsBridge() // no consumer elsewhere may take what waits here for a link
	}}
}

func gatewayOf(temporary name.Name) string {
	gateway, _, _ := temporary.SplitTemporary()
	return gateway
}

// name leaves a name as it is if the other end has none for it. Only a message that was in doubt when the prefix changed has such a name.
func (r *renaming) name(n name.Name) name.Name {
	if r == nil {
		return n
	}
	if renamed, ok := r.rename(n); ok {
		return renamed
	}
	return n
}

// message renames a message and its envelope. It uses scratch, since other subscribers may share the message.
func (r *renaming) message(c *wire.Carried, scratch *message.Message) {
	r.mu.Lock()
	route, err := r.routes.Get(c.Message.Dest, c.Envelope, r.newRoute)
	r.mu.Unlock()
	if err != nil { // the receiver reports an envelope that cannot be read
		return
	}
	*scratch = *c.Message
	scratch.Dest, scratch.Headers = route.dest, core.RenameHeaders(scratch.Headers, r.rename)
	c.Message, c.Envelope = scratch, route.envelope
}

func (r *renaming) newRoute(dest name.Name, encoded []byte) (renamedRoute, error) {
	e, err := wire.ReadEnvelope(encoded)
	if e.Queue != "" {
		e.Queue = r.name(name.OfQueue(e.Queue)).Path
	}
	r.queuePaths(e.Filled)
	for _, target := range e.Targets {
		r.queuePaths(target.ConsumerQueues)
	}
	return renamedRoute{r.name(dest), e.Encode()}, err
}

func (r *renaming) queuePaths(paths []string) {
	for i, path := range paths {
		paths[i] = r.name(name.OfQueue(path)).Path
	}
}

// update returns a description with the other end's names. It leaves out the filters of the edges, which only their own gateway routes by.
func (r *renaming) update(u *routing.Update) *routing.Update {
	if r == nil {
		return u
	}
	renamed := *u
	renamed.Changes, renamed.Edges = nil, nil
	for _, c := range u.Changes {
		var hasName bool
		c.Name, hasName = r.rename(c.Name)
		if c.Kind == demand.Group || c.Kind == demand.Orphaned {
			c.Feed.Filter = r.name(c.Feed.Filter)
		}
		if hasName && c.Name.CheckFilter() == nil { // the prefix may have made it too long
			renamed.Changes = append(renamed.Changes, c)
		}
	}
	for _, e := range u.Edges {
		e.Options = routing.Options{TTL: e.TTL}
		renamed.Edges = append(renamed.Edges, e)
	}
	return &renamed
}

// settingsAtHub returns a leaf's settings with its filters in the hub's names.
func settingsAtHub(s wire.Settings) wire.Settings {
	for _, filters := range []*[]name.Name{&s.Include, &s.Exclude, &s.Static} {
		*filters = slices.Clone(*filters)
		for i, filter := range *filters {
			(*filters)[i] = s.Prefix.Add(filter)
		}
	}
	return s
}

// filtersAtLeaf returns the parts of a hub's filters that lie under a leaf's prefix, in the leaf's names.
func filtersAtLeaf(filters []name.Name, prefix name.Mount) (local []name.Name) {
	for _, filter := range filters {
		if narrowed, overlaps := prefix.Narrow(filter); overlaps {
			narrowed, _ = prefix.Strip(narrowed)
			local = append(local, narrowed)
		}
	}
	return local
}
