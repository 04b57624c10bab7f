package scan

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTopKeepsTheFirstInBoundedMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		count := 1 + random.IntN(20)
		top := NewTop(count, cmp.Compare[int])
		var all []int
		for range random.IntN(300) {
			value := random.IntN(100)
			all = append(all, value)
			top.Add(value)
			if len(top.values) > 2*count {
				t.Fatalf("it holds %d values to keep %d", len(top.values), count)
			}
		}
		slices.Sort(all)
		want := all[:min(len(all), count)]
		if got := top.Sorted(); !slices.Equal(got, want) {
			t.Fatalf("it kept %v, want %v", got, want)
		}
	}
}
