package monitoring_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

var (
	metricName = regexp.MustCompile(`trestle_\w*[a-z]\b`)
	labelName  = regexp.MustCompile(`(?:\$labels\.|\{\{|by \()(\w+)|(\w+)(?:=~?|!~)\\?"`)
	labelKey   = regexp.MustCompile(`[{,](\w+)="`)
)

// served returns the names of the metrics and labels of a gateway that has a queue with a quota, both kinds of link, a certificate and a disk,
// and those of a standby.
func served(t *testing.T) (metrics, labels map[string]bool) {
	toBroker := "\n[[bridge]]\nname = 'old'\npeers = ['mqtt://" + gatewaytest.Start(t, "").Addr("mqtt") + "']\n[[bridge.route]]\nmatch = 'a/#'"
	pair, file := certtest.NewAuthority().Issue("a"), filepath.Join(t.TempDir(), "pair.pem")
	if err := os.WriteFile(file, append(pair.Cert, pair.Key...), 0o600); err != nil {
		t.Fatal(err)
	}
	secured := "\n[tls]\ncert = '" + file + "'\nkey = '" + file + "'"
	toPeer := gatewaytest.NewCable(t).Plug(gatewaytest.StartNode(t, "b", "").BridgeAddr)
	g := gatewaytest.StartNode(t, "a", gatewaytest.Bridge("ab", "", toPeer)+toBroker+secured+"\n[[policy]]\nmatch = '/queue/q'\nmax_bytes = '1MiB'")
	g.Disk.SetFree(1 << 40)
	g.STOMP().Send("/queue/q", "")
	metrics, labels = map[string]bool{}, map[string]bool{"job": true, "instance": true, "group": true} // Prometheus adds these
	gatewaytest.Until(t, "the link is up", func() bool { return g.Metrics()[`trestle_gateways{state="reachable"}`] == 1 })
	all := slices.Collect(maps.Keys(g.Metrics()))
	noDatabase := "[storage]\nurl = 'postgres://trestle@" + gatewaytest.NewCable(t).Addr() + "/trestle'"
	_, page := gatewaytest.Join(t, noDatabase).Get("/metrics")
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "trestle_") {
			all = append(all, line)
		}
	}
	for _, series := range all {
		metrics[metricName.FindString(series)] = true
		for _, key := range labelKey.FindAllStringSubmatch(series, -1) {
			labels[key[1]] = true
		}
	}
	return metrics, labels
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil || strings.HasSuffix(file, ".json") && !json.Valid(text) {
		t.Fatalf("%s is unreadable or malformed: %v", file, err)
	}
	return string(text)
}

func TestEveryNameExists(t *testing.T) {
	t.Parallel()
	metrics, labels := served(t)
	const manual = "../../docs/operations.md"
	for _, file := range []string{"alerts.yml", "dashboard.json", manual} {
		text := read(t, file)
		names := metricName.FindAllString(text, -1)
		if len(names) < 10 {
			t.Errorf("%s names only %q", file, names)
		}
		for _, name := range names {
			if !metrics[name] && (file != manual || !metrics[name+"_bucket"]) {
				t.Errorf("%s names the metric %s, which a gateway does not have", file, name)
			}
		}
		for _, match := range labelName.FindAllStringSubmatch(text, -1) {
			if name := match[1] + match[2]; !labels[name] {
				t.Errorf("%s names the label %s, which no metric has", file, name)
			}
		}
	}
	documented, part := read(t, manual), regexp.MustCompile(`_(bucket|sum|count)$`)
	for name := range metrics {
		if !strings.HasPrefix(name, "trestle_go_") && !strings.HasPrefix(name, "trestle_process_") && !strings.Contains(documented, "`"+part.ReplaceAllString(name, "")+"`") {
			t.Errorf("%s lacks %s", manual, name)
		}
	}
}
