package bridge

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/bridge/forward"
	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// This file is the life of the links: who gets one, how they become the gateway's edges, and what a reload does to them.

// These are reasons for which a reload ends a connection.
var (
	errGrantsChanged = errors.New("the grants of the link's user have changed")
	errBecameLeaf    = errors.New("the gateway that was dialled has become a leaf")
	errReconfigured  = errors.New("the bridge's settings have changed")
)

// A linkState is a link, and what the network knows of it. area.changing guards it.
type linkState struct {
	*link.Link
	stateID      uint64
	settings     wire.Settings
	peerIdentity uint64

	conn  *link.Conn // is nil while it has none
	login peerLogin  // is that of conn
	// peerDenies has the deny rules that the peer of a dialled link has last told.
	peerDenies []name.Name
	// downReason says why it is not up.
	downReason string
	// hasBeenUp says that messages could leave by it at some time in this run.
	hasBeenUp bool
	// retired says that its bridge is gone. It stays for the messages that are in doubt, and so that its numbers hold if the bridge comes back.
	retired bool
}

// A peerLogin is who a peer that has dialled is. Its grants are nil if it may do anything.
type peerLogin struct {
	who    *access.Principal
	grants *link.Grants
	expiry *time.Timer // ends the connection with its token, or is nil
}

func (a *area) serve(socket *transport.Conn) {
	joined, err := a.env.Accept(socket, a.opts.HelloTimeout)
	// A link reports its own end, and the dialer reports a bridge that dials its own gateway.
	isExpected := joined || errors.Is(err, link.ErrSelf) || errors.Is(err, core.ErrStopped) || transport.IsOrderly(err)
	if !isExpected && a.logged.isNew(err.Error()) {
		a.opts.Log.Warn().Stringer("from", socket.RemoteAddr()).Err(err).Msg("refused a bridge")
	}
}

// A host is an area as its links see it. It implements link.Host.
type host struct{ *area }

func (h host) DialledBridges() (names []string) {
	h.changing.Lock()
	defer h.changing.Unlock()
	for _, d := range h.dialers {
		names = append(names, d.Bridge.Name)
	}
	return names
}

func (h host) Join(c *link.Conn, hello *wire.Hello) error {
	who, err := h.authenticate(c, hello)
	if err != nil {
		return err
	}
	if hello.Gateway == h.opts.Name {
		return fmt.Errorf("both gateways are named %q; give each its own name", h.opts.Name)
	}
	a, err := h.network.areaFor(c, hello, who)
	if err != nil {
		return err
	}
	c.MoveTo(&a.env)
	for {
		var earlier *link.Conn
		a.change(func() { earlier, err = a.attach(c, hello, who) })
		if earlier == nil {
			return err
		}
		earlier.Replace()
	}
}

func (h host) Up(l *link.Link) {
	h.change(func() {
		h.links[l.ID].hasBeenUp = true
		h.updateEdges()
	})
}

func (h host) Down(l *link.Link) {
	h.change(func() {
		h.mu.Lock()
		h.state.RemoveNeighbor(l.ID)
		h.mu.Unlock()
		h.updateEdges()
	})
}

func (h host) Release(c *link.Conn, why error) {
	h.change(func() {
		l := h.links[c.Link().ID]
		l.conn, l.downReason = nil, link.Describe(why)
		h.noteReach()
		if l.login.expiry != nil {
			l.login.expiry.Stop()
		}
		if errors.Is(why, core.ErrStopped) || errors.Is(why, link.ErrReplaced) {
			return
		}
		// The dialer reports a connection of its own that has never come up.
		if c.IsUp() || !l.Dialled && h.logged.isNew(l.ID+l.downReason) {
			h.opts.Log.Warn().Str("bridge", l.settings.Name).Str("peer", l.Peer).Str("reason", l.downReason).Msg("a link is down")
		}
	})
}

func (h host) Apply(l *link.Link, update *routing.Update, echo *link.Echo) {
	h.change(func() {
		if h.links[l.ID].settings.Leaf && update.Gateway != l.Peer { // the two ends of a leaf's link know only each other
			return
		}
		if h.broker.Leaf == "" && h.network.hasLeaf(update.Gateway) {
			h.logClashes([]string{update.Gateway})
			return
		}
		h.collectForHub(h.links[l.ID], update)
		h.routeProbed(func(s *routing.State) routing.Work { return s.Apply(l.Peer, update) }, update.Gateway, echo)
	})
}

func (h host) NewRelay(dest name.Name, envelope wire.Envelope) link.Relay {
	return h.table.NewPlan(dest, envelope)
}

func (h host) AfterArrival(b wire.Barrier, task func()) {
	l := h.table.FirstLink(b.Gateway, b.Topic)
	if l == nil || b.Hops >= forward.MaxHops {
		task()
		return
	}
	l.AfterBarrier(b, task)
}

