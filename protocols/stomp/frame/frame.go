// Package frame is the wire format of STOMP 1.0, 1.1 and 1.2: it finds frames
// in a stream of bytes and spells headers for each version. It opens no sockets,
// and leaves what commands and headers mean to its caller.
//
// Parsing works in place, in time linear in the input however that is cut up.
// No header that this package writes can be read as two, or end its frame.
package frame

import (
	"bytes"
	"strconv"
)

// A Version is a revision of STOMP. Later ones compare greater.
type Version uint8

// The zero value is what a peer speaks unless it negotiates another.
const (
	V10 Version = iota
	V11
	V12
)

// String spells v as the version header does, such as "1.2".
func (v Version) String() string {
	return "1." + strconv.Itoa(int(v))
}

// A Header is one header line, unescaped.
type Header struct {
	Key, Value []byte
}

// A Frame is a command with its headers and body.
type Frame struct {
	Command []byte
	// Headers are in wire order, with repeats kept.
	Headers []Header
	Body    []byte
	// HasLength reports whether a content-length header delimited Body.
	HasLength bool
}

// Get returns the value of the first header named key, which is the one that
// counts. The result is nil only if there is no such header.
func (f *Frame) Get(key string) []byte {
	for i := range f.Headers {
		if h := &f.Headers[i]; string(h.Key) == key {
			if h.Value == nil {
				return []byte{}
			}
			return h.Value
		}
	}
	return nil
}

// Split returns the length of the first unit in out: a heart-beat's lone LF, or
// a frame through its NUL. It returns len(out) if it finds no end.
//
// It is for bytes that the gateway wrote itself, so it expects LF line ends and
// validates nothing.
func Split(out []byte) int {
	if len(out) > 0 && out[0] == '\n' {
		return 1
	}
	rest, length, hasLength := out, 0, false
	for {
		n := bytes.IndexByte(rest, '\n')
		if n < 0 {
			return len(out)
		}
		line := rest[:n]
		rest = rest[n+1:]
		if n == 0 {
			break
		}
		text, isLength := bytes.CutPrefix(line, []byte(contentLength+":"))
		if isLength && !hasLength {
			length, _ = parseLength(text)
			hasLength = true
		}
	}
	if length >= len(rest) {
		return len(out)
	}
	nul := bytes.IndexByte(rest[length:], 0)
	if nul < 0 {
		return len(out)
	}
	return len(out) - len(rest) + length + nul + 1
}
