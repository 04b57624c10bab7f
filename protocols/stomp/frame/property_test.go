package frame

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func joined(least, most int, pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), least, most), func(s []string) string { return strings.Join(s, "") })
}

var anyText = joined(0, 6, "a", "n", "c", "é", "\xff", " ", ":", `\`, "\n", "\r", "\x00")

// carries reports whether version v has an exact spelling for the header.
func carries(v Version, key, value string) bool {
	switch {
	case key == "" || strings.Contains(key+value, "\x00"):
		return false
	case v < V12 && (strings.HasSuffix(key, "\r") || strings.HasSuffix(value, "\r")):
		return false
	case v == V10:
		return !strings.Contains(key, ":") && !strings.Contains(key+value, "\n") &&
			key == strings.Trim(key, " ") && value == strings.Trim(value, " ")
	}
	return true
}

func drawFrame(t *rapid.T, v Version) (want parsed, wire []byte) {
	want = parsed{command: "MESSAGE", body: anyText.Draw(t, "body")}
	for range rapid.IntRange(0, 12).Draw(t, "headers") {
		key, value := anyText.Draw(t, "key"), anyText.Draw(t, "value")
		if carries(v, key, value) {
			want.headers = append(want.headers, key, value)
		}
	}
	want.hasLength = rapid.Bool().Draw(t, "length") || strings.Contains(want.body, "\x00")
	if want.hasLength {
		want.headers = append(want.headers, "content-length", strconv.Itoa(len(want.body)))
	}
	wire = []byte("MESSAGE\n")
	for pair := range slices.Chunk(want.headers, 2) {
		wire = AppendHeader(wire, v, pair[0], pair[1])
	}
	return want, append(wire, "\n"+want.body+"\x00"...)
}

func TestWrittenFramesAreReadBack(t *testing.T) {
	for _, v := range versions {
		t.Run(v.String(), rapid.MakeCheck(func(t *rapid.T) {
			var stream []byte
			var want []string
			for range rapid.IntRange(1, 3).Draw(t, "frames") {
				f, wire := drawFrame(t, v)
				if got := Split(slices.Concat(wire, wire)); got != len(wire) {
					t.Fatalf("Split found %d bytes in %q", got, wire)
				}
				want = append(want, f.String())
				stream = slices.Concat(stream, wire, []byte(joined(0, 2, "\n", "\r\n").Draw(t, "beats")))
			}
			want = append(want, `left: ""`)
			for piece := 1; piece <= len(stream); piece++ {
				if got := transcript(v, Limits{}, stream, piece); !slices.Equal(got, want) {
					t.Fatalf("%q in pieces of %d:\ngot  %s\nwant %s", stream, piece, got, want)
				}
			}
		}))
	}
}

func TestNoHeaderEscapesItsLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key, value := "k"+anyText.Draw(t, "key")+"!", anyText.Draw(t, "value")
		for _, v := range versions {
			wire := append(AppendHeader([]byte("MESSAGE\n"), v, key, value), "\nbody\x00"...)
			p := Parser{Version: v}
			f, _, err := p.Parse(wire)
			if err != nil || f == nil || len(f.Headers) != 1 || !bytes.HasSuffix(f.Headers[0].Key, []byte("!")) || string(f.Body) != "body" {
				t.Fatalf("%q in %s gave %v, %v", wire, v, f, err)
			}
		}
	})
}

func TestCuttingChangesNothing(t *testing.T) {
	scraps := joined(0, 20, "a:1\n", "\n", "b:\\c\r\n", "content-length:2\n", "\n\x00SEND\n", "x", ":", `\`, " ", "\r", "\x00")
	rapid.Check(t, func(t *rapid.T) {
		input := []byte("SEND\n" + scraps.Draw(t, "input"))
		v := rapid.SampledFrom(versions).Draw(t, "version")
		limits := Limits{rapid.IntRange(0, 9).Draw(t, "body"), rapid.IntRange(0, 5).Draw(t, "headers"), 0}
		for limits.MaxHeaderBytes = range 40 {
			whole := transcript(v, limits, input, len(input))
			for piece := 1; piece < len(input); piece += piece {
				if cut := transcript(v, limits, input, piece); !slices.Equal(cut, whole) {
					t.Fatalf("under %+v in pieces of %d: %s\nat once: %s", limits, piece, cut, whole)
				}
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("SEND\r\nreceipt:\\c\r\ncontent-length:1\r\n\r\n\x00\x00\n"), uint8(2), uint8(0))
	f.Add([]byte("\nCONNECT\nlogin: a\n\n\x00ACK\nid:\\t\n\nx\x00"), uint8(0), uint8(3))
	f.Add([]byte("\x10\x0c\x00\x04MQTT"), uint8(1), uint8(1))
	f.Fuzz(func(t *testing.T, input []byte, version, piece uint8) {
		v, limits := Version(version%3), Limits{MaxBody: 32, MaxHeaders: 4, MaxHeaderBytes: 64}
		whole := transcript(v, limits, input, len(input))
		if cut := transcript(v, limits, input, int(piece)+1); !slices.Equal(cut, whole) {
			t.Fatalf("in pieces: %s\nat once: %s", cut, whole)
		}
		n := Split(input)
		if n > len(input) || n == 0 && len(input) > 0 {
			t.Fatalf("Split found %d bytes in %d", n, len(input))
		}
	})
}
