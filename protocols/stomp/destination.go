package stomp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// This file is the syntax of the destination and reply-to headers: lists, options, encoded names and temporary destinations.

// tempPrefixes begin the names by which a connection knows its own temporary destinations, by name.Kind.
var tempPrefixes = [...]string{name.Topic: "/temp-topic/", name.Queue: "/temp-queue/"}

func isTemporary(text string) bool {
	return strings.HasPrefix(text, tempPrefixes[name.Topic]) || strings.HasPrefix(text, tempPrefixes[name.Queue])
}

var errLongList = fmt.Errorf("a list may have at most %d destinations; shorten it", maxDestinations)

// Resolve implements core.Connection. A member that a list repeats counts once.
func (c *connection) Resolve(names []name.Name, text string) ([]name.Name, error) {
	members := appendMembers(make([]string, 0, 1), text)
	if len(members) > maxDestinations {
		return nil, errLongList
	}
	for _, member := range members {
		n := c.nameOf(member)
		if !slices.Contains(names, n) {
			names = append(names, n)
		}
	}
	return names, nil
}

// nameOf returns the core's name for one member of a list.
func (c *connection) nameOf(text string) name.Name {
	for kind, prefix := range tempPrefixes {
		if own, ok := strings.CutPrefix(text, prefix); ok {
			n := c.client.Temporary(name.Kind(kind), name.PathOf(own))
			if c.tempPath.Load() == nil {
				c.tempPath.Store(new(c.client.Temporary(n.Kind, "").Path))
			}
			return n
		}
	}
	return ParseDestination(text)
}

// temporaryName returns what this connection calls n, if n is one of its temporary destinations.
func (s *speller) temporaryName(n name.Name) (string, bool) {
	prefix := s.tempPath.Load()
	if prefix == nil || !strings.HasPrefix(n.Path, *prefix) {
		return "", false
	}
	return tempPrefixes[n.Kind] + name.PathOf(n.Path[len(*prefix):]), true // PathOf swaps the two spellings, so it also undoes itself.
}

// replyAddress returns a reply-to header as messages hold it: one name as name.Parse reads it, or a list from joinMembers.
// As in ActiveMQ, text without a prefix need not be a destination, so it is kept as it is.
func (s *speller) replyAddress(header []byte, nameOf func(string) name.Name) ([]byte, error) {
	decoded := message.Unwrap(header, needsEncoding)
	if needsEncoding(decoded) && len(decoded) != len(header) {
		return decoded, nil
	}
	value := s.unwrap(header)
	text := strings.TrimLeftFunc(message.View(value), isSpace)
	if !hasPrefix(text) {
		return value, nil
	}
	if isPlain(message.View(value)) && !isTemporary(text) {
		return value, nil
	}
	members := appendMembers(make([]string, 0, 1), text)
	if len(members) > maxDestinations {
		return nil, fmt.Errorf("header reply-to: %w", errLongList)
	}
	for i, member := range members {
		if isTemporary(member) {
			members[i] = nameOf(member).String()
		}
	}
	if len(members) == 1 {
		return []byte(members[0]), nil
	}
	return []byte(joinMembers(members)), nil
}

// replyHeader spells a message's reply address so that a SEND to that text reaches it.
func (s *speller) replyHeader(address []byte) []byte {
	text := message.View(address)
	if needsEncoding(address) && joinMembers(appendMembers(nil, text)) != text {
		return message.Wrap(address, needsEncoding)
	}
	return message.Wrap(s.ownReplyAddress(address), isIllegalValue[s.version])
}

// ownReplyAddress undoes replyAddress, for the connection that owns the destination.
func (s *speller) ownReplyAddress(value []byte) []byte {
	text := message.View(value)
	if s.tempPath.Load() != nil && strings.HasPrefix(text, "/remote-temp-") {
		if own, ok := s.temporaryName(name.Parse(text)); ok {
			return []byte(own)
		}
	}
	return value
}

// maxDestinations bounds a list, since a message is stored once for each member.
const maxDestinations = 1000

// hasPrefix reports whether text begins with the prefix of a kind of destination, such as /queue/.
func hasPrefix(text string) bool { return name.HasPrefix(text) || isTemporary(text) }

// isSpace reports whether r is trimmed from a name. Unicode's other spaces are not, as in ActiveMQ.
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
// may be empty, and stops at one more than maxDestinations.
func appendMembers(members []string, text string) []string {
	if isPlain(text) {
		return append(members, text)
	}
	start := len(members)
	for text != "" && len(members)-start <= maxDestinations {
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
// a question mark or a space at either end is encoded, like any other value that STOMP cannot spell.
func Destination(n name.Name) string {
	return string(message.Wrap(n.Append(nil), needsEncoding))
}

// ParseDestination undoes Destination.
func ParseDestination(header string) name.Name { return name.Parse(decodeName(header)) }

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
