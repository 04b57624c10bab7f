package frame

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	send := func(body string, hasLength bool, headers ...string) parsed {
		return parsed{"SEND", headers, body, hasLength}
	}
	v11and12 := []Version{V11, V12}
	for _, tc := range []struct {
		rule     string
		versions []Version
		wire     string
		want     parsed
	}{
		{"STOMP Frames: command, headers, body", versions, "SEND\na:1\nb:2\n\nhi\x00", send("hi", false, "a", "1", "b", "2")},
		{"STOMP Frames: headers and body are optional", versions, "SEND\n\n\x00", send("", false)},
		{"STOMP Frames: CRLF ends a line", versions, "SEND\r\na:1\r\nb:2\n\r\nhi\r\n\x00", send("hi\r\n", false, "a", "1", "b", "2")},
		{"STOMP Frames: an unknown command is for the caller", versions, "no_such-1\n\n\x00", parsed{command: "no_such-1"}},
		{"Heart-beating: line ends come between frames", versions, "\n\r\n\nSEND\n\n\x00", send("", false)},
		{"Augmented BNF: a value may be empty", versions, "SEND\na:\n\n\x00", send("", false, "a", "")},
		{"Repeated Header Entries: all are kept", versions, "SEND\na:1\na:2\n\n\x00", send("", false, "a", "1", "a", "2")},
		{"Value Encoding: the first colon splits", versions, "SEND\na:b:c\n\n\x00", send("", false, "a", "b:c")},
		{"Value Encoding: an inner CR is data", versions, "SEND\na:b\rc\n\n\x00", send("", false, "a", "b\rc")},
		{"Value Encoding: escapes", v11and12, "SEND\n" + `k\c:\n\r\c\\n` + "\n\n\x00", send("", false, "k:", "\n\r:\\n")},
		{"Value Encoding: 1.0 has no escapes", []Version{V10}, "SEND\n" + `a:c:\n\t` + "\n\n\x00", send("", false, "a", `c:\n\t`)},
		{"Value Encoding: not in the body", versions, "SEND\n\n\\t\\n\x00", send(`\t\n`, false)},
		{"Value Encoding: not in CONNECT", versions, "CONNECT\np:\\c\\t\n\n\x00", parsed{"CONNECT", []string{"p", `\c\t`}, "", false}},
		{"Value Encoding: not in STOMP", versions, "STOMP\np:\\c\\t\n\n\x00", parsed{"STOMP", []string{"p", `\c\t`}, "", false}},
		{"Value Encoding: never trimmed", v11and12, "SEND\n a : 1 \n\n\x00", send("", false, " a ", " 1 ")},
		{"1.0 Sending: blanks are trimmed", []Version{V10}, "SEND\n a :\t1 2 \nb: \n\n\x00", send("", false, "a", "1 2", "b", "")},
		{"1.0 Sending: a padded length", []Version{V10}, "SEND\ncontent-length: 1\n\n\x00\x00", send("\x00", true, "content-length", "1")},
		{"Header content-length: overrides NULs", versions, "SEND\ncontent-length:3\n\na\x00b\x00", send("a\x00b", true, "content-length", "3")},
		{"Header content-length: zero", versions, "SEND\ncontent-length:00\n\n\x00", send("", true, "content-length", "00")},
		{"Header content-length: the first counts", versions, "SEND\ncontent-length:1\ncontent-length:x\n\na\x00",
			send("a", true, "content-length", "1", "content-length", "x")},
	} {
		for _, v := range tc.versions {
			t.Run(tc.rule+"/"+v.String(), func(t *testing.T) {
				wire := tc.wire + "\nNEXT\nx:\\t\x00"
				buf, p := []byte(wire), Parser{Version: v}
				f, consumed, err := p.Parse(buf)
				if f == nil || err != nil || consumed != len(tc.wire) {
					t.Fatalf("Parse = %v, %d, %v; want a frame of %d bytes", f, consumed, err, len(tc.wire))
				}
				_, _ = append(f.Command, '!'), append(f.Body, '!')
				for _, h := range f.Headers {
					_, _ = append(h.Key, '!'), append(h.Value, '!')
				}
				if got := snapshot(f); got.String() != tc.want.String() {
					t.Errorf("got  %v\nwant %v", got, tc.want)
				}
				if string(buf) != wire {
					t.Errorf("the buffer became %q", buf)
				}
			})
		}
	}
}

