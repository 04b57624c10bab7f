package openwire

import (
	"bytes"
	"container/list"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

// A JMS client names its temporary destinations itself, and refuses to send to any other unless an advisory has told it that this exists.
// The core's names for those have a gateway and a secret token besides. The directory maps the one to the other, and sends the advisories.
//
// It does so for each user apart. A user's connections are told of the destinations that they create, and of any other once one of
// them is sent a message that names it. So a service may reply on any of its connections, and no user learns another's names unasked.

const (
	// The directory cannot tell when a destination of another protocol or gateway ends.
	// A user has at most maxForeign of those, and each is forgotten when it has not been used for foreignLife.
	maxForeign   = 4096
	foreignLife  = 24 * time.Hour
	foreignSweep = time.Minute

	// maxUnreadAdvisories is in bytes. Advisories cannot wait in a queue, so a client that falls further behind is disconnected.
	maxUnreadAdvisories = 64 << 20

	// advisorySession is the session from which a client subscribes to the advisories about temporary destinations.
	advisorySession = -1
)

// advisoryTopics are the topics of those advisories, by the type of the destination.
var advisoryTopics = map[command.Type]string{
	command.TypeTempQueue: "ActiveMQ.Advisory.TempQueue", command.TypeTempTopic: "ActiveMQ.Advisory.TempTopic",
}

var errAdvisoriesUnread = errors.New("the client does not keep up with the advisories about temporary destinations")

// A directory is the temporary destinations that JMS clients know of. The zero directory is ready for use.
type directory struct {
	// mu comes after the locks of queues and windows, and before that of a connection's output.
	mu       sync.Mutex
	byUser   map[string]*userDirectory
	byName   map[name.Name][]*entry
	sweptAt  time.Time
	sequence int64 // numbers the advisories
}

// A userDirectory is one user's part of a directory.
type userDirectory struct {
	user     string
	byAlias  map[alias]*entry
	foreign  list.List // has the entries that no connection here owns, the least recently used first
	watchers map[*connection]watcher
}

// An alias is what JMS clients call a temporary destination.
type alias struct {
	t    command.Type
	text string
}

// An entry is one destination, as one user knows it.
type entry struct {
	directory   *userDirectory
	name        name.Name
	destination command.Destination
	element     *list.Element // is its place among the foreign ones, or nil
	usedAt      time.Time
}

// A watcher is a connection's consumer of the advisories.
type watcher struct {
	id      command.ID
	version int32
}

func aliasOf(d command.Destination) alias { return alias{d.Type, string(d.Name)} }

// changeDestination creates or deletes one of the connection's temporary destinations.
func (c *connection) changeDestination(info command.DestinationInfo) error {
	l, d := c.login, info.Destination
	switch {
	case !d.IsTemporary() && info.Removes:
		return errors.New("a client cannot remove a queue or a topic; an operator can, with trestle delete")
	case !d.IsTemporary(): // a queue or a topic exists as soon as it is used
		return nil
	case !bytes.HasPrefix(d.Name, append(slices.Clip(l.id), ':')) || needsEncoding(d.Name):
		return aboutDestination(fmt.Errorf("temporary destination %.200q is not one of this connection's", d.Name))
	case info.Removes:
		return c.deleteTemporary(c.nameOf(d))
	}
	n, err := c.client.CreateTemporary(string(l.id), kindOf(d.Type), name.PathOf(string(d.Name)))
	if err != nil {
		return aboutDestination(err)
	}
	if l.temporaries == nil {
		l.temporaries = map[name.Name]struct{}{}
	}
	l.temporaries[n] = struct{}{}
	c.server.temporaries.create(l.user, n, d)
	return nil
}

func (c *connection) deleteTemporary(n name.Name) error {
	if _, exists := c.login.temporaries[n]; !exists {
		return nil
	}
	if err := c.client.DeleteTemporary(n); err != nil {
		return err
	}
	delete(c.login.temporaries, n)
	all := &c.server.temporaries
	all.mu.Lock()
	defer all.mu.Unlock()
	all.removeEverywhere(n)
	return nil
}

// watchesTemporaries reports whether a consumer is the one that a client itself starts for the advisories. That needs no grant.
func watchesTemporaries(info *command.ConsumerInfo) bool {
	members, err := membersOf(info.Destination)
	isOther := func(d command.Destination) bool {
		return string(d.Name) != advisoryTopics[command.TypeTempQueue] && string(d.Name) != advisoryTopics[command.TypeTempTopic]
	}
	return info.ID.Session == advisorySession && err == nil && !slices.ContainsFunc(members, isOther)
}

// watch tells a connection of the destinations that its user knows, and from now on of each change. The caller holds c.mu.
func (all *directory) watch(c *connection, id command.ID) {
	id.Connection = c.login.id
	w := watcher{id, c.version}
	all.mu.Lock()
	defer all.mu.Unlock()
	u := all.of(c.login.user)
	u.watchers[c] = w
	if c.knowsTemporaries {
		return
	}
	c.knowsTemporaries = true
	var frames []byte
	for _, e := range u.byAlias {
		frames = all.appendAdvisory(frames, &w, e.destination, false)
	}
	c.conn.Reply(frames)
}

// unwatch ends a watch if it is that of this consumer. The caller holds c.mu.
func (all *directory) unwatch(c *connection, consumer memberID) {
	if consumer.session != advisorySession {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	u := all.of(c.login.user)
	if w, ok := u.watchers[c]; ok && memberOf(&w.id) == consumer {
		delete(u.watchers, c)
	}
	all.forgetIfEmpty(u)
}

// leave is the end of a connection's login. If the client may come back, its destinations stay known
// for a while, so that a service can still answer a request that it has been sent. The caller holds c.mu.
func (all *directory) leave(c *connection, mayReturn bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	u := all.of(c.login.user)
	delete(u.watchers, c)
	for n := range c.login.temporaries {
		e := all.find(u, n)
		if mayReturn && e != nil {
			all.makeForeign(e)
		} else {
			all.removeEverywhere(n)
		}
	}
	all.forgetIfEmpty(u)
}

// create adds a destination that one of a user's connections owns.
func (all *directory) create(user string, n name.Name, d command.Destination) {
	all.mu.Lock()
	defer all.mu.Unlock()
	u := all.of(user)
	if old := u.byAlias[aliasOf(d)]; old != nil { // its owner has connected again
		all.forget(old)
	}
	if old := all.find(u, n); old != nil {
		all.forget(old)
	}
	all.add(u, n, command.Destination{Type: d.Type, Name: bytes.Clone(d.Name)})
}

// resolve returns the core's name for what a user's client has named. If it knows none, the result is a destination that has ended.
func (all *directory) resolve(user string, d command.Destination) name.Name {
	all.mu.Lock()
	defer all.mu.Unlock()
	if u := all.byUser[user]; u != nil {
		if e := u.byAlias[alias{d.Type, message.View(d.Name)}]; e != nil {
			e.touch()
			return e.name
		}
	}
	path := name.PathOf(message.View(message.Unwrap(d.Name, needsEncoding)))
	return name.Name{Kind: kindOf(d.Type), Path: name.TemporaryPrefix + path}
}

// announce returns what a user's clients call a temporary destination, and tells them of it if it is new to them.
func (all *directory) announce(user string, n name.Name) command.Destination {
	all.mu.Lock()
	defer all.mu.Unlock()
	u := all.of(user)
	if e := all.find(u, n); e != nil {
		e.touch()
		return e.destination
	}
	// The name has the gateway and the token, and so needs no entry to be resolved. A reply then arrives even if this gateway fails over first.
	n.Path = strings.Clone(n.Path)
	dotted := name.AppendDotted(nil, strings.TrimPrefix(n.Path, name.TemporaryPrefix))
	d := command.Destination{Type: typeOf(n), Name: message.Wrap(dotted, needsEncoding)}
	if u.byAlias[aliasOf(d)] == nil && command.FitsString(d.Name) {
		all.makeForeign(all.add(u, n, d))
	}
	return d
}

// Everything below needs all.mu.

// of returns a user's part, which is made if need be.
func (all *directory) of(user string) *userDirectory {
	if all.byUser == nil {
		all.byUser, all.byName = map[string]*userDirectory{}, map[name.Name][]*entry{}
	}
	if all.byUser[user] == nil {
		all.byUser[user] = &userDirectory{user: user, byAlias: map[alias]*entry{}, watchers: map[*connection]watcher{}}
	}
	return all.byUser[user]
}

func (all *directory) forgetIfEmpty(u *userDirectory) {
	if len(u.byAlias)+len(u.watchers) == 0 {
		delete(all.byUser, u.user)
	}
}

func (all *directory) find(u *userDirectory, n name.Name) *entry {
	for _, e := range all.byName[n] {
		if e.directory == u {
			return e
		}
	}
	return nil
}

func (all *directory) add(u *userDirectory, n name.Name, d command.Destination) *entry {
	e := &entry{directory: u, name: n, destination: d}
	u.byAlias[aliasOf(d)] = e
	all.byName[n] = append(all.byName[n], e)
	all.tell(e, false)
	return e
}

// forget removes an entry, and tells nobody.
func (all *directory) forget(e *entry) {
	u := e.directory
	delete(u.byAlias, aliasOf(e.destination))
	if e.element != nil {
		u.foreign.Remove(e.element)
	}
	all.byName[e.name] = slices.DeleteFunc(all.byName[e.name], func(other *entry) bool { return other == e })
	if len(all.byName[e.name]) == 0 {
		delete(all.byName, e.name)
	}
}

func (all *directory) remove(e *entry) {
	all.forget(e)
	all.tell(e, true)
	all.forgetIfEmpty(e.directory)
}

func (all *directory) removeEverywhere(n name.Name) {
	for _, e := range slices.Clone(all.byName[n]) {
		all.remove(e)
	}
}

func (e *entry) touch() {
	if e.element != nil {
		e.usedAt = time.Now()
		e.directory.foreign.MoveToBack(e.element)
	}
}

// makeForeign puts an entry among those that are forgotten in time, and forgets those whose time has come.
func (all *directory) makeForeign(e *entry) {
	foreign := &e.directory.foreign
	if e.element == nil {
		e.element = foreign.PushBack(e)
	}
	e.touch()
	if foreign.Len() > maxForeign {
		all.remove(foreign.Front().Value.(*entry))
	}
	if time.Since(all.sweptAt) < foreignSweep {
		return
	}
	all.sweptAt = time.Now()
	for _, u := range all.byUser {
		for u.foreign.Len() > 0 && time.Since(u.foreign.Front().Value.(*entry).usedAt) > foreignLife {
			all.remove(u.foreign.Front().Value.(*entry))
		}
	}
}

// tell sends an advisory to each connection of an entry's user.
func (all *directory) tell(e *entry, removed bool) {
	var frame []byte
	for c, w := range e.directory.watchers {
		if c.conn.Buffered() > maxUnreadAdvisories {
			c.conn.Interrupt(errAdvisoriesUnread)
			continue
		}
		frame = all.appendAdvisory(frame[:0], &w, e.destination, removed)
		c.conn.Tell(frame, errAdvisoriesUnread)
	}
}

func (all *directory) appendAdvisory(frames []byte, w *watcher, d command.Destination, removed bool) []byte {
	all.sequence++
	dispatch := command.Dispatch{
		Version: w.version, Consumer: &w.id, Advisory: &command.DestinationInfo{Destination: d, Removes: removed},
		Message: command.Message{
			Type:        command.TypePlainMessage,
			ID:          command.MessageID{Producer: command.ID{Type: command.TypeProducerID, Connection: []byte("ID:advisory")}, Sequence: all.sequence},
			Destination: command.Destination{Type: command.TypeTopic, Name: []byte(advisoryTopics[d.Type])},
		},
	}
	return dispatch.Append(frames)
}
