//go:build browser

package console_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func (b *tab) reload() {
	b.t.Helper()
	b.until(`window.isStale = true`)
	b.do(chromedp.Reload())
	b.until(`!window.isStale`)
}

func (b *tab) back() {
	b.t.Helper()
	b.until(`await new Promise((done) => { addEventListener('hashchange', done, { once: true }); history.back() })`)
}

// textOf returns what the first element that matches shows now, or "" if there is none.
func (b *tab) textOf(selector string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, gatewaytest.Timeout)
	defer cancel()
	text, err := chromedp.Run(ctx, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ''`, selector)))
	if err != nil {
		b.t.Fatal(err)
	}
	return text
}

// holdRequests keeps each request whose address has some text from leaving, as a slow network would, until it is aborted.
func (b *tab) holdRequests(text string) (release func()) {
	b.t.Helper()
	b.until(`(window.realFetch = fetch, window.fetch = (url, init) => url.includes(%s)
		? new Promise((_, fail) => init.signal.addEventListener('abort', fail))
		: realFetch(url, init))`, text)
	return func() { b.until(`window.fetch = realFetch`) }
}

func TestBodySearchShowsProgressAndStops(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	client := g.STOMP()
	client.SendAll("/queue/orders", gatewaytest.Numbers(0, 4998))
	client.Send("/queue/orders", "order ORD-4711 for us", "region:us")
	client.Send("/queue/orders", "order ORD-4711 for eu", "region:eu")

	b := open(t, g, destination("/queue/orders"))
	b.counts("tbody tr", 25)
	release := b.holdRequests("after=")
	b.fill("body", "ord-4711")
	b.keys(kb.Enter)
	b.sees(".scan", "2,000 of 5,000 searched")
	b.press("Stop")
	b.sees(".scan", "Stopped with 2,000 of 5,000 searched")
	b.counts(".empty", 0)
	release()
	b.press("Next")
	b.sees(".scan", "5,000 of 5,000 searched")
	b.counts("tbody tr", 2)

	b.fill("selector", "region = 'eu'")
	b.keys(kb.Enter)
	b.counts("tbody tr", 1)
	b.reload()
	b.sees("tbody tr", "for eu")
	b.counts("tbody tr", 1)
	b.until(`document.querySelector('[name=body]').value === 'ord-4711'`)

	b.press("Purge matching")
	b.sees("dialog", "the 1 message of /queue/orders matching region = 'eu' and containing ord-4711")
	client.Send("/queue/orders", "order ORD-4711 again", "region:eu")
	b.confirm("Purge", "Purged 1 message.")
	b.sees("tbody tr", "again")
	wantDepth(t, g, "/queue/orders", 5000)
}

func TestAMistakenSelectorGetsAHint(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	g.STOMP().Send("/queue/orders", "order", "order-no:1", "id:x")
	b := open(t, g, destination("/queue/orders"))
	for typed, meant := range map[string]string{`order-no = 1`: `"order-no" = 1`, `id = "x"`: `id = 'x'`, `id == 'x'`: `id = 'x'`} {
		b.fill("selector", typed)
		b.keys(kb.Enter)
		b.sees(".caution, [role=alert]", "you may mean: "+meant)
		b.fill("selector", meant)
		b.keys(kb.Enter)
		b.sees("tbody tr", "order")
		b.counts(".caution, [role=alert]", 0)
	}
	for _, page := range []string{"watch?topic=/topic/t&selector=region%3Deu", "scheduled?selector=region%3Deu"} {
		b.visit(page)
		b.sees(".caution", "you may mean: region='eu'")
	}
}

func TestOrderSearchAndPageAreInTheAddress(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	client := g.STOMP()
	for i := range 60 {
		client.Post("SEND", "job", fmt.Sprintf("destination:/queue/eu.jobs.%02d", i))
	}
	client.Send("/queue/jobs", "old", "timestamp:1000")
	client.SendAll("/queue/us.deep", gatewaytest.Numbers(0, 30))
	const first = "tbody tr:first-child"

	b := open(t, g, "queues")
	b.press("Oldest")
	b.until(`document.querySelector('tbody a')?.textContent === 'jobs'`)
	b.press("Depth")
	b.sees(first, "us.deep")
	b.press("Next")
	b.counts("tbody tr", 12)
	b.reload()
	b.sees(first, "eu.jobs.49")
	b.sees(".pager", "Page 2")
	b.back()
	b.sees(first, "us.deep")
	b.sees("[aria-sort=descending]", "Depth")
	b.press("Rate in")
	b.sees("[aria-sort=descending]", "Rate in")
	// A rate soon falls back to 0, so the queue stays busy until the page shows it.
	gatewaytest.Until(t, "the busy queue to come first, with its rate", func() bool {
		client.SendAll("/queue/eu.jobs.33", gatewaytest.Numbers(0, 20))
		row := b.textOf(first)
		return strings.Contains(row, "eu.jobs.33") && strings.Contains(row, "/s")
	})

	b.visit("queues?search=jobs")
	b.until(`document.querySelector('tbody a')?.textContent === 'jobs'`)
	b.visit("queues?search=*.deep")
	b.counts("tbody tr", 1)
	b.press("us.deep")
	b.press("Next")
	b.counts("tbody tr", 5)
	b.reload()
	b.counts("tbody tr", 5)
	b.press("Previous")
	b.counts("tbody tr", 25)
}

func TestADurableSubscriptionIsFoundByItsName(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	g.STOMP("client-id:a").Subscribe("1", "/topic/news", "activemq.subscriptionName:daily")
	g.STOMP("client-id:b").Subscribe("1", "/topic/news", "activemq.subscriptionName:weekly")
	b := open(t, g, "sessions")
	b.focus("input[type=search]", "")
	b.keys("weekly")
	b.counts("tbody tr", 1)
	b.sees("tbody tr", "b · weekly")
	b.back()
	b.counts("tbody tr", 2)
}

func TestRetryAllWarnsAndLeavesOrdinaryMessages(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "delivery.max_redeliveries = 0")
	client := g.STOMP().Subscribe("1", "/queue/jobs", "ack:client-individual")
	client.Send("/queue/DLQ.jobs", "note")
	client.Send("/queue/DLQ.jobs", "doomed", "original-destination:/topic/void", "dlqDeliveryFailureCause:too late")
	client.Send("/queue/DLQ.jobs", "stray", "original-destination:/queue/gone")
	client.Send("/queue/jobs", "poison")
	client.Nack(client.Expect("poison"))
	gatewaytest.Until(t, "the dead letter", func() bool { return g.Destination("/queue/DLQ.jobs").Depth == 4 })

	b := open(t, g, destination("/queue/DLQ.jobs"))
	b.sees("tbody tr", "note", "not a dead letter")
	b.sees("tbody tr", "doomed", "/topic/void", "too late")
	b.sees("tbody tr", "poison", "/queue/jobs")
	b.press("Retry all")
	b.sees("dialog", "all 3 dead letters", "/topic/void has no subscriber", "There is no queue /queue/gone", "leaves 1 ordinary message")
	b.confirm("Retry", "Retried 3 messages. Destroyed 1 message that no subscriber took. Left 1 ordinary message.")
	client.Expect("poison")
	wantDepth(t, g, "/queue/DLQ.jobs", 1)
}
