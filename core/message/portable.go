package message

import (
	"bytes"
	"encoding/base64"
)

// marker begins a key or value that is written in base64, because a protocol has no spelling for it.
const marker = "~b64~"

var base64Text = base64.RawURLEncoding.Strict()

// Wrap returns text that any protocol can carry, and that Unwrap turns back into b.
// isIllegal reports whether a protocol cannot carry some bytes as they are. The result
// is b itself, unless b is illegal or Unwrap would mistake it for wrapped text.
func Wrap(b []byte, isIllegal func([]byte) bool) []byte {
	if needsWrapping(b, isIllegal) {
		return base64Text.AppendEncode([]byte(marker), b)
	}
	return b
}

func needsWrapping(b []byte, isIllegal func([]byte) bool) bool {
	return isIllegal(b) || len(Unwrap(b, isIllegal)) != len(b)
}

// Unwrap returns what Wrap was given. Text that Wrap would not have made is left as it is.
func Unwrap(text []byte, isIllegal func([]byte) bool) []byte {
	encoded, ok := bytes.CutPrefix(text, []byte(marker))
	if !ok {
		return text
	}
	b, err := base64Text.AppendDecode([]byte{}, encoded)
	if err != nil || base64Text.EncodedLen(len(b)) != len(encoded) { // the decoder skips line breaks
		return text
	}
	if !needsWrapping(b, isIllegal) {
		return text
	}
	return b
}
