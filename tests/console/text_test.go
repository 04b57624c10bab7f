//go:build browser

package console_test

import (
	"net/url"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	markup = `<img src=x onerror=alert(1) "'&amp;%41`
	// closed follows it wherever ">" is allowed, which is not in a topic.
	closed = `><b>bold</b>`
	// awkward has a terminal's escape and a change of the direction of writing too.
	awkward = markup + "\x1b[31m\u202e!"
	shown   = markup + `\x1b[31m\u202e!`
)

// seesAsText also requires that none of the text has become an element, or has made a narrow page wider.
func (b *tab) seesAsText(selector string) {
	b.t.Helper()
	b.sees(selector, shown)
	b.counts("b, img[src=x]", 0)
	b.until(`!/[\x1b\u202e]/.test(document.body.textContent + document.title)`)
	b.until(`document.documentElement.scrollWidth <= innerWidth`)
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	queue, topic := "/queue/"+awkward+closed, "/topic/"+awkward
	client := g.STOMP("client-id:"+awkward+closed).Subscribe("1", topic, "activemq.subscriptionName:all", "ack:client")
	sender := g.STOMP()
	sender.Send(queue, awkward+closed, awkward+closed+":"+awkward+closed)
	sender.Send(topic, awkward+closed, "retain:true")
	client.Expect(awkward + closed)

	b := open(t, g, "queues")
	b.do(chromedp.EmulateViewport(360, 700))
	b.seesAsText("td a")
	b.press(markup)
	b.seesAsText("h1")
	b.seesAsText(".preview")
	b.press(markup)
	for _, place := range []string{"pre", ".facts dt", ".facts dd"} {
		b.seesAsText(place)
	}
	b.press("Delete queue")
	b.seesAsText("dialog")
	b.confirm("Delete", shown)
	wantDepth(t, g, queue, 0)

	b.visit("topics")
	b.press(markup)
	b.sees("h1", shown)
	b.press("Trace")
	b.sees(".gets", closed) // the gateway has quoted the rest
	b.visit("watch?retained=true&topic=" + url.QueryEscape(topic))
	b.seesAsText(".preview")

	b.visit("retained")
	b.press(markup)
	b.seesAsText("pre")
	b.press("Clear")
	b.confirm("Clear", shown)
	b.sees(".empty", "No retained values")

	b.visit("clients")
	b.press(markup)
	b.seesAsText(".subscriptions")
	b.press("Kick")
	b.seesAsText("dialog")
	b.confirm("Kick", shown)
	client.AwaitError()

	b.visit("sessions")
	b.sees("tbody tr", shown, "Offline")
	b.press(markup)
	b.seesAsText(".subscriptions")
	b.press("Delete")
	b.confirm("Delete", shown)
	b.sees(".empty", "No sessions")
	b.counts("main:focus", 1)
}
