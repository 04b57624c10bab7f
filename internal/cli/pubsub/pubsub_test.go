package pubsub

import "testing"

func TestSpell(t *testing.T) {
	// An empty result stands for an error.
	for _, tc := range []struct{ typed, stomp, mqtt string }{
		{" plant/+/temp ", "/topic/plant.*.temp", "plant/+/temp"},
		{"/topic/spBv1/0.>", "/topic/spBv1/0.>", "spBv1.0/#"},
		{"mqtt:status", "/topic/status", "status"},
		{"status", "status", "status"},
		{"$queue/a/b", "/queue/a.b", "$queue/a/b"},
		{"$share/g/x", "", "$share/g/x"},
		{"/queue/a,/queue/b", "/queue/a,/queue/b", ""},
		{"/topic/plant/#", "", ""},
		{" ", "", ""},
	} {
		for mqtt, want := range map[bool]string{false: tc.stomp, true: tc.mqtt} {
			if got, err := spell(tc.typed, mqtt); got != want || (err != nil) != (want == "") {
				t.Errorf("spell(%q, %v) = %q, %v; want %q", tc.typed, mqtt, got, err, want)
			}
		}
	}
}
