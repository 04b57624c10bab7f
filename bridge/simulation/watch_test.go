package simulation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A crossing is one number on one direction of a bridge.
type crossing struct {
	bridge *plannedBridge
	from   int
	number uint64
}

// watch shows the oracle the frames that have been written to a socket.
func (w *world) watch(s *socket) {
	s.mu.Lock()
	written, closed := s.unseen, s.closed
	s.unseen = nil
	s.mu.Unlock()
	w.disturbed = w.disturbed || closed
	if !s.hasPreamble && len(written) > 0 {
		s.hasPreamble = true
		written = written[len(wire.AppendPreamble(nil)):]
	}
	for len(written) > 0 {
		t, payload, length, err := wire.Read(written, wire.FrameLimit)
		if length == 0 {
			w.fail("%s wrote what is no frame: %v", gatewayName(s.run.at), err)
			return
		}
		written = written[length:]
		if w.onFrame != nil {
			w.onFrame(s, t, payload)
		}
		switch t {
		case wire.TypeNumbered, wire.TypeTransient:
			w.activity++
			w.checkCrossing(s, t, payload)
		case wire.TypeRefusal:
			w.disturbed = true
		case wire.TypeWindow:
			flow, window, err := wire.ReadWindow(payload)
			w.must(err)
			if s.closedFlows[flow] {
				w.activity++ // a window opens hop by hop, and takes a moment at each
			}
			s.closedFlows[flow] = window == 0
		case wire.TypeBeat:
		default:
			w.activity++
		}
		if *keepJournal && t != wire.TypeBeat && t != wire.TypeNumbered && t != wire.TypeTransient {
			w.logf("%s>%s on %s: frame %d %.60q", gatewayName(s.run.at), gatewayName(s.peer.run.at), s.bridge.Name, t, payload)
		}
	}
}

func (w *world) checkCrossing(s *socket, t wire.Type, payload []byte) {
	carried := wire.Carried{Message: new(message.Message)}
	w.must(carried.Decode(t, payload))
	e, err := wire.ReadEnvelope(carried.Envelope)
	w.must(err)
	w.plan.renameEnvelope(s.bridge, &e)
	seen := observe(carried.Message)
	pub, from, to := w.identify(seen), s.run.at, s.peer.run.at
	dest, step := e.Dest(pub.dest), fmt.Sprintf("%s>%s on %s", gatewayName(from), gatewayName(to), s.bridge.Name)
	w.logf("%s: number %d, message %d, %+v", step, carried.Number, pub.id, e)
	if t == wire.TypeNumbered {
		key := crossing{s.bridge, from, carried.Number}
		earlier, again := w.numbered[key]
		if again && earlier != pub.id {
			w.fail("%s: %v has the number of message %d", step, pub, earlier)
		} else if again {
			return
		}
		w.numbered[key] = pub.id
	}
	if !s.bridge.carries(from, dest) || !w.plan.hasName(s.bridge.from, dest) {
		w.fail("%s: the bridge's settings forbid %v", step, pub)
	}
	// A message may go back and forth while gateways disagree, but each turn takes news that some link has changed.
	if e.Hops > 4*w.plan.size+8 {
		w.fail("%s: %v is looping", step, pub)
	}
	if seen.headerless && !e.Replay {
		w.fail("%s: %v is sent live without its headers", step, pub)
	}
	for _, target := range e.Targets {
		at := w.byName[target.Gateway].index
		// Any gateway may have the value that a clearing removes.
		if e.Hops == 0 && !seen.headerless && !w.isWanted(pub, &e, from, at, target.ConsumerQueues) {
			w.fail("%s: %v is sent to %s without demand", step, pub, target.Gateway)
		}
		switch {
		case e.Replay:
		case e.Queue != "":
			pub.routes[e.Queue] += fmt.Sprintf("%s for %s,", step, target.Gateway)
		default:
			pub.routes[target.Gateway] += step + ","
			for _, path := range target.ConsumerQueues {
				pub.routes[path] += fmt.Sprintf("%s to fill %s,", step, target.Gateway)
			}
			if pub.isolated && at == to && e.Hops+1 > w.plan.distance(pub.from, at, dest, true) {
				w.fail("%s: %v went further than the shortest route that the TTLs allow", step, pub)
			}
		}
	}
	if pub.isolated && !e.Replay && e.Queue == "" {
		pair := [2]int{from, to}
		pub.copies[pair]++
		if pub.copies[pair] > 1 && w.plan.hasOneTTL() {
			w.fail("%s: a second copy of %v", step, pub)
		}
	}
}

// isWanted reports whether a gateway has had a use for a publication since the network was last at rest.
func (w *world) isWanted(pub *publication, e *wire.Envelope, from, at int, targetQueues []string) bool {
	has := func(wants func(*subscriber) bool) bool {
		return slices.ContainsFunc(w.subscribers, func(s *subscriber) bool { return w.plan.standsFor(from, at, s.at.index) && wants(s) })
	}
	dest := e.Dest(pub.dest)
	switch {
	case e.Static:
		return w.plan.pushes(from, at, dest)
	case e.Replay:
		return has(func(s *subscriber) bool { return s.retained && s.name.Covers(dest) })
	case len(targetQueues) > 0:
		return !slices.ContainsFunc(targetQueues, func(path string) bool {
			return !has(func(s *subscriber) bool { return s.name.Path == path }) && !w.mayCollectAtLeaf(from, at, name.OfQueue(path))
		})
	case dest.Kind == name.Topic && (pub.clears || w.plan.pushes(from, at, dest)):
		return true
	case has(func(s *subscriber) bool {
		return collects(s.name, dest) && (w.plan.uplinks[from] != nil || w.plan.uplinks[s.at.index] != nil)
	}):
		return true // a hub fills a group's queue with the topic's messages
	case w.plan.mount != "" && slices.ContainsFunc(w.subscribers, func(s *subscriber) bool { return s.name != share && collects(s.name, dest) }):
		return true // a leaf with a prefix starts a group for a consumer anywhere
	}
	return has(func(s *subscriber) bool { return s.name.Covers(dest) && (s.selects(pub) || pub.retain) })
}

// mayCollectAtLeaf reports whether a gateway stands for a leaf with a prefix, at which a consumer anywhere has started a consumer queue.
func (w *world) mayCollectAtLeaf(sender, at int, group name.Name) bool {
	if group == share || !slices.ContainsFunc(w.subscribers, func(s *subscriber) bool { return s.name == group }) {
		return false
	}
	for leaf, b := range w.plan.uplinks {
		if b.Prefix != "" && w.plan.hasVirtualTopics(leaf) && w.plan.standsFor(sender, at, leaf) {
			return true
		}
	}
	return false
}

// checkLog refuses every warning that a cut, a kill or a lost store does not explain.
func (w *world) checkLog(line string) {
	w.logf("log %s", line)
	w.warnings = append(w.warnings, line)
	explained := []string{
		"cannot open a link", "the connection was closed", "nothing came for", "did not answer as a bridge", "the peer connected again",
		errKilled.Error(), core.ErrStopped.Error(), "dead-lettered messages", "forgot a gateway",
	}
	if !slices.ContainsFunc(explained, func(text string) bool { return strings.Contains(line, text) }) {
		w.fail("a gateway logs %s", line)
	}
}
