package mosquitto

import (
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/protocols/mqtt"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// bridgeIDPrefix and the bridge's client id make the id of the session in which Mosquitto keeps what waits for a bridge.
const bridgeIDPrefix = "local."

func (c *stateConversion) convertClient(client *storedClient) error {
	bridge := c.bridgeOf(client)
	if bridge != nil {
		return c.convertBridge(client, bridge.Name)
	}
	expiry := c.expiryOf(client)
	if expiry <= 0 || client.id == "" {
		c.warn(client.id, "sessions that have expired are left out")
		return c.release(client, new(core.SessionState))
	}
	if client.port == 0 && strings.HasPrefix(client.id, bridgeIDPrefix) {
		c.warn(client.id, "these look like sessions of Mosquitto's bridges, but the configuration has no such [[bridge]], so their messages stay in ordinary sessions")
	}
	var s *core.SessionState
	for _, owner := range c.ownersOf(client) {
		s = &core.SessionState{ID: client.id, Owner: owner, Expiry: expiry}
		if err := errors.Join(convertSubscriptions(s, client), c.convertBacklog(s, client)); err != nil {
			return err
		}
		c.Sessions = append(c.Sessions, s)
	}
	return c.release(client, s)
}

// expiryOf returns how much longer a session lasts.
func (c *stateConversion) expiryOf(client *storedClient) time.Duration {
	seconds := int64(client.interval)
	if client.expires != 0 {
		seconds = min(client.expires-c.now, math.MaxUint32)
	}
	return time.Duration(seconds) * time.Second
}

// bridgeOf returns the bridge whose outgoing messages a session holds, or nil.
// With local_clientid such a session has any id, and shows in its subscriptions.
func (c *stateConversion) bridgeOf(client *storedClient) *config.Bridge {
	subscribesFor := func(b config.Bridge) bool {
		isRoute := func(s storedSubscription) bool {
			return s.noLocal && s.keepRetain && slices.ContainsFunc(b.Routes, func(r config.Route) bool { return r.Out && r.Local().Path == s.filter })
		}
		isOther := func(s storedSubscription) bool { return !isRoute(s) }
		hasOwnSession := c.db.byID[bridgeIDPrefix+b.ClientID] != nil
		return !hasOwnSession && !b.CleanSession && len(client.subscriptions) > 0 && !slices.ContainsFunc(client.subscriptions, isOther)
	}
	i := slices.IndexFunc(c.cfg.Bridges, func(b config.Bridge) bool { return b.IsForeign() && client.id == bridgeIDPrefix+b.ClientID })
	if i < 0 && client.port == 0 {
		i = slices.IndexFunc(c.cfg.Bridges, subscribesFor)
	}
	if i < 0 {
		return nil
	}
	return &c.cfg.Bridges[i]
}

// convertBridge hands a bridge its backlog. That includes a message whose PUBREL the peer awaits, since a bridge never sends one.
func (c *stateConversion) convertBridge(client *storedClient, bridge string) error {
	for _, e := range client.entries {
		if e.isInbound || !c.isLive(c.db.messages[e.message]) {
			continue
		}
		queued, err := c.convertEntry(&e, "")
		if err != nil {
			return err
		}
		queued.QoS = min(queued.QoS, 1)
		c.Outbound[bridge] = append(c.Outbound[bridge], queued)
	}
	return c.release(client, nil)
}

// listenersAt returns the listeners that an MQTT client can have used at a port, or with 0 at any.
func (c *stateConversion) listenersAt(port uint16) []config.Listener {
	return slices.DeleteFunc(slices.Clone(c.cfg.Listen), func(l config.Listener) bool {
		_, own, _ := net.SplitHostPort(l.Address)
		return l.Scheme != protocols.MQTT.Name && l.Scheme != protocols.WebSocket.Name || port != 0 && own != strconv.Itoa(int(port))
	})
}

// ownersOf returns who a session belongs to. It has an owner for each mount that it can be under, which is usually one.
func (c *stateConversion) ownersOf(client *storedClient) (owners []*access.Principal) {
	listeners := c.listenersAt(client.port)
	if len(listeners) == 0 {
		listeners = c.listenersAt(0)
	}
	listeners = slices.DeleteFunc(listeners, func(l config.Listener) bool { return !c.liesUnder(client, l.Rules.Mount) })
	if len(listeners) == 0 {
		listeners = []config.Listener{{}}
	}
	mayBeAnonymousAt := func(l config.Listener) bool { return client.mayBeAnonymous && c.admits(l, "") }
	admitting := slices.DeleteFunc(slices.Clone(listeners), func(l config.Listener) bool { return !c.admits(l, client.user) && !mayBeAnonymousAt(l) })
	if len(admitting) > 0 {
		listeners = admitting
	} else {
		c.warn(client.id, "the configuration has no login for the owners of these sessions; until it has, whoever gives the client id gets the session")
	}
	for _, l := range listeners {
		mount := l.Rules.Mount
		switch {
		case slices.ContainsFunc(owners, func(p *access.Principal) bool { return p.Mount == mount }):
		case slices.ContainsFunc(listeners, func(other config.Listener) bool { return other.Rules.Mount == mount && mayBeAnonymousAt(other) }):
			// A wrong owner would keep the client out. Without one, the session goes to whoever gives its id, as it does in Mosquitto.
			owners = append(owners, &access.Principal{Mount: mount})
		default:
			owners = append(owners, c.principal(l, client.user))
		}
	}
	if len(owners) > 1 {
		c.warn(client.id, "the file does not say which listener these clients used, so each has a session under every mount that fits; "+
			"once they are back, delete the unused ones with trestle sessions delete")
	}
	return owners
}

// liesUnder reports whether a client can have been at a listener with a mount.
func (c *stateConversion) liesUnder(client *storedClient, mount name.Mount) bool {
	isOutside := func(topic string) bool { return !strings.HasPrefix(topic, string(mount)) }
	return !slices.ContainsFunc(client.subscriptions, func(s storedSubscription) bool { return isOutside(s.filter) }) &&
		!slices.ContainsFunc(client.entries, func(e entry) bool {
			return c.db.messages[e.message] != nil && isOutside(c.db.messages[e.message].topic)
		})
}

// admits reports whether a user, or with "" an anonymous client, can log in at a listener.
func (c *stateConversion) admits(l config.Listener, user string) bool {
	switch {
	case !c.cfg.NeedsLogins():
		return true
	case user == "":
		return l.Rules.AnonymousRole != ""
	case hasPassword(c.users[user]):
		return l.Rules.CertificateRole == ""
	}
	return l.Rules.CertificateRole != "" || c.users[user] != nil && l.TLS
}

func hasPassword(u *config.User) bool {
	return u != nil && u.PasswordHash+u.Password+u.PasswordFile != ""
}

// principal returns what a user's login at a listener gives.
func (c *stateConversion) principal(l config.Listener, user string) *access.Principal {
	p, listed := &access.Principal{User: user, Mount: l.Rules.Mount}, c.users[user]
	switch {
	case user == "" && l.Rules.AnonymousRole != "":
		p.Source, p.Roles = access.Anonymous, []string{l.Rules.AnonymousRole}
	case user != "" && l.Rules.CertificateRole != "":
		p.Roles = []string{l.Rules.CertificateRole}
		if listed == nil || hasPassword(listed) {
			p.Source = access.CertificateOnly
		}
	}
	return p
}

func convertSubscriptions(s *core.SessionState, client *storedClient) error {
	seen := map[string]bool{}
	for _, stored := range client.subscriptions {
		f := core.SessionFilter{Name: name.OfTopic(stored.filter), MaxQoS: stored.qos, NoLocal: stored.noLocal, KeepRetain: stored.keepRetain, ID: stored.id}
		isShared := strings.HasPrefix(stored.filter, name.SharePrefix)
		if isShared {
			f.Name.Kind, f.MaxQoS = name.Queue, min(f.MaxQoS, 1)
		}
		if packet.CheckFilter(stored.filter) != nil || f.Name.CheckFilter() != nil || isReserved(stored.filter) && !isShared {
			return fmt.Errorf("it subscribes to %.100q, which a gateway does not allow; unsubscribe in Mosquitto", stored.filter)
		}
		if !seen[stored.filter] {
			s.Subscriptions = append(s.Subscriptions, f)
		}
		seen[stored.filter] = true
	}
	return nil
}

func (c *stateConversion) convertEntry(e *entry, mount name.Mount) (core.Queued, error) {
	m, err := convertMessage(c.db.messages[e.message], mount)
	if err == nil {
		m.QoS, m.Retain = e.qos, e.retain
	}
	return core.Queued{Message: m, SubscriptionIDs: e.subscriptionIDs, WasSent: e.wasSent()}, err
}

// convertBacklog adds a session's messages and handshakes. A message that the client may have keeps its packet id, by
// which a client knows it again at QoS 2. Where it cannot, the id is released, or the client would drop the next that has it.
func (c *stateConversion) convertBacklog(s *core.SessionState, client *storedClient) error {
	inUse := map[uint16]bool{}
	for _, e := range client.entries {
		if !e.isInbound && e.wasSent() {
			inUse[e.packetID] = true
		}
	}
	handshake := func(dir core.Direction, id uint16) { s.Handshakes[dir] = append(s.Handshakes[dir], id) }
	next, size := uint64(1), int64(0)
	for _, e := range client.entries {
		switch {
		case e.isInbound && e.qos == 2:
			handshake(core.Inbound, e.packetID)
			continue
		case e.isInbound:
			continue
		case e.isReceived() || !c.isLive(c.db.messages[e.message]):
			if e.qos == 2 && (e.isReceived() || e.wasSent()) {
				handshake(core.Outbound, e.packetID)
			}
			delete(inUse, e.packetID)
			continue
		}
		queued, err := c.convertEntry(&e, s.Owner.Mount)
		if err != nil {
			return err
		}
		position, keepsID := mqtt.PositionFor(e.packetID, next)
		if !queued.WasSent || !keepsID {
			position = firstFreePosition(next, inUse)
		}
		if queued.WasSent && !keepsID && e.qos == 2 {
			handshake(core.Outbound, e.packetID)
			c.warn(client.id, "these clients may get a QoS 2 message twice, because it was on its way under a packet id that a gateway cannot use again")
		}
		if queued.WasSent {
			delete(inUse, e.packetID)
		}
		queued.Position, next = position, position+1
		s.Backlog, size = append(s.Backlog, queued), size+int64(queued.Size())
	}
	limit := c.cfg.Limits.MaxSessionBytes
	if limit > 0 && size > limit {
		return fmt.Errorf("its backlog has %d bytes, so a gateway would drop the oldest messages; raise limits.max_session_bytes", size)
	}
	return nil
}

// firstFreePosition returns the first position, not before from, whose packet id is not one of some. If all are, any will do.
func firstFreePosition(from uint64, ids map[uint16]bool) uint64 {
	for range len(ids) {
		if !ids[mqtt.DerivedID(from)] {
			break
		}
		from++
	}
	return from
}
