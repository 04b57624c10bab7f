package admin_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestProfilesNeedTheSettingAndAnAdmin(t *testing.T) {
	t.Parallel()
	on, off := gatewaytest.Start(t, "profiling = true\n"+users), gatewaytest.Start(t, users)
	for _, tc := range []struct {
		g           *gatewaytest.Gateway
		login, path string
		status      int
		text        string
	}{
		{on, "boss:b@", "goroutine?debug=1", http.StatusOK, "sweepLoop"},
		{on, "boss:b@", "cmdline", http.StatusNotFound, "Unknown profile"},
		{on, "eye:e@", "heap", http.StatusForbidden, "is a monitor"},
		{on, "", "heap", http.StatusUnauthorized, "error"},
		{off, "boss:b@", "heap", http.StatusNotFound, "profiling = true"},
	} {
		url := "http://" + tc.login + tc.g.Addr("http") + "/debug/pprof/" + tc.path
		response, err := web.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)))
		if err != nil {
			t.Fatal(err)
		}
		body := must(io.ReadAll(response.Body))
		response.Body.Close()
		if response.StatusCode != tc.status || !strings.Contains(string(body), tc.text) {
			t.Errorf("%s answered %d with %.200s", url, response.StatusCode, body)
		}
	}
}