// authenticate checks the login of a peer that has dialled. That may take a while, so the caller holds no lock.
func (a *area) authenticate(c *link.Conn, hello *wire.Hello) (*access.Principal, error) {
	if c.Bridge != nil || a.opts.Authority == nil {
		return access.Anyone, nil
	}
	who, err := a.opts.Authority.Authenticate(c.Socket.Credentials(hello.User, []byte(hello.Password)))
	if err != nil {
		a.broker.CountRefusal(limit.Login)
	}
	return who, err
}

// reconfigure makes these the dialled bridges.
func (a *area) reconfigure(bridges []link.Bridge) {
	var kept, added []*link.Dialer
	for i := range bridges {
		at := slices.IndexFunc(a.dialers, func(d *link.Dialer) bool { return reflect.DeepEqual(d.Bridge, &bridges[i]) })
		if at >= 0 {
			kept = append(kept, a.dialers[at])
		} else {
			added = append(added, a.env.NewDialer(a.stopped, &bridges[i], a.opts.Dial))
		}
	}
	for _, d := range a.dialers {
		if !slices.Contains(kept, d) {
			d.Stop(errReconfigured)
		}
	}
	a.change(func() {
		a.dialers = slices.Concat(kept, added)
		a.reconfigureLinks()
		isLeaf := slices.ContainsFunc(bridges, isLeafBridge)
		if a.network.isLeaf.Swap(isLeaf) != isLeaf { // a hub numbers its descriptions for a leaf apart from those for its network
			a.mu.Lock()
			a.state.DoubtVersions()
			a.mu.Unlock()
			a.broker.Reroute()
		}
	})
	for _, d := range added {
		a.running.Go(d.Run)
	}
}

// Everything below needs a.changing.

// attach gives a connection its link, or returns the connection that has to end first.
func (a *area) attach(c *link.Conn, hello *wire.Hello, who *access.Principal) (earlier *link.Conn, err error) {
	// A link's progress may now count messages that were never stored, which the peer would delete.
	if a.broker.HasLostStore() || a.stopped.Err() != nil {
		return nil, core.ErrStopped
	}
	settings, grants, err := a.termsOf(c, hello, who)
	if err != nil {
		return nil, err
	}
	if hello.Gateway == a.forgotten {
		return nil, fmt.Errorf("%q is being forgotten by %q just now", hello.Gateway, a.opts.Name)
	}
	for _, l := range a.linksTo(hello.Gateway) {
		if l.conn != nil && l.peerIdentity != hello.Identity {
			return nil, fmt.Errorf("another gateway named %q is linked to %q already; give each its own name", l.Peer, a.opts.Name)
		}
	}
	dialled := c.Bridge != nil
	if l := a.links[link.ID(hello.Gateway, settings.Name, dialled)]; l != nil && l.conn != nil {
		return l.conn, nil
	}
	// The link's record is in the commit log before the connection reads on, and so ahead of all that needs it.
	l := a.linkFor(hello, settings, dialled)
	l.conn, l.login, l.peerDenies = c, peerLogin{who: who, grants: grants}, hello.Settings.Exclude
	if !who.Expires.IsZero() {
		l.login.expiry = time.AfterFunc(time.Until(who.Expires), func() { c.Socket.Interrupt(access.ErrExpired) })
	}
	if a.broker.Leaf != "" {
		a.network.exchange.setScope(a, scopeOf(&settings, grants))
	}
	c.Attach(l.Link, settings, grants, func() {
		a.advertise()
		a.route(func(s *routing.State) routing.Work { return s.AddNeighbor(l.ID, l.Peer, settings.TTL) })
	})
	a.updateEdges()
	a.tellRetirements(l)
	return nil, nil
}

// termsOf returns a link's settings, which the dialling end decides, bounded by the grants that the other end gives it.
// The grants are looked up under the lock, so that no reload is missed.
func (a *area) termsOf(c *link.Conn, hello *wire.Hello, who *access.Principal) (settings wire.Settings, grants *link.Grants, err error) {
	if c.Bridge != nil {
		if a.opts.Authority != nil { // A reload may have come since the TLS handshake.
			err = a.opts.Authority.CheckRevoked(c.Socket.Certificate())
		}
		settings = c.Bridge.Settings
		settings.Limited, settings.Granted = hello.Settings.Limited, hello.Settings.Granted
		settings.Exclude = slices.Concat(settings.Exclude, hello.Settings.Exclude)
		return settings, nil, err
	}
	settings = hello.Settings
	settings.Limited, settings.Granted = false, nil
	if settings.Leaf {
		settings.TTL, settings.Duplex = 1, true
	}
	if a.opts.Authority != nil {
		grants, err = a.opts.Authority.PeerGrants(who, hello.Gateway)
	}
	if err == nil {
		err = checkPrefix(settings.Prefix, grants, who)
	}
	if err != nil {
		a.broker.CountRefusal(limit.Login)
	} else if grants != nil {
		settings.Limited, settings.Granted = true, grants.Subscribe
		settings.Exclude = slices.Concat(settings.Exclude, grants.Deny)
	}
	return settings, grants, err
}

