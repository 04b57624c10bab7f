package display

import (
	"encoding/binary"
	"io"
)

// EscapeLog returns a writer that escapes, as JSON does, the characters beyond ASCII that are invisible or would reorder
// a line. Each write must consist of whole characters, as a log's lines do.
func EscapeLog(out io.Writer) io.Writer { return escapingWriter{out} }

type escapingWriter struct{ out io.Writer }

func (w escapingWriter) Write(line []byte) (int, error) {
	if isASCII(line) {
		return w.out.Write(line)
	}
	if _, err := io.WriteString(w.out, JSON(line)); err != nil {
		return 0, err
	}
	return len(line), nil
}

// isASCII looks at eight bytes at a time, because nearly every line passes it.
func isASCII(text []byte) bool {
	var bits uint64
	for ; len(text) >= 8; text = text[8:] {
		bits |= binary.LittleEndian.Uint64(text)
	}
	for _, b := range text {
		bits |= uint64(b)
	}
	return bits&0x8080808080808080 == 0
}
