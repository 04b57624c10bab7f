package auth

import (
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

const (
	clientPlaceholder = "%c"
	userPlaceholder   = "%u"
)

// Grants are the destinations that one client of one user may use. They are immutable.
type Grants struct {
	publish, subscribe []grant
}

// A grant is one filter of an ACL, prepared so that most names can be checked without walking their levels.
type grant struct {
	filter name.Name
	// prefix is the start of every name that filter covers.
	prefix string
	// subtree is true if filter consists of literal levels followed by AnyLevels.
	subtree bool
}

func newGrant(filter name.Name) grant {
	prefix := filter.LiteralPrefix()
	return grant{filter, prefix, prefix != "" && filter.Path == prefix+name.Separator+name.AnyLevels}
}

func (g *grant) covers(n name.Name) bool {
	if n.Kind != g.filter.Kind || !strings.HasPrefix(n.Path, g.prefix) {
		return false
	}
	rest := n.Path[len(g.prefix):]
	switch {
	case len(g.prefix) == len(g.filter.Path):
		return rest == ""
	case g.subtree:
		return rest == "" || strings.HasPrefix(rest, name.Separator)
	}
	return g.filter.Covers(n)
}

// Grants returns the user's ACL for one client, with %c and %u filled in. A grant is left out if the value cannot be a
// literal part of one level, or would give the name a leading $.
func (u *User) Grants(clientID string) *Grants {
	return &Grants{fillAll(u.Publish, clientID, u.Name), fillAll(u.Subscribe, clientID, u.Name)}
}

// CanPublish reports whether a grant covers destination. It does not allocate.
func (g *Grants) CanPublish(destination name.Name) bool { return covered(g.publish, destination) }

// CanSubscribe reports whether a single grant covers every name that filter matches.
func (g *Grants) CanSubscribe(filter name.Name) bool { return covered(g.subscribe, filter) }

func covered(grants []grant, n name.Name) bool {
	for i := range grants {
		if grants[i].covers(n) {
			return true
		}
	}
	return false
}

func fillAll(filters []name.Name, clientID, userName string) []grant {
	filled := make([]grant, 0, len(filters))
	for _, filter := range filters {
		if path, ok := fill(filter.Path, clientID, userName); ok {
			filled = append(filled, newGrant(name.Name{Kind: filter.Kind, Path: path}))
		}
	}
	return filled
}

func fill(path, clientID, userName string) (string, bool) {
	if !strings.Contains(path, "%") {
		return path, true
	}
	levels := strings.Split(path, name.Separator)
	for i, level := range levels {
		hasClient, hasUser := strings.Contains(level, clientPlaceholder), strings.Contains(level, userPlaceholder)
		if !hasClient && !hasUser {
			continue
		}
		// Both are replaced in one pass, so that a placeholder inside a client id or a user name stays literal text.
		level = strings.NewReplacer(clientPlaceholder, clientID, userPlaceholder, userName).Replace(level)
		switch {
		case hasClient && clientID == "", hasUser && userName == "",
			level == name.AnyLevel, level == name.AnyLevels, strings.Contains(level, name.Separator),
			i == 0 && strings.HasPrefix(level, "$"):
			return "", false
		}
		levels[i] = level
	}
	return strings.Join(levels, name.Separator), true
}

// Filters returns the grants as filters, so that they can be sent to another gateway.
func (g *Grants) Filters() (publish, subscribe []name.Name) {
	return filtersOf(g.publish), filtersOf(g.subscribe)
}

func filtersOf(grants []grant) (filters []name.Name) {
	for i := range grants {
		filters = append(filters, grants[i].filter)
	}
	return filters
}