func (a *area) linksTo(gateway string) (links []*linkState) {
	for _, l := range a.links {
		if l.Peer == gateway {
			links = append(links, l)
		}
	}
	return links
}

// linkFor returns the link to a peer, which is made if need be, and stores it with these settings.
func (a *area) linkFor(hello *wire.Hello, settings wire.Settings, dialled bool) *linkState {
	peer := hello.Gateway
	id := link.ID(peer, settings.Name, dialled)
	l := a.links[id]
	if l == nil {
		l = &linkState{stateID: a.broker.NewStateID()}
		l.Link = &link.Link{
			ID: id, Peer: peer, Dialled: dialled, ProgressID: a.broker.NewStateID(),
			Outbox: a.writer.NewOutbox("the outbox of bridge " + settings.Name + " to " + peer),
		}
		a.links[id] = l
	} else if l.peerIdentity != hello.Identity {
		a.opts.Log.Warn().Str("bridge", settings.Name).Str("peer", peer).
			Msg("the peer's store was wiped or restored; what is in doubt is sent again, and what only that store held is gone")
	}
	l.settings, l.peerIdentity, l.retired = settings, hello.Identity, false
	a.saveLink(l)

	// A peer that dials says which bridges it has, and a bridge of this gateway has only one peer.
	for _, other := range a.links {
		dropped := !dialled && !other.Dialled && other.Peer == peer && !slices.Contains(hello.Bridges, other.settings.Name)
		moved := dialled && other.Dialled && other.settings.Name == settings.Name && other != l
		if (dropped || moved) && !other.retired && other.conn == nil {
			other.retired = true
			a.saveLink(other)
		}
	}
	return l
}

// reconfigureLinks gives the dialled links that are down their bridges' settings, and retires those that have no bridge.
func (a *area) reconfigureLinks() {
	for _, l := range a.links {
		if !l.Dialled || l.retired || l.conn != nil {
			continue
		}
		at := slices.IndexFunc(a.dialers, func(d *link.Dialer) bool { return d.Bridge.Name == l.settings.Name })
		if at < 0 {
			l.retired = true
			continue
		}
		settings := a.dialers[at].Bridge.Settings
		settings.Limited, settings.Granted = l.settings.Limited, l.settings.Granted // these are as the peer last told them
		settings.Exclude = slices.Concat(settings.Exclude, l.peerDenies)
		l.settings = settings
	}
	a.updateEdges()
}

// recheckGrants ends the accepted connections whose users have changed. Their peers dial again, and are told the new grants.
// It also ends the dialled connections whose peers' certificates have been revoked, and the links that a leaf may not have.
func (a *area) recheckGrants() {
	for _, l := range a.links {
		if l.conn != nil && !l.Dialled && !l.settings.Leaf && a.network.isLeaf.Load() {
			l.conn.Socket.Interrupt(errBecameLeaf)
			continue
		}
		if l.conn == nil || a.opts.Authority == nil {
			continue
		}
		if l.Dialled {
			if err := a.opts.Authority.CheckRevoked(l.conn.Socket.Certificate()); err != nil {
				l.conn.Socket.Interrupt(err)
			}
			continue
		}
		grants, err := a.opts.Authority.PeerGrants(l.login.who, l.Peer)
		if err != nil {
			l.conn.Socket.Interrupt(err)
		} else if !reflect.DeepEqual(grants, l.login.grants) {
			l.conn.Socket.Interrupt(errGrantsChanged)
		}
	}
}

// updateEdges makes this gateway's edges those of its links.
func (a *area) updateEdges() {
	var edges []routing.Edge
	for _, l := range a.links {
		if !l.Sends(&l.settings) || l.retired || l.settings.DynamicOnly && !l.hasBeenUp {
			continue
		}
		e := routing.Edge{Link: l.ID, To: l.Peer, Live: l.Buffer() != nil, Options: l.settings.Options}
		if l.Dialled {
			e.Under = l.settings.Prefix
		} else { // only the dialling end pushes
			e.Static, e.Within = nil, l.settings.Prefix
		}
		edges = append(edges, e)
	}
	a.route(func(s *routing.State) routing.Work { return s.SetEdges(edges) })
	a.updateReach()
}
