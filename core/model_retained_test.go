package core

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

const (
	stateTopics = 12
	stateFilter = "/topic/state.>"
)

func stateTopic(index int) string { return "/topic/state." + strconv.Itoa(index) }

// A retainedModel is the part of the model that has retained values.
type retainedModel struct {
	retainer *Client
	values   [stateTopics]int // the serial of each topic's newest value, or 0 for none
	started  [stateTopics]int // the values at the last start
	writes   []retainedWrite  // since the last start
	watchers []*watcher
	// persistentValues are the lastValues of the persistent session, which outlive its connections.
	persistentValues map[string]int
}

type retainedWrite struct{ topic, value int }

// A watcher is a session that subscribes to all the retained values, and acknowledges whatever comes.
type watcher struct {
	*inbox
	session    *Session
	lastValues map[string]int // the value that it was last told of, by topic
	newest     map[string]int // the highest serial on this connection, by topic
}

// valueOf returns a message's serial, or 0 for a clearing.
func (m *model) valueOf(value *message.Message) int {
	if len(value.Body) == 0 {
		return 0
	}
	if !bytes.Equal(value.Body, numberedMessage(serialOf(value), len(value.Body)).Body) {
		m.t.Fatalf("the value of %s has changed", value.Dest)
	}
	return serialOf(value)
}

// retain replaces or clears some values. Together they can fill several pages of a replay.
func (m *model) retain() {
	for range 1 + m.random.IntN(6) {
		m.serial++
		topic, value := m.random.IntN(stateTopics), numberedMessage(m.serial, pick(m, []int{0, 10, 10, 3000, maxPageBytes / 3}))
		value.Retain = true
		must(m.t, m.retainer.Publish(addressOf(m.t, m.retainer, stateTopic(topic)), value))
		m.retainer.Reply([]byte{0})
		m.values[topic] = m.valueOf(value)
		m.writes = append(m.writes, retainedWrite{topic, m.values[topic]})
	}
	must(m.t, m.retainer.Flush())
}

// openWatchers follows a start. The persistent session subscribes only at the first.
func (m *model) openWatchers() {
	m.retainer, m.writes, m.started = m.connect(), nil, m.values
	isFirst := m.persistentValues == nil
	if isFirst {
		m.persistentValues = map[string]int{}
	}
	m.watchers = []*watcher{m.newWatcher("persistent watcher", 100*time.Hour, m.persistentValues)}
	if isFirst {
		m.replayTo(m.watchers[0])
		must(m.t, m.watchers[0].client.Sync())
	}
}

func (m *model) newWatcher(id string, expiry time.Duration, lastValues map[string]int) *watcher {
	in, s := m.openSession(id, expiry, pick(m, []int{1, 3, 100}))
	return &watcher{in, s, lastValues, map[string]int{}}
}

func (m *model) replayTo(w *watcher) {
	must(m.t, w.session.Subscribe(atLeastOnce(stateFilter), SendRetained))
	must(m.t, w.client.Flush())
}

// watch starts a replay, for a watcher that is there or for a new one with a clean session.
func (m *model) watch() {
	if m.random.IntN(2) == 0 {
		m.replayTo(pick(m, m.watchers))
		return
	}
	for _, w := range m.watchers[1:] {
		w.client.Close()
	}
	m.watchers = append(m.watchers[:1], m.newWatcher("clean watcher", 0, map[string]int{}))
	m.replayTo(m.watchers[1])
}

func (m *model) closeWatchers() {
	for _, w := range m.watchers {
		w.client.Close()
	}
}

func (m *model) receiveValues(w *watcher) int {
	list := w.take()
	for _, got := range list {
		topic, serial := got.Dest.String(), serialOf(&got.Message)
		if serial < w.newest[topic] {
			m.t.Fatalf("%s went back from %d to %d", topic, w.newest[topic], serial)
		}
		w.newest[topic], w.lastValues[topic] = serial, m.valueOf(&got.Message)
		w.Ack(got.tag, false)
	}
	must(m.t, w.client.Flush())
	return len(list)
}

func (m *model) checkLastValues() {
	for _, w := range m.watchers {
		for topic, want := range m.values {
			if got := w.lastValues[stateTopic(topic)]; got != want {
				m.t.Fatalf("the %s was last told %d of %s, whose value is %d", w.session.id, got, stateTopic(topic), want)
			}
		}
	}
}

// compareRetained follows a crash. The values must be as they were after some write, and no earlier than the last confirmed one.
func (m *model) compareRetained(confirmed int) {
	for topic := range m.values {
		value, err := m.Admin().RetainedValue(name.Parse(stateTopic(topic)))
		m.values[topic] = 0
		if !errors.Is(err, ErrNotFound) {
			must(m.t, err)
			m.values[topic] = m.valueOf(value)
		}
	}
	states := [][stateTopics]int{m.started}
	for i, write := range m.writes {
		states = append(states, states[i])
		states[i+1][write.topic] = write.value
	}
	if !slices.Contains(states[confirmed:], m.values) {
		m.t.Fatalf("the crash left the values %v, want one of %v", m.values, states[confirmed:])
	}
}
