package display_test

import (
	"io"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

func TestLogEscapesBidirectionalControlsAtAnyOffset(t *testing.T) {
	for text, want := range map[string]string{
		"\u061c": `\u061c`, "\u200e\u200f": `\u200e\u200f`, "\u202a\u202b\u202c\u202d\u202e": `\u202a\u202b\u202c\u202d\u202e`,
		"\u2066\u2067\u2068\u2069": `\u2066\u2067\u2068\u2069`, "\u009b\u2028": `\u009b\u2028`, "café 日本": "café 日本",
	} {
		for offset := range 17 {
			var out strings.Builder
			head := strings.Repeat("x", offset)
			line := head + text + "\n"
			n, err := display.EscapeLog(&out).Write([]byte(line))
			if n != len(line) || err != nil || out.String() != head+want+"\n" {
				t.Errorf("%+q was written as %+q, with the result %d, %v", line, out.String(), n, err)
			}
		}
	}
}

func TestOrdinaryLogLineIsNotCopied(t *testing.T) {
	log, line := display.EscapeLog(io.Discard), []byte(`{"level":"info","message":"ready"}`+"\n")
	allocations := testing.AllocsPerRun(100, func() { _, _ = log.Write(line) })
	if allocations > 0 {
		t.Errorf("a line takes %v allocations", allocations)
	}
}
