package name_test

import (
	"testing"

	"github.com/trestle-mq/trestle/core/name"
)

func TestOfTopicAndOfQueueTakeAPathAsItIs(t *testing.T) {
	if got := name.OfTopic("$queue/a.b"); got != (name.Name{Kind: name.Topic, Path: "$queue/a.b"}) {
		t.Errorf("OfTopic gave %#v", got)
	}
	if got := name.OfQueue("/topic/a.b"); got != (name.Name{Kind: name.Queue, Path: "/topic/a.b"}) {
		t.Errorf("OfQueue gave %#v", got)
	}
}
