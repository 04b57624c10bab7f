package events

import (
	"fmt"
	"runtime/metrics"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/event"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// This file is Mosquitto's values under $SYS/broker. They are worked out when they are needed, and are never stored.

const valuePrefix = name.SystemRoot + "/broker/"

var allValues = name.OfTopic(valuePrefix + name.AnyLevels)

// A value is the present text of one topic.
type value struct {
	path, text string
	// isForMounts says that it tells nothing about any client, so that the clients of mounts get it too.
	isForMounts bool
}

func (p *Publisher) readValues() []value {
	stats, census := p.admin.Stats(), p.observer.Census()
	var dropped int64
	for _, count := range stats.Dropped {
		dropped += count
	}
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)

	values := []value{
		{valuePrefix + "version", "trestle version " + p.opts.Version, true},
		{valuePrefix + "uptime", fmt.Sprintf("%d seconds", time.Since(p.started)/time.Second), true},
	}
	add := func(number any, paths ...string) {
		for _, path := range paths {
			values = append(values, value{path: valuePrefix + path, text: fmt.Sprint(number)})
		}
	}
	add(census.Connected, "clients/connected", "clients/active")
	add(census.Absent, "clients/disconnected", "clients/inactive")
	add(census.Connected+census.Absent, "clients/total")
	add(census.MostConnected, "clients/maximum")
	add(stats.Published, "messages/received", "publish/messages/received")
	add(stats.Delivered, "messages/sent", "publish/messages/sent")
	add(dropped, "publish/messages/dropped")
	add(census.Subscriptions, "subscriptions/count")
	add(stats.Retained, "retained messages/count")
	add(stats.BacklogMessages, "store/messages/count", "messages/stored")
	add(stats.BacklogBytes, "store/messages/bytes")
	add(heap[0].Value.Uint64(), "heap/current")
	add(census.DroppedEvents, "events/dropped")
	return values
}

// listValues sends a new subscriber the present values, and starts the refreshing.
func (p *Publisher) listValues(mount name.Mount, filter name.Name, watched *event.Event) {
	if !filter.Overlaps(allValues) {
		return
	}
	isFirst := p.values == nil
	if isFirst {
		p.values = map[string]string{}
		p.restartRefresh()
	}
	if p.settings.Load().Interval == 0 {
		return
	}
	for _, v := range p.readValues() {
		isWanted := filter.Covers(name.OfTopic(v.path))
		switch {
		case watched.Watch.Indirect && isWanted: // the next refresh is its first chance to hear of the value
			delete(p.values, v.path)
		case isFirst:
			p.values[v.path] = v.text
		case isWanted && p.values[v.path] != v.text: // the next refresh must go out even if the value returns to what the others have
			delete(p.values, v.path)
		}
		if isWanted && watched.Watch.Retained {
			p.publishValue(mount, v, core.Audience{Serial: watched.Serial, Alone: true, Retained: true})
		}
	}
}

func (p *Publisher) restartRefresh() {
	p.refresh.Stop()
	interval := p.settings.Load().Interval
	if p.values != nil && interval > 0 {
		p.refresh.Reset(interval)
	}
}

func (p *Publisher) publishChangedValues() {
	for _, v := range p.readValues() {
		if p.values[v.path] == v.text {
			continue
		}
		p.values[v.path] = v.text
		for _, mount := range p.mounts {
			p.publishValue(mount, v, core.Audience{Serial: p.serial})
		}
	}
}

func (p *Publisher) publishValue(mount name.Mount, v value, to core.Audience) {
	if mount == "" || v.isForMounts {
		p.observer.Publish(mount.Add(name.OfTopic(v.path)), to, func(m *message.Message) { setText(m, []byte(v.text)) })
	}
}
