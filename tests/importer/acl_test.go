//go:build clients

package importer_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// visitors are the clients whose rights are compared. One has no name, and two have names that patterns treat specially.
var visitors = []gatewaytest.Hello{
	{ID: "c"}, {ID: "d", User: "a"}, {ID: "e", User: "b"}, {ID: "f", User: "a/b"}, {ID: "g", User: "a+"},
}

func probedTopics() (topics []string) {
	levels := []string{"a", "b", "c", "d", "x-a", "a b", "", "%u"}
	for _, first := range append(levels, "$x") {
		topics = append(topics, first+"/a/b")
		for _, second := range levels {
			topics = append(topics, first+"/"+second)
		}
	}
	return append(topics, "a", "b", "c", "d", "$x", "a/b/a", "/topic/a", "a.b", "a/*", "$SYS/broker/version", "$SYS/broker/connection/d/state")
}

// rightsAt returns all that a broker lets the visitors do, each as a line of text.
func rightsAt(b *broker) (rights []string) {
	const notAuthorized = 0x87
	topics := probedTopics()
	var clients []*gatewaytest.MQTT
	for _, visitor := range visitors {
		client := b.connect(0, gatewaytest.MQTT5, visitor)
		for _, topic := range topics {
			if client.Request(gatewaytest.Packet{Type: gatewaytest.Publish, Topic: topic, QoS: 1}).Reason != notAuthorized {
				rights = append(rights, fmt.Sprintf("user %q writes %q", visitor.User, topic))
			}
		}
		client.Sync()
		clients = append(clients, client)
	}
	for _, client := range clients {
		client.Subscribe("#", 0).Subscribe("$x/#", 0)
	}
	root := b.connect(0, gatewaytest.MQTT311, gatewaytest.Hello{ID: "root", User: "root"})
	for _, topic := range topics {
		root.Publish(topic, "x", 0)
	}
	root.Sync()
	for i, client := range clients {
		client.Sync()
		for _, m := range client.Early() {
			rights = append(rights, fmt.Sprintf("user %q reads %q", visitors[i].User, m.Topic))
		}
	}
	return rights
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(each string) bool { return slices.Contains(some, each) })
}

// compare requires the gateway to allow no more than Mosquitto, and as much unless a note is about the ACL. It reports whether one is.
func compare(t *testing.T, acl string) (hasNote bool) {
	s := newSite(t)
	s.addUsers("root", "a", "b", "a/b", "a+")
	s.write("acl", acl+"\nuser root\ntopic #\ntopic $x/#\n")
	mosquitto := s.startMosquitto("LISTENER\nallow_anonymous true\npassword_file passwords\nacl_file acl\nset_tcp_nodelay true")
	notes := s.importConfiguration()
	theirs, ours := rightsAt(mosquitto), rightsAt(s.startGateway())
	hasNote = strings.Contains(notes, "/acl:")
	wider, narrower := without(ours, theirs), without(theirs, ours)
	if len(wider) > 0 || len(narrower) > 0 && !hasNote {
		t.Errorf("only the gateway allows %q\nonly Mosquitto allows %q\n%s\n%s", wider, narrower, acl, s.read("trestle.toml"))
	}
	return hasNote
}

func TestKnownTrapsOfACLs(t *testing.T) {
	t.Parallel()
	for name, acl := range map[string]string{
		"a user's grant beats a deny pattern":       "user a\ntopic a/b\npattern deny a/#\npattern #",
		"so does an anonymous grant":                "topic a/b\npattern deny a/b\npattern a/#",
		"a user's deny beats a pattern":             "user a\ntopic deny a/b\npattern a/#",
		"a deny rule may follow the grant":          "user a\ntopic a/#\ntopic deny a/b",
		"blocks add up":                             "user a\ntopic read a/a\nuser b\ntopic b/#\nuser a\ntopic write a/b",
		"anonymous clients skip patterns with %u":   "pattern deny %u/#\npattern +/+\npattern deny b/%u",
		"a placeholder fills a part of a level":     "pattern x-%u/%c",
		"a topic may hold a space":                  "user a\ntopic read a b/#",
		"no wildcard grants a $ topic":              "topic #\nuser a\ntopic +/a",
		"no wildcard denies a $ topic":              "user a\ntopic deny +/a\ntopic $x/#\ntopic a/#\nuser b\ntopic deny #\ntopic #\ntopic $x/#",
		"only a bridge's state is written to $SYS":  "user a\ntopic $SYS/#\npattern write $SYS/broker/connection/%c/state",
		"a topic is never in STOMP's spelling":      "user a\ntopic /topic/a\ntopic a.b\ntopic a/*\ntopic c",
		"a shared subscription grants nothing":      "user a\ntopic $share/g/#",
		"names with a wildcard or a slash are kept": "user a+\ntopic c\npattern %u/#\npattern read d",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if compare(t, acl) {
				t.Error("the import has a note about this ACL")
			}
		})
	}
}

func randomACL(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var lines []string
	for range 14 {
		keyword := pick("user", "topic", "topic", "topic", "pattern", "pattern")
		levels := []string{"a", "a", "b", "+", "+", "#", "", "$x"}
		if keyword == "pattern" {
			levels = append(levels, "%u", "%c", "x-%u")
		}
		filter := pick(levels...)
		if filter == "" || filter != "#" && random.IntN(5) > 0 {
			filter += "/" + pick(levels...)
		}
		if keyword == "user" {
			lines = append(lines, "user "+pick("a", "b", "a/b", "a+"))
		} else {
			lines = append(lines, keyword+pick(" ", " read ", " write ", " readwrite ", " deny ")+filter)
		}
	}
	return strings.Join(lines, "\n")
}

func TestRandomACLsAllowWhatTheyDoInMosquitto(t *testing.T) {
	t.Parallel()
	const files = 20
	exact := 0
	for seed := range uint64(files) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if !compare(t, randomACL(rand.New(rand.NewPCG(seed, 0)))) {
				exact++
			}
		})
	}
	if exact < files/2 {
		t.Errorf("only %d of %d files were imported without a note, so the comparison shows little", exact, files)
	}
}
