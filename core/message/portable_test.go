package message

import (
	"bytes"
	"encoding/base64"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func notText(b []byte) bool { return !utf8.Valid(b) }

// anyValue often looks like a wrapping, or a wrapping of one.
var anyValue = rapid.Custom(func(t *rapid.T) []byte {
	b := rapid.OneOf(anyBytes, rapid.SliceOf(rapid.SampledFrom([]byte("A_w=\n")))).Draw(t, "bytes")
	for _, encoded := range rapid.SliceOfN(rapid.Bool(), 0, 3).Draw(t, "layers") {
		if encoded {
			b = base64.RawURLEncoding.AppendEncode(nil, b)
		}
		b = append([]byte(marker), b...)
	}
	return b
})

func TestWrappingIsFitAndReversible(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		value := anyValue.Draw(t, "value")
		text := Wrap(value, notText)
		back := Unwrap(text, notText)
		if notText(text) || !bytes.Equal(back, value) {
			t.Fatalf("%q became %q and then %q", value, text, back)
		}
		if notText(value) {
			return
		}
		again := Wrap(Unwrap(value, notText), notText)
		if !bytes.Equal(again, value) {
			t.Fatalf("the text %q is passed on as %q", value, again)
		}
		if !bytes.HasPrefix(value, []byte(marker)) && !bytes.Equal(text, value) {
			t.Fatalf("the plain text %q became %q", value, text)
		}
	})
}
