package core

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// ErrNotFound is the error of an operator's request for what does not exist.
var ErrNotFound = errors.New("not found")

// ErrInUse is the error of an operator's request to delete what a client is using.
var ErrInUse = errors.New("in use")

// ErrKicked is what a client is evicted with by Kick.
var ErrKicked = errors.New("an operator ended this connection")

// mostListed bounds the subscriptions that a snapshot names.
const mostListed = 100

// Subscriptions are those of a client or a session.
type Subscriptions struct {
	Count int
	First []SubscriptionInfo
}

// A SubscriptionInfo is a snapshot of one subscription.
type SubscriptionInfo struct {
	Name     name.Name
	Selector string
}

func (s *Subscriptions) add(n name.Name, selector string) {
	if s.Count++; len(s.First) < mostListed {
		s.First = append(s.First, SubscriptionInfo{n, selector})
	}
}

func (s *Subscriptions) sort() {
	slices.SortFunc(s.First, func(a, b SubscriptionInfo) int { return a.Name.Compare(b.Name) })
}

// A ClientInfo is a snapshot of a client that is logged in.
type ClientInfo struct {
	Serial uint64 // rises with each login, and is never used again
	Identity
	User           string
	Since          int64
	Subscriptions  Subscriptions
	Unacknowledged int
	WindowFull     bool  // it is sent nothing more until it acknowledges
	Waiting        int64 // topic messages that are for it alone, and have not been sent
	Dropped        int64
}

// Clients returns up to limit clients, in the order of their serials, from one on. If wanted is not nil, it picks among them.
func (b *Broker) Clients(from uint64, limit int, wanted func(who Identity, user string) bool) []ClientInfo {
	clients := b.findClients(from, limit, func(l *login) bool { return wanted == nil || wanted(l.Identity, l.user) })
	list := make([]ClientInfo, len(clients))
	for i, c := range clients {
		list[i] = c.snapshot()
	}
	return list
}

func (b *Broker) findClients(from uint64, limit int, wanted func(*login) bool) (clients []*Client) {
	for more := true; more; {
		seen := 0
		more = false
		b.clients.mu.Lock()
		b.clients.bySerial.Ascend(from, func(serial uint64, c *Client) bool {
			if from, seen = serial, seen+1; seen > searchStep {
				more = true
			} else if wanted(c.login) {
				clients = append(clients, c)
			}
			return !more && len(clients) != limit
		})
		b.clients.mu.Unlock()
	}
	return clients
}

func (c *Client) snapshot() ClientInfo {
	info := ClientInfo{Serial: c.login.serial, Identity: c.login.Identity, User: c.login.user, Since: c.login.since}
	receivers := map[*Receiver]struct{}{}
	private := func(q *queue) {
		q.mu.Lock()
		defer q.mu.Unlock()
		info.Waiting, info.Dropped = info.Waiting+q.depth-q.taken, info.Dropped+q.counts.Dropped
	}
	c.broker.mu.RLock()
	defer c.broker.mu.RUnlock()
	if s := c.session; s != nil && s.client == c {
		receivers[s.receiver] = struct{}{}
		private(s.queue)
		for filter := range s.subscriptions {
			if filter.Kind == name.Topic {
				info.Subscriptions.add(filter, "")
			}
		}
	}
	for _, source := range c.sources.Items() {
		receivers[source.receiver] = struct{}{}
		info.Subscriptions.add(source.Name, source.Selector.String())
		for q := range source.consumers {
			if source.Name.Kind == name.Queue {
				break
			}
			private(q)
		}
	}
	for r := range receivers {
		r.mu.Lock()
		info.Unacknowledged += len(r.held) - r.holes
		info.WindowFull = info.WindowFull || len(r.needCredit) > 0 && r.credit <= 0
		r.mu.Unlock()
	}
	info.Subscriptions.sort()
	return info
}

// Kick evicts the clients that picks is true of, and returns how many there were.
func (b *Broker) Kick(picks func(serial uint64, who Identity) bool) int {
	clients := b.findClients(0, -1, func(l *login) bool { return picks(l.serial, l.Identity) })
	for _, c := range clients {
		c.peer.Evict(ErrKicked)
	}
	return len(clients)
}

// A SessionInfo is a snapshot of a persistent session, or of a durable subscription.
type SessionInfo struct {
	Serial        uint64
	ClientID      string
	Durable       string // the name of a durable subscription
	User          string
	Connected     bool
	LeftAt        int64 // of a session that is not connected
	ExpiresAt     int64
	Subscriptions Subscriptions

	Depth, Unacknowledged, Bytes, Dropped int64
}

