package access

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trestle-mq/trestle/core/name"
)

func filters(texts ...string) (names []name.Name) {
	for _, text := range texts {
		names = append(names, name.Parse(text))
	}
	return names
}

// aclOf returns the ACL of a client whose user has rules of its own, and no role.
func aclOf(rules Rules, user, clientID string) *ACL {
	return &ACL{Own: []*RuleSet{Compile("the user", rules).For(user, clientID)}}
}

func TestGrants(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		rule, grant, user, client, mqtt string
		want                            bool
	}{
		{"own level", "/topic/plant.%c.>", "u", "7", "plant/7/temp", true},
		{"a filter inside", "/topic/plant.%c.>", "u", "7", "plant/7/+/#", true},
		{"another's level", "/topic/plant.%c.>", "u", "7", "plant/8/temp", false},
		{"a filter that reaches outside", "/topic/plant.%c.>", "u", "7", "plant/+/temp", false},
		{"the other kind", "/topic/>", "u", "7", "$queue/a", false},
		{"part of a level", "/queue/%u-%c.in", "u", "7", "$queue/u-7/in", true},
		{"a dot stays in its level", "/topic/plant.%c", "u", "a.b", "plant/a.b", true},
		{"a dot makes no level", "/topic/plant.%c", "u", "a.b", "plant/a/b", false},
		{"a slash makes no level", "/topic/plant.%c", "u", "a/b", "plant/a/b", false},
		{"a slash is no dot", "/topic/plant.%u", "a/b", "7", "plant/a.b", false},
		{"plus", "/topic/plant.%c", "u", "+", "plant/+", false},
		{"hash", "/topic/plant.%u", "#", "7", "plant/8", false},
		{"STOMP's wildcard is text", "/topic/plant.%c", "u", ">", "plant/8", false},
		{"plus inside a level is text", "/queue/%c", "u", "a+b", "$queue/a+b", true},
		{"leading dollar", "/queue/%c.>", "u", "$bridge", "$queue/$bridge/dc2", false},
		{"completing a reserved name", "/queue/$%c.>", "u", "bridge", "$queue/$bridge/dc2", false},
		{"dollar further in", "/topic/a.%c", "u", "$7", "a/$7", true},
		{"dollar that the grant names", "/topic/$SYS.%c", "u", "7", "$SYS/7", true},
		{"no client id", "/topic/plant.%c.>", "u", "", "plant//temp", false},
		{"no client id, in part of a level", "/topic/plant%c", "u", "", "plant", false},
		{"no client id, and none needed", "/topic/%u.>", "u", "", "u/a", true},
		{"a mark in an id", "/topic/%c", "u", "%u", "u", false},
		{"a mark in a name", "/topic/%u", "%c", "7", "7", false},
		{"the mark itself", "/topic/%c", "u", "7", "%c", false},
		{"other percent signs", "/topic/100%.%x", "u", "7", "100%/%x", true},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			n := name.ParseMQTT(tc.mqtt)
			publisher := aclOf(Rules{Publish: filters("other", tc.grant)}, tc.user, tc.client)
			subscriber := aclOf(Rules{Subscribe: filters(tc.grant, "other")}, tc.user, tc.client)
			if publisher.Allows(Publish, n) != tc.want || subscriber.Allows(Subscribe, n) != tc.want {
				t.Errorf("%s for user %q and client %q: want %t for %s", tc.grant, tc.user, tc.client, tc.want, tc.mqtt)
			}
			if publisher.Allows(Subscribe, n) || subscriber.Allows(Publish, n) {
				t.Error("one right gave the other")
			}
		})
	}
}

// inside is the model: it compares level by level, so a value can never span two or act as a wildcard.
func inside(grant, levels []string, values map[string]string) bool {
	if strings.HasPrefix(levels[0], "$") && grant[0] != "$s" {
		return false
	}
	for i, want := range grant {
		if want == name.AnyLevels {
			return true
		}
		empty := false
		literal := marks.ReplaceAllStringFunc(want, func(mark string) string {
			empty = empty || values[mark] == ""
			return values[mark]
		})
		if i == len(levels) || empty || want != name.AnyLevel && literal != levels[i] {
			return false
		}
	}
	return len(grant) == len(levels)
}

var marks = regexp.MustCompile(`%[cu]`)

func TestWhateverASubscriptionReceivesLiesInsideTheGrant(t *testing.T) {
	t.Parallel()
	plain := []string{"a", "aa", "", "$s", "%u"}
	var published [][]string
	for _, a := range plain {
		published = append(published, []string{a})
		for _, b := range plain {
			published = append(published, []string{a, b}, []string{a, b, "a"}, []string{a, b, "", "b"})
		}
	}
	filterOf := func(levels ...string) *rapid.Generator[[]string] {
		return rapid.Custom(func(t *rapid.T) []string {
			drawn := rapid.SliceOfN(rapid.SampledFrom(levels), 1, 3).Draw(t, "levels")
			if rapid.Bool().Draw(t, "open") {
				drawn[len(drawn)-1] = name.AnyLevels
			}
			return drawn
		})
	}
	topic := func(levels []string) name.Name { return name.Name{Path: strings.Join(levels, name.Separator)} }
	identity := rapid.SampledFrom(append([]string{"+", "#", "/", "a/a", "a/#", "*", ">", "a.a"}, plain...))
	rapid.Check(t, func(t *rapid.T) {
		grant := filterOf("%c", "%u", "a%c", "%u%c", "a", "+", "$s").Draw(t, "grant")
		values := map[string]string{"%c": identity.Draw(t, "client"), "%u": identity.Draw(t, "user")}
		grants := aclOf(Rules{Publish: []name.Name{topic(grant)}, Subscribe: []name.Name{topic(grant)}}, values["%u"], values["%c"])
		subscriptions := rapid.SliceOfN(filterOf(append([]string{"+"}, plain...)...), 30, 30).Draw(t, "subscriptions")
		for _, levels := range published {
			want := inside(grant, levels, values)
			if grants.Allows(Publish, topic(levels)) && !want {
				t.Fatalf("may publish to %q", levels)
			}
			for _, filter := range subscriptions {
				if !want && grants.Allows(Subscribe, topic(filter)) && topic(filter).Covers(topic(levels)) {
					t.Fatalf("subscription %q receives %q", filter, levels)
				}
			}
		}
	})
}

func TestPreparedGrantsAgreeWithCovers(t *testing.T) {
	t.Parallel()
	levels := []string{"a", "ab", "", "$s", "+", "#"}
	paths := slices.Clone(levels)
	for _, a := range levels[:5] {
		for _, b := range levels {
			paths = append(paths, a+"/"+b)
			for _, c := range levels[:5] {
				paths = append(paths, a+"/"+c+"/"+b)
			}
		}
	}
	for _, granted := range paths {
		filter := name.Name{Path: granted}
		grants := aclOf(Rules{Subscribe: []name.Name{filter}}, "", "")
		for _, path := range paths {
			if n := (name.Name{Path: path}); grants.Allows(Subscribe, n) != filter.Covers(n) {
				t.Errorf("grant %q and Covers differ on %q", granted, path)
			}
		}
	}
}

func BenchmarkAllows(b *testing.B) {
	grants := aclOf(Rules{Publish: filters("/queue/jobs.>", "/topic/status.%c", "/topic/plant.%c.>")}, "", "sensor-7")
	destination := name.ParseMQTT("plant/sensor-7/temp")
	b.ReportAllocs()
	for b.Loop() {
		grants.Allows(Publish, destination)
	}
}
