package command

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// Java's modified UTF-8 spells NUL as C0 80, and a character above U+FFFF as two surrogates of three bytes each.
// A Java string may also hold a surrogate that has no partner. That keeps its three bytes here, so that it comes back whole.

// surrogateAt returns the surrogate that b begins with, or 0.
func surrogateAt(b []byte) rune {
	if len(b) < 3 || b[0] != 0xED || b[1]&0xE0 != 0xA0 || b[2]&0xC0 != 0x80 {
		return 0
	}
	return 0xD000 | rune(b[1]&0x3F)<<6 | rune(b[2]&0x3F)
}

// pairAt returns the character whose two surrogates b begins with, or utf8.RuneError.
func pairAt(b []byte) rune {
	high := surrogateAt(b)
	if high == 0 {
		return utf8.RuneError
	}
	return utf16.DecodeRune(high, surrogateAt(b[3:]))
}

func appendSurrogate(dst []byte, r rune) []byte {
	return append(dst, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
}

// nextRune is utf8.DecodeRune, and also decodes a surrogate.
func nextRune(b []byte) (r rune, size int) {
	if r = surrogateAt(b); r != 0 {
		return r, 3
	}
	return utf8.DecodeRune(b)
}

// appendRune is utf8.AppendRune, and also encodes a surrogate.
func appendRune(dst []byte, r rune) []byte {
	if utf16.IsSurrogate(r) {
		return appendSurrogate(dst, r)
	}
	return utf8.AppendRune(dst, r)
}

// fromModified returns modified UTF-8 as UTF-8. That is nearly always b itself.
func fromModified(b []byte) []byte {
	if bytes.IndexByte(b, 0xC0) < 0 && bytes.IndexByte(b, 0xED) < 0 {
		return b
	}
	text := make([]byte, 0, len(b))
	for len(b) > 0 {
		pair := pairAt(b)
		switch {
		case pair != utf8.RuneError:
			text, b = utf8.AppendRune(text, pair), b[6:]
		case len(b) > 1 && b[0] == 0xC0 && b[1] == 0x80:
			text, b = append(text, 0), b[2:]
		default:
			text, b = append(text, b[0]), b[1:]
		}
	}
	return text
}

// FromJavaText returns text in Java's modified UTF-8 as UTF-8. Text that is UTF-8 already is returned as it is.
func FromJavaText(b []byte) []byte { return fromModified(b) }

// plainPrefix returns the length of the ASCII without NUL that b begins with, which both encodings spell alike.
func plainPrefix(b []byte) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(b); n += 8 {
		word := binary.LittleEndian.Uint64(b[n:])
		if (word|(word-ones))&highBits != 0 {
			break
		}
	}
	for n < len(b) && b[n]-1 < 0x7F {
		n++
	}
	return n
}

// appendModified appends UTF-8 as modified UTF-8. A byte that is no part of a character becomes U+FFFD, since Java would refuse the whole text.
func appendModified(dst, b []byte) []byte {
	for {
		plain := plainPrefix(b)
		dst, b = append(dst, b[:plain]...), b[plain:]
		if len(b) == 0 {
			return dst
		}
		r, size := nextRune(b)
		b = b[size:]
		switch {
		case r == 0:
			dst = append(dst, 0xC0, 0x80)
		case r > 0xFFFF:
			high, low := utf16.EncodeRune(r)
			dst = appendSurrogate(appendSurrogate(dst, high), low)
		default:
			dst = appendRune(dst, r)
		}
	}
}

// IsText reports whether a Java string can hold b without a change.
func IsText(b []byte) bool {
	for b = b[plainPrefix(b):]; len(b) > 0; {
		r, size := nextRune(b)
		if r == utf8.RuneError && size == 1 || pairAt(b) != utf8.RuneError { // two surrogates would come back as one character
			return false
		}
		b = b[size:]
	}
	return true
}

// maxStringBytes is the most that a string with a two-byte length holds.
const maxStringBytes = 1<<16 - 1

// FitsString reports whether text is short enough for a name, a key or another field whose length has two bytes.
func FitsString(text []byte) bool {
	return 3*len(text) <= maxStringBytes || len(text) <= maxStringBytes && len(appendModified(nil, text)) <= maxStringBytes
}
