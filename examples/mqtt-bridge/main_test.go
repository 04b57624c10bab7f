package main

import (
	"testing"

	"github.com/trestle-mq/trestle/examples/internal/stage"
)

func TestPrintsWhatTheReadmeShows(t *testing.T) {
	t.Parallel()
	if err := stage.Check(files, play); err != nil {
		t.Fatal(err)
	}
}
