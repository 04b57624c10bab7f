package admin_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

type page struct {
	Items []gatewaytest.Destination
	Next  string
}

// ask sends a request to the gateway's own address, whatever the Host header says.
func ask(t *testing.T, g *gatewaytest.Gateway, method, path, host, origin string) (code int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+g.Addr("http")+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Host, request.Close = host, true
	if origin != "" {
		request.Header.Set("Origin", origin)
	}
	response, err := (&http.Client{Timeout: gatewaytest.Timeout}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	kind := response.Header.Get("Content-Type")
	if response.StatusCode == http.StatusOK && kind != "application/json" {
		t.Errorf("%s is %s, want JSON", path, kind)
	}
	return response.StatusCode, string(text)
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	for _, tc := range []struct {
		method, path string
		code         int
		body         string
	}{
		{"GET", "/healthz", 200, `{"status":"alive"}`},
		{"GET", "/readyz", 200, `{"status":"active"}`},
		{"HEAD", "/readyz", 200, ""},
		{"GET", "/api/v1/destinations", 200, `{"items":[],"next":""}`},
		{"GET", "/api/v1/destinations?name=/queue/absent", 200, `{"items":[],"next":""}`},
		{"GET", "/api/v1/destinations?limit=0", 400, `{"error":"limit must be`},
		{"GET", "/api/v1/destinations?limit=10001", 400, `{"error":"limit must be`},
		{"GET", "/api/v1/destinations?limit=many", 400, `{"error":"limit must be`},
		{"POST", "/api/v1/destinations", 405, ""},
		{"GET", "/api/v1/absent", 404, ""},
	} {
		if code, body := ask(t, g, tc.method, tc.path, "", ""); code != tc.code || !strings.HasPrefix(body, tc.body) {
			t.Errorf("%s %s gave %d %s, want %d %s", tc.method, tc.path, code, body, tc.code, tc.body)
		}
	}
}

func TestFailedStoreIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	client := g.STOMP()
	g.Disk.Fail()
	client.Post("SEND", "lost", "destination:/queue/a")
	gatewaytest.Until(t, "/readyz to fail", func() bool { return g.Get("/readyz", nil) == http.StatusServiceUnavailable })
	if code := g.Get("/healthz", nil); code != http.StatusOK {
		t.Errorf("/healthz gave %d", code)
	}
}

func TestCounts(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	worker := g.STOMP().Subscribe("1", "/queue/jobs", "ack:client-individual")
	g.STOMP().Subscribe("1", "/topic/news")
	g.MQTT(gatewaytest.MQTT311, "").Subscribe("#", 0)
	sender := g.STOMP()
	for range 3 {
		sender.Send("/queue/jobs", "job")
		sender.Send("/topic/news", "item")
	}
	worker.Ack(worker.Message())

	for _, want := range []gatewaytest.Destination{
		{Name: "/queue/jobs", Depth: 2, Enqueued: 3, Dequeued: 1, Consumers: 1},
		{Name: "/topic/news", Enqueued: 3, Dequeued: 6, Consumers: 2},
	} {
		got := g.Destination(want.Name)
		if (got.Bytes > 0) != (want.Depth > 0) {
			t.Errorf("%s holds %d bytes in %d messages", want.Name, got.Bytes, want.Depth)
		}
		got.Bytes = 0
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	g.Crash()
	if got := g.Destination("/queue/jobs"); got.Depth != 2 || got.Consumers != 0 {
		t.Errorf("after a restart: got %+v, want 2 messages and no consumer", got)
	}
}

func TestPagingAndPicking(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	all := []string{"/queue/Consumer.A.VirtualTopic.>", "/queue/a", "/queue/a b&c", "/queue/a.b", "/queue/é", "/topic/.", "/topic/a", "/topic/a+b", "/topic/z"}
	client := g.STOMP()
	for _, destination := range slices.Backward(all) {
		client.Subscribe(destination, destination)
	}
	for limit := 1; limit <= len(all)+1; limit++ {
		var names []string
		for after, more := "", true; more && len(names) <= len(all); {
			var got page
			g.Get(fmt.Sprintf("/api/v1/destinations?limit=%d&after=%s", limit, url.QueryEscape(after)), &got)
			if len(got.Items) == 0 || len(got.Items) > limit {
				t.Fatalf("the page of %d after %q is %+v", limit, after, got)
			}
			for _, item := range got.Items {
				names = append(names, item.Name)
			}
			after, more = got.Next, got.Next != ""
		}
		if !slices.Equal(names, all) {
			t.Errorf("pages of %d list %q, want %q", limit, names, all)
		}
	}

	picks := map[string]string{"a.b": "/queue/a.b", "/queue/z": "", "/topic/b": "", "/topic/": "", "/queue/>": ""}
	for _, destination := range all {
		picks[destination] = destination
	}
	for asked, want := range picks {
		if got := g.Destination(asked).Name; got != want {
			t.Errorf("?name=%s picked %q, want %q", asked, got, want)
		}
	}
}

func TestOtherSitesAreKeptOut(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "allowed_origins = ['https://ops.example.com']")
	for _, tc := range []struct {
		host, origin string
		want         int
	}{
		{"localhost:8161", "", 200},
		{"", "http://localhost:3000", 200},
		{"", "https://ops.example.com", 200},
		{"ops.example.com", "", 200},
		{"", "https://other.example.com", 403},
		{"rebound.example.com", "", 403},
		{"rebound.example.com", "http://rebound.example.com", 403},
	} {
		code, body := ask(t, g, "GET", "/api/v1/destinations", tc.host, tc.origin)
		if code != tc.want || strings.Contains(body, "allowed_origins") != (tc.want == http.StatusForbidden) {
			t.Errorf("Host %q with Origin %q gave %d %s, want %d", tc.host, tc.origin, code, body, tc.want)
		}
		for _, probe := range []string{"/healthz", "/readyz"} {
			if code, _ := ask(t, g, "GET", probe, tc.host, tc.origin); code != http.StatusOK {
				t.Errorf("%s under Host %q gave %d, but a load balancer may use any name", probe, tc.host, code)
			}
		}
	}
	g.AwaitLog("https://other.example.com", "allowed_origins")
}
