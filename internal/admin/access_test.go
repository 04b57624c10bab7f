package admin_test

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/admin/metrics"
	"github.com/trestle-mq/trestle/protocols/transport"
)

func TestOpenAPIHasJustTheRoutes(t *testing.T) {
	t.Parallel()
	doc := must(openAPI())
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	got, want := map[string]string{}, admin.Rights()
	want["GET /healthz"], want["GET /readyz"], want["GET /metrics"] = "", "", "monitor"
	want["POST /api/v1/login"], want["POST /api/v1/logout"] = "", ""
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			got[method+" "+path], _ = operation.Extensions["x-needs"].(string)
		}
	}
	same(t, "routes and their rights", got, want)
}

const users = `
[[user]]
name = "boss"
password = "b"
admin = true
[[user]]
name = "eye"
password = "e"
monitor = true
[[user]]
name = "app"
password = "a"
publish = ["/queue/>", "/topic/>"]
subscribe = ["/queue/>", "/topic/>"]
`

func (o *operator) as(login string) *operator {
	return o.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
}

// eachRoute gives a POST a body that would empty /queue/q.
func eachRoute(visit func(path string, body any, right string)) {
	for route, right := range admin.Rights() {
		if method, path, _ := strings.Cut(route, " "); method == http.MethodPost {
			visit(path, object{"queue": "/queue/q"}, right)
		} else {
			visit(path, nil, right)
		}
	}
}

func TestRights(t *testing.T) {
	g, nobody := start(t, users)
	app, boss, eye := g.STOMP("login:app", "passcode:a"), nobody.as("boss:b"), nobody.as("eye:e")
	app.Send("/queue/q", "secret", "note:secret")
	app.Send("/topic/t", "secret", "note:secret", "retain:true")

	for _, stranger := range []*operator{nobody, nobody.as("app:a")} {
		eachRoute(func(path string, body any, _ string) { stranger.refused(path, body, 401, "error") })
		stranger.refused("/metrics", nil, 401, "error")
	}
	nobody.as("boss:wrong").refused("status", nil, 401, "boss")
	has(t, get[object](nobody, "/readyz"), object{"status": "active"})
	has(t, get[object](nobody, "/healthz"), object{"status": "alive"})

	eachRoute(func(path string, body any, right string) {
		if body != nil || right == "admin" {
			eye.refused(path, body, 403, "is a monitor")
			return
		} else if strings.HasSuffix(path, "trace") || strings.HasSuffix(path, "preview") {
			path += "?destination=/queue/q"
		}
		if code, text := eye.do(http.MethodGet, path, nil); code != http.StatusOK || strings.Contains(string(text), "secret") {
			t.Errorf("a monitor's GET %s answered %d with %s", path, code, text)
		}
	})
	if code, _ := eye.do(http.MethodGet, "/metrics", nil); code != http.StatusOK {
		t.Errorf("a monitor's scrape answered %d", code)
	}
	has(t, get[object](eye, "status"), object{"user": "eye", "admin": false})
	has(t, get[object](boss, "status"), object{"user": "boss", "admin": true})
	same(t, "the queue", boss.bodies("/queue/q"), []string{"secret"})
	boss.post("purge", object{"queue": "/queue/q"})
	g.AwaitLog(`"user":"boss"`, "POST /api/v1/purge", "asked for a change")
}

func TestAnotherSitesPageChangesNothing(t *testing.T) {
	g, o := start(t, "")
	g.STOMP().Send("/queue/q", "kept")
	eachRoute(func(path string, body any, _ string) {
		o.with("Origin", "https://other.example.com").refused(path, body, 403, "allowed_origins")
		o.with("Origin", "null").refused(path, body, 403, "allowed_origins")
		for _, kind := range []string{"", "text/plain", "text/plain; x=application/json", "application/x-www-form-urlencoded", "multipart/form-data; boundary=x"} {
			if body != nil {
				o.with("Origin", "http://localhost:3000").with("Content-Type", kind).refused(path, body, 415, "Content-Type")
			}
		}
	})
	preflight := o.with("Origin", "http://localhost:3000").with("Access-Control-Request-Method", "POST").request(t.Context(), http.MethodOptions, "purge", nil)
	response, err := web.Do(preflight)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	same(t, "the leave that a script asks for", response.Header.Get("Access-Control-Allow-Origin"), "")
	same(t, "the queue", o.bodies("/queue/q"), []string{"kept"})
}

func TestBadBodiesChangeNothing(t *testing.T) {
	g, o := start(t, "")
	g.STOMP().Send("/queue/q", "kept")
	for _, body := range []string{"", "[]", `{"queue":"q"`, `{"queue":"q","selecter":"a=1"}`, `{"queue":"q"}{"limit":0}`, `{"queue":"q"}}`, `{"queue":"q","ids":"x"}`} {
		o.refused("purge", body, 400, "one JSON object")
	}
	eachRoute(func(path string, body any, _ string) {
		if body != nil && !strings.HasSuffix(path, "forget") {
			o.refused(path, "null", 400, "error")
		}
	})
	o.refused("purge", object{"queue": "q", "selector": strings.Repeat(" ", 1<<20)}, 413, "bytes")
	same(t, "the queue", o.bodies("q"), []string{"kept"})
}

func TestStandbyTellsOnlyItsRole(t *testing.T) {
	t.Parallel()
	about, none := admin.About{Name: "dc1", Store: "sql"}, func() *admin.Active { return nil }
	server := httptest.NewServer((&admin.API{
		Reload: func() ([]string, error) { return []string{"name"}, nil },
		About:  about, Active: none, Metrics: metrics.New(about, none),
		Operator: func(*http.Request) (admin.Operator, error) { return admin.Operator{Admin: true}, nil },
		Origins:  func() transport.Origins { return transport.Origins{} },
	}).Handler())
	defer server.Close()
	o := &operator{t, server.Listener.Addr().String, http.Header{"Content-Type": {"application/json"}}}
	has(t, get[object](o, "status"), object{"name": "dc1", "role": "standby", "store": "sql", "queues": nil})
	o.refused("/readyz", nil, 503, "standby")
	has(t, o.post("reload", object{}), object{"needs_restart": []any{"name"}})
	eachRoute(func(path string, body any, _ string) {
		if !strings.HasSuffix(path, "status") && !strings.HasSuffix(path, "reload") {
			o.refused(path, body, 503, "standby")
		}
	})
	if _, text := o.do(http.MethodGet, "/metrics", nil); !strings.Contains(string(text), "\ntrestle_active 0\n") {
		t.Errorf("a standby's metrics are %s", text)
	}
}
