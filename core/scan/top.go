package scan

import "slices"

// A Top keeps the first few of any number of values, in memory for twice that few.
type Top[T any] struct {
	count   int
	compare func(a, b T) int
	values  []T
	// isFull says that the first count values are sorted, and that no value behind them can be among the first.
	isFull bool
}

// NewTop returns a Top that keeps count values, which must be at least one.
func NewTop[T any](count int, compare func(a, b T) int) *Top[T] {
	return &Top[T]{count: count, compare: compare}
}

// Add offers a value.
func (t *Top[T]) Add(value T) {
	if t.isFull && t.compare(value, t.values[t.count-1]) >= 0 {
		return
	}
	t.values = append(t.values, value)
	if len(t.values) == 2*t.count {
		t.values = t.Sorted()
		t.isFull = true
	}
}

// Sorted returns the first values, in order.
func (t *Top[T]) Sorted() []T {
	slices.SortFunc(t.values, t.compare)
	return t.values[:min(len(t.values), t.count)]
}
