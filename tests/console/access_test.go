//go:build browser

package console_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestMonitorHasNoControls(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, `
[[user]]
name = "app"
password = "for-the-app"
publish = ["/queue/>", "/topic/>"]
subscribe = ["/topic/>"]
[[user]]
name = "viewer"
password = "for-the-viewer"
monitor = true`)
	login := []string{"login:app", "passcode:for-the-app"}
	g.STOMP(append(login, "client-id:away")...).Subscribe("1", "/topic/news", "activemq.subscriptionName:all").Disconnect()
	client := g.STOMP(append(login, "client-id:here")...)
	client.Send("/queue/jobs", "secret")
	client.Send("/topic/news", "secret", "retain:true")

	b := newTab(t).load("http://viewer:for-the-viewer@" + g.Addr("http") + "/")
	b.sees("aside footer", "viewer", "Monitor")
	for _, page := range [][2]string{
		{"queues", "jobs"}, {destination("/queue/jobs"), "Depth 1"}, {"topics", "news"}, {destination("/topic/news"), "Enqueued 1"},
		{"retained", "news"}, {"clients", "here"}, {"sessions", "Offline"}, {"watch?topic=/topic/news", "A monitor reads no messages"}, {"", "Backlog"},
	} {
		b.visit(page[0])
		b.sees("main", page[1])
		unfolds := 0
		if page[0] == "clients" || page[0] == "sessions" {
			unfolds = 1
		}
		b.counts("main button:not(th button)", unfolds) // a heading's button only sorts
		b.counts(`a[href^="#/watch"], [role=alert]`, 0)
	}
	if log := g.Log(); strings.Contains(log, "is a monitor") {
		t.Errorf("the console asked for what a monitor may not have:\n%s", log)
	}
}

// elsewhere tries each way in which a page can post to another site, and then to show the console in a frame.
const elsewhere = `<!doctype html><body><iframe name="answer"></iframe>
<form method="post" enctype="text/plain" target="answer"><input name='{"queue":"/queue/jobs","selector":"1' value='1"}'></form>
<script type="module">
const gateway = location.hash.slice(1), purge = gateway + '/api/v1/purge', body = '{"queue":"/queue/jobs"}';
const headers = { 'Content-Type': 'application/json' }, typed = new Blob([body], { type: 'application/json' });
await Promise.allSettled([
	{ body, headers }, { body, headers, mode: 'no-cors' }, { body: typed, mode: 'no-cors' }, { body: new Blob([body]), mode: 'no-cors' },
].map((init) => fetch(purge, { method: 'POST', credentials: 'include', ...init })));
const frame = document.querySelector('iframe'), form = document.forms[0];
await new Promise((done) => { frame.onload = done; form.action = purge; form.submit(); });
await new Promise((done) => { frame.onload = done; frame.src = gateway; });
document.body.append('tried everything');
</script>`

func TestAnotherSiteChangesNothing(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	g.STOMP().Send("/queue/jobs", "job")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, elsewhere) }))
	t.Cleanup(site.Close)

	// A page on loopback passes the check of its origin, so only the other guards stand in its way.
	b := newTab(t).load(strings.Replace(site.URL, "127.0.0.1", "localhost", 1) + "/#http://" + g.Addr("http"))
	b.sees("body", "tried everything")
	wantDepth(t, g, "/queue/jobs", 1)
	g.AwaitLog("refused a request", "Content-Type")
	gatewaytest.Until(t, "the browser to refuse the frame", b.refusedFrame.Load)
}
