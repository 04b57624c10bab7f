package gatewaytest

import (
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Metrics returns the value of each series, by its name and labels as /metrics spells them.
func (g *Gateway) Metrics() map[string]float64 {
	g.t.Helper()
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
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
		if at := strings.LastIndexByte(line, ' '); !strings.HasPrefix(line, "#") {
			if values[line[:at]], err = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64); err != nil {
				g.t.Fatal(err)
			}
		}
	}
	return values
}
