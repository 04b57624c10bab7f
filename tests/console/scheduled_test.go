//go:build browser

package console_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestScheduledMessages(t *testing.T) {
	t.Parallel()
	const inAnHour = "AMQ_SCHEDULED_DELAY:3600000"
	g := gatewaytest.Start(t, "")
	client := g.STOMP()
	client.Send("/queue/a,/queue/b", "both", inAnHour)
	client.Send("/topic/plant.7", "again", inAnHour, "AMQ_SCHEDULED_PERIOD:90000", "AMQ_SCHEDULED_REPEAT:3")
	inHalfAYear := fmt.Sprintf("0 0 1 %d *", time.Now().AddDate(0, 6, 0).Month())
	client.Send("/topic/plant.8", "yearly", "AMQ_SCHEDULED_CRON:"+inHalfAYear)
	for range 50 {
		client.Send("/queue/bulk", "later", "AMQ_SCHEDULED_DELAY:7200000")
	}

	b := open(t, g, "")
	b.sees(`main a[href="#/scheduled"]`, "54")
	b.press("54")
	b.counts("tbody tr", 50)
	b.sees("tbody tr", "plant/7", "in 5", "every 90 s, 3 more times")
	b.press("Next")
	b.counts("tbody tr", 4)
	b.sees("tbody tr", "plant/8", "cron "+inHalfAYear)

	b.submit("destination", mixture)
	b.sees("[role=alert]", rightForms)
	b.submit("destination", "plant/#")
	b.counts("tbody tr", 2)
	b.focus("input[type=search]", "")
	b.keys("8")
	b.until(`location.hash.includes('destination=plant') && location.hash.includes('search=8')`)
	b.back()
	b.counts("tbody tr", 2)
	b.tick("thead input")
	b.press("Cancel 2 selected")
	b.sees("dialog", "/topic/plant.7", "/topic/plant.8")
	client.Send("/topic/plant.9", "not named", inAnHour)
	b.confirm("Remove", "Cancelled 2 scheduled messages.")
	b.counts("tbody tr", 1)
	b.sees("tbody tr", "plant/9")

	b.submit("destination", "a")
	b.sees("tbody tr", "/queue/a")
	b.focus("tbody button", "Cancel")
	b.keys(kb.Enter)
	b.confirm("Remove", "Cancelled 1 scheduled message.")
	b.press("Show all")
	b.sees("tbody tr", "/queue/b", "once")
}
