package core

import (
	"slices"

	"github.com/trestle-mq/trestle/core/retained"
)

// This file decides which clearings a replay sends. Only a subscriber that has been sent a topic's value needs to hear that it is gone.

// maxOutdatedTopics bounds the memory of a replay. One that has more outdated topics sends every clearing that is due.
const maxOutdatedTopics = 64

// outdatedTopics are the topics for which a subscriber may hold an old value, because its replay has not yet sent the current entry.
// Paths are only ever appended, so a copy can be read without a lock.
type outdatedTopics struct {
	paths []string
	// all says that any topic may be among them.
	all bool
}

func (o *outdatedTopics) has(path string) bool { return o.all || slices.Contains(o.paths, path) }

func (o *outdatedTopics) add(path string) {
	switch {
	case o.has(path):
	case len(o.paths) < maxOutdatedTopics:
		o.paths = append(o.paths, path)
	default:
		*o = outdatedTopics{all: true}
	}
}

// mayHaveValue reports whether the subscriber may have a value of the topic whose entry is being replaced. The caller holds replays.mu.
func (bound *binding) mayHaveValue(replaced *retained.Entry) bool {
	r := bound.replay
	if r != nil && (r.pass.hasYetToSend(replaced) || r.next.hasYetToSend(replaced)) {
		return r.outdated.has(replaced.Path)
	}
	return !replaced.Cleared
}

// noteSentLive records that a value which was already fetched has also been delivered live, so a later clearing must be sent.
// It takes replays.mu.
func (bound *binding) noteSentLive(path string) {
	bound.dest.replays.mu.Lock()
	defer bound.dest.replays.mu.Unlock()
	if bound.replay != nil {
		bound.replay.outdated.add(path)
	}
}

// hasYetToSend reports whether an entry belongs to the pass, and the pass has not reached it.
func (p *replayPass) hasYetToSend(e *retained.Entry) bool {
	switch {
	case !p.exists() || e.Path < p.from:
		return false
	case p.isFirst():
		return e.Version <= p.upTo
	default:
		return p.after < e.Due && e.Due <= p.upTo
	}
}
