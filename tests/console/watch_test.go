//go:build browser

package console_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	mixture    = "/topic/plant/#"
	rightForms = `"/topic/plant.>" or "plant/#"`
)

func (b *tab) submit(field, text string) {
	b.t.Helper()
	b.fill(field, text)
	b.keys(kb.Enter)
}

func TestWatchShowsWholeTopicsAndBursts(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	b := open(t, g, "watch")
	b.submit("topic", " plant/# ")
	b.sees(".toolbar", "Live")
	long := strings.Repeat("level", 30)
	client := g.STOMP()
	client.SendAll("/topic/plant."+long+".end", gatewaytest.Numbers(0, 200))
	b.counts("tbody tr", 200)
	b.sees("tbody tr:last-child", "plant/"+long+"/end")
	b.until(`document.documentElement.scrollWidth <= innerWidth`)

	client.SendAll("/topic/plant.7", gatewaytest.Numbers(200, 1200))
	b.sees(".pager", "1 to 1,000 of 1,200")
	b.press("Older")
	b.counts("tbody tr", 200)
	b.until(`document.querySelector('tbody tr:last-child .preview').textContent === '0'`)

	client.SendAll("/topic/plant.7", gatewaytest.Numbers(1200, 10_050))
	b.sees(".toolbar", "10,050 messages, of which the oldest 50 are no longer kept")

	b.submit("topic", mixture)
	b.sees("[role=alert]", rightForms)
	b.counts(".toolbar", 0)
}

func TestFieldsTakeBothSpellings(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	device := g.MQTT(gatewaytest.MQTT311, "d").Subscribe("plant/#", 0)
	g.STOMP().Send("/queue/jobs", "moved")

	b := open(t, g, "retained")
	b.press("Send a message")
	b.fill("destination", " plant/7/temp ")
	b.fill("body", "warm")
	b.tick("[name=retain]")
	b.confirm("Send", "Sent to")
	device.Expect("warm")
	for _, spelling := range []string{"plant/7", "/topic/plant.7"} {
		b.visit("retained?search=" + spelling)
		b.sees("tbody tr", "temp")
	}

	b.visit("trace")
	b.submit("destination", mixture)
	b.sees("[role=alert]", rightForms)
	b.submit("destination", "plant/7")
	b.counts(".gets", 1)

	b.visit(destination("plant/7/temp"))
	b.sees("main", "/topic/plant.7.temp", "Watch")
	b.visit(destination("$queue/jobs"))
	b.sees("main", "/queue/jobs")
	b.press("Move all")
	b.submit("to", mixture)
	b.sees("dialog [role=alert]", rightForms)
	b.submit("to", "plant/8")
	b.sees("dialog [role=alert]", "/topic/plant.8 is a topic")
	b.confirm("Move", "Moved 1 message.")
	device.Expect("moved")
}
