package frame

import (
	"bytes"
	"runtime"
	"strings"
	"testing"
	"weak"
)

var (
	plainFrame   = []byte("SEND\ndestination:/queue/orders.eu\ncontent-type:text/plain\npersistent:false\ncontent-length:128\n\n" + strings.Repeat("x", 128) + "\x00")
	escapedFrame = []byte("SEND\ndestination:/queue/orders.eu\nreply-to:http\\c//example\\c80\n\n" + strings.Repeat("x", 128) + "\x00")
)

// Each piece is overwritten, once the parser has seen it, with a byte that would
// cause an error or end the frame. So no call before the last searches it again.
func TestPiecesAreSearchedOnce(t *testing.T) {
	for _, tc := range []struct {
		name, start, piece, end string
		count                   int
		poison                  byte
	}{
		{"a 16 MiB body", "SEND\n\n", strings.Repeat("x", 64), "\x00", 1 << 18, 0},
		{"many headers, for NUL", "SEND\n", "a:1\n", "\n\x00", 1 << 14, 0},
		{"many headers, for LF", "SEND\n", "a:1\n", "\n\x00", 1 << 14, '\n'},
		{"one long header, for NUL", "SEND\na:", "x", "\n\n\x00", 1 << 16, 0},
		{"one long header, for LF", "SEND\na:", "x", "\n\n\x00", 1 << 16, '\n'},
		{"the head of an unfinished body", "SEND\ncontent-length:4096\n\n", "x", "\x00", 4096, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			wire := []byte(tc.start + strings.Repeat(tc.piece, tc.count) + tc.end)
			p := Parser{Version: V12, Limits: Limits{MaxHeaders: 1 << 20, MaxHeaderBytes: 1 << 20}}
			buf, poisoned := bytes.Clone(wire), 1 // the first byte tells a frame from a heart-beat
			for n := len(tc.start); n <= len(wire)-len(tc.end); n += len(tc.piece) {
				f, consumed, err := p.Parse(buf[:n])
				if f != nil || consumed > 0 || err != nil {
					t.Fatalf("after %d bytes the parser went back: consumed %d, error %v", n, consumed, err)
				}
				for ; poisoned < n; poisoned++ {
					buf[poisoned] = tc.poison
				}
			}
			_, consumed, err := p.Parse(wire)
			if consumed != len(wire) || err != nil {
				t.Fatalf("consumed %d of %d bytes, error %v", consumed, len(wire), err)
			}
		})
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	out, value := make([]byte, 0, 256), []byte("a:b\n")
	for _, v := range versions {
		p := Parser{Version: v}
		allocations := testing.AllocsPerRun(100, func() {
			for _, wire := range [...][]byte{plainFrame, escapedFrame} {
				for _, cut := range [...]int{0, 20, len(wire) - 9} {
					_, _, _ = p.Parse(wire[:cut])
					p.Release()
					f, n, err := p.Parse(wire)
					if err != nil || n != Split(wire) || f.Get("destination") == nil {
						t.Fatalf("Parse = %v, %d, %v", f, n, err)
					}
				}
			}
			out = AppendHeader(out[:0], v, "key", value)
		})
		if allocations > 0 {
			t.Errorf("%v allocations in %s", allocations, v)
		}
	}
}

func TestReleaseLetsGoOfTheBuffer(t *testing.T) {
	var p Parser
	buf := append(bytes.Clone(plainFrame), "ACK\nid:1\n\n\x00"...) // the short frame leaves stale headers behind it
	_, consumed, _ := p.Parse(buf)
	_, _, _ = p.Parse(buf[consumed:])
	reference := weak.Make(&buf[0])
	p.Release()
	runtime.GC()
	if reference.Value() != nil {
		t.Error("the buffer is still reachable")
	}
	runtime.KeepAlive(&p)
}

func TestReleaseDropsLargeScratch(t *testing.T) {
	p := Parser{Version: V12}
	f, _, err := p.Parse([]byte("SEND\n" + strings.Repeat("a:0123456789\\c\n", 900) + "\n\x00"))
	if f == nil || err != nil {
		t.Fatalf("Parse = %v, %v", f, err)
	}
	p.Release()
	if cap(p.scratch) > maxKeptScratchBytes || cap(p.frame.Headers) > maxKeptHeaders {
		t.Errorf("kept %d bytes and %d headers", cap(p.scratch), cap(p.frame.Headers))
	}
}

func BenchmarkParse(b *testing.B) {
	for name, wire := range map[string][]byte{"plain": plainFrame, "escaped": escapedFrame} {
		b.Run(name, func(b *testing.B) {
			p := Parser{Version: V12}
			b.SetBytes(int64(len(wire)))
			for b.Loop() {
				if _, _, err := p.Parse(wire); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkAppendHeader(b *testing.B) {
	var out []byte
	for b.Loop() {
		out = AppendHeader(out[:0], V12, "destination", "/queue/orders.eu")
	}
}

func BenchmarkSplit(b *testing.B) {
	for b.Loop() {
		Split(plainFrame)
	}
}
