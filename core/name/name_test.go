package name

import (
	"slices"
	"strings"
	"testing"
)

func TestChecks(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		rule, mqtt         string
		subscribe, publish bool
	}{
		{"empty levels are ordinary", "/a//", true, true},
		{"STOMP's signs are ordinary", "a.b */>", true, true},
		{"a name is not empty [MQTT-4.7.3-1]", "", false, false},
		{"nor is a queue's", "$queue/", false, false},
		{"no NUL [MQTT-4.7.3-2]", "a\x00", false, false},
		{"only UTF-8", "a\xff", false, false},
		{"wildcards are for filters [MQTT-4.7.1-1]", "a/+/#", true, false},
		{"the wildcard for many levels is last [MQTT-4.7.1-2]", "a/#/b", false, false},
		{"also as the first level", "#/b", false, false},
		{"$queue is reserved", "$queue", true, false},
		{"$share is reserved", "$share/g/a", true, false},
		{"only as whole levels", "$shared/a", true, true},
		{"the longest topic", strings.Repeat("a", 65535), true, true},
		{"a topic too long for MQTT", strings.Repeat("a", 65536), false, false},
		{"the longest queue", "$queue/" + strings.Repeat("a", MaxLength), true, true},
		{"a queue too long for MQTT", "$queue/" + strings.Repeat("a", MaxLength+1), false, false},
	} {
		n := ParseMQTT(tc.mqtt)
		err := n.CheckFilter()
		if (err == nil) != tc.subscribe {
			t.Errorf("%s: CheckFilter(%.20q) = %v", tc.rule, tc.mqtt, err)
		}
		err = n.CheckPublish()
		if (err == nil) != tc.publish {
			t.Errorf("%s: CheckPublish(%.20q) = %v", tc.rule, tc.mqtt, err)
		}
	}
}

func TestCovers(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		filter, other string
		want          bool
	}{
		{"a/#", "a", true},
		{"a/#", "a/b/c", true},
		{"a/#", "ab", false},
		{"a/+", "a/", true},
		{"a/+", "a", false},
		{"a/+", "a/b/c", false},
		{"a/+/#", "a", false},
		{"#", "$SYS/a", false},
		{"+/a", "$SYS/a", false},
		{"$SYS/+", "$SYS/$a", true},
		{"#", "$queue/a", false},
		{"$queue/#", "a", false},
		{"$queue/#", "$queue/a", true},
		{"a/#", "a/+/#", true},
		{"+/+", "a/+", true},
		{"a/b", "a/+", false},
		{"a/+", "a/#", false},
	} {
		if got := ParseMQTT(tc.filter).Covers(ParseMQTT(tc.other)); got != tc.want {
			t.Errorf("%q covers %q: %t, want %t", tc.filter, tc.other, got, tc.want)
		}
	}
}

func smallFilters() (filters []Name) {
	for _, path := range sequences([]string{"a", "", "$a", "+", "#"}, Separator, 3) {
		if n := (Name{Topic, path}); n.CheckFilter() == nil {
			filters = append(filters, n)
		}
	}
	return filters
}

func matchedBy(filter Name) []string {
	paths := sequences([]string{"a", "b", "", "$a"}, Separator, 4)
	return slices.DeleteFunc(paths, func(path string) bool { return !filter.Covers(Name{Topic, path}) })
}

func TestCoveringFilterMatchesAllThatTheOtherDoes(t *testing.T) {
	t.Parallel()
	filters := smallFilters()
	for _, narrow := range filters {
		if !narrow.Covers(narrow) {
			t.Errorf("%s does not cover itself", narrow)
		}
		paths := matchedBy(narrow)
		for _, wide := range filters {
			missed := slices.IndexFunc(paths, func(path string) bool { return !wide.Covers(Name{Topic, path}) })
			if missed >= 0 && wide.Covers(narrow) {
				t.Errorf("%s covers %s, but not %q", wide, narrow, paths[missed])
			}
		}
	}
}

func TestLiteralPrefixBeginsEveryMatch(t *testing.T) {
	t.Parallel()
	if got := ParseMQTT("plant/7/+/temp").LiteralPrefix(); got != "plant/7" {
		t.Errorf("the prefix is %q, want plant/7", got)
	}
	for _, filter := range smallFilters() {
		paths := matchedBy(filter)
		if filter.IsFilter() != (len(paths) > 1) {
			t.Errorf("%s matches %d names, and IsFilter is %t", filter, len(paths), filter.IsFilter())
		}
		for _, path := range paths {
			if !strings.HasPrefix(path, filter.LiteralPrefix()) {
				t.Errorf("%s matches %q, which does not begin with %q", filter, path, filter.LiteralPrefix())
			}
		}
	}
}
