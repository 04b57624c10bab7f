//go:build browser

package console_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestPurgeTakesTheTickedCopy(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	client := g.STOMP()
	for _, group := range []string{"A", "B"} {
		client.Subscribe(group, "/queue/Consumer."+group+".VirtualTopic.T").Unsubscribe(group)
	}
	client.Send("/topic/VirtualTopic.T", "order")
	g.Operate("move", map[string]any{"queue": "Consumer.A.VirtualTopic.T", "to": "dead"})
	client.Send("/queue/dead", "between")
	g.Operate("move", map[string]any{"queue": "Consumer.B.VirtualTopic.T", "to": "dead"})

	b := open(t, g, destination("/queue/dead"))
	b.tick("tbody tr:nth-child(3) input")
	b.press("Purge 1 selected")
	b.confirm("Purge", "Purged 1 message.")
	client.Subscribe("1", "/queue/dead").ExpectAll("order", "between")
}

func TestActionsTouchWhatWasCounted(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	client := g.STOMP()
	client.SendAll("/queue/jobs", gatewaytest.Numbers(0, 30))

	b := open(t, g, destination("/queue/jobs"))
	b.tick("tbody tr:nth-child(1) input")
	b.tick("tbody tr:nth-child(2) input")
	b.press("Next")
	b.counts("tbody tr", 5)
	b.sees("main button", "Purge 2 selected")
	b.press("Reload")
	b.counts("tbody tr", 25)
	b.press("Purge 2 selected")
	b.confirm("Purge", "Purged 2 messages.")

	b.sees(".stats div", "Depth 28")
	b.press("Purge all")
	b.sees("dialog", "all 28 messages")
	g.Operate("purge", map[string]any{"queue": "jobs", "limit": 8})
	client.SendAll("/queue/jobs", gatewaytest.Numbers(0, 3))
	b.confirm("Purge", "Purged 20 messages.")

	b.sees(".stats div", "Depth 3")
	b.press("Delete queue")
	b.sees("dialog", "its 3 messages")
	client.Send("/queue/jobs", "late")
	b.press("Delete")
	b.sees("dialog", "its 4 messages", "Nothing was deleted")
	wantDepth(t, g, "/queue/jobs", 4)
	b.confirm("Delete", "Deleted /queue/jobs and 4 messages.")
}

func TestDeletingASessionAsksAgain(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	g.MQTTSession(5, "away").Subscribe("t", 1).Disconnect()
	b := open(t, g, "sessions")
	b.press("Delete")
	b.sees("dialog", "its 0 messages")
	g.Operate("messages", map[string]any{"destination": "/topic/t"})
	b.press("Delete")
	b.sees("dialog", "its 1 message", "Nothing was deleted")

	b.tick("dialog [name=uncounted]")
	g.Operate("messages", map[string]any{"destination": "/topic/t"})
	b.confirm("Delete", "Deleted the session")
}

func TestMoveAndSendWarnFirst(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	b := open(t, g, destination("/queue/jobs"))
	b.press("Send a message")
	b.sees("dialog", "makes a new one")
	b.fill("headers", "expires:60000")
	b.press("Send")
	b.sees("dialog [role=alert]", "future time")
	b.fill("headers", "expires:0")
	b.confirm("Send", "That made a new queue.")

	b.press("Move all")
	b.fill("to", "/topic/void")
	b.press("Move")
	b.sees("dialog [role=alert]", "has no subscriber")
	wantDepth(t, g, "/queue/jobs", 1)
	b.confirm("Move", "Destroyed 1 message that no subscriber took.")
}

func TestAMoveIntoAQueueThatDropsItsOldest(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "[[policy]]\nmatch = '/queue/ring'\nmax_bytes = '64KiB'\noverflow = 'drop_oldest'")
	g.STOMP().SendAll("/queue/jobs", slices.Repeat([]string{strings.Repeat("x", 10_000)}, 20))
	b := open(t, g, destination("/queue/jobs"))
	b.press("Move all")
	b.fill("to", "ring")
	b.press("Move")
	b.sees("dialog [role=alert]", "destroys its oldest messages")
	wantDepth(t, g, "/queue/jobs", 20)
	b.confirm("Move", "Moved 20 messages.")
	b.sees("#toasts p", fmt.Sprintf("dropped %d messages to make room", 20-g.Destination("/queue/ring").Depth))
}

func TestSendAppliesPersistentAndRetain(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	b := open(t, g, destination("/queue/jobs"))
	b.press("Send a message")
	b.fill("headers", "retain:true")
	b.press("Send")
	b.sees("dialog [role=alert]", "only a topic retains")
	b.fill("headers", "persistent:false")
	b.press("Send")
	b.sees("dialog [role=alert]", "contradicts")
	b.tick("dialog [name=persistent]")
	b.confirm("Send", "Sent to /queue/jobs.")
	var page struct{ Items []struct{ Persistent bool } }
	g.Get("/api/v1/messages?queue=jobs", &page)
	if len(page.Items) != 1 || page.Items[0].Persistent {
		t.Errorf("the queue holds %+v, want one message that is not persistent", page.Items)
	}

	b.visit(destination("/topic/state"))
	b.press("Send a message")
	b.fill("body", "kept")
	b.fill("headers", "retain:true")
	b.confirm("Send", "Sent to /topic/state.")
	var value struct{ Body string }
	g.Get("/api/v1/retained/value?topic=/topic/state", &value)
	if value.Body != "kept" {
		t.Errorf("the retained value is %q", value.Body)
	}
}
