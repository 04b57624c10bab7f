package name

import "testing"

// topicsOf returns every topic of up to some number of these levels.
func topicsOf(depth int, levels ...string) (topics []Name) {
	if depth == 0 {
		return nil
	}
	shorter := topicsOf(depth-1, levels...)
	for _, level := range levels {
		topics = append(topics, OfTopic(level))
		for _, rest := range shorter {
			topics = append(topics, OfTopic(level+Separator+rest.Path))
		}
	}
	return topics
}

func TestAnIntersectionMatchesWhatBothFiltersMatch(t *testing.T) {
	t.Parallel()
	var filters []Name
	for _, filter := range topicsOf(3, "a", "$b", AnyLevel, AnyLevels) {
		if filter.CheckFilter() == nil {
			filters = append(filters, filter)
		}
	}
	topics := topicsOf(4, "a", "$b", "c")
	for _, left := range filters {
		for _, right := range filters {
			both, overlaps := left.Intersect(right)
			for _, topic := range topics {
				got, want := overlaps && both.Covers(topic), left.Covers(topic) && right.Covers(topic)
				if got != want {
					t.Fatalf("%q and %q intersect in %q, which matches %q: %v", left.Path, right.Path, both.Path, topic.Path, got)
				}
			}
		}
	}
	if _, overlaps := OfTopic("a").Intersect(OfQueue("a")); overlaps {
		t.Error("a topic and a queue intersect")
	}
}

func TestAMountNarrowsAFilter(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		mount        Mount
		filter, want string
	}{
		{"", "#", "#"},
		{"f/1/", "#", "f/1/#"},
		{"f/1/", "f/#", "f/1/#"},
		{"f/1/", "+/+/plant/+", "f/1/plant/+"},
		{"f/1/", "f/1/plant", "f/1/plant"},
		{"f/1/", "f/2/#", ""},
		{"f/1/", "f/10/#", ""},
		{"f/1/", "f/1", ""},
		{"f/1/", "+/+", ""},
		{"f/1/", "f/1/", ""},
		{"f/1/", "f/1/$temp/#", ""},
	} {
		got, overlaps := tc.mount.Narrow(OfTopic(tc.filter))
		if overlaps != (tc.want != "") || overlaps && got != OfTopic(tc.want) {
			t.Errorf("%q narrows %q to %q, %v; want %q", tc.mount, tc.filter, got.Path, overlaps, tc.want)
		}
	}
}
