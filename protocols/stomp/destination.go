package stomp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// tempPrefixes begin a connection's own spelling of its temporary destinations, by name.Kind.
var tempPrefixes = [...]string{name.Topic: "/temp-topic/", name.Queue: "/temp-queue/"}

func isTemporary(text string) bool {
	return strings.HasPrefix(text, tempPrefixes[name.Topic]) || strings.HasPrefix(text, tempPrefixes[name.Queue])
}

var errLongList = fmt.Errorf("a list may have %d destinations; shorten it", mostDestinations)

// Resolve implements core.Connection. A member that a list repeats counts once.
func (c *connection) Resolve(names []name.Name, text string) ([]name.Name, error) {
	members := appendMembers(make([]string, 0, 1), text)
	if len(members) > mostDestinations {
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
	return name.Parse(decodeName(text))
}

// ownSpelling returns what this connection calls n, if n is one of its temporary destinations.
func (c *connection) ownSpelling(n name.Name) (string, bool) {
	prefix := c.tempPath.Load()
	if prefix == nil || !strings.HasPrefix(n.Path, *prefix) {
		return "", false
	}
	return tempPrefixes[n.Kind] + name.PathOf(n.Path[len(*prefix):]), true // the swap is its own inverse
}

// replyAddress returns a reply-to header as messages hold it: one name as name.Parse reads it, or a list from joinMembers.
// As in ActiveMQ, text without a prefix need not be a destination, so it is kept as it is.
func (c *connection) replyAddress(header []byte) ([]byte, error) {
	decoded := message.Unwrap(header, needsEncoding)
	if needsEncoding(decoded) && len(decoded) != len(header) {
		return decoded, nil
	}
	value := c.unwrap(header)
	text := strings.TrimLeftFunc(message.View(value), isSpace)
	if !hasPrefix(text) {
		return value, nil
	}
	if isPlain(message.View(value)) && !isTemporary(text) {
		return value, nil
	}
	members := appendMembers(make([]string, 0, 1), text)
	if len(members) > mostDestinations {
		return nil, fmt.Errorf("header reply-to: %w", errLongList)
	}
	for i, member := range members {
		if isTemporary(member) {
			members[i] = c.nameOf(member).String()
		}
	}
	if len(members) == 1 {
		return []byte(members[0]), nil
	}
	return []byte(joinMembers(members)), nil
}

// replyHeader spells a message's reply address so that a SEND to that text reaches it.
func (c *connection) replyHeader(address []byte) []byte {
	text := message.View(address)
	if needsEncoding(address) && joinMembers(appendMembers(nil, text)) != text {
		return message.Wrap(address, needsEncoding)
	}
	return message.Wrap(c.ownReplyAddress(address), unfitValue[c.version])
}

// ownReplyAddress undoes replyAddress, for the connection that owns the destination.
func (c *connection) ownReplyAddress(value []byte) []byte {
	if text := message.View(value); c.tempPath.Load() != nil && strings.HasPrefix(text, "/remote-temp-") {
		if own, ok := c.ownSpelling(name.Parse(text)); ok {
			return []byte(own)
		}
	}
	return value
}
