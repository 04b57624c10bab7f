package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize is in bytes, and leaves room for a password file with hundreds of thousands of users.
const maxFileSize = 64 << 20

// A Text is the content of a source file.
type Text struct {
	// Content has no byte order mark, and its lines end in \n.
	Content string
	// Unicode means that the file's first bytes showed its encoding. Content is then
	// UTF-8 whatever the file declares. Otherwise Content has the file's own bytes.
	Unicode bool
}

// ReadFile reads a file that a configuration names. It refuses a device or a pipe, which might never end.
func ReadFile(path string) (Text, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Text{}, err
	}
	if !info.Mode().IsRegular() {
		return Text{}, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return Text{}, err
	}
	defer file.Close()
	return Read(file)
}

// Read reads text as people save it: with any kind of line ending, with a byte order mark, or in UTF-16.
func Read(input io.Reader) (Text, error) {
	saved, err := io.ReadAll(io.LimitReader(input, maxFileSize+1))
	if err != nil {
		return Text{}, err
	}
	if len(saved) > maxFileSize {
		return Text{}, errors.New("the file is larger than 64MiB; check that it is the right one")
	}
	content, _, err := transform.Bytes(unicode.BOMOverride(withoutMark(saved)), saved)
	if err != nil {
		return Text{}, err
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content))
	return Text{Content: lines, Unicode: !bytes.Equal(content, saved)}, nil
}

// withoutMark returns the decoder for a file that has no byte order mark. UTF-16 shows
// in the zero bytes of its first two characters, which are ASCII in any configuration.
func withoutMark(saved []byte) transform.Transformer {
	switch {
	case len(saved) < 4:
	case saved[0] != 0 && saved[1] == 0 && saved[2] != 0 && saved[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case saved[0] == 0 && saved[1] != 0 && saved[2] == 0 && saved[3] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return transform.Nop
}
