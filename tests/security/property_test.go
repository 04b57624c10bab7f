package security_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func filters(words ...string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		levels := rapid.SliceOfN(rapid.SampledFrom(words), 0, 2).Draw(t, "levels")
		if len(levels) == 0 || rapid.Bool().Draw(t, "open") {
			levels = append(levels, ">")
		}
		return strings.Join(levels, ".")
	})
}

// inside reads grants as regular expressions, so that it shares nothing with the authoriser.
func inside(grants []string, id, destination string) bool {
	return slices.ContainsFunc(grants, func(grant string) bool {
		pattern := strings.NewReplacer(".>", `(\..*)?`, ">", ".*", "*", `[^.]*`, ".", `\.`, "%c", regexp.QuoteMeta(id)).Replace(grant)
		return regexp.MustCompile("^" + pattern + "$").MatchString(destination)
	})
}

// Each message's body names where it was sent. The grants change between subscribing and sending.
func TestWhateverASubscriptionReceivesLiesInsideTheGrant(t *testing.T) {
	t.Parallel()
	const virtual = "[[virtual_topic]]\ntopic = '>'\nprefix = 'c.'\n"
	s := start(t, virtual+root)
	sender, received := s.stomp("root"), 0
	grant := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"/topic/", "/queue/", "/queue/c."}).Draw(t, "kind") + filters("a", "b", "*", "%c").Draw(t, "grant")
	})
	round := 0
	rapid.Check(t, func(rt *rapid.T) {
		round++
		id := rapid.SampledFrom([]string{"a", "b", "+", "#", "a/b"}).Draw(rt, "id")
		grants := rapid.SliceOfN(grant, 1, 4).Draw(rt, "grants")
		s.reload(virtual + root + user("u", "", strings.Join(grants, " ")))
		c := s.mqtt(hello("u", id))
		defer c.Disconnect()
		for range 8 {
			prefix := rapid.SampledFrom([]string{"", "$queue/", "$queue/c/", "$share/g/"}).Draw(rt, "prefix")
			filter := strings.NewReplacer(".", "/", "*", "+", ">", "#").Replace(filters("a", "b", "*").Draw(rt, "filter"))
			c.Request(gt.Packet{Type: gt.Subscribe, Filters: []gt.Filter{{Filter: prefix + filter}}})
		}
		judge := func() {
			c.Sync()
			for _, m := range c.Early() {
				received++
				origin, _, _ := strings.Cut(m.Payload, " ")
				queue, fromQueue := strings.CutPrefix(m.Topic, "$queue/")
				if !inside(grants, id, origin) || fromQueue && !inside(grants, id, "/queue/"+strings.ReplaceAll(queue, "/", ".")) {
					rt.Fatalf("client %q with grants %q got %s", id, grants, m)
				}
			}
		}
		if rapid.Bool().Draw(rt, "regrant") {
			before := grants
			after := rapid.SliceOfN(grant, 1, 4).Draw(rt, "later grants")
			s.reload(virtual + root + user("u", "", strings.Join(after, " ")))
			grants = slices.Concat(before, after) // for what was on its way
			judge()
			grants = after
		}
		for _, path := range []string{"a", "b", "a.a", "a.b", "b.a", "b.b", "a.b.a"} {
			for _, kind := range []string{"/topic/", "/queue/"} {
				sender.Post("SEND", fmt.Sprint(kind, path, " ", round), "destination:"+kind+path, "retain:true")
			}
		}
		sender.Sync()
		judge()
	})
	if received < round {
		t.Errorf("only %d messages came in %d rounds, which shows too little", received, round)
	}
}
