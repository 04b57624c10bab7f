package match

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trestle-mq/trestle/core/name"
)

// naive is section 4.7 of MQTT 3.1.1, a level at a time.
func naive(filter, path string) bool {
	wants, levels := strings.Split(filter, "/"), strings.Split(path, "/")
	if strings.HasPrefix(path, "$") && (wants[0] == "+" || wants[0] == "#") {
		return false
	}
	for i, want := range wants {
		if want == "#" {
			return true
		}
		if i == len(levels) || want != "+" && want != levels[i] {
			return false
		}
	}
	return len(wants) == len(levels)
}

func joined(levels ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(levels), 1, 4), func(drawn []string) string { return strings.Join(drawn, "/") })
}

var (
	anyPath   = joined("a", "b", "", "$a", "a+")
	anyFilter = rapid.OneOf(
		joined("+", "a", "b", "", "$a", "a+"),
		rapid.Map(joined("+", "a", "", "$a"), func(start string) string { return start + "/#" }),
		rapid.Just("#"),
	)
)

func TestTableAgreesWithNaiveMatcher(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var table Table[int]
		filters, next := map[int]string{}, 0
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for _, filter := range rapid.SliceOfN(anyFilter, 1, 4).Draw(t, "filters") {
					next++
					filters[next] = filter
					table.Add(filter, next)
				}
			},
			"remove": func(t *rapid.T) {
				value := rapid.IntRange(0, next).Draw(t, "value")
				table.Remove(filters[value], value)
				delete(filters, value)
			},
			"remove what is absent": func(t *rapid.T) { table.Remove(anyFilter.Draw(t, "filter"), -1) },
			"": func(t *rapid.T) {
				all := slices.Sorted(table.All())
				if !slices.Equal(all, slices.Sorted(maps.Keys(filters))) {
					t.Fatalf("the table holds %v, want the keys of %v", all, filters)
				}
				for _, path := range rapid.SliceOfN(anyPath, 5, 5).Draw(t, "paths") {
					want := []int{0}
					for _, value := range slices.Sorted(maps.Keys(filters)) {
						matches := naive(filters[value], path)
						if matches {
							want = append(want, value)
						}
						if (name.Name{Path: filters[value]}).Covers(name.Name{Path: path}) != matches {
							t.Fatalf("%q covers %q: %t", filters[value], path, !matches)
						}
					}
					got := table.Match([]int{0}, path)
					slices.Sort(got)
					if !slices.Equal(got, want) {
						t.Fatalf("%q matches %v, want %v, among %v", path, got, want, filters)
					}
				}
			},
		})
		for value, filter := range filters {
			table.Remove(filter, value)
		}
		if len(table.exact)+len(table.root.listed)+len(table.root.mapped)+table.root.below.Len() > 0 || !table.root.anyLevel.isEmpty() {
			t.Fatalf("an emptied table still holds %+v", table)
		}
	})
}

func TestMatchAllocatesNothing(t *testing.T) {
	var table Table[int]
	for value, filter := range []string{"a/b/c", "a/+/c", "a/#", "#"} {
		table.Add(filter, value)
	}
	found := make([]int, 0, 4)
	n := testing.AllocsPerRun(100, func() { found = table.Match(found[:0], "a/b/c") })
	if n > 0 || len(found) != 4 {
		t.Errorf("found %v with %v allocations, want all four with none", found, n)
	}
}

func TestSetAgreesWithMap(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var set Set[int]
		want := map[int]bool{}
		for range 12 {
			from := rapid.IntRange(0, 2*searchLimit).Draw(t, "from")
			count := rapid.IntRange(1, 3*searchLimit).Draw(t, "count")
			add := rapid.Bool().Draw(t, "add")
			for value := from; value < from+count; value++ {
				if !add {
					set.Remove(value)
					delete(want, value)
				} else if !want[value] {
					set.Add(value)
					want[value] = true
				}
			}
			got := slices.Sorted(slices.Values(set.Items()))
			if set.Len() != len(want) || !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
				t.Fatalf("the set holds %v, want %v", got, want)
			}
		}
	})
}
