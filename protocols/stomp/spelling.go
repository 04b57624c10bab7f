package stomp

import (
	"strings"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// mostDestinations bounds a list, since a message is stored once for each member.
const mostDestinations = 1000

func hasPrefix(text string) bool { return name.HasPrefix(text) || isTemporary(text) }

// isSpace leaves out Unicode's further spaces, which ActiveMQ keeps in a name too.
func isSpace(r rune) bool { return r == ' ' || r == '\t' || r == '\r' || r == '\n' }

// isPlain reports whether text has no comma, options or space, so that the usual destination is read without allocating.
func isPlain(text string) bool {
	for i := range len(text) {
		if isSpace(rune(text[i])) || text[i] == ',' || text[i] == '?' {
			return false
		}
	}
	return true
}

// appendMembers reads a destination header as ActiveMQ does: commas separate names, spaces around
// a name do not count, and options behind a "?" are dropped. It appends at least one member, which
// may be empty, and stops at one more than mostDestinations.
func appendMembers(members []string, text string) []string {
	if isPlain(text) {
		return append(members, text)
	}
	start := len(members)
	for text != "" && len(members)-start <= mostDestinations {
		var member string
		member, text = cutMember(text)
		if member != "" {
			members = append(members, member)
		}
	}
	if len(members) == start {
		return append(members, "")
	}
	return members
}

// cutMember returns the first name of a list, and the text of the others.
func cutMember(text string) (member, rest string) {
	end := strings.IndexAny(text, ",?")
	if end < 0 {
		return trimName(text), ""
	}
	rest = text[end+1:]
	if text[end] == '?' {
		rest = skipOptions(rest)
	}
	return trimName(text[:end]), rest
}

// skipOptions returns the list's next members. An option's value may hold commas, so only a comma before a prefix ends the options.
func skipOptions(text string) string {
	for text != "" {
		_, text, _ = strings.Cut(text, ",")
		text = strings.TrimLeftFunc(text, isSpace)
		if hasPrefix(text) {
			break
		}
	}
	return text
}

// trimName removes the spaces around a member, and those between its prefix and its name.
func trimName(member string) string {
	member = strings.TrimFunc(member, isSpace)
	if !hasPrefix(member) {
		return member
	}
	_, levels, _ := strings.Cut(member[1:], "/")
	trimmed := strings.TrimLeftFunc(levels, isSpace)
	if len(trimmed) == len(levels) {
		return member
	}
	return strings.TrimSuffix(member, levels) + trimmed
}

// needsEncoding reports whether a destination header would not read as the one name that is spelled so.
// MQTT and the HTTP API can make such names.
func needsEncoding(spelled []byte) bool {
	text := message.View(spelled)
	return name.HasPrefix(text) && (strings.ContainsAny(text, ",?") || trimName(text) != text)
}

// Destination returns the destination header that means exactly n. A name with a comma,
// a question mark or a space at either end is encoded, as other values are that STOMP cannot spell.
func Destination(n name.Name) string {
	return string(message.Wrap(n.Append(nil), needsEncoding))
}

// decodeName undoes the encoding of Destination, and returns any other member as it is.
func decodeName(member string) string {
	if !strings.HasPrefix(member, "~") {
		return member
	}
	return string(message.Unwrap([]byte(member), needsEncoding))
}

// joinMembers spells a list with a prefix on each member, which tells it from one name that holds a comma.
func joinMembers(members []string) string {
	spelled := make([]string, len(members))
	for i, member := range members {
		spelled[i] = member
		if !hasPrefix(decodeName(member)) {
			spelled[i] = name.Parse(member).String()
		}
	}
	return strings.Join(spelled, ",")
}