// Sessions is like Clients.
func (b *Broker) Sessions(from uint64, limit int, wanted func(clientID, user string) bool) (list []SessionInfo) {
	for more := true; more; {
		seen := 0
		more = false
		b.mu.RLock()
		b.stored.Ascend(from, func(id uint64, q *queue) bool {
			if from, seen = id, seen+1; seen > searchStep {
				more = true
			} else if clientID, user, ok := q.owner(); ok && (wanted == nil || wanted(clientID, user)) {
				list = append(list, q.sessionSnapshot())
			}
			return !more && len(list) < limit
		})
		b.mu.RUnlock()
	}
	return list
}

// owner and sessionSnapshot need Broker.mu.
func (q *queue) owner() (clientID, user string, ok bool) {
	switch {
	case q.session != nil:
		return q.session.id, q.session.user, true
	case q.subscriber != nil:
		return q.subscriber.client, q.subscriber.user, true
	}
	return "", "", false
}

func (q *queue) sessionSnapshot() SessionInfo {
	info := SessionInfo{Serial: q.id, Connected: q.consumed.Load()}
	info.ClientID, info.User, _ = q.owner()
	if s := q.session; s != nil {
		if info.LeftAt = s.leftAt; s.leftAt != 0 {
			info.ExpiresAt = s.leftAt + min(s.expiry, q.broker.limits().SessionExpiry).Milliseconds()
		}
		for filter := range s.subscriptions {
			info.Subscriptions.add(filter, "")
		}
	} else {
		info.Durable = q.subscriber.name
		for _, filter := range q.subscriber.filters {
			info.Subscriptions.add(filter, q.subscriber.selector.String())
		}
	}
	info.Subscriptions.sort()
	q.mu.Lock()
	defer q.mu.Unlock()
	info.Depth, info.Unacknowledged, info.Bytes, info.Dropped = q.depth, q.taken, q.size, q.counts.Dropped
	return info
}

// DeleteSession removes a persistent session or a durable subscription that has no client, with its backlog.
func (b *Broker) DeleteSession(serial uint64) error {
	c := b.internalClient()
	b.mu.Lock()
	var err error
	switch q, ok := b.stored.Get(serial); {
	case !ok || q.session == nil && q.subscriber == nil:
		err = fmt.Errorf("session %d: %w", serial, ErrNotFound)
	case q.consumed.Load() || q.session != nil && q.session.client != nil:
		err = fmt.Errorf("%s is %w; kick its client first", q, ErrInUse)
	case q.session != nil:
		q.session.end(c, "an operator deleted its session")
	default:
		b.deleteQueue(c, q, "an operator deleted its durable subscription")
	}
	b.mu.Unlock()
	return errors.Join(err, c.Sync())
}

// A RetainedInfo is a snapshot of a retained value.
type RetainedInfo struct {
	Topic              name.Name
	Size               int
	Timestamp, Expires int64
	Copy               bool // of another gateway's
}

// Retained is like Destinations.
func (b *Broker) Retained(from name.Name, limit int, wanted func(name.Name) bool) (list []RetainedInfo) {
	t := &b.retained
	search(&t.mu, &t.byPath, name.Name{Kind: name.Topic, Path: from.Path}, limit, func(n name.Name) bool {
		v, _ := t.byPath.Get(n.Path)
		if v.cleared || wanted != nil && !wanted(n) {
			return false
		}
		list = append(list, RetainedInfo{n, v.size, v.timestamp, v.expires, v.copy}) // while the table is locked
		return true
	})
	return list
}

// RetainedValue returns one topic's.
func (b *Broker) RetainedValue(topic name.Name) (*message.Message, error) {
	for {
		value, ok := b.retained.get(topic.Path)
		if !ok || topic.Kind != name.Topic || !value.isLive(now()) {
			return nil, fmt.Errorf("a retained value of %.200s: %w", topic, ErrNotFound)
		}
		encoded, err := value.read(b.store)
		if err != nil {
			if current, _ := b.retained.get(topic.Path); current.version != value.version {
				continue // it was replaced, and its record deleted
			}
			return nil, err
		}
		// A value is in the table from before its commit.
		c, m := b.internalClient(), new(message.Message)
		c.Barrier()
		return m, errors.Join(c.Sync(), m.Decode(encoded))
	}
}
