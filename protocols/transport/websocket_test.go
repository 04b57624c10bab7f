package transport

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

// The first bytes of frames, as in RFC 6455.
const (
	wholeBinary, firstFragment, lastFragment = 0x82, 0x02, 0x80
	wholeText, firstText, nextFragment       = 0x81, 0x01, 0x00
	ping, pong                               = 0x89, 0x8A
)

// clientFrame spells a masked frame.
func clientFrame(first byte, payload string) string {
	frame := []byte{first, 0x80 | byte(len(payload))}
	if len(payload) >= 126 {
		frame = binary.BigEndian.AppendUint16([]byte{first, 0x80 | 126}, uint16(len(payload)))
	}
	frame = append(frame, "    "...) // this mask turns * into LF
	for _, b := range []byte(payload) {
		frame = append(frame, b^' ')
	}
	return string(frame)
}

// overWebSocket sends early in the same write as the handshake.
func overWebSocket(t *testing.T, early string) (c *Conn, peer net.Conn, in *bufio.Reader) {
	t.Helper()
	upgraded := make(chan *Conn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, _, _ := Upgrade(w, r, nil)
		upgraded <- c
	}))
	defer server.Close()
	peer = dial(t, server.Listener.Addr().String())
	write(t, peer, "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"+early)
	in = bufio.NewReader(peer)
	response, err := http.ReadResponse(in, nil)
	must(t, err)
	response.Body.Close()
	c = await(t, upgraded)
	if c == nil {
		t.Fatalf("the handshake got %s", response.Status)
	}
	c.SetFraming(Framing{Split: func(out []byte) int { return bytes.IndexByte(out, '\n') + 1 }})
	return c, peer, in
}

func collect(into chan<- string) lines {
	return lines{handle: func(line string) error {
		into <- line
		return nil
	}}
}

func TestMessagesThatArriveTogetherAreOneBatch(t *testing.T) {
	t.Parallel()
	c, _, _ := overWebSocket(t, strings.Repeat(clientFrame(wholeBinary, "a\n"), 19)+clientFrame(wholeBinary, strings.Repeat("b", 200)+"\n"))
	batches, count := make(chan int, 100), 0
	serve(t, c, lines{
		handle: func(string) error {
			count++
			return nil
		},
		endBatch: func() {
			if count > 0 {
				batches <- count
			}
		},
	})
	if got := await(t, batches); got != 20 {
		t.Errorf("the first batch has %d messages, want all 20", got)
	}
}

func TestWhatHasArrivedDoesNotWaitForTheRest(t *testing.T) {
	t.Parallel()
	c, peer, _ := overWebSocket(t, "")
	got, long := make(chan string, 10), clientFrame(wholeBinary, strings.Repeat("e", 300)+"\n")
	serve(t, c, collect(got))
	for _, step := range []struct{ wire, want string }{
		{clientFrame(wholeBinary, "a\n") + clientFrame(ping, ""), "a"},
		{clientFrame(firstFragment, "b\nc"), "b"},
		{clientFrame(ping, "") + clientFrame(lastFragment, "\n"), "c"},
		{clientFrame(wholeBinary, "d\n") + long[:100], "d"},
		{long[100:], strings.Repeat("e", 300)},
	} {
		write(t, peer, step.wire)
		if await(t, got) != step.want {
			t.Fatalf("%q did not give %q", step.wire, step.want)
		}
	}
}

func TestMessageCutShortIsNeverHandledMasked(t *testing.T) {
	t.Parallel()
	cut := clientFrame(wholeBinary, "half* and the rest\n")
	c, peer, _ := overWebSocket(t, clientFrame(wholeBinary, "whole\n")+cut[:len(cut)-3])
	peer.Close()
	var got []string
	err := await(t, serve(t, c, lines{handle: func(line string) error {
		got = append(got, line)
		return nil
	}}))
	if !IsOrderly(err) || !slices.Equal(got, []string{"whole"}) {
		t.Errorf("handled %q and ended with %v, want only the whole message", got, err)
	}
}

func TestPingBehindBlockedOutputHoldsUpNoInput(t *testing.T) {
	t.Parallel()
	c, peer, in := overWebSocket(t, "")
	got := make(chan string, 1)
	serve(t, c, collect(got))
	const size, header = 24 << 20, 10
	offer(c, strings.Repeat("x", size-1)+"\n")
	_, err := in.Peek(1)
	must(t, err)

	write(t, peer, clientFrame(ping, "hi")+clientFrame(wholeBinary, "after\n"))
	await(t, got)
	_, err = io.CopyN(io.Discard, in, header+size)
	must(t, err)
	answer, err := in.Peek(4)
	if string(answer) != string([]byte{pong, 2, 'h', 'i'}) {
		t.Errorf("got %q and error %v behind the message, want the pong", answer, err)
	}
}

func TestCloseWhileReadingAhead(t *testing.T) {
	t.Parallel()
	c, peer, in := overWebSocket(t, clientFrame(wholeBinary, "waits\n"))
	tries, failure := 0, errors.New("the wait is over")
	ended := serve(t, c, lines{handle: func(string) error {
		tries++
		if tries < 3 {
			time.AfterFunc(time.Millisecond, c.Wake)
			return ErrRetry
		}
		return failure
	}})
	const normalClosure = "\x03\xe8"
	got, err := in.Peek(4)
	if string(got) != "\x88\x02"+normalClosure {
		t.Errorf("got %q and error %v, want a close frame", got, err)
	}
	write(t, peer, clientFrame(wholeBinary, "late\n")+clientFrame(0x88, normalClosure))
	if err := await(t, ended); !errors.Is(err, failure) {
		t.Errorf("ended with %v", err)
	}
}

