package name

import (
	"errors"
	"strings"
)

// A Mount is some levels, with a Separator at their end, that are put before the names of one side and hidden from it.
// The empty Mount changes nothing.
type Mount string

// ParseMount reads a mount in MQTT's spelling, such as "factory1/". Its error continues a sentence whose subject is the text.
func ParseMount(text string) (Mount, error) {
	levels := OfTopic(strings.TrimSuffix(text, Separator))
	if strings.HasPrefix(text, "$") || HasPrefix(text) || levels.CheckPublish() != nil {
		return "", errors.New(`is not a prefix of names; write one such as "factory1/", with no wildcard, and no $, /topic/ or /queue/ at its start`)
	}
	return Mount(levels.Path + Separator), nil
}

// Add returns the name that n stands for under the mount. A shared subscription has the mount before its filter.
// A temporary destination stays as it is, since it belongs to a connection and not to a place.
func (m Mount) Add(n Name) Name {
	switch {
	case m == "" || n.Path == "" || n.IsTemporary():
	case n.IsShare():
		group, filter := n.SplitShare()
		n.Path = SharePrefix + group + Separator + m.Add(filter).Path
	default:
		n.Path = string(m) + n.Path
	}
	return n
}

// Strip undoes Add. It reports false for a name that Add cannot have made.
func (m Mount) Strip(n Name) (_ Name, isInside bool) {
	if m == "" || n.IsTemporary() {
		return n, true
	}
	if n.IsShare() {
		group, filter := n.SplitShare()
		path, isInside := strings.CutPrefix(filter.Path, string(m))
		return OfQueue(SharePrefix + group + Separator + path), isInside && path != ""
	}
	n.Path, isInside = strings.CutPrefix(n.Path, string(m))
	return n, isInside && n.Path != "" && !n.IsTemporary() && !n.IsShare()
}

// Narrow returns the part of a filter that lies under the mount, which Strip accepts. It reports false if there is none.
func (m Mount) Narrow(filter Name) (_ Name, overlaps bool) {
	if m == "" {
		return filter, true
	}
	narrowed, overlaps := filter.Intersect(Name{filter.Kind, string(m) + AnyLevels})
	_, isInside := m.Strip(narrowed)
	return narrowed, overlaps && isInside
}
