package mosquitto

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// This file works with topic filters in MQTT's spelling, in which a level may hold %c or %u.

const maxFilter = 65535

func isValidFilter(filter string) bool {
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if len(level) > 1 && strings.ContainsAny(level, "+#") || level == "#" && i < len(levels)-1 {
			return false
		}
	}
	return filter != ""
}

func firstLevel(filter string) string {
	first, _, _ := strings.Cut(filter, "/")
	return first
}

func isWildcard(level string) bool { return level == "+" || level == "#" }

func hasPlaceholder(text string) bool {
	return strings.Contains(text, "%c") || strings.Contains(text, "%u")
}

// isReserved reports whether a filter starts with a level that is an ordinary one in Mosquitto, but not in Trestle.
func isReserved(filter string) bool {
	return slices.Contains([]string{"$queue", "$temp", "$share"}, firstLevel(filter))
}

// widened returns a filter that covers this one whatever its placeholders stand for.
func widened(filter string) name.Name {
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if hasPlaceholder(level) {
			levels[i] = "+"
		}
	}
	return name.OfTopic(strings.Join(levels, "/"))
}

// mayOverlap reports whether two filters match a common topic for some client.
func mayOverlap(a, b string) bool { return widened(a).Overlaps(widened(b)) }

// covers reports whether a filter matches all that another does, for every client.
func covers(outer, inner string) bool { return name.OfTopic(outer).Covers(name.OfTopic(inner)) }

// intersection returns the filter for the topics that two filters both match, or "" if there is none.
// It takes a placeholder as plain text.
func intersection(a, b string) string {
	if !name.OfTopic(a).Overlaps(name.OfTopic(b)) {
		return ""
	}
	left, right := strings.Split(a, "/"), strings.Split(b, "/")
	var both []string
	for i := range min(len(left), len(right)) {
		switch {
		case left[i] == "#":
			return strings.Join(append(both, right[i:]...), "/")
		case right[i] == "#":
			return strings.Join(append(both, left[i:]...), "/")
		case left[i] == "+":
			both = append(both, right[i])
		default:
			both = append(both, left[i])
		}
	}
	return strings.Join(both, "/")
}

// typed returns a filter as the configuration takes it, with a prefix only where it could be misread.
func typed(filter string) string {
	n, err := name.ParseTyped(filter)
	if err != nil || n != name.OfTopic(filter) {
		return name.MQTTPrefix + filter
	}
	return filter
}
