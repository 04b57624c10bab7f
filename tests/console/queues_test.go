//go:build browser

package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func wantDepth(t *testing.T, g *gatewaytest.Gateway, queue string, want int) {
	t.Helper()
	if got := g.Destination(queue).Depth; got != want {
		t.Fatalf("%s holds %d messages, want %d", queue, got, want)
	}
}

func TestListsArePagedSearchedAndKeepTheFocus(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	client := g.STOMP().Subscribe("1", "/queue/Consumer.A.VirtualTopic.Orders", "ack:client")
	for i := range 60 {
		client.Post("SEND", "job", fmt.Sprintf("destination:/queue/jobs.%02d", i))
	}
	client.Send("/topic/VirtualTopic.Orders", "order")

	b := open(t, g, "queues")
	b.counts("tbody tr", 50)
	b.press("Next")
	b.counts("tbody tr", 11)
	b.sees(":focus", "Next")
	b.press("Previous")
	b.counts("tbody tr", 50)

	b.keys("/")
	b.until(`document.activeElement.type === 'search' && !document.activeElement.select()`) // chromedp types a key even if the page has taken it
	b.keys("S.5")
	b.counts("tbody tr", 10)
	b.until(`document.activeElement.value === 'S.5' && location.hash === '#/queues?search=S.5'`)
	b.keys(strings.Repeat(kb.Tab, 6)) // past the four headings that sort, and the first row
	b.sees(":focus", "jobs.51")
	client.Send("/queue/jobs.5", "comes first in the list")
	b.counts("tbody tr", 11)
	b.sees(":focus", "jobs.51")
	b.keys(kb.Enter)
	b.sees("h1", "jobs.51", "No consumer")

	b.visit("topics")
	b.press("VirtualTopic.Orders")
	b.sees("tbody tr", "Consumer.A.VirtualTopic.Orders")
	b.press("Consumer.A")
	b.sees(".heading", "Collects from /topic/VirtualTopic.Orders")
	b.sees("tbody tr", "order", "Unacknowledged")
	b.press("Delete queue")
	b.press("Delete")
	b.sees("dialog [role=alert]", "in use")
}

func TestSendAndBrowse(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	const body = `{"id":12345678901234567890,"tags":["a,\"b"],"none":{}}`
	b := open(t, g, destination("/queue/jobs"))
	b.press("Send a message")
	b.fill("body", body)
	b.fill("headers", "region")
	b.press("Send")
	b.sees("dialog [role=alert]", "name:value")
	b.fill("headers", "region:eu:west")
	b.confirm("Send", "Sent to /queue/jobs.")

	b.press("1234567890")
	b.until(`document.querySelector('pre')?.textContent === %s`, "{\n  \"id\": 12345678901234567890,\n  \"tags\": [\n    \"a,\\\"b\"\n  ],\n  \"none\": {}\n}")
	b.sees(".facts div", "region eu:west")
	b.press("Text")
	b.sees("pre", body)
	b.press("Hex")
	b.sees("pre", `00000000 7b 22 69 64`, `{"id":1234567890 00000010`)
	b.press("1234567890")

	client := g.STOMP()
	client.Send("/queue/jobs", "\xff\x00A")
	b.press("Reload")
	b.press("binary")
	b.sees("pre", "ff 00 41 ..A")

	if first := client.Subscribe("1", "/queue/jobs").Expect(body); first.Get("region") != "eu:west" || first.Has("redelivered") {
		t.Errorf("a consumer got %s", first)
	}
}

func TestMovePurgeAndDelete(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	client := g.STOMP()
	client.SendAll("/queue/jobs", []string{"first", "second"}, "region:eu")
	client.SendAll("/queue/jobs", gatewaytest.Numbers(0, 5100))

	b := open(t, g, destination("/queue/jobs"))
	b.tick("tbody tr:nth-child(2) input")
	b.press("Move 1 selected")
	b.fill("to", "/queue/later")
	b.press("Move")
	b.sees("dialog [role=alert]", "makes a new one")
	b.confirm("Move", "Moved 1 message.")
	client.Subscribe("1", "/queue/later").Expect("second")

	b.fill("selector", "region = 'eu'")
	b.keys(kb.Enter)
	b.counts("tbody tr", 1)
	b.press("Purge matching")
	b.sees("dialog :focus", "Cancel")
	b.keys(kb.Enter)
	b.sees("main :focus", "Purge matching")
	wantDepth(t, g, "/queue/jobs", 5101)
	b.keys(kb.Enter)
	b.confirm("Purge", "Purged 1 message.")
	b.sees(".stats div", "Depth 5,100")

	b.fill("selector", " ")
	b.keys(kb.Enter)
	b.press("Purge all")
	g.Disk.Hold()
	b.press("Purge")
	b.sees("dialog .progress", "0 of 5,100")
	b.press("Stop")
	b.sees("dialog", "Stopping")
	g.Disk.Release()
	b.sees("#toasts", "Purged 5,000 messages, and stopped.")
	wantDepth(t, g, "/queue/jobs", 100)

	b.until(`document.querySelector('.preview')?.textContent === '5000'`)
	b.press("Delete queue")
	b.confirm("Delete", "Deleted /queue/jobs and 100 messages.")
	b.sees("h1", "Queues")
	wantDepth(t, g, "/queue/jobs", 0)
}

func TestWatch(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	client := g.STOMP()
	b := open(t, g, "watch")
	b.fill("topic", "/queue/jobs")
	b.keys(kb.Enter)
	b.sees("[role=alert]", "Only a topic can be watched")
	b.fill("topic", "/topic/plant.>")
	b.keys(kb.Enter)
	b.sees(".toolbar", "Live")
	client.Send("/topic/plant.7", "warm")
	b.sees("tbody tr", "warm", "plant.7")

	b.press("Pause")
	client.Send("/topic/plant.8", "cold")
	b.sees(".toolbar", "Paused", "2 messages")
	b.counts("tbody tr", 1)
	b.press("Resume")
	b.sees("tbody tr:first-child", "cold")

	b.visit("")
	gatewaytest.Until(t, "the watch to end with its page", func() bool { return g.Destination("/topic/plant.7").Consumers == 0 })
}
