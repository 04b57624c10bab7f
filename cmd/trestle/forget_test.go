package main

import (
	"encoding/json"
	"testing"
)

func TestForgetEndsWithTheCaution(t *testing.T) {
	var f forgetting
	if err := json.Unmarshal([]byte(`{"counted_at": "dc2", "caution": "More wait at dc1.", "notes": ["A note."]}`), &f); err != nil {
		t.Fatal(err)
	}
	lines := f.lines()
	if lines[0] != "At dc2 only:" || lines[len(lines)-1] != "CAUTION: More wait at dc1." {
		t.Errorf("the lines are %q", lines)
	}
}
