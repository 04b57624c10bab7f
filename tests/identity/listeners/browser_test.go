//go:build browser && clients

package listeners_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// tokenScript fetches a token before each connection, and returns what has happened by the second message.
const tokenScript = `new Promise((done) => {
	const events = [];
	const client = new StompJs.Client({
		brokerURL: %q,
		reconnectDelay: 10,
		beforeConnect: async () => {
			client.connectHeaders = { Authorization: 'Bearer ' + await (await fetch('/token')).text() };
		},
		onConnect: () => {
			client.subscribe('/topic/staff.ann', (message) => {
				events.push(message.body);
				if (events.length > 1) done(events.join(' '));
			});
			client.publish({ destination: '/topic/staff.ann', body: 'message' });
		},
		onStompError: (frame) => events.push(/expired/.test(frame.body) ? 'expired' : frame.body),
		onWebSocketClose: () => events.push('closed'),
	});
	client.activate();
})`

func TestBrowserReconnectsWithAFreshToken(t *testing.T) {
	p, site := newProvider(t), http.NewServeMux()
	site.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><script src="/stomp.js"></script>`)
	})
	site.HandleFunc("/stomp.js", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, "../../clients/node_modules/@stomp/stompjs/bundles/stomp.umd.js")
	})
	site.HandleFunc("/token", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, p.token(t, 4*time.Second))
	})
	server := httptest.NewServer(site)
	defer server.Close()
	g := gt.StartIn(t, t.TempDir(), listen("ws")+p.toml())

	ctx, cancel := context.WithTimeout(t.Context(), 2*gt.Timeout)
	defer cancel()
	allocator, kill := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	defer kill()
	tab, closeTab := chromedp.NewContext(allocator)
	defer closeTab()
	check(t, chromedp.Do(tab, chromedp.Navigate(server.URL)))
	events, err := chromedp.Run(tab, chromedp.Evaluate[string](fmt.Sprintf(tokenScript, "ws://"+g.AddrOf("ws")), chromedp.EvalAwaitPromise))
	check(t, err)
	equal(t, "what the page saw", events, "message expired closed message")
}
