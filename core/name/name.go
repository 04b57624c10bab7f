// Package name is the one name space that every protocol shares: what a
// destination is called, how each protocol spells it, and which filters match it.
//
// A Name is a plain value. Each spelling maps to Names one to one, so no two destinations collide in any protocol.
package name

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core/field"
)

// Kind tells topics from queues.
type Kind uint8

// The values are stored, so they never change.
const (
	Topic Kind = 0
	Queue Kind = 1
)

// A Path holds the wildcards and the separator in MQTT's spelling.
const (
	AnyLevel  = "+"
	AnyLevels = "#"
	Separator = "/"
)

// MaxLength is the most bytes that a queue's Path may have. It leaves room for "$queue/" inside the longest string that MQTT can carry.
const MaxLength = 65535 - len(mqttQueuePrefix)

// A Name is a destination, or a filter over destinations.
type Name struct {
	Kind Kind
	// Path is the levels, empty ones included, joined by Separator.
	Path string
}

// OfTopic returns the name of the topic that has a Path.
func OfTopic(path string) Name { return Name{Kind: Topic, Path: path} }

// OfQueue returns the name of the queue that has a Path.
func OfQueue(path string) Name { return Name{Kind: Queue, Path: path} }

// hasWildcardSign reports whether the Path has a wildcard's character anywhere, even inside a level.
func (n Name) hasWildcardSign() bool {
	return strings.Contains(n.Path, AnyLevel) || strings.Contains(n.Path, AnyLevels)
}

// IsFilter reports whether any whole level is a wildcard.
func (n Name) IsFilter() bool {
	if !n.hasWildcardSign() {
		return false
	}
	for level := range strings.SplitSeq(n.Path, Separator) {
		if level == AnyLevel || level == AnyLevels {
			return true
		}
	}
	return false
}

// CheckFilter returns an error that says why n cannot be subscribed to, or nil if it can be.
func (n Name) CheckFilter() error {
	maxLength := MaxLength
	if n.Kind == Topic {
		maxLength += len(mqttQueuePrefix)
	}
	switch {
	case n.Path == "":
		return errors.New("the destination's name is empty")
	case len(n.Path) > maxLength:
		return fmt.Errorf("the destination's name has %d bytes, and may have %d", len(n.Path), maxLength)
	case !utf8.ValidString(n.Path) || strings.IndexByte(n.Path, 0) >= 0:
		return fmt.Errorf("destination %.100q must be UTF-8 without NUL", n)
	case !strings.Contains(n.Path, AnyLevels):
		return nil
	case strings.HasPrefix(n.Path, AnyLevels+Separator) || strings.Contains(n.Path, Separator+AnyLevels+Separator):
		return fmt.Errorf("in destination %.100q, the wildcard for many levels (> or #) must come last", n)
	}
	return nil
}

// CheckPublish returns an error that says why a message cannot be sent to n, or nil if it can be.
func (n Name) CheckPublish() error {
	// NUL, the wildcards and $ all come before the hyphen, so most names need no other check.
	if n.Path != "" && len(n.Path) <= MaxLength && field.IsASCIIFrom(n.Path, '-') {
		return nil
	}
	if n.IsShare() || n.IsBridge() {
		return fmt.Errorf("queue %.100q is filled by the gateway alone; choose another first level", n)
	}
	if err := n.CheckFilter(); err != nil {
		return err
	}
	if n.Kind == Queue {
		return nil
	}
	if n.hasWildcardSign() {
		return fmt.Errorf("topic %.100q holds a wildcard (* or > in STOMP, + or # in MQTT), which only a subscription may", n)
	}
	first, _, _ := strings.Cut(n.Path, Separator)
	if first == "$queue" || first == "$share" {
		return fmt.Errorf("topic %.100q starts with %s, which is reserved; choose another first level", n, first)
	}
	return nil
}

// Covers reports whether n, read as a filter, matches every name that other does.
// If other has no wildcards, that is an ordinary match.
func (n Name) Covers(other Name) bool {
	if n.Kind != other.Kind {
		return false
	}
	filter, path := n.Path, other.Path
	for first := true; ; first = false {
		want, filterRest, filterGoesOn := strings.Cut(filter, Separator)
		level, pathRest, pathGoesOn := strings.Cut(path, Separator)
		wild := want == AnyLevel || want == AnyLevels
		switch {
		case wild && first && strings.HasPrefix(level, "$"):
			return false
		case want == AnyLevels:
			return true
		case level == AnyLevels, !wild && want != level:
			return false
		case !pathGoesOn:
			return !filterGoesOn || filterRest == AnyLevels
		case !filterGoesOn:
			return false
		}
		filter, path = filterRest, pathRest
	}
}

// LiteralPrefix returns text that begins the Path of every name that n matches.
func (n Name) LiteralPrefix() string {
	end := 0
	for level := range strings.SplitSeq(n.Path, Separator) {
		if level == AnyLevel || level == AnyLevels {
			return n.Path[:max(end-1, 0)]
		}
		end += len(level) + 1
	}
	return n.Path
}

// CompareSpecificity orders two filters that match one name, so that the more specific one comes last.
// The first level at which they differ decides: a literal beats AnyLevel, which beats AnyLevels.
func CompareSpecificity(a, b Name) int {
	left, right := strings.Split(a.Path, Separator), strings.Split(b.Path, Separator)
	rank := func(levels []string, i int) int {
		switch {
		case i >= len(levels):
			return 2
		case levels[i] == AnyLevels:
			return 0
		case levels[i] == AnyLevel:
			return 1
		}
		return 2
	}
	for i := range max(len(left), len(right)) {
		if order := rank(left, i) - rank(right, i); order != 0 {
			return order
		}
	}
	return 0
}

// Overlaps reports whether some name matches both n and other.
func (n Name) Overlaps(other Name) bool {
	if n.Kind != other.Kind {
		return false
	}
	left, right := n.Path, other.Path
	for first := true; ; first = false {
		a, leftRest, leftGoesOn := strings.Cut(left, Separator)
		b, rightRest, rightGoesOn := strings.Cut(right, Separator)
		switch {
		case first && a != b && (strings.HasPrefix(a, "$") || strings.HasPrefix(b, "$")):
			return false
		case a == AnyLevels || b == AnyLevels:
			return true
		case a != b && a != AnyLevel && b != AnyLevel:
			return false
		case !leftGoesOn || !rightGoesOn:
			return leftGoesOn == rightGoesOn || leftRest == AnyLevels || rightRest == AnyLevels
		}
		left, right = leftRest, rightRest
	}
}

// Compare orders queues before topics, and names of one kind by their Paths.
func (n Name) Compare(other Name) int {
	return cmp.Or(cmp.Compare(other.Kind, n.Kind), strings.Compare(n.Path, other.Path))
}

// Intersect returns the filter that matches just the names that both n and other match. It reports false if there are none.
func (n Name) Intersect(other Name) (_ Name, overlaps bool) {
	if !n.Overlaps(other) {
		return Name{}, false
	}
	left, right := strings.Split(n.Path, Separator), strings.Split(other.Path, Separator)
	var levels []string
	for i := 0; i < len(left) && i < len(right); i++ {
		switch {
		case left[i] == AnyLevels:
			return Name{n.Kind, strings.Join(append(levels, right[i:]...), Separator)}, true
		case right[i] == AnyLevels:
			return Name{n.Kind, strings.Join(append(levels, left[i:]...), Separator)}, true
		case left[i] == AnyLevel:
			levels = append(levels, right[i])
		default:
			levels = append(levels, left[i])
		}
	}
	return Name{n.Kind, strings.Join(levels, Separator)}, true
}
