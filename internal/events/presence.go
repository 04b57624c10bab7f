package events

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/event"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// This file is the JSON event for each connect and disconnect.

// maxIDLength is the longest client id that is a level of its events' topics.
const maxIDLength = 1024

// A presence is the body of such an event.
type presence struct {
	Event    string `json:"event"`
	Client   string `json:"client"`
	User     string `json:"user"`
	Address  string `json:"address"`
	Protocol string `json:"protocol"`
	Version  string `json:"version"`
	Mount    string `json:"mount,omitempty"`
	// Connection is a string, since JavaScript's numbers have too few bits for it.
	Connection uint64 `json:"connection,string"`
	Gateway    string `json:"gateway"`
	Timestamp  int64  `json:"timestamp"`
	Reason     string `json:"reason,omitempty"`
	Detail     string `json:"detail,omitempty"`
}

var presenceWords = map[event.Kind]string{event.Connected: "connected", event.Disconnected: "disconnected"}

func (p *Publisher) publishPresence(mount name.Mount, e *event.Event) {
	word, who := presenceWords[e.Kind], &e.Client
	if word == "" || !isClientOf(mount, e) {
		return
	}
	topic := name.OfTopic(name.SystemRoot + "/clients/" + levelOf(who.ID) + name.Separator + word)
	p.observer.Publish(mount.Add(topic), core.Audience{Serial: e.Serial}, func(m *message.Message) {
		body := presence{
			Event: word, Client: who.ID, User: who.User, Address: who.Address, Protocol: who.Protocol, Version: who.Version,
			Mount: strings.TrimPrefix(string(who.Mount), string(mount)), Connection: who.Serial, Gateway: p.opts.Gateway, Timestamp: e.Time,
		}
		if e.Kind == event.Disconnected {
			body.Reason = reasonWord(e.Reason)
		}
		if e.Reason != nil {
			body.Detail = fmt.Sprintf("%.400v", e.Reason)
		}
		m.QoS = 1 // a persistent session then keeps the events while its client is away
		m.Headers = m.Headers.AddRole(message.ContentType, []byte("application/json"))
		setJSON(m, body)
	})
}

// levelOf returns a client id as one level of a topic. It percent-encodes what a level cannot hold.
func levelOf(id string) string {
	if len(id) > maxIDLength {
		return ""
	}
	var level strings.Builder
	for _, r := range id {
		if r < ' ' || '\x7f' <= r && r <= '\x9f' || strings.ContainsRune("/+#%", r) {
			level.WriteString(url.QueryEscape(string(r)))
		} else {
			level.WriteRune(r)
		}
	}
	return level.String()
}

// reasonWord returns the word by which programs know why a connection has ended.
func reasonWord(reason error) string {
	switch {
	case reason == nil:
		return "closed"
	case transport.IsOrderly(reason):
		return "lost"
	case errors.Is(reason, transport.ErrIdle):
		return "timeout"
	case errors.Is(reason, core.ErrTakenOver):
		return "taken_over"
	case errors.Is(reason, core.ErrKicked):
		return "kicked"
	case errors.Is(reason, core.ErrStopped):
		return "stopped"
	}
	return "error"
}
