package gatewaytest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// A Status is the part of /api/v1/status that counts messages and says what is wrong.
type Status struct {
	Queues, Sessions, Retained int
	DeadLettered               int `json:"dead_lettered"`
	Backlog                    int `json:"backlog_messages"`
	Dropped, Refused           map[string]int
	Troubles                   []struct{ Kind, Subject string }
}

// Status returns what the API says of the whole gateway.
func (g *Gateway) Status() (s Status) {
	g.t.Helper()
	g.Get("/api/v1/status", &s)
	return s
}

// Operate posts a change, such as "move", to the API. It requires success, and returns how many messages were affected.
func (g *Gateway) Operate(route string, fields map[string]any) int {
	g.t.Helper()
	request, err := json.Marshal(fields)
	if err != nil {
		g.t.Fatal(err)
	}
	client := http.Client{Timeout: Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post("http://"+g.Addr("http")+"/api/v1/"+route, "application/json", bytes.NewReader(request))
	if err != nil {
		g.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	var outcome struct{ Count int }
	if err != nil || response.StatusCode != http.StatusOK || json.Unmarshal(body, &outcome) != nil {
		g.t.Fatalf("POST %s answered %d with %q: %v", route, response.StatusCode, body, err)
	}
	return outcome.Count
}

// Retry sends a queue's dead letters back to where they failed, and returns their number.
func (g *Gateway) Retry(queue string) int {
	g.t.Helper()
	return g.Operate("move", map[string]any{"queue": queue})
}

// A Destination is an item of /api/v1/destinations.
type Destination struct {
	Name                                                          string
	Depth, Bytes, Enqueued, Dequeued, Expired, Dropped, Consumers int
}

// Destination returns what the API says of one destination. Its Name is empty if that is not listed.
func (g *Gateway) Destination(name string) Destination {
	g.t.Helper()
	var page struct{ Items []Destination }
	g.Get("/api/v1/destinations?name="+url.QueryEscape(name), &page)
	if len(page.Items) == 0 {
		return Destination{}
	}
	return page.Items[0]
}

// Metrics returns the value of each series, by its name and labels as /metrics spells them.
func (g *Gateway) Metrics() map[string]float64 {
	g.t.Helper()
	client := http.Client{Timeout: Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + g.Addr("http") + "/metrics")
	if err != nil {
		g.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		g.t.Fatalf("GET /metrics answered %d with %.300q: %v", response.StatusCode, text, err)
	}
	values := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		at := strings.LastIndexByte(line, ' ')
		if !strings.HasPrefix(line, "#") {
			values[line[:at]], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
			if err != nil {
				g.t.Fatal(err)
			}
		}
	}
	return values
}
