package config

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{
		`0`: 0, `1_024`: 1024, `"1024"`: 1024, `"7 bytes"`: 7, `"512k"`: 512 << 10, `"1KB"`: 1 << 10,
		`"16MiB"`: 16 << 20, `"16 mb"`: 16 << 20, `"16Mi"`: 16 << 20, `"16\u00a0M"`: 16 << 20,
		`"1.5GB"`: 3 << 29, `".5g"`: 1 << 29, `"2TiB"`: 2 << 40, `"1.1k"`: 1126, `"010k"`: 10 << 10,
	} {
		t.Run(text, func(t *testing.T) {
			wantEqual(t, mustParse(t, "limits.disk_reserve = "+text).Limits.DiskReserve, want)
		})
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		`0`: 0, `"0"`: 0, `"0s"`: 0, `"250ms"`: 250 * time.Millisecond, `"10 s"`: 10 * time.Second,
		`"1h30m"`: 90 * time.Minute, `"1H 30M"`: 90 * time.Minute, `"1.5 hours"`: 90 * time.Minute,
		`"2 days"`: 48 * time.Hour, `"30d"`: 720 * time.Hour, `"1w"`: 168 * time.Hour, `"500µs"`: 500 * time.Microsecond,
	} {
		t.Run(text, func(t *testing.T) {
			c := mustParse(t, "[delivery]\nmax_redelivery_delay = '1000h'\nredelivery_delay = "+text)
			wantEqual(t, c.Delivery.RedeliveryDelay, want)
		})
	}
}

func TestKeepaliveTakesSecondsOrADuration(t *testing.T) {
	for text, want := range map[string]int{`90`: 90, `"90"`: 90, `"5m"`: 300, `"0s"`: 0, `"2000ms"`: 2} {
		t.Run(text, func(t *testing.T) {
			wantEqual(t, mustParse(t, "limits.max_keepalive = "+text).Limits.MaxKeepalive, want)
		})
	}
}

func TestBadValues(t *testing.T) {
	var rejections []rejection
	for _, tc := range []struct {
		key, want string
		values    []string
	}{
		{"limits.disk_reserve", "is not a size", []string{`""`, `"16XB"`, `"1,5GB"`, `1.5`, `"MiB"`, `"1g1m"`, `true`, `"10%"`}},
		{"limits.disk_reserve", "is out of range", []string{`"-1k"`, `"99999999999999999999"`, `"99999999999t"`}},
		{"limits.connect_timeout", `has no unit; write "30s" for seconds`, []string{`30`, `"30"`}},
		{"limits.connect_timeout", "write a duration from 1ms", []string{`0`, `"0s"`, `-5`, `"-5s"`, `"999999999999d"`}},
		{"limits.connect_timeout", "is not a duration", []string{`""`, `"soon"`, `"1h30"`, `"1 month"`, `00:00:30`}},
		{"limits.session_expiry", "minutes or months", []string{`"1M"`}},
		{"limits.max_keepalive", "whole number of seconds", []string{`"1500ms"`, `"19h"`, `1.5`, `-1`}},
		{"limits.max_headers", "is not a whole number", []string{`1.000`, `"many"`, `true`}},
		{"allow_anonymous", "neither true nor false", []string{`"maybe"`, `2`, `[]`}},
		{"log.level", "debug, info, warn or error", []string{`"trace"`, `3`, `""`}},
		{"log.format", "outside ASCII", []string{`"ｊｓｏｎ"`}},
		{"name", "not a valid gateway name", []string{`""`, `"a b"`, `"a/b"`, `"é"`}},
		{"storage.dir", "is empty", []string{`""`, `" "`}},
		{"storage.dir", "only a shell expands", []string{`"~/data"`, `"${HOME}/data"`, `"$HOME"`, `'%APPDATA%\t'`}},
	} {
		for _, text := range tc.values {
			line := tc.key + " = " + text
			rejections = append(rejections, rejection{line, line, "1: " + tc.key + "…" + tc.want})
		}
	}
	wantRejections(t, rejections)
}

func TestRanges(t *testing.T) {
	for _, tc := range []struct{ line, under, least, most, over string }{
		{"name = '%s'", "", "a", strings.Repeat("a", 64), strings.Repeat("a", 65)},
		{"delivery.max_redeliveries = %s", "-1", "0", "65000", "65001"},
		{"policy = [{match = 'a', max_redeliveries = %s}]", "-1", "0", "65000", "65001"},
		{"policy = [{match = 'a', max_bytes = '%s'}]", "0", "1", "1024t", "1025t"},
		{"limits.max_message_size = %s", "0", "1", "267386880", "267386881"},
		{"limits.max_header_size = %s", "0", "1", "1048576", "1048577"},
		{"storage.lease = '%s'", "499ms", "500ms", "1h", "61m"},
		{"bridge = [{name = 'a', peers = 'bridge://b', network_ttl = %s}]", "0", "1", "64", "65"},
		{"bridge = [{name = 'a', peers = 'bridge://b', timeout = '%s'}]", "99ms", "100ms", "36500d", "36501d"},
		{"limits.max_headers = %s", "0", "1", "2147483647", "2147483648"},
		{"limits.max_keepalive = %s", "-1", "0", "65535", "65536"},
		{"limits.receive_maximum = %s", "0", "1", "65535", "65536"},
		{"limits.max_inflight = %s", "0", "1", "16000", "16001"},
		{"limits.max_topic_aliases = %s", "-1", "0", "65535", "65536"},
		{"limits.session_expiry = '%s'", "999ms", "1s", "36500d", "36501d"},
	} {
		t.Run(tc.line, func(t *testing.T) {
			mustParse(t, fmt.Sprintf(tc.line, tc.least))
			mustParse(t, fmt.Sprintf(tc.line, tc.most))
			wantRejections(t, []rejection{
				{"under", fmt.Sprintf(tc.line, tc.under), "1: "},
				{"over", fmt.Sprintf(tc.line, tc.over), "1: "},
			})
		})
	}
}

func TestFirstDelayFitsUnderTheLongest(t *testing.T) {
	mustParse(t, "delivery.redelivery_delay = '5s'")
	wantRejections(t, []rejection{
		{"first raised", "[delivery]\nredelivery_delay = '10s'", "2: …(10s) is longer than…(5s)"},
		{"longest lowered", "[delivery]\nmax_redelivery_delay = 0", "2: …(100ms) is longer than…(0)"},
		{"one mistake, one error", "[delivery]\nmax_redelivery_delay = 9", "2: …has no unit"},
	})
}

func TestWindowsPathNeedsWindows(t *testing.T) {
	const text = `storage.dir = 'C:\trestle\data'`
	if runtime.GOOS == "windows" {
		wantEqual(t, mustParse(t, text).Storage.Dir, `C:\trestle\data`)
		return
	}
	wantRejections(t, []rejection{{"elsewhere", text, `1: storage.dir 'C:\trestle\data' is a Windows path`}})
}
