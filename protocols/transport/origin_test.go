package transport

import (
	"net/http"
	"strings"
	"testing"
)

func TestOrigins(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		allowed, host, origin string
		loopback              bool
		hostOK, originOK      bool
	}{
		{"", "127.0.0.1:8161", "", true, true, true},
		{"", "[::1]:8161", "http://[::1]:3000", true, true, true},
		{"", "LOCALHOST", "http://app.localhost", true, true, true},
		{"", "localhost", "null", true, true, false},
		{"", "localhost", "http://localhost.example.com", true, true, false},
		{"", "127.0.0.1.example.com", "http://127.0.0.1.example.com", true, false, false},
		{"", "mq.example.com:61614", "https://mq.example.com", false, true, true},
		{"", "mq.example.com:61614", "https://www.example.com", false, true, false},
		{"*", "mq.example.com", "null", true, true, true},
		{"example.com", "example.com:8161", "HTTPS://Example.com", true, true, true},
		{"example.com", "localhost", "https://example.com:3000", true, true, false},
		{"example.com:3000", "localhost", "http://example.com:3000", true, true, true},
		{"https://example.com", "localhost", "http://example.com", true, true, false},
		{"https://*.example.com", "mq.example.com", "https://a.b.example.com", true, true, true},
		{"*.example.com", "example.com", "https://notexample.com", true, false, false},
	} {
		origins := Origins{Allowed: strings.Fields(tc.allowed), Loopback: tc.loopback}
		request := &http.Request{Host: tc.host, Header: http.Header{"Origin": {tc.origin}}}
		host, origin := origins.CheckHost(request), origins.CheckOrigin(request)
		if (host == nil) != tc.hostOK || (origin == nil) != tc.originOK {
			t.Errorf("%+v: CheckHost = %v, CheckOrigin = %v", tc, host, origin)
		}
	}
}

func TestHostWhereNoLoginIsNeeded(t *testing.T) {
	t.Parallel()
	origins := Origins{Allowed: []string{"https://mq.example.com"}, Anonymous: true}
	for host, want := range map[string]bool{
		"192.0.2.7:8161":                     true,
		"trestle:8161":                       true,
		"trestle.mq.svc":                     true,
		"MQ.example.com:8161":                true,
		"example.com":                        false,
		"example.":                           false,
		"192.0.2.7.example.com":              false,
		"localhost.example.com":              false,
		"a.svc.cluster.local.example.com:80": false,
	} {
		request := &http.Request{Host: host, Header: http.Header{"Origin": {"https://" + strings.TrimSuffix(host, ":8161")}}}
		hostErr, originErr := origins.CheckHost(request), origins.CheckOrigin(request)
		if (hostErr == nil) != want || (originErr == nil) != want {
			t.Errorf("%s: CheckHost = %v, CheckOrigin = %v", host, hostErr, originErr)
		}
	}
}
