package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

func (v validator) checkQueues() {
	checkUnique(v, "queue", v.Queues, func(q Queue) string { return fmt.Sprintf("name %q", q.Name) })
	virtualTopics := v.mountedVirtualTopics()
	for i, q := range v.Queues {
		at := v.given["queue"].child(i, "name")
		if q.Name.IsFilter() && policy.FeedOf(virtualTopics, q.Name) == nil {
			v.errors.add(at, "queue.name %.200q has a wildcard, and is not a consumer queue; write each queue's name in full, in a [[queue]] of its own", q.Name)
		}
		v.checkNameLimits("queue.name", q.Name, at)
	}
}

// mounts returns the empty mount, and those of the listeners.
func (v validator) mounts() []name.Mount {
	mounts := []name.Mount{""}
	for _, l := range v.Listen {
		if !slices.Contains(mounts, l.Rules.Mount) {
			mounts = append(mounts, l.Rules.Mount)
		}
	}
	return mounts
}

// mountedVirtualTopics returns the virtual topics, and their copies under each listener's mount.
func (v validator) mountedVirtualTopics() (all []policy.VirtualTopic) {
	for _, m := range v.mounts() {
		for _, t := range v.VirtualTopics {
			all = append(all, policy.VirtualTopic{Topic: m.Add(t.Topic), Prefix: m.Add(t.Prefix)})
		}
	}
	return all
}

// checkNameLimits refuses a destination that no client could subscribe to.
func (v validator) checkNameLimits(path string, n name.Name, at location) {
	if len(n.Path) > v.Limits.MaxNameLength || strings.Count(n.Path, name.Separator) >= v.Limits.MaxNameDepth {
		v.errors.add(at, "%s %.80q is beyond limits.max_name_length or limits.max_name_depth; shorten it, or raise the limit", path, n)
	}
}

func (v validator) checkPolicies() {
	checkUnique(v, "policy", v.Policies, func(p Policy) string {
		if p.Regex != nil {
			return fmt.Sprintf("match %q and regex %q", p.Match, p.Regex)
		}
		return fmt.Sprintf("match %q", p.Match)
	})
	for i, p := range v.Policies {
		v.checkPolicy(p, v.given["policy"].child(i))
	}
}

func (v validator) checkPolicy(p Policy, at location) {
	const longer = "policy.%s (%s) is longer than policy.%s (%s); lower the first or raise the second"
	if p.RedeliveryDelay != nil && p.MaxRedeliveryDelay != nil && *p.RedeliveryDelay > *p.MaxRedeliveryDelay {
		v.errors.add(at.child("redelivery_delay"), longer, "redelivery_delay", formatDuration(*p.RedeliveryDelay), "max_redelivery_delay", formatDuration(*p.MaxRedeliveryDelay))
	}
	if p.DefaultTTL != nil && p.MaxTTL != nil && *p.MaxTTL != 0 && *p.DefaultTTL > *p.MaxTTL {
		v.errors.add(at.child("default_ttl"), longer, "default_ttl", formatDuration(*p.DefaultTTL), "max_ttl", formatDuration(*p.MaxTTL))
	}
	for _, keyName := range []string{"regex", "idle_timeout", "discard_when_idle"} {
		if p.Match.Kind == name.Topic && at.has(keyName) {
			v.errors.add(at.child(keyName), "policy.%s is only for queues, and %.200q matches topics; remove the line, or start match with /queue/", keyName, p.Match)
		}
	}
	if p.DiscardWhenIdle != nil && *p.DiscardWhenIdle && (p.IdleTimeout == nil || *p.IdleTimeout == 0) {
		v.errors.add(at.child("discard_when_idle"), `policy.discard_when_idle needs a time after which messages are discarded; add a line such as idle_timeout = "1h" to this policy`)
	}
}

func (v validator) checkForwards() {
	for i, f := range v.Forwards {
		if v.isGatewaysTopic(f.From) {
			v.errors.add(v.given["forward"].child(i, "from"), "forward.from %.200q is one of the gateway's own topics, whose messages cannot be forwarded; "+
				"subscribe to it instead, or name it in a bridge", f.From)
		}
		at := v.given["forward"].child(i, "to")
		if len(f.To) == 0 {
			v.errors.add(at, `forward.to is empty, so messages would be lost; list the targets, as in ["/queue/billing", "/topic/audit"]`)
		}
		seen := map[name.Name]bool{}
		for j, target := range f.To {
			if seen[target] {
				v.errors.add(at.child(j), "forward.to lists %.200s twice; remove one", target)
			}
			seen[target] = true
			if v.isGatewaysTopic(target) {
				v.errors.add(at.child(j), "forward.to %.200q is one of the gateway's own topics, which take no copies; choose another topic", target)
			}
			v.checkNameLimits("forward.to", target, at.child(j))
		}
	}
	search := loopSearch{forwards: v.Forwards, states: make([]visitState, len(v.Forwards))}
	for i := range v.Forwards {
		if search.reachesLoop(i) {
			v.errors.add(v.given["forward"].child(search.loop[0].forward), "this [[forward]] sends messages round in a loop, %s; narrow a from or remove a target, "+
				"and use keep = true to leave a copy at from", search.describeLoop())
			return
		}
	}
}

// isGatewaysTopic reports whether n is a topic of events or the scheduler's, be that under a mount.
func (v validator) isGatewaysTopic(n name.Name) bool {
	return slices.ContainsFunc(v.mounts(), func(m name.Mount) bool {
		rest, isInside := strings.CutPrefix(n.Path, string(m))
		inner := name.Name{Kind: n.Kind, Path: rest}
		return isInside && (inner.IsEvent() || inner == name.SchedulerManagement)
	})
}

type visitState uint8

const (
	unvisited visitState = iota
	onPath
	cleared
)

// A loopSearch looks, depth first, for forwards that lead back to themselves. It ignores selectors, since a message may match them all.
type loopSearch struct {
	forwards []Forward
	states   []visitState
	// loop has the steps of the path under way, and in the end those of the loop alone.
	loop []forwardStep
}

// A forwardStep is one target of the forward that has some index.
type forwardStep struct {
	forward int
	target  name.Name
}

func (s *loopSearch) reachesLoop(i int) bool {
	switch s.states[i] {
	case cleared:
		return false
	case onPath:
		s.loop = s.loop[slices.IndexFunc(s.loop, func(step forwardStep) bool { return step.forward == i }):]
		return true
	}
	s.states[i] = onPath
	for _, target := range s.forwards[i].To {
		s.loop = append(s.loop, forwardStep{i, target})
		for next := range s.forwards {
			if s.forwards[next].From.Covers(target) && s.reachesLoop(next) {
				return true
			}
		}
		s.loop = s.loop[:len(s.loop)-1]
	}
	s.states[i] = cleared
	return false
}

func (s *loopSearch) describeLoop() string {
	text := "from " + s.loop[len(s.loop)-1].target.String()
	for _, step := range s.loop {
		text += " to " + step.target.String()
	}
	return fmt.Sprintf("%.1000s", text)
}
