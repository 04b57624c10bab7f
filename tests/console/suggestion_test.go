//go:build browser

package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// listening starts a gateway with a console and some other listeners, given as the items of a TOML array.
func listening(t *testing.T, listeners string) *gatewaytest.Gateway {
	t.Helper()
	t.Parallel()
	return gatewaytest.StartIn(t, t.TempDir(), fmt.Sprintf("listen = ['http://127.0.0.1:0', %s]", listeners))
}

func TestEmptyPagesSuggestARealListener(t *testing.T) {
	g := listening(t, "'stomp://127.0.0.1:0?mount=site/', 'ws://127.0.0.1:0', 'mqtt://127.0.0.1:0'")
	b, listener := newTab(t).load("http://"+g.AddrOf("http")), "mqtt://"+g.AddrOf("mqtt")
	for page, command := range map[string]string{
		"":        "trestle pub " + listener + " /queue/jobs hello",
		"queues":  "trestle pub " + listener + " /queue/jobs hello",
		"topics":  "trestle pub " + listener + " /topic/plant.7.temp 21.5",
		"clients": "trestle sub " + listener + " /queue/jobs",
	} {
		b.visit(page)
		b.sees(".empty code", command)
	}
}

// The tests listen only on loopback, so a proxy gives the status the listener of a public gateway.
func TestASuggestionHasThePagesHostAndSaysWhatItNeeds(t *testing.T) {
	g := listening(t, "'stomp://127.0.0.1:0'")
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: g.AddrOf("http")})
	routes := http.NewServeMux()
	routes.Handle("/", proxy)
	routes.HandleFunc("/api/v1/status", func(w http.ResponseWriter, r *http.Request) {
		answer, status := httptest.NewRecorder(), map[string]any{}
		proxy.ServeHTTP(answer, r)
		if err := json.Unmarshal(answer.Body.Bytes(), &status); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		status["listeners"] = []admin.Listener{{Scheme: "mqtt+tls", Port: 8883, TLS: true, NeedsLogin: true, NeedsCertificate: true}}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(status) // The browser may have left.
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	for _, host := range []string{"localhost", "127.0.0.1"} {
		b := newTab(t).load(strings.Replace(server.URL, "127.0.0.1", host, 1) + "/#/queues")
		b.sees(".empty", "trestle pub mqtt+tls://"+host+":8883 /queue/jobs hello", "TRESTLE_USER", "--cert", "--ca")
	}
}

func TestEmptyPagesSuggestNoCommandThatCannotConnect(t *testing.T) {
	g := listening(t, "'openwire://127.0.0.1:0', 'stomp://127.0.0.1:0?proxy_protocol=true'")
	b := newTab(t).load("http://" + g.AddrOf("http"))
	for page, title := range map[string]string{"": "Ready for a first message", "queues": "No queues", "topics": "No topics", "clients": "No client"} {
		b.visit(page)
		b.sees(".empty", title)
		b.counts(".empty code", 0)
	}
}
