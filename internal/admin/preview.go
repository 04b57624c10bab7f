package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A preview is what the console and the commands say before they send or move messages to a destination.
type preview struct {
	Destination string `json:"destination"`
	NewQueue    bool   `json:"new_queue"`
	// Warning says how a move there could destroy messages, or is empty.
	Warning string `json:"warning"`
}

func getPreview(r *request) (any, error) {
	to, err := r.parseName("destination", r.query("destination"))
	if err != nil {
		return nil, err
	}
	if err := to.CheckPublish(); err != nil {
		return nil, err
	}
	action := cmp.Or(r.query("action"), "send")
	if action != "send" && action != "move" {
		return nil, errors.New("action must be send or move")
	}
	return r.previewOf(to, action == "move"), nil
}

func (r *request) previewOf(to name.Name, isMove bool) preview {
	found := r.Broker.Admin().Preview(to, isMove)
	p := preview{Destination: to.String(), NewQueue: found.NewQueue}
	switch {
	case found.DropsPast > 0:
		p.Warning = dropWarning(to.String(), found)
	case to.Kind != name.Topic:
	case r.hasSubscriber(to):
		p.Warning = fmt.Sprintf("%s is a topic, so a message is destroyed if no subscriber takes it, and a full subscriber may drop others", to)
	default:
		p.Warning = fmt.Sprintf("%s has no subscriber, so every message that is moved there is destroyed", to)
	}
	return p
}

func dropWarning(backlog string, p core.Preview) string {
	return fmt.Sprintf("%s destroys its oldest messages once it holds more than %d bytes, and it holds %d now", backlog, p.DropsPast, p.Bytes)
}

// hasSubscriber reports whether anything here or beyond a bridge might take a topic's messages.
func (r *request) hasSubscriber(topic name.Name) bool {
	m := &message.Message{Dest: topic, QoS: 1, Priority: message.DefaultPriority}
	local, err := r.Broker.Admin().Trace(m, nil)
	if err != nil {
		return false
	}
	remote := r.Foreign.Trace(m)
	if r.Network != nil {
		remote = append(remote, r.Network.Trace(m, local)...)
	}
	mightGet := func(s core.Stop) bool {
		return s.Gets || s.Reason == "selector" || s.Reason == "link_down" || s.Reason == "full"
	}
	return slices.ContainsFunc(local.Stops, mightGet) || slices.ContainsFunc(remote, mightGet)
}

// watchForQueue returns a function that reports whether n is a queue which has been made since this call.
func (r *request) watchForQueue(n name.Name) func() bool {
	isAbsent := n.Kind == name.Queue && !r.exists(n)
	return func() bool { return isAbsent && r.exists(n) }
}
