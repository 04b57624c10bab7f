package display

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func visible(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) })
}

func TestText(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`Größe "7" 温度 \ �`:    `Größe "7" 温度 \ �`,
		"\x1b[2J\a\r\n\t\x7f": `\x1b[2J\a\r\n\t\x7f`,
		"\u009b\u202e\u2028":  `\u009b\u202e\u2028`,
		"\xff\x9b":            `\xff\x9b`,
	} {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestNothingHiddenPasses(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		if got := Text(text + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))); !visible(got) {
			t.Errorf("Text gave %q", got)
		}
		document, _ := json.Marshal(text)
		var back string
		if got := JSON(document); !visible(got) || json.Unmarshal([]byte(got), &back) != nil || back != text {
			t.Errorf("JSON gave %q", got)
		}
	})
}