// decodeInPieces returns the payloads up to the first error.
func decodeInPieces(wire string, size int) (string, error) {
	var w webSocket
	var got []byte
	for piece := range slices.Chunk([]byte(wire), size) {
		n, err := w.decode(piece)
		got = append(got, piece[:n]...)
		if err != nil {
			return string(got), err
		}
	}
	return string(got), nil
}

func TestFramesAreDecodedWhereverTheyAreCut(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("0123456789", 30)
	wire := clientFrame(firstFragment, "ab") + clientFrame(pong, "ignored") + clientFrame(lastFragment, long) +
		clientFrame(wholeBinary, "") + "\x82\xff\x00\x00\x00\x00\x00\x00\x00\x02\x01\x02\x03\x04" + string([]byte{'y' ^ 1, 'z' ^ 2})
	for size := 1; size <= len(wire); size++ {
		got, err := decodeInPieces(wire, size)
		must(t, err)
		if got != "ab"+long+"yz" {
			t.Fatalf("pieces of %d bytes gave %q", size, got)
		}
	}
}

func TestTextIsCheckedWhereverItIsCut(t *testing.T) {
	t.Parallel()
	for text, isValid := range map[string]bool{
		"": true, "plain\x00": true, "é€😀\uFFFD\U0010FFFF.": true,
		"a\xffb": false, "é\x80": false, "\xc0\x80": false, "\xed\xa0\x80": false, "\xf4\x90\x80\x80": false, "\xe2\x82a": false, "a\xf0\x9f\x98": false,
	} {
		for cut := range len(text) + 1 {
			fragments := clientFrame(firstText, text[:cut]) + clientFrame(pong, "\xff")
			for _, message := range []string{
				clientFrame(wholeText, text),
				fragments + clientFrame(lastFragment, text[cut:]),
				fragments + clientFrame(nextFragment, text[cut:]) + clientFrame(lastFragment, ""),
			} {
				wire := message + clientFrame(firstFragment, "\xfe") + clientFrame(lastFragment, "\xff")
				for size := 1; size <= len(wire); size++ {
					got, err := decodeInPieces(wire, size)
					if isValid && (err != nil || got != text+"\xfe\xff") || !isValid && (!errors.Is(err, errWebSocket) || !strings.HasPrefix(text, got)) {
						t.Fatalf("%q, cut at %d and read in pieces of %d bytes, gave %q and the error %v", text, cut, size, got, err)
					}
				}
			}
		}
	}
}

func TestTextThatIsNotUTF8EndsTheConnectionBehindWhatCameBefore(t *testing.T) {
	t.Parallel()
	c, peer, in := overWebSocket(t, clientFrame(wholeText, "héllo\nbad \xff\nafter\n"))
	c.webSocket.framing.Text = true
	var got []string
	ended := serve(t, c, lines{handle: func(line string) error {
		got = append(got, line)
		return nil
	}})
	answer, _ := io.ReadAll(in)
	peer.Close()
	err := await(t, ended)
	const closeWith1007 = "\x88\x02\x03\xef"
	if string(answer) != closeWith1007 || !errors.Is(err, errWebSocket) || !slices.Equal(got, []string{"héllo"}) {
		t.Errorf("handled %q, answered %q and ended with %v", got, answer, err)
	}
}

func TestTheCloseFrameSaysWhy(t *testing.T) {
	t.Parallel()
	const closeFrame = 0x88
	for name, test := range map[string]struct {
		wire   string
		status uint16
	}{
		"the peer's own status":      {clientFrame(closeFrame, "\x03\xe9going away"), 1001},
		"no status":                  {clientFrame(closeFrame, ""), 1000},
		"half a status":              {clientFrame(closeFrame, "\x03"), 1002},
		"no mask":                    {"\x82\x01x", 1002},
		"a reserved bit":             {clientFrame(wholeBinary|0x40, "x"), 1002},
		"a stray continuation":       {clientFrame(lastFragment, "x"), 1002},
		"a message within another":   {clientFrame(firstFragment, "x") + clientFrame(wholeBinary, "x"), 1002},
		"a long ping":                {clientFrame(ping, strings.Repeat("x", 126)), 1002},
		"a length with its top bit":  {"\x82\xff\x80\x00\x00\x00\x00\x00\x00\x00    ", 1002},
		"text":                       {clientFrame(wholeText, "x"), 1003},
		"a reason that is not UTF-8": {clientFrame(closeFrame, "\x03\xe8\xff"), 1007},
	} {
		c, peer, in := overWebSocket(t, test.wire)
		serve(t, c, collect(nil))
		got, err := io.ReadAll(in)
		peer.Close()
		want := binary.BigEndian.AppendUint16([]byte{closeFrame, 2}, test.status)
		if !bytes.Equal(got, want) {
			t.Errorf("%s: got %q and error %v, want %q", name, got, err, want)
		}
	}
}
