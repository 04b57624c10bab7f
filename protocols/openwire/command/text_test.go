package command

import (
	"strings"
	"testing"
)

const (
	highSurrogate = "\xed\xa0\x80"
	lowSurrogate  = "\xed\xb0\x80"
	// javaEmoji is 😀 as its two surrogates.
	javaEmoji = "\xed\xa0\xbd\xed\xb8\x80"
)

func TestModifiedUTF8(t *testing.T) {
	for text, modified := range map[string]string{
		"": "", "plain": "plain", "é€\ud7ff\ufffd": "é€\ud7ff\ufffd", "\x00": "\xc0\x80", "😀": javaEmoji,
		"\U0010ffff":  "\xed\xaf\xbf\xed\xbf\xbf",
		highSurrogate: highSurrogate, lowSurrogate + highSurrogate: lowSurrogate + highSurrogate,
		highSurrogate + "😀" + lowSurrogate: highSurrogate + javaEmoji + lowSurrogate,
	} {
		for n := range 18 { // ASCII is scanned eight bytes at a time
			pad := strings.Repeat("x", n)
			text, modified := pad+text+pad, pad+modified+pad
			equal(t, "encoded", string(appendModified(nil, []byte(text))), modified)
			equal(t, "decoded", string(fromModified([]byte(modified))), text)
			equal(t, "IsText", IsText([]byte(text)), true)
			content, _ := TextContent([]byte(text))
			equal(t, "TextContent", string(content), modified)
		}
	}
}

func TestBytesThatJavaWouldChangeAreNoText(t *testing.T) {
	for b, modified := range map[string]string{"a\xff": "a\ufffd", "\xc0\x80": "\ufffd\ufffd", "\xe2\x82": "\ufffd\ufffd", javaEmoji: javaEmoji} {
		equal(t, "IsText of "+b, IsText([]byte(b)), false)
		content, _ := TextContent([]byte(b))
		equal(t, "TextContent", string(content), modified)
	}
}

func TestFitsStringCountsJavasBytes(t *testing.T) {
	for character, size := range map[string]int{"a": 1, "\x00": 2, "😀": 6, "\xff": 3} {
		longest := strings.Repeat(character, maxStringBytes/size)
		equal(t, "the longest of "+character, FitsString([]byte(longest)), true)
		equal(t, "one more of "+character, FitsString([]byte(longest+character)), false)
	}
}

// FuzzText wants IsText to be true of just the bytes that come back from Java as they were.
func FuzzText(f *testing.F) {
	f.Add([]byte("12345678a\x00é😀" + highSurrogate))
	f.Add([]byte(javaEmoji))
	f.Fuzz(func(t *testing.T, b []byte) {
		modified := appendModified(nil, b)
		equal(t, "IsText", IsText(b), string(fromModified(modified)) == string(b))
		content, _ := TextContent(b)
		equal(t, "TextContent", string(content), string(modified))
	})
}
