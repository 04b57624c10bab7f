package access

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

const (
	clientPlaceholder = "%c"
	userPlaceholder   = "%u"
)

// Rules are the filters of one user or role. In a filter, %c stands for the client id and %u for the user's name.
type Rules struct {
	Publish, Subscribe []name.Name
	// Deny holds for publishing and subscribing alike, and comes before the grants beside it.
	Deny []name.Name
}

// A RuleSet is Rules, prepared for checking names. It never changes.
type RuleSet struct {
	owner                    string
	publish, subscribe, deny []rule
	hasPlaceholders          bool
}

// Compile prepares rules. Errors name their owner, such as `role "sensor"`.
func Compile(owner string, rules Rules) *RuleSet {
	s := &RuleSet{owner: owner}
	compile := func(filters []name.Name) (compiled []rule) {
		for _, filter := range filters {
			compiled = append(compiled, newRule(filter))
			s.hasPlaceholders = s.hasPlaceholders || hasPlaceholder(filter.Path)
		}
		return compiled
	}
	s.publish, s.subscribe, s.deny = compile(rules.Publish), compile(rules.Subscribe), compile(rules.Deny)
	return s
}

// For returns the rules of one client, with the placeholders filled in.
//
// A value that cannot be a literal part of one level never gains its client anything.
// A grant that has it is left out, and a deny rule is widened to everything from that level on.
func (s *RuleSet) For(user, clientID string) *RuleSet {
	if !s.hasPlaceholders {
		return s
	}
	fillAll := func(rules []rule, keepsWidened bool) []rule {
		filled := make([]rule, 0, len(rules))
		for _, r := range rules {
			path, isExact := fill(r.filter.Path, user, clientID)
			if isExact || keepsWidened {
				forClient := newRule(name.Name{Kind: r.filter.Kind, Path: path})
				forClient.written = r.written
				filled = append(filled, forClient)
			}
		}
		return filled
	}
	return &RuleSet{owner: s.owner, publish: fillAll(s.publish, false), subscribe: fillAll(s.subscribe, false), deny: fillAll(s.deny, true)}
}

func hasPlaceholder(text string) bool {
	return strings.Contains(text, clientPlaceholder) || strings.Contains(text, userPlaceholder)
}

// fill replaces the placeholders in a path. If a level cannot be filled, the result ends there with name.AnyLevels, and is not exact.
// Nor is it exact if a value completes a first level that begins with $, since the gateway's own names do.
func fill(path, user, clientID string) (filled string, isExact bool) {
	if !hasPlaceholder(path) {
		return path, true
	}
	levels := strings.Split(path, name.Separator)
	completesReserved := strings.HasPrefix(path, "$") && hasPlaceholder(levels[0])
	for i, level := range levels {
		if !hasPlaceholder(level) {
			continue
		}
		lacksValue := clientID == "" && strings.Contains(level, clientPlaceholder) || user == "" && strings.Contains(level, userPlaceholder)
		levels[i] = fillLevel(level, user, clientID)
		isWildcard := levels[i] == name.AnyLevel || levels[i] == name.AnyLevels
		isReserved := i == 0 && strings.HasPrefix(levels[i], "$") && !completesReserved
		if lacksValue || isWildcard || isReserved || strings.Contains(levels[i], name.Separator) {
			return strings.Join(append(levels[:i], name.AnyLevels), name.Separator), false
		}
	}
	return strings.Join(levels, name.Separator), !completesReserved
}

// fillLevel never reads what it has put in, so a placeholder inside a user's name or a client id stays literal text.
func fillLevel(level, user, clientID string) string {
	parts := strings.Split(level, userPlaceholder)
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(part, clientPlaceholder, clientID)
	}
	return strings.Join(parts, user)
}

// A rule is one filter, prepared so that most names can be checked without walking their levels.
type rule struct {
	filter name.Name
	// written is the filter's Path with its placeholders. Only this can spell a reserved level out, since a client chooses its own id.
	written string
	// prefixLength is how much of the filter's Path begins every name that it covers.
	prefixLength int32
	// isSubtree says that the filter is literal levels followed by name.AnyLevels.
	isSubtree bool
}

func newRule(filter name.Name) rule {
	prefix := filter.LiteralPrefix()
	return rule{filter, filter.Path, int32(len(prefix)), prefix != "" && filter.Path[len(prefix):] == name.Separator+name.AnyLevels}
}

func (r *rule) covers(n name.Name) bool {
	rest, hasPrefix := strings.CutPrefix(n.Path, r.filter.Path[:r.prefixLength])
	switch {
	case n.Kind != r.filter.Kind || !hasPrefix:
		return false
	case int(r.prefixLength) == len(r.filter.Path):
		return rest == ""
	case r.isSubtree:
		return rest == "" || strings.HasPrefix(rest, name.Separator)
	default:
		return r.filter.Covers(n)
	}
}

func (r *rule) startsWithWildcard() bool {
	first, _, _ := strings.Cut(r.filter.Path, name.Separator)
	return first == name.AnyLevel || first == name.AnyLevels
}

// An Action is what a grant allows.
type Action uint8

// These are the actions.
const (
	Publish Action = iota
	Subscribe
)

func (a Action) String() string { return [...]string{Publish: "publish", Subscribe: "subscribe"}[a] }

func (s *RuleSet) grants(action Action) []rule {
	if action == Publish {
		return s.publish
	}
	return s.subscribe
}

func (s *RuleSet) covers(action Action, n name.Name, levels string) bool {
	grants := s.grants(action)
	for i := range grants {
		if grants[i].covers(n) && strings.Contains(grants[i].written, levels) {
			return true
		}
	}
	return false
}

func (s *RuleSet) overlaps(action Action, n name.Name) bool {
	return slices.ContainsFunc(s.grants(action), func(r rule) bool { return r.filter.Overlaps(n) })
}