func TestUnfinishedFrameConsumesOnlyHeartBeats(t *testing.T) {
	for wire, want := range map[string]int{
		"": 0, "\r": 0, "\n": 1, "\r\n\n\r": 3, "\nSE": 1, "SEND\r": 0, "\n\nSEND\na:1\n": 2,
		"SEND\n\nbody\n": 0, "SEND\ncontent-length:1\n\n\x00": 0,
	} {
		var p Parser
		f, consumed, err := p.Parse([]byte(wire))
		if f != nil || consumed != want || err != nil {
			t.Errorf("Parse(%q) = %v, %d, %v; want nil, %d, nil", wire, f, consumed, err, want)
		}
	}
}

func TestParseErrors(t *testing.T) {
	const head = "SEND\nreceipt:r\\c1\n"
	limits := Limits{MaxBody: 8, MaxHeaders: 3, MaxHeaderBytes: 80}
	for _, tc := range []struct {
		rule, wire, want string
		hasReceipt       bool
	}{
		{"an MQTT CONNECT", "\x10", `expected a STOMP command, got "\x10"`, false},
		{"a TLS hello", "\x16\x03\x01", `got "\x16\x03\x01"`, false},
		{"OpenWire", "\x00\x00\x01\x52\x01ActiveMQ", `\x01ActiveMQ"`, false},
		{"HTTP", "GET /", `got "GET /"`, false},
		{"an endless command", strings.Repeat("A", 999), `got "` + strings.Repeat("A", 40) + `"...;`, false},
		{"Heart-beating: CR alone is no line end", "\rSEND", "expected a STOMP command", false},
		{"Augmented BNF: a header has a colon", head + "oops\n", `"oops" has no colon`, true},
		{"Augmented BNF: a header has a name", head + ":v\n", `":v" has no name`, true},
		{"Augmented BNF: a fault in the first header", "SEND\noops\n", "no colon", false},
		{"Augmented BNF: NUL in a header", head + "a:b\x00c\n\n\x00", `NUL follows "a:b"`, true},
		{"Augmented BNF: the blank line is missing", head + "\x00", "blank line", true},
		{"Value Encoding: undefined escape", "SEND\na:\\t\nreceipt:r\\c1\n\n", "undefined escape `\\t`", true},
		{"Value Encoding: unfinished escape", head + "a\\:1\n\n", "undefined escape `\\`", true},
		{"Header content-length: empty", head + "content-length:\n\n", "not a number", true},
		{"Header content-length: negative", head + "content-length:-1\n\n", `"-1" is not a number`, true},
		{"Header content-length: signed", head + "content-length:+1\n\n", "not a number", true},
		{"Header content-length: padded", head + "content-length: 1\n\n", "not a number", true},
		{"Header content-length: NUL must follow", head + "content-length:1\n\nab", "no NUL follows the 1 bytes", true},
		{"Size Limits: a length, before its body", "SEND\ncontent-length:9\nreceipt:r\\c1\n\n", "limits.max_message_size", true},
		{"Size Limits: a length of 2^64+1", head + "content-length:18446744073709551617\n\n", "limits.max_message_size", true},
		{"Size Limits: an unfinished body", head + "\n123456789", "limits.max_message_size", true},
		{"Size Limits: unfinished headers", head + "a:\nb:\nc:\n", "limits.max_headers", true},
		{"Size Limits: an unfinished line", head + strings.Repeat("a", 80), "limits.max_header_size", true},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			p := Parser{Version: V12, Limits: limits}
			f, _, err := p.Parse([]byte(tc.wire))
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Fatalf("error = %v, want one with %s", err, tc.want)
			}
			if (f != nil) != tc.hasReceipt || f != nil && string(f.Get("receipt")) != "r:1" {
				t.Errorf("frame = %v, want one with the receipt id: %t", f, tc.hasReceipt)
			}
			whole := transcript(V12, limits, []byte(tc.wire), len(tc.wire))
			if cut := transcript(V12, limits, []byte(tc.wire), 1); !slices.Equal(cut, whole) {
				t.Errorf("byte by byte: %q\nat once: %q", cut, whole)
			}
		})
	}
}

