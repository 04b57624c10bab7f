package foreign

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

var errReconfigured = errors.New("the bridge's settings have changed")

// Options are what a Set works with.
type Options struct {
	Broker *core.Broker
	Log    zerolog.Logger
	// Drivers are keyed by Bridge.Protocol.
	Drivers map[string]Driver
	// Dial connects to one of a bridge's Peers.
	Dial func(ctx context.Context, bridge, peer string) (net.Conn, error)
}

// A Set is all of a gateway's bridges to other makers' brokers. Calls of Configure and Close must not overlap.
type Set struct {
	opts    Options
	links   atomic.Pointer[[]*link]
	running sync.WaitGroup
}

// NewSet returns a Set that has no bridge.
func NewSet(opts Options) *Set {
	s := &Set{opts: opts}
	s.links.Store(new([]*link))
	return s
}

// Configure makes these the bridges, and dials them. A bridge whose settings are as they were is not disturbed.
// The broker's settings must have each bridge's Outbound by now.
func (s *Set) Configure(bridges []Bridge) { s.configure(bridges, errReconfigured) }

// Close ends every bridge. Close the broker after.
func (s *Set) Close() {
	s.configure(nil, core.ErrStopped)
	s.running.Wait()
}

func (s *Set) configure(bridges []Bridge, whyStopped error) {
	before := *s.links.Load()
	var links, added []*link
	for i := range bridges {
		b := &bridges[i]
		at := slices.IndexFunc(before, func(l *link) bool { return l.bridge.Name == b.Name })
		if at >= 0 && reflect.DeepEqual(before[at].bridge, b) {
			links = append(links, before[at])
			continue
		}
		l := newLink(&s.opts, b)
		if at >= 0 {
			l.counts = before[at].counts
		}
		links, added = append(links, l), append(added, l)
	}
	var stopping sync.WaitGroup
	for _, l := range before {
		if !slices.Contains(links, l) {
			stopping.Go(func() { l.loop.Stop(whyStopped) })
		}
	}
	stopping.Wait()
	s.links.Store(&links)
	for _, l := range added {
		s.running.Go(l.run)
	}
}

// Links returns the status of every bridge.
func (s *Set) Links() (list []bridge.Status) {
	for _, l := range *s.links.Load() {
		list = append(list, l.status())
	}
	return list
}

// Trace says, for each bridge, whether a message that is published here would cross it.
func (s *Set) Trace(m *message.Message) (stops []core.Stop) {
	for _, l := range *s.links.Load() {
		stop := l.trace(m)
		stop.Kind, stop.Name = "bridge", l.bridge.Name
		stops = append(stops, stop)
	}
	return stops
}

func (l *link) trace(m *message.Message) core.Stop {
	remote, route := l.bridge.toRemote(m.Dest)
	status := l.status()
	isKept := m.Dest.Kind == name.Queue || m.Retain || m.Persistent()
	switch {
	case route == nil:
		return core.Stop{Reason: "excluded", Detail: "none of its routes takes this destination out"}
	case !status.Up && isKept:
		return core.Stop{Reason: "link_down", Detail: "link down: " + status.Reason + "; the message would wait on disk for it"}
	case !status.Up:
		return core.Stop{Reason: "link_down", Detail: "link down: " + status.Reason}
	case m.Dest.Kind == name.Queue:
		return core.Stop{Gets: true, Reason: "queue", Detail: fmt.Sprintf("it competes for the queue's messages, and sends them to %.200s at %s", remote, status.Peer)}
	default:
		return core.Stop{Gets: true, Detail: fmt.Sprintf("as %.200s at %s", remote.Typed(), status.Peer)}
	}
}
