package metrics

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestLabelsAreShortPrintableAndDistinct(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", maxLabelBytes)
	texts := []string{"", "\n", "%0A", "%250A", "\xff", "\xfe", "\uFFFD", "\x1b[2J", "\u009b", "\u202e", long, long + "a", long + "b", long[1:] + "é", long[1:] + "\n", long + long}
	for _, text := range texts {
		if cut := label(text); cut != text && !strings.Contains(cut, "%") {
			texts = append(texts, cut) // a user may choose another's label for a name
		}
	}
	owners := map[string]string{}
	for _, text := range texts {
		got := label(text)
		if other, taken := owners[got]; taken {
			t.Errorf("%q and %q are both %q", text, other, got)
		}
		owners[got] = text
		if len(got) > 200 || !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("%q is %q", text, got)
		}
	}
	if plain := `/queue/é "<b>" \ $a.>`; label(plain) != plain {
		t.Errorf("%q became %q", plain, label(plain))
	}
}