func TestLimitsAreInclusive(t *testing.T) {
	for _, tc := range []struct {
		wire       string
		fits, over Limits
	}{
		{"SEND\n\nabc\x00", Limits{MaxBody: 3}, Limits{MaxBody: 2}},
		{"SEND\ncontent-length:3\n\nabc\x00", Limits{MaxBody: 3}, Limits{MaxBody: 2}},
		{"SEND\na:\nb:\n\n\x00", Limits{MaxHeaders: 2}, Limits{MaxHeaders: 1}},
		{"SEND\r\na:1\r\n\r\n\x00", Limits{MaxHeaderBytes: 11}, Limits{MaxHeaderBytes: 10}},
		{"SEND\n\n\x00", Limits{MaxHeaderBytes: 5}, Limits{MaxHeaderBytes: 4}},
		{"SEND\n" + strings.Repeat("a:\n", 1001) + "\n\x00", Limits{math.MaxInt, math.MaxInt, math.MaxInt}, Limits{}},
	} {
		for _, piece := range []int{1, len(tc.wire)} {
			for limits, want := range map[Limits]string{tc.fits: `left: ""`, tc.over: "raise limits."} {
				events := transcript(V12, limits, []byte(tc.wire), piece)
				if last := events[len(events)-1]; !strings.Contains(last, want) {
					t.Errorf("%.40q in pieces of %d under %+v ended with %s, want %s", tc.wire, piece, limits, last, want)
				}
			}
		}
	}
}

func TestLimitLoweredWithinAFrame(t *testing.T) {
	const wire = "SEND\na:1\nb:2\n\nbody\x00"
	for cut := range len(wire) {
		var p Parser
		_, _, _ = p.Parse([]byte(wire[:cut]))
		p.Limits.MaxHeaderBytes = 6
		if _, _, err := p.Parse([]byte(wire)); err == nil {
			t.Errorf("no error when lowered after %d bytes", cut)
		}
	}
}

func TestVersionAppliesFromTheNextFrame(t *testing.T) {
	buf := []byte("CONNECT\n\n\x00SEND\na:\\c\n\n\x00")
	var p Parser
	_, consumed, _ := p.Parse(buf)
	p.Version = V12
	f, _, err := p.Parse(buf[consumed:])
	if err != nil || string(f.Get("a")) != ":" {
		t.Errorf("Parse = %v, %v; want header a unescaped", f, err)
	}
}

func TestGet(t *testing.T) {
	f := Frame{Headers: []Header{{[]byte("a"), []byte("1")}, {[]byte("a"), []byte("2")}, {Key: []byte("empty")}}}
	if got := f.Get("a"); string(got) != "1" {
		t.Errorf("a repeated header gave %q, want the first", got)
	}
	if got := f.Get("empty"); got == nil || len(got) > 0 {
		t.Errorf("an empty header gave %#v", got)
	}
	if got := f.Get("A"); got != nil {
		t.Errorf("an absent header gave %#v", got)
	}
}

func TestVersionString(t *testing.T) {
	for v, want := range map[Version]string{V10: "1.0", V11: "1.1", V12: "1.2"} {
		if v.String() != want {
			t.Errorf("got %s, want %s", v, want)
		}
	}
}
