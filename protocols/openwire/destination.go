package openwire

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

// maxMembers bounds a composite destination, since a message is stored once for each member.
const maxMembers = 1000

// memberPrefixes give a member of a composite destination another type than the whole has.
var memberPrefixes = map[command.Type]string{
	command.TypeQueue: "queue://", command.TypeTopic: "topic://", command.TypeTempQueue: "temp-queue://", command.TypeTempTopic: "temp-topic://",
}

var errNoDestination = as(command.InvalidDestinationException, errors.New("the destination is missing"))

func kindOf(t command.Type) name.Kind {
	if t == command.TypeQueue || t == command.TypeTempQueue {
		return name.Queue
	}
	return name.Topic
}

func typeOf(n name.Name) command.Type {
	switch {
	case n.IsTemporary() && n.Kind == name.Queue:
		return command.TypeTempQueue
	case n.IsTemporary():
		return command.TypeTempTopic
	case n.Kind == name.Queue:
		return command.TypeQueue
	default:
		return command.TypeTopic
	}
}

// trim removes what Java's String.trim does.
func trim(text []byte) []byte { return bytes.TrimFunc(text, func(r rune) bool { return r <= ' ' }) }

// needsEncoding reports whether a client would not read text as the one name that it spells. MQTT and the HTTP API can make such names.
func needsEncoding(text []byte) bool {
	return len(text) == 0 || text[0] <= ' ' || text[len(text)-1] <= ' ' || bytes.ContainsAny(text, ",?") || !command.IsText(text)
}

// membersOf returns the destinations that a destination stands for, which are several if its name has commas.
func membersOf(d command.Destination) (members []command.Destination, err error) {
	if d.Type == 0 {
		return nil, errNoDestination
	}
	if bytes.IndexByte(d.Name, ',') < 0 {
		return []command.Destination{d}, nil
	}
	for text := range bytes.SplitSeq(d.Name, []byte(",")) {
		member := command.Destination{Type: d.Type, Name: trim(text)}
		for t, prefix := range memberPrefixes {
			if rest, ok := bytes.CutPrefix(trim(text), []byte(prefix)); ok {
				member = command.Destination{Type: t, Name: trim(rest)}
			}
		}
		if len(member.Name) > 0 {
			members = append(members, member)
		}
		if len(members) > maxMembers {
			return nil, aboutDestination(fmt.Errorf("a composite destination may have %d members; shorten it", maxMembers))
		}
	}
	if len(members) == 0 {
		return nil, errNoDestination
	}
	return members, nil
}

// nameOf returns the core's name for a destination that is not composite.
func (c *connection) nameOf(d command.Destination) name.Name {
	if d.IsTemporary() {
		return c.server.temporaries.resolve(c.login.user, d)
	}
	return plainNameOf(d)
}

// plainNameOf reads the name of a destination as it is spelled, whatever connection that comes from.
func plainNameOf(d command.Destination) name.Name {
	return name.Name{Kind: kindOf(d.Type), Path: name.PathOf(message.View(message.Unwrap(d.Name, needsEncoding)))}
}

// appendNames appends the core's names for a destination. A member that a composite repeats counts once.
func (c *connection) appendNames(names []name.Name, d command.Destination) ([]name.Name, error) {
	members, err := membersOf(d)
	for _, member := range members {
		n := c.nameOf(member)
		if !slices.Contains(names, n) {
			names = append(names, n)
		}
	}
	return names, err
}

// appendAddress appends the text under which the core caches the routes of a destination, and which Resolve reads. That is its type and
// its name. A temporary destination's name may come to mean another, so that has a zero byte and the core's own name instead.
func (c *connection) appendAddress(text []byte, d command.Destination) []byte {
	if d.IsTemporary() && bytes.IndexByte(d.Name, ',') < 0 {
		return c.nameOf(d).Append(append(text, 0))
	}
	return append(append(text, byte(d.Type)), d.Name...)
}

// Resolve implements core.Connection.
func (c *connection) Resolve(names []name.Name, text string) ([]name.Name, error) {
	if text[0] == 0 {
		return append(names, name.Parse(text[1:])), nil
	}
	names, err := c.appendNames(names, command.Destination{Type: command.Type(text[0]), Name: []byte(text[1:])})
	if slices.ContainsFunc(names, name.Name.IsAdvisory) {
		return nil, errors.New("only a broker may publish to the topics under ActiveMQ.Advisory")
	}
	return names, err
}

// appendReplyAddress appends the members of a JMSReplyTo as a message.ReplyTo header holds them.
func appendReplyAddress(text []byte, names []name.Name) []byte {
	for i, n := range names {
		if i > 0 {
			text = append(text, ',')
		}
		text = n.Append(text)
	}
	return text
}

// A speller turns the core's names into destinations for one user's clients. It may be used from any goroutine.
type speller struct {
	temporaries *directory // is nil if the names are for another broker
	user        string
	// scratch is where the names are put. They stay valid when it grows.
	scratch []byte
}

// destination returns what clients call n. If that is temporary, they are told of it first, or they would refuse to send there.
func (s *speller) destination(n name.Name) command.Destination {
	path := n.Path
	if n.IsTemporary() {
		if s.temporaries != nil {
			return s.temporaries.announce(s.user, n)
		}
		path = path[len(name.TemporaryPrefix):]
	}
	start := len(s.scratch)
	s.scratch = name.AppendDotted(s.scratch, path)
	return command.Destination{Type: typeOf(n), Name: message.Wrap(s.scratch[start:], needsEncoding)}
}

// replyTo undoes appendReplyAddress. As in ActiveMQ, text without a prefix is a queue.
func (s *speller) replyTo(address []byte) command.Destination {
	text := message.View(address)
	if text == "" {
		return command.Destination{}
	}
	if strings.IndexByte(text, ',') < 0 {
		return s.destination(name.Parse(text))
	}
	members := strings.Split(text, ",")
	if slices.ContainsFunc(members, func(member string) bool { return !name.HasPrefix(member) }) {
		return s.destination(name.Parse(text)) // it is one name that has a comma
	}
	composite := command.Destination{Type: command.TypeQueue}
	for i, member := range members {
		if i > 0 {
			composite.Name = append(composite.Name, ',')
		}
		d := s.destination(name.Parse(member))
		composite.Name = append(append(composite.Name, memberPrefixes[d.Type]...), d.Name...)
	}
	return composite
}
