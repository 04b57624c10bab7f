package limit_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/trestle-mq/trestle/core/limit"
)

func TestExceeds(t *testing.T) {
	if limit.Exceeds(5, 5) || !limit.Exceeds(6, 5) || limit.Exceeds(int64(6), 0) {
		t.Error("a count must exceed only a limit that is set and below it")
	}
}

func TestEveryKeyHasANameOfItsOwn(t *testing.T) {
	seen := map[string]bool{"": true}
	for key := range limit.Count {
		if seen[key.String()] {
			t.Errorf("key %d is named %q", key, key)
		}
		seen[key.String()] = true
	}
}

func TestRefusalIsCountedUnderItsKeyThroughAnyWrapping(t *testing.T) {
	refusal := fmt.Errorf("cannot send: %w", limit.QueueBytes.Errorf("%w in a queue", limit.ErrFull))
	if !errors.Is(refusal, limit.ErrFull) || refusal.Error() != "cannot send: no room in a queue" {
		t.Errorf("the refusal is %q", refusal)
	}
	var counters limit.Counters
	for _, err := range []error{refusal, limit.ErrFull, nil} {
		counters.Note(err)
	}
	for key := range limit.Count {
		if got := counters[key].Load(); got > 1 || (got == 1) != (key == limit.QueueBytes) {
			t.Errorf("%v was counted %d times", key, got)
		}
	}
}
