package mosquitto

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// Mosquitto asks a user's deny rules, its grants, the deny patterns and the granting patterns, in that order.
// Trestle asks a user's own rules and then its roles' in the same order, so the patterns become a role.
// This file deals with the places where the two brokers read the same rule differently.

const (
	// bridgeStates is all of $SYS that Mosquitto lets a client write.
	bridgeStates = "$SYS/broker/connection/+/state"
	// brokerValues is all of $SYS that Mosquitto publishes. A gateway's events say more, and need a grant of their own.
	brokerValues = "$SYS/broker/#"
)

// rights are the three lists of a [[user]] or a [[role]].
type rights struct{ publish, subscribe, deny []string }

func (r rights) writeTo(t *importer.Table) {
	set := func(key string, filters []string) {
		if len(filters) > 0 {
			t.Set(key, filters)
		}
	}
	set("publish", r.publish)
	set("subscribe", r.subscribe)
	set("deny", r.deny)
}

// key returns a text that is the same for rights that have the same rules, in any order.
func (r rights) key() string {
	sorted := func(filters []string) string { return strings.Join(slices.Sorted(slices.Values(filters)), "\n") }
	return sorted(r.publish) + "\x00" + sorted(r.subscribe) + "\x00" + sorted(r.deny)
}

// rightsOf translates one group of rules. later has the rules that Mosquitto asks if none of these matches.
func (c *conversion) rightsOf(rules, later []rule) (r rights) {
	denials := denyRules(rules)
	grants := slices.DeleteFunc(slices.Clone(rules), func(each rule) bool { return each.denies() || isDenied(each, denials) })
	for _, grant := range grants {
		publish, subscribe := grantFilters(grant)
		r.publish, r.subscribe = append(r.publish, publish...), append(r.subscribe, subscribe...)
	}
	for _, deny := range denials {
		r.deny = append(r.deny, c.denyFilters(deny, slices.DeleteFunc(slices.Concat(grants, later), rule.denies))...)
	}
	return rights{typedOnce(r.publish), typedOnce(r.subscribe), typedOnce(r.deny)}
}

func denyRules(rules []rule) []rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return !r.denies() })
}

func typedOnce(filters []string) (unique []string) {
	seen := map[string]bool{"": true}
	for _, filter := range filters {
		if !seen[filter] {
			unique = append(unique, typed(filter))
		}
		seen[filter] = true
	}
	return unique
}

// isDenied reports whether one of some rules takes a whole grant away, for every client.
func isDenied(grant rule, rules []rule) bool {
	return slices.ContainsFunc(rules, func(r rule) bool { return r.denies() && covers(r.filter, grant.filter) })
}

// grantFilters returns what a grant allows. A filter in the lists may be empty.
func grantFilters(grant rule) (publish, subscribe []string) {
	writable, readable := grant.filter, grant.filter
	if strings.HasPrefix(grant.filter, "$SYS") {
		writable = intersection(grant.filter, bridgeStates)
	}
	if firstLevel(grant.filter) == "$SYS" && !strings.HasPrefix(grant.filter, "$SYS/%") {
		readable = intersection(grant.filter, brokerValues)
	}
	if grant.write {
		publish = append(publish, writable)
	}
	if grant.read {
		subscribe = append(subscribe, readable)
	}
	return publish, subscribe
}

// denyFilters returns what a deny rule forbids. A wildcard in its first level matches names that start with $ in Trestle,
// but not in Mosquitto. Where that would take from a grant, the first levels of the other grants replace the wildcard.
func (c *conversion) denyFilters(deny rule, grants []rule) (filters []string) {
	if !slices.ContainsFunc(grants, func(grant rule) bool { return takesReserved(deny, grant) }) {
		return []string{deny.filter}
	}
	rest := strings.TrimPrefix(deny.filter, "+")
	if rest == "#" {
		rest = "/#"
	}
	for _, grant := range grants {
		first := firstLevel(grant.filter)
		switch {
		case strings.HasPrefix(first, "$") || !mayOverlap(deny.filter, grant.filter):
		case !isWildcard(first):
			filters = append(filters, first+rest)
		default:
			c.Top.Note(importer.Unresolved, deny.at, "in Trestle this rule also denies names that start with $, which another rule grants; "+
				"replace its first wildcard with the first levels that are in use")
			return []string{deny.filter}
		}
	}
	return filters
}

// takesReserved reports whether, in Trestle alone, a deny rule would take something from a grant of names that start with $.
func takesReserved(deny, grant rule) bool {
	if !isWildcard(firstLevel(deny.filter)) || !strings.HasPrefix(grant.filter, "$") {
		return false
	}
	publish, subscribe := grantFilters(grant)
	return slices.ContainsFunc(append(publish, subscribe...), func(filter string) bool {
		return filter != "" && mayOverlap(deny.filter, "_"+filter)
	})
}

// anonymousRules returns the rules of clients that give no name, as one group. They can have only one role, in which
// every deny rule comes first. So a deny pattern, which Mosquitto asks after their own grants, must not take from those.
func (c *conversion) anonymousRules(acl *aclFile) []rule {
	patterns := slices.DeleteFunc(slices.Clone(acl.patterns), func(r rule) bool { return strings.Contains(r.filter, "%u") })
	grants := slices.DeleteFunc(slices.Clone(patterns), func(r rule) bool { return r.denies() || isDenied(r, patterns) })
	rules := slices.Concat(acl.anonymous, grants)
	for _, deny := range denyRules(patterns) {
		for _, filter := range deniedParts(deny, grants, acl.anonymous) {
			rules = append(rules, rule{filter: filter, at: deny.at})
			overlaps := func(own rule) bool {
				return !own.denies() && !isDenied(own, acl.anonymous) && mayOverlap(own.filter, filter)
			}
			if slices.ContainsFunc(acl.anonymous, overlaps) {
				c.Top.Note(importer.Unresolved, deny.at, "in Trestle this pattern also takes from the topic lines for anonymous clients, "+
					"which Mosquitto asks first; narrow the deny list of their role")
			}
		}
	}
	return rules
}

// deniedParts returns filters for what a deny pattern takes from some granting patterns, unless the client's own rules decide that.
func deniedParts(deny rule, grants, own []rule) (filters []string) {
	for _, grant := range grants {
		part := intersection(deny.filter, grant.filter)
		if hasPlaceholder(deny.filter+grant.filter) && mayOverlap(deny.filter, grant.filter) {
			part = deny.filter
		}
		decides := func(isNeeded bool, allows func(rule) bool) bool {
			return !isNeeded || slices.ContainsFunc(own, func(r rule) bool { return (allows(r) || r.denies()) && covers(r.filter, part) })
		}
		isDecided := decides(grant.read, func(r rule) bool { return r.read }) && decides(grant.write, func(r rule) bool { return r.write })
		if part != "" && !isDecided {
			filters = importer.AppendNew(filters, part)
		}
	}
	return filters
}

// patternsFor returns the patterns as they apply to one user.
func patternsFor(user string, patterns []rule) []rule {
	if strings.ContainsAny(user, "+#") {
		return nil
	}
	// Trestle fills no placeholder with a name that has several levels, so the name is written out.
	if !strings.Contains(user, "/") || strings.Contains(user, "%") || strings.HasPrefix(user, "$") {
		return patterns
	}
	filled := slices.Clone(patterns)
	for i := range filled {
		filled[i].filter = strings.ReplaceAll(filled[i].filter, "%u", user)
	}
	return filled
}
