package core

import (
	"strings"
	"sync"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
)

// A client of a listener that has a mount sees only the names under that, and without it. The adapters know nothing of this.
// Each exported method of Client, Channel and Session that takes a name adds the mount, and a mountedSink strips it from deliveries.
// Everything else in the core has whole names, as do grants, policies and bridges.

// withMounts returns the virtual topics together with a copy of each for every mount, so that mounted clients have them too.
// The consumer queue of such a copy has the mount twice, since a consumer queue's name ends with the whole name of its topic.
func withMounts(virtualTopics []policy.VirtualTopic, mounts []name.Mount) (all []policy.VirtualTopic) {
	for _, m := range mounts {
		for _, v := range virtualTopics {
			all = append(all, policy.VirtualTopic{Topic: m.Add(v.Topic), Prefix: m.Add(v.Prefix), SelectorAware: v.SelectorAware})
		}
	}
	return append(all, virtualTopics...)
}

// mounted returns the whole name for one that the client has given.
func (c *Client) mounted(n name.Name) name.Name {
	m := c.login.principal.Mount
	if m == "" {
		return n
	}
	if n.Kind == name.Queue && !n.IsShare() && !n.IsTemporary() {
		if feed := policy.FeedOf(c.broker.opts.VirtualTopics, n); feed != nil {
			n.Path = strings.TrimSuffix(n.Path, feed.Filter.Path) + m.Add(feed.Filter).Path
		}
	}
	return m.Add(n)
}

// unmounted undoes mounted. It reports false for a name that the client cannot see. It may be called from anywhere.
func (c *Client) unmounted(whole name.Name) (_ name.Name, isVisible bool) {
	return c.broker.unmounted(c.login.principal.Mount, whole)
}

func (b *Broker) unmounted(m name.Mount, whole name.Name) (_ name.Name, isVisible bool) {
	n, isVisible := m.Strip(whole)
	if !isVisible || n.Kind != name.Queue || n.IsShare() {
		return n, isVisible
	}
	if feed := b.FeedOf(whole); feed != nil {
		topic, isInside := m.Strip(feed.Filter)
		return name.OfQueue(strings.TrimSuffix(n.Path, feed.Filter.Path) + topic.Path), isInside
	}
	return n, true
}

// mountedID returns the key of a client id. The clients of different mounts may use the same ids, and do not take each other's sessions.
func (c *Client) mountedID(id string) string { return string(c.login.principal.Mount) + id }

// mountHeaders adds the mount to the reply address of a message that the client sends.
func (c *Client) mountHeaders(m *message.Message) *message.Message {
	if c.login.principal.Mount == "" || len(m.Headers) == 0 {
		return m
	}
	whole := *m // the caller may have to publish m again
	whole.Headers = RenameHeaders(m.Headers, func(n name.Name) (name.Name, bool) { return c.mounted(n), true })
	return &whole
}

func namesDestination(h message.Header) bool {
	return h.Role == message.ReplyTo || h.Role == message.User && string(h.Key) == HeaderOriginalDestination
}

// RenameHeaders returns headers in which the destinations have other names. A header is left out if one of its destinations has none.
func RenameHeaders(headers message.Headers, rename func(name.Name) (name.Name, bool)) message.Headers {
	var renamed message.Headers
	found := false
	for h := range headers.All() {
		if !namesDestination(h) {
			continue
		}
		found = true
		list, ok := renameList(message.View(h.Value), rename)
		switch {
		case !ok:
		case h.Role == message.User:
			renamed = renamed.Add(h.Key, list)
		default:
			renamed = renamed.AddRole(h.Role, list)
		}
	}
	if !found {
		return headers
	}
	return append(headers.Without(namesDestination), renamed...) // a SenderID has to stay the first header
}

// renameList renames the destinations of a reply address, which is a list only if each member has a prefix.
func renameList(text string, rename func(name.Name) (name.Name, bool)) (renamed []byte, ok bool) {
	members := strings.Split(text, ",")
	for _, member := range members {
		if !name.HasPrefix(member) {
			members = []string{text}
		}
	}
	for i, member := range members {
		n, ok := rename(name.Parse(member))
		if !ok {
			return nil, false
		}
		if i > 0 {
			renamed = append(renamed, ',')
		}
		renamed = n.Append(renamed)
	}
	return renamed, true
}

// A mountedSink shows deliveries to a client under the names that it knows. It declines those that lie outside its mount.
type mountedSink struct {
	queue.Sink
	client *Client
}

// A mountedView has the parts of a delivery that a mountedSink replaces. Other subscribers share the real ones.
type mountedView struct {
	message message.Message
	options queue.ConsumerOptions
}

var mountedViews = sync.Pool{New: func() any { return new(mountedView) }}

// Hides implements queue.HidingSink.
func (s mountedSink) Hides(n name.Name) bool {
	_, isVisible := s.client.unmounted(n)
	return n.Path != "" && !isVisible
}

// Offer implements queue.Sink.
func (s mountedSink) Offer(d *queue.Delivery) queue.Outcome {
	c, view := s.client, mountedViews.Get().(*mountedView)
	realMessage, realOptions, realQueue := d.Message, d.Options, d.Queue
	defer func() {
		d.Message, d.Options, d.Queue, d.MemoKey = realMessage, realOptions, realQueue, 0
		*view = mountedView{}
		mountedViews.Put(view)
	}()
	view.message = *realMessage
	d.Message, d.MemoKey = &view.message, 0
	destIsVisible, queueIsVisible := true, true
	if d.Dest.Path != "" {
		d.Dest, destIsVisible = c.unmounted(d.Dest)
	}
	if d.Queue.Path != "" {
		d.Queue, queueIsVisible = c.unmounted(d.Queue)
	}
	if !d.EndOfBrowse && (!destIsVisible || !queueIsVisible) {
		return queue.Declined
	}
	if realOptions != nil {
		view.options = *realOptions
		view.options.Name, _ = c.unmounted(realOptions.Name)
		d.Options = &view.options
	}
	d.Headers = RenameHeaders(d.Headers, c.unmounted)
	return s.Sink.Offer(d)
}
