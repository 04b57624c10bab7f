package mosquitto

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/importer"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
	"github.com/trestle-mq/trestle/protocols/mqtt/properties"
)

// A stateConversion holds the state of one translation of a database.
type stateConversion struct {
	core.State
	db  *database
	cfg *config.Config
	// now is in seconds since 1970.
	now int64
	// users has the configuration's users by their names.
	users map[string]*config.User
	// values has the retained value of each topic.
	values map[string]*message.Message
	// concerned has, for the text of each warning, the client ids or topics that it is about.
	concerned map[string][]string
}

// ReadState translates a mosquitto.db for a gateway that has a configuration. It leaves out only what has expired by now.
func ReadState(path string, cfg *config.Config, now time.Time) (*core.State, []importer.Note, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("cannot read %s: %w; name a mosquitto.db", path, cmp.Or(errors.Unwrap(err), errors.New("it is not a file")))
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; run the import as a user who may read it", err)
	}
	state, warnings, err := convertState(content, cfg, now)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot load %s: %w", path, err)
	}
	var notes []importer.Note
	for _, warning := range warnings {
		notes = append(notes, importer.Note{Position: importer.Position{File: path}, Rank: importer.Warning, Text: warning})
	}
	return state, notes, nil
}

func convertState(content []byte, cfg *config.Config, now time.Time) (*core.State, []string, error) {
	db, err := parseDatabase(content)
	if err != nil {
		return nil, nil, err
	}
	c := &stateConversion{
		State: core.State{Outbound: map[string][]core.Queued{}}, db: db, cfg: cfg, now: now.Unix(),
		users: map[string]*config.User{}, values: map[string]*message.Message{}, concerned: map[string][]string{},
	}
	for i, user := range cfg.Users {
		c.users[user.Name] = &cfg.Users[i]
	}
	for _, id := range db.retained {
		if err := c.retain(db.messages[id]); err != nil {
			return nil, nil, err
		}
	}
	for _, client := range db.clients {
		if err := c.convertClient(client); err != nil {
			return nil, nil, fmt.Errorf("the session of %.100q: %w", client.id, err)
		}
	}
	c.routeToBridges()
	for _, topic := range slices.Sorted(maps.Keys(c.values)) {
		c.Retained = append(c.Retained, c.values[topic])
	}
	return &c.State, c.warnings(), nil
}

func (c *stateConversion) warn(about, warning string) {
	c.concerned[warning] = append(c.concerned[warning], about)
}

// warnings returns each warning once, with the first few things that it is about.
func (c *stateConversion) warnings() (warnings []string) {
	const shown = 5
	if !c.db.wasStopped {
		warnings = append(warnings, "Mosquitto saved this file while it ran, so later messages are missing; if it still runs, stop it and import into a new store")
	}
	for _, warning := range slices.Sorted(maps.Keys(c.concerned)) {
		about := c.concerned[warning]
		warning += fmt.Sprintf(": %.100q", about[:min(len(about), shown)])
		if len(about) > shown {
			warning += fmt.Sprintf(" and %d more", len(about)-shown)
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

// isLive is false for an expired message, and for nil. Mosquitto saves references to messages that it has dropped.
func (c *stateConversion) isLive(m *storedMessage) bool {
	if m != nil && m.expires != 0 && m.expires <= c.now {
		c.warn(m.topic, "messages that have expired are left out")
		return false
	}
	return m != nil
}

// convertMessage returns a new message. Mosquitto leaves a response topic as it is, and a gateway has it under the mount of those who use it.
func convertMessage(stored *storedMessage, mount name.Mount) (*message.Message, error) {
	m := &message.Message{
		Dest: name.OfTopic(stored.topic), Expires: stored.expires * 1000, Priority: message.DefaultPriority,
		QoS: stored.qos, Retain: stored.retain, Body: stored.payload,
	}
	if err := m.Dest.CheckPublish(); err != nil || m.Dest.IsTemporary() {
		return nil, fmt.Errorf("a message has the topic %.100q, which a gateway does not allow; remove it in Mosquitto", stored.topic)
	}
	if len(stored.properties) == 0 {
		return m, nil
	}
	const anyTopic = "\x00\x01t"
	var p packet.Publish
	var decoded packet.PublishProperties
	err := p.Decode(packet.V5, 0, append([]byte(anyTopic), stored.properties...))
	if err == nil {
		err = decoded.Decode(p.PropertyBlock)
	}
	if err != nil {
		return nil, fmt.Errorf("a message of the topic %.100q has damaged properties: %w", stored.topic, err)
	}
	if decoded.ResponseTopic != nil {
		decoded.ResponseTopic = append([]byte(mount), decoded.ResponseTopic...)
	}
	new(properties.Reader).Read(m, &decoded)
	return m, nil
}

// publishersMount returns the mount under which a message was published.
func (c *stateConversion) publishersMount(stored *storedMessage) name.Mount {
	for _, l := range c.listenersAt(stored.port) {
		if strings.HasPrefix(stored.topic, string(l.Rules.Mount)) {
			return l.Rules.Mount
		}
	}
	return ""
}

// retain makes a message its topic's value, or with an empty payload clears that.
func (c *stateConversion) retain(stored *storedMessage) error {
	if !c.isLive(stored) || strings.HasPrefix(stored.topic, "$SYS") { // Mosquitto does not keep its own values either.
		return nil
	}
	m, err := convertMessage(stored, c.publishersMount(stored))
	if err != nil {
		return err
	}
	m.Retain = true
	c.values[stored.topic] = m
	if len(m.Body) == 0 {
		delete(c.values, stored.topic)
	}
	return nil
}

// release takes over the QoS 2 messages that a client has sent. Mosquitto holds those until their PUBREL, and a gateway does not.
func (c *stateConversion) release(client *storedClient, from *core.SessionState) error {
	for _, e := range client.entries {
		stored := c.db.messages[e.message]
		if !e.isInbound || !c.isLive(stored) {
			continue
		}
		m, err := convertMessage(stored, c.publishersMount(stored))
		if err == nil && stored.retain {
			err = c.retain(stored)
		}
		if err != nil {
			return err
		}
		c.Unrouted = append(c.Unrouted, core.Unrouted{Message: m, From: from})
	}
	return nil
}

// routeToBridges adds the unrouted messages of clients to the backlogs of the bridges that send their topics out.
func (c *stateConversion) routeToBridges() {
	for _, u := range c.Unrouted {
		for _, b := range c.cfg.Bridges {
			i := slices.IndexFunc(b.Routes, func(r config.Route) bool { return r.Out && r.Local().Covers(u.Dest) })
			if i < 0 || u.From == nil {
				continue
			}
			m := *u.Message
			m.QoS = b.Routes[i].QoS
			c.Outbound[b.Name] = append(c.Outbound[b.Name], core.Queued{Message: &m})
		}
	}
}
