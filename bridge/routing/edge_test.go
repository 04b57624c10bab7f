package routing

import (
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/name"
)

func TestOptionsNarrowAFilter(t *testing.T) {
	t.Parallel()
	for rule, tc := range map[string]struct {
		options Options
		filter  string
		want    []name.Name
	}{
		"no options":            {Options{}, "/topic/a.>", names("/topic/a.>")},
		"a prefix":              {Options{Within: "f/"}, "/topic/*.a", names("/topic/f.a")},
		"another prefix":        {Options{Within: "f/"}, "/topic/g.>", nil},
		"a name reserved there": {Options{Within: "f/"}, "/queue/f.$bridge.>", nil},
		"grants":                {Options{Limited: true, Granted: names("/topic/a.>", "/topic/b.*", "/queue/>")}, "/topic/*.x", names("/topic/a.x", "/topic/b.x")},
		"no grants":             {Options{Limited: true}, "/topic/>", nil},
		"grants that overlap":   {Options{Limited: true, Granted: names("/topic/a.b", "/topic/a.>", "/topic/a.c")}, "/topic/>", names("/topic/a.>")},
		"include and static":    {Options{Include: names("/topic/a"), Static: names("/topic/b")}, "/topic/>", names("/topic/a", "/topic/b")},
		"static alone":          {Options{Static: names("/topic/b")}, "/topic/>", names("/topic/>")},
		"all of it excluded":    {Options{Exclude: names("/topic/a.>")}, "/topic/a.*", nil},
		"some of it excluded":   {Options{Exclude: names("/topic/a.b")}, "/topic/a.*", names("/topic/a.*")},
	} {
		if got := tc.options.Narrow(name.Parse(tc.filter)); !slices.Equal(got, tc.want) {
			t.Errorf("%s: %s is narrowed to %v, want %v", rule, tc.filter, got, tc.want)
		}
	}
}

func TestALeafsEdgesPassOnlyNamesThatTheFarEndHas(t *testing.T) {
	t.Parallel()
	down, up := Options{Within: "f/"}, Options{Under: "f/"}
	for _, tc := range []struct {
		options Options
		dest    name.Name
		want    bool
	}{
		{down, name.OfTopic("f/a"), true},
		{down, name.OfQueue("$share/g/f/#"), true},
		{down, name.OfTopic("f"), false},
		{down, name.OfTopic("f/$queue/a"), false},
		{down, name.OfQueue("f/$bridge/a"), false},
		{up, name.OfQueue("$share/g/#"), true},
		{up, name.OfQueue(strings.Repeat("a", name.MaxLength-2)), true},
		{up, name.OfQueue(strings.Repeat("a", name.MaxLength-1)), false},
	} {
		if got := tc.options.Passes(tc.dest); got != tc.want {
			t.Errorf("%+v passes %.40q: %v", tc.options, tc.dest, got)
		}
	}
}
