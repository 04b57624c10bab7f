package field

import (
	"bytes"
	"testing"
)

func TestIsASCIIFromFindsEveryByteInEveryPlace(t *testing.T) {
	t.Parallel()
	for _, least := range []byte{1, '-'} {
		for at := range 19 {
			for value := range 256 {
				text := bytes.Repeat([]byte{least}, 19)
				text[at] = byte(value)
				want := value >= int(least) && value < 0x80
				if IsASCIIFrom(text, least) != want || IsASCIIFrom(string(text), least) != want {
					t.Fatalf("%q from %d: want %t", text, least, want)
				}
			}
		}
	}
}
