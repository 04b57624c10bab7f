// Package events publishes what happens at a gateway. It takes the core's one stream of events, and spells it
// as JSON under $SYS and as ActiveMQ's advisories. It also publishes Mosquitto's values under $SYS/broker.
//
// It promises that a new subscriber is sent what exists and then each change, with no gap and no double,
// that a mount's clients hear only of their own, and that nothing is done while nobody subscribes. docs/events.md has the topics.
package events

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/event"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// eventsPerFlush is how many events are published between two writes to their subscribers.
const eventsPerFlush = 256

// Options are what a Publisher is started with.
type Options struct {
	// Gateway is the gateway's name, and Version that of its release.
	Gateway, Version string
	Log              zerolog.Logger
}

// Settings are the options that a reload may change.
type Settings struct {
	// Interval is how often the values under $SYS/broker are refreshed. With 0 there are none.
	Interval time.Duration
	// Pushed are the filters that bridges carry without demand.
	Pushed []name.Name
}

// A Publisher publishes the events of one broker, from one goroutine.
type Publisher struct {
	opts     Options
	observer *core.Observer
	admin    core.Admin
	mounts   []name.Mount // begins with the empty one
	started  time.Time
	settings atomic.Pointer[Settings]

	reloaded, stop, stopped chan struct{}

	// The rest belongs to the goroutine.
	serial    uint64 // is the highest of the events that it has taken
	unflushed int
	// dropped is what Observer.Dropped said when the stream was last empty.
	dropped int64
	// consumers counts those of each destination. It is nil unless somebody has subscribed to their advisories.
	consumers map[name.Name]int
	// values has what was last published to each topic under $SYS/broker. It is nil unless somebody has subscribed to those.
	values  map[string]string
	refresh *time.Ticker // runs while there are values
}

// Start begins to publish a broker's events.
func Start(broker *core.Broker, opts Options, settings Settings) *Publisher {
	p := &Publisher{
		opts: opts, observer: broker.Observe(), admin: broker.Admin(), started: time.Now(),
		reloaded: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{}),
		refresh: time.NewTicker(time.Hour),
	}
	p.refresh.Stop()
	p.mounts = slices.Concat([]name.Mount{""}, p.observer.Mounts())
	p.settings.Store(new(Settings))
	p.Reload(settings)
	go p.run()
	return p
}

// Reload applies new settings. One goroutine calls it at a time.
func (p *Publisher) Reload(settings Settings) {
	before := p.settings.Swap(&settings)
	for _, filter := range settings.Pushed {
		p.observer.Push(filter, 1)
	}
	for _, filter := range before.Pushed {
		p.observer.Push(filter, -1)
	}
	select {
	case p.reloaded <- struct{}{}:
	default:
	}
}

// Close publishes the events that are waiting, and stops. It is called after the clients have been closed, and before the broker is.
func (p *Publisher) Close() {
	close(p.stop)
	<-p.stopped
}

func (p *Publisher) run() {
	defer close(p.stopped)
	defer p.refresh.Stop()
	for isStopping := false; !isStopping; {
		select {
		case <-p.stop:
			isStopping = true
		case <-p.observer.Wake():
		case <-p.reloaded:
			p.restartRefresh()
		case <-p.refresh.C:
			p.publishChangedValues()
		}
		p.drain()
	}
}

// drain publishes events until none is left.
func (p *Publisher) drain() {
	for e, ok := p.observer.Next(); ok; e, ok = p.observer.Next() {
		p.serial = max(p.serial, e.Serial)
		p.handle(&e)
		p.pace()
		select {
		case <-p.refresh.C:
			p.publishChangedValues()
		default:
		}
	}
	p.flush()
	if !p.observer.IsWanted() {
		p.consumers, p.values = nil, nil
		p.refresh.Stop()
	}
	p.noteDropped()
}

func (p *Publisher) handle(e *event.Event) {
	if e.Kind == event.Watched {
		p.greet(e)
		return
	}
	p.countConsumer(e)
	for _, mount := range p.mounts {
		p.publishPresence(mount, e)
		p.publishAdvisory(mount, e, core.Audience{Serial: e.Serial})
	}
}

// greet sends a new subscriber what exists.
func (p *Publisher) greet(watched *event.Event) {
	mount := p.observer.MountOf(watched.Name)
	filter, _ := mount.Strip(watched.Name)
	if filter.IsAdvisory() {
		p.listAdvisories(mount, filter, watched)
	} else {
		p.listValues(mount, filter, watched)
	}
}

// noteDropped reports the events that the core has had to leave out, and counts the consumers afresh, since some of those were theirs.
func (p *Publisher) noteDropped() {
	dropped := p.observer.Dropped()
	if dropped == p.dropped {
		return
	}
	p.opts.Log.Warn().Int64("events", dropped-p.dropped).Msg("events came faster than they could be published, and some were dropped")
	p.dropped = dropped
	if p.consumers != nil {
		p.observer.Push(allConsumers, 1)
		p.observer.Push(allConsumers, -1)
	}
}

func (p *Publisher) pace() {
	p.unflushed++
	if p.unflushed >= eventsPerFlush {
		p.flush()
	}
}

func (p *Publisher) flush() {
	p.unflushed = 0
	_ = p.observer.Flush() // a failed commit stops the whole gateway
}

// isClientOf reports whether a mount's clients hear of an event's client.
func isClientOf(mount name.Mount, e *event.Event) bool {
	return strings.HasPrefix(string(e.Client.Mount), string(mount))
}

func setText(m *message.Message, text []byte) {
	m.Headers, m.Body = m.Headers.AddRole(message.TextBody, nil), text
}

func setJSON(m *message.Message, value any) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // a filter or a selector often has a >
	_ = encoder.Encode(value)    // the values are plain structures
	setText(m, []byte(strings.TrimSuffix(text.String(), "\n")))
}
