package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// An ACL is what one client may do. It never changes; a reload replaces it with another.
//
// The first match decides: the user's own deny rules, its own grants, its roles' deny rules, and their grants.
type ACL struct {
	// Own has at most one item, which is the user's own rules.
	Own, Roles []*RuleSet
	Options
	Share Share
	// NoTemporaries keeps the client from temporary destinations, which otherwise need no grant.
	NoTemporaries bool
	// MayPublishNow is nil unless the user has a publish rate. It counts one message against that, or reports that the rate is used up.
	MayPublishNow func() bool
}

// Options choose Mosquitto's ways of refusing in place of the usual ones.
type Options struct {
	// FiltersWide accepts a subscription that is wider than the grants, and gives it the part inside them.
	FiltersWide bool
	// DropsDenied has a denied publish acknowledged and dropped, where the protocol could only refuse it by closing the connection.
	DropsDenied bool
}

// A Share is how much of the gateway one user may take, over all its connections. A zero means no limit.
type Share struct {
	MaxConnections, MaxSubscriptions, MaxSessions int
	MaxStoredBytes                                int64
}

// DenyAll is the ACL of a client whose login is no longer valid, until its connection has ended.
var DenyAll = &ACL{NoTemporaries: true}

// A Verdict says how much of what a name matches is allowed.
type Verdict uint8

// These are the verdicts. A name without wildcards is never Partial.
const (
	Denied Verdict = iota
	Partial
	Granted
)

// A Decision is a Verdict with its reason.
type Decision struct {
	Verdict
	// deny is the rule that has decided, and set is where that stands. Both are nil if the grants have.
	deny *rule
	set  *RuleSet
	// levels are those that a grant would have had to spell out.
	levels string
}

// Decide judges a name or a filter. It does not allocate.
func (a *ACL) Decide(action Action, n name.Name) Decision { return a.DecideExplicitly(action, n, "") }

// DecideExplicitly is Decide, except that a grant counts only if it spells some levels out, and has no wildcard in their place.
func (a *ACL) DecideExplicitly(action Action, n name.Name, levels string) Decision {
	var exception Decision // is the first deny rule that takes a part of n
	for _, sets := range [...][]*RuleSet{a.Own, a.Roles} {
		found := denial(sets, n)
		if found.deny != nil && found.Verdict == Denied {
			return a.withOwnGrants(found, action, n)
		}
		if exception.deny == nil {
			exception = found
		}
		if !slices.ContainsFunc(sets, func(s *RuleSet) bool { return s.covers(action, n, levels) }) {
			continue
		}
		if exception.deny != nil {
			return exception
		}
		return Decision{Verdict: Granted}
	}
	if a.FiltersWide && n.IsFilter() && (overlaps(a.Own, action, n) || overlaps(a.Roles, action, n)) {
		return Decision{Verdict: Partial}
	}
	return Decision{Verdict: Denied, levels: levels}
}

// withOwnGrants softens a role's denial of a filter, if the user's own grants allow a part of that.
func (a *ACL) withOwnGrants(denied Decision, action Action, n name.Name) Decision {
	if a.FiltersWide && !slices.Contains(a.Own, denied.set) && n.IsFilter() && overlaps(a.Own, action, n) {
		denied.Verdict = Partial
	}
	return denied
}

func overlaps(sets []*RuleSet, action Action, n name.Name) bool {
	return slices.ContainsFunc(sets, func(s *RuleSet) bool { return s.overlaps(action, n) })
}

// denial returns a deny rule that covers n, or else one that takes a part of it, or else a Decision without a rule.
func denial(sets []*RuleSet, n name.Name) (found Decision) {
	for _, s := range sets {
		for i := range s.deny {
			r := &s.deny[i]
			visible := n.Unhidden(r.filter)
			if r.covers(visible) {
				return Decision{Verdict: Denied, deny: r, set: s}
			}
			if found.deny == nil && n.IsFilter() && r.filter.Overlaps(visible) {
				found = Decision{Verdict: Partial, deny: r, set: s}
			}
		}
	}
	return found
}

// Allows reports whether all that a name matches is allowed.
func (a *ACL) Allows(action Action, n name.Name) bool { return a.Decide(action, n).Verdict == Granted }

// HasExceptions reports whether the ACL can accept a subscription of which it allows only a part.
func (a *ACL) HasExceptions() bool {
	denies := func(s *RuleSet) bool { return len(s.deny) > 0 }
	return a.FiltersWide || slices.ContainsFunc(a.Own, denies) || slices.ContainsFunc(a.Roles, denies)
}

// IsByDenyRule reports whether a deny rule has decided, and not the presence or the lack of a grant.
func (d Decision) IsByDenyRule() bool { return d.deny != nil }

// Explain names the rule behind a decision other than Granted.
func (d Decision) Explain(action Action, who *Principal) string {
	if d.deny != nil {
		return fmt.Sprintf("the deny rule %.200q of %s forbids it", d.deny.filter, d.set.owner)
	}
	if d.levels != "" {
		return fmt.Sprintf("one of the %s grants of %s must cover it, and spell out %s", action, who, name.AppendDotted(nil, d.levels))
	}
	if action == Publish {
		return fmt.Sprintf("it must lie inside one of the publish grants of %s", who)
	}
	return fmt.Sprintf("it must lie wholly inside one of the subscribe grants of %s", who)
}

// Filters returns the ACL as plain lists, for a gateway that has to apply it. A name is allowed if a grant covers it and no deny rule does.
// That is stricter than Decide only where the user's own grants allow a part of what a role denies.
func (a *ACL) Filters() (rules Rules) {
	for _, s := range slices.Concat(a.Own, a.Roles) {
		for _, r := range s.publish {
			rules.Publish = append(rules.Publish, r.filter)
		}
		for _, r := range s.subscribe {
			rules.Subscribe = append(rules.Subscribe, r.filter)
		}
		for _, r := range s.deny {
			isOverridden := a.Allows(Publish, r.filter) && a.Allows(Subscribe, r.filter)
			if !isOverridden || a.takesReservedGrant(&r) {
				rules.Deny = append(rules.Deny, r.filter)
			}
		}
	}
	return rules
}

// takesReservedGrant reports whether a deny rule's leading wildcard takes names that begin with $ from a role's grant.
// A user's own grant of the same filter does not override that, since a grant's wildcard never matches those names.
func (a *ACL) takesReservedGrant(deny *rule) bool {
	isTaken := func(grant rule) bool {
		return strings.HasPrefix(grant.filter.Path, "$") && deny.filter.Overlaps(grant.filter.Unhidden(deny.filter))
	}
	return deny.startsWithWildcard() && slices.ContainsFunc(a.Roles, func(s *RuleSet) bool {
		return slices.ContainsFunc(s.publish, isTaken) || slices.ContainsFunc(s.subscribe, isTaken)
	})
}
