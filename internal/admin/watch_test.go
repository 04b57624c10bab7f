package admin_test

import (
	"strings"
	"testing"
)

func TestWatchShowsAWholeBurstInOrder(t *testing.T) {
	g, o := start(t, "")
	next, end := o.watch("topic", " plant/# ")
	defer func() { _ = end() }()
	bodies := numbers(0, 3000)
	g.STOMP().SendAll("/topic/plant.7", bodies)
	for len(bodies) > 0 {
		event := next()
		if event.Missed > 0 || event.Message != nil && event.Message["body"] != bodies[0] {
			t.Fatalf("got %+v, want message %s and none missed", event, bodies[0])
		}
		if event.Message != nil {
			bodies = bodies[1:]
		}
	}
	o.refused("watch?topic=/topic/plant/%23", nil, 400, `\"/topic/plant.>\" or \"plant/#\"`)
}

func TestWatchCountsWhatItCannotHold(t *testing.T) {
	const sent = 64
	g, o := start(t, "")
	next, end := o.watch("topic", "plant/#", "body_bytes", "1048576")
	defer func() { _ = end() }()
	// Nothing is read meanwhile, and this is more than the watch and the sockets hold.
	client, large := g.STOMP(), strings.Repeat("x", 1<<20)
	for range sent {
		client.Send("/topic/plant.7", large, "persistent:false")
	}
	shown, missed := 0, 0
	for shown+missed < sent {
		event := next()
		missed = event.Missed
		if event.Message != nil {
			shown++
		}
	}
	if missed == 0 || shown+missed != sent {
		t.Errorf("%d messages were shown and %d missed, want some missed and %d in all", shown, missed, sent)
	}
}
