package frame

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestReaderSkipsLongBodiesHoweverTheInputIsCut(t *testing.T) {
	long := strings.Repeat("x", 3*readSize)
	input := "\nMESSAGE\nid:1\n\nshort\x00\n" +
		"MESSAGE\nid:2\ncontent-length:12\n\n\x00MESSAGE\n\n\x00x\x00\n\n" +
		"MESSAGE\nid:3\n\n" + long + "\x00" +
		"MESSAGE\nid:4\ncontent-length:2\n\n\x00x\x00"
	want := []string{"1 short", "2 skipped", "3 skipped", "4 \x00x"}
	for name, cut := range map[string]func(io.Reader) io.Reader{"bytes": iotest.OneByteReader, "halves": iotest.HalfReader, "whole": iotest.DataErrReader} {
		r := NewReader(cut(strings.NewReader(input)), Limits{MaxBody: 10})
		var got []string
		f, err := r.Next()
		for ; f != nil; f, err = r.Next() {
			body := string(f.Body)
			if errors.Is(err, ErrBodySkipped) {
				body += "skipped"
			}
			got = append(got, string(f.Get("id"))+" "+body)
		}
		if !slices.Equal(got, want) || !errors.Is(err, io.EOF) {
			t.Errorf("%s: got %q and error %v, want %q and the end", name, got, err, want)
		}
		if cap(r.input) >= len(long) {
			t.Errorf("%s: the reader holds %d bytes, want less than the long body", name, cap(r.input))
		}
	}
}
