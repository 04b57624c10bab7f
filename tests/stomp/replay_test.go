package stomp_test

import "testing"

func TestDurableSubscriptionsRetainedReplayGoesOnAfterACrash(t *testing.T) {
	const count = 60
	g := start(t)
	c := g.STOMP(audit)
	for _, n := range numbers(0, count) {
		c.Post("SEND", ballast, "destination:/topic/state."+n, "retain:true")
	}
	c.Subscribe("0", "/topic/state.>", durable, individual, "activemq.retroactive:true", "activemq.prefetchSize:1")
	g.Crash()
	c = g.STOMP(audit).Subscribe("0", "/topic/state.>", durable, "activemq.retroactive:true")
	seen := map[string]bool{}
	for range count {
		seen[c.Expect(ballast).Get("destination")] = true
	}
	if len(seen) != count {
		t.Errorf("got %d topics, want %d", len(seen), count)
	}
	c.Send("/topic/state.marker", marker)
	c.Expect(marker)
}
