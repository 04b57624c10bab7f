package gatewaytest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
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
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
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
