package frame

import (
	"bytes"
	"fmt"
)

// These are the classes of bytes that some version cannot write as they are.
const (
	breaksFrame uint8 = 1 << iota // is the class of LF and NUL
	isColon
	isBackslash
	isCR
)

var byteClass = [256]uint8{'\n': breaksFrame, 0: breaksFrame, ':': isColon, '\\': isBackslash, '\r': isCR}

// AppendEscaped appends the header value s as version v spells it.
//
// A byte that would break the framing and has no escape in v is replaced by
// text, which the reader sees as a backslash and a character: \0 for NUL in
// every version, \n for LF in 1.0, and \r for a final CR in 1.0 and 1.1.
func AppendEscaped[T ~string | ~[]byte](dst []byte, v Version, s T) []byte {
	classes := breaksFrame | isCR
	if v > V10 {
		classes |= isColon | isBackslash
	}
	return appendText(dst, v, s, classes)
}

// AppendHeader appends the line "key:value\n", with both parts escaped as by
// AppendEscaped. In 1.0 a colon in the key is replaced by the text \c.
// STOMP has no spelling for a header with an empty key, so that is left out.
func AppendHeader[K, V ~string | ~[]byte](dst []byte, v Version, key K, value V) []byte {
	if len(key) == 0 {
		return dst
	}
	classes := breaksFrame | isCR | isColon
	if v > V10 {
		classes |= isBackslash
	}
	dst = append(appendText(dst, v, key, classes), ':')
	return append(AppendEscaped(dst, v, value), '\n')
}

// appendText copies s in runs, between the bytes that are in classes.
func appendText[T ~string | ~[]byte](dst []byte, v Version, s T, classes uint8) []byte {
	copied := 0
	for i := range len(s) {
		if byteClass[s[i]]&classes != 0 {
			dst = append(dst, s[copied:i]...)
			dst = append(dst, escapeFor(v, s[i], i == len(s)-1)...)
			copied = i + 1
		}
	}
	return append(dst, s[copied:]...)
}

// escapeFor returns the text that stands for c, which is a byte that has a class.
func escapeFor(v Version, c byte, final bool) string {
	switch {
	case c == '\n':
		return `\n`
	case c == ':':
		return `\c`
	case c == '\\':
		return `\\`
	case c == 0 && v == V10:
		return `\0`
	case c == 0:
		return `\\0`
	case v < V12 && !final:
		return "\r" // Only a final CR could be taken for half a CRLF.
	case v == V11:
		return `\\r`
	default:
		return `\r`
	}
}

// Unescape decodes a header's key or value as version v spells it. It never
// modifies s, and returns s itself if there is nothing to decode.
func Unescape(v Version, s []byte) ([]byte, error) {
	if v == V10 || bytes.IndexByte(s, '\\') < 0 {
		return s, nil
	}
	return appendUnescaped(make([]byte, 0, len(s)), s)
}

// appendUnescaped decodes 1.1 and 1.2 alike. STOMP 1.1 does not define \r, but clients
// that speak both versions send it in both.
func appendUnescaped(dst, s []byte) ([]byte, error) {
	rest := s
	for {
		i := bytes.IndexByte(rest, '\\')
		if i < 0 {
			return append(dst, rest...), nil
		}
		dst = append(dst, rest[:i]...)
		escape := rest[i:min(i+2, len(rest))]
		switch string(escape) {
		case `\n`:
			dst = append(dst, '\n')
		case `\r`:
			dst = append(dst, '\r')
		case `\c`:
			dst = append(dst, ':')
		case `\\`:
			dst = append(dst, '\\')
		default:
			return nil, fmt.Errorf("header text %s holds the undefined escape %#q; write a backslash as two", excerpt(s), escape)
		}
		rest = rest[i+2:]
	}
}

// unescapeHeaders decodes the headers of p.frame, which lie in lines. It leaves
// faulty text as it is and goes on, so that a later receipt id is still right.
func (p *Parser) unescapeHeaders(lines []byte) error {
	if p.Version == V10 || bytes.IndexByte(lines, '\\') < 0 {
		return nil
	}
	// These frames are written before a version is agreed, so they are not escaped.
	command := p.frame.Command
	if string(command) == "CONNECT" || string(command) == "STOMP" {
		return nil
	}
	p.scratch = p.scratch[:0]
	var first error
	for i := range p.frame.Headers {
		h := &p.frame.Headers[i]
		for _, text := range [...]*[]byte{&h.Key, &h.Value} {
			err := p.unescapeToScratch(text)
			if first == nil {
				first = err
			}
		}
	}
	return first
}

func (p *Parser) unescapeToScratch(text *[]byte) error {
	if bytes.IndexByte(*text, '\\') < 0 {
		return nil
	}
	grown, err := appendUnescaped(p.scratch, *text)
	if err != nil {
		return err
	}
	*text = grown[len(p.scratch):len(grown):len(grown)]
	p.scratch = grown
	return nil
}
