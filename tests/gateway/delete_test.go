package gateway_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestDeleteCountsAllThatItDestroys(t *testing.T) {
	t.Parallel()
	const sent = 20_000
	g := gatewaytest.Start(t, "")
	producer, flooded := g.STOMP(), make(chan error, 1)
	go func() { flooded <- producer.Flood("/queue/a", sent, 100) }()
	deleted := 0
	for len(flooded) == 0 {
		if g.Destination("/queue/a").Name != "" {
			deleted += g.Operate("delete", map[string]any{"queue": "/queue/a"})
		}
	}
	if err := <-flooded; err != nil {
		t.Fatal(err)
	}
	equal(t, "what was deleted or is left", deleted+g.Destination("/queue/a").Depth, sent)
}
