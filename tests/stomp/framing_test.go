package stomp_test

import (
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// 1.2 "STOMP Frames" and "Augmented BNF".
func TestLinesMayEndInLFOrCRLFWithAnyNumberBetweenFrames(t *testing.T) {
	g := start(t)
	eachVersion(t, g, func(t *testing.T, c *client, queue string) {
		c.Write("\n\r\n\nSEND\r\ndestination:" + queue + "\r\nk:v\r\n\r\nfirst\r\n\x00\r\n\r\n\n" +
			"SEND\r\ndestination:" + queue + "\ncontent-length:6\r\nreceipt:r\r\n\nsecond\x00\n")
		c.AwaitReceipt("r")
		wantHeaders(t, drain(t, g, queue, "first\r\n", "second")[0], "k:v")
	})
	c := g.DialSTOMP()
	c.Write("\r\n\nCONNECT\r\naccept-version:1.2\r\n\r\n\x00\r\n")
	c.AwaitConnected()
	wantHeaders(t, c.Connected, "version:1.2")
}

// 1.2 "STOMP Frames". stomp.py would take a line end behind a frame for a heart-beat.
func TestGatewayWritesLFAndNothingAfterTheNUL(t *testing.T) {
	g := start(t)
	g.STOMP().Send("/queue/a", "body")
	c := g.DialSTOMP()
	c.Write("CONNECT\r\naccept-version:1.2\r\n\r\n\x00SUBSCRIBE\r\nid:0\r\ndestination:/queue/a\r\nreceipt:1\r\n\r\n\x00")
	_ = c.Conn.SetReadDeadline(time.Now().Add(gatewaytest.Timeout))
	var wire []byte
	for one := make([]byte, 1); !strings.HasSuffix(string(wire), "body\x00"); wire = append(wire, one[0]) {
		if _, err := c.Conn.Read(one); err != nil {
			t.Fatalf("after %q: %v", wire, err)
		}
	}
	c.Write("BOGUS\r\n\r\n\x00")
	rest, err := io.ReadAll(c.Conn)
	frames := strings.Split(string(wire)+string(rest), "\x00")
	if err != nil || len(frames) != 5 || frames[4] != "" {
		t.Fatalf("got %q and error %v, want four frames", frames, err)
	}
	for i, command := range []string{"CONNECTED", "RECEIPT", "MESSAGE", "ERROR"} {
		if !strings.HasPrefix(frames[i], command+"\n") || strings.Contains(frames[i], "\r") {
			t.Errorf("got %q, want a %s with nothing before it and no CR", frames[i], command)
		}
	}
}

// 1.2 "STOMP Frames": the stream may be cut anywhere.
func TestFramesMayComeAByteAtATime(t *testing.T) {
	c := start(t).DialSTOMP()
	for _, octet := range []byte("CONNECT\r\naccept-version:1.2\n\n\x00\r\nSUBSCRIBE\nid:0\ndestination:/queue/a\n\n\x00" +
		"SEND\ndestination:/queue/a\nk:\\n\ncontent-length:3\n\na\x00b\x00") {
		c.Write(string([]byte{octet}))
	}
	c.AwaitConnected()
	wantHeaders(t, c.Expect("a\x00b"), "k:\n")
}

// 1.2 "Header content-length" and "Body".
func TestContentLengthCountsBytes(t *testing.T) {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	eachVersion(t, start(t), func(t *testing.T, c *client, queue string) {
		c.Subscribe("0", queue)
		for _, body := range []string{"\x00", "žluťoučký 🐎", "\x00\nSEND\n\n\x00", string(everyByte), strings.Repeat(string(everyByte), 2000)} {
			c.Send(queue, body)
			wantHeaders(t, c.Expect(body), "content-length:"+strconv.Itoa(len(body)))
		}
		c.Write("SEND\ndestination:" + queue + "\n\n é\n\x00SEND\ndestination:" + queue + "\ncontent-length:0\n\n\x00")
		wantNoHeaders(t, c.Expect(" é\n"), "content-length")
		wantHeaders(t, c.Expect(""), "content-length:0")
	})
}

// 1.2 "Header content-type": the sender's is passed on, none is made up, and the body is never recoded.
func TestContentTypeIsTheSenders(t *testing.T) {
	c := start(t).STOMP().Subscribe("0", "/queue/a")
	c.Send("/queue/a", "\xff\xfeh\x00i\x00", "content-type:text/html;charset=utf-16")
	wantHeaders(t, c.Expect("\xff\xfeh\x00i\x00"), "content-type:text/html;charset=utf-16")
	c.Send("/queue/a", "blob")
	wantNoHeaders(t, c.Expect("blob"), "content-type")
}

// 1.2 and 1.1 "Value Encoding". 1.0 has no escapes, so what would break its frame goes in base64. 1.1 has none for CR.
func TestHeadersAreEscapedInTheReceiversVersion(t *testing.T) {
	g := start(t)
	for version, lines := range map[string][]string{
		"1.2": {`colon:a\cb`, `slash:a\\b`, `feed:a\nb`, `return:a\rb`, `k\\\n:v`},
		"1.1": {`colon:a\cb`, `slash:a\\b`, `feed:a\nb`, "return:a\rb", `k\\\n:v`},
		"1.0": {`colon:a:b`, `slash:a\b`, "feed:~b64~YQpi", "return:a\rb", "~b64~a1wK:v"},
	} {
		c := g.STOMP("accept-version:"+version).Subscribe("0", "/topic/a")
		g.STOMP().Send("/topic/a", "body", "colon:a:b", `slash:a\b`, "feed:a\nb", "return:a\rb", "k\\\n:v")
		got := c.Expect("body")
		for _, line := range lines {
			if !strings.Contains(got.Head, "\n"+line+"\n") {
				t.Errorf("a %s client got %s, want the line %q", version, got, line)
			}
		}
	}
}

// 1.2 and 1.1 "Value Encoding".
func TestHeadersAreUnescapedInTheSendersVersion(t *testing.T) {
	g := start(t)
	consumer := g.STOMP().Subscribe("0", "/topic/a")
	for _, tc := range []struct{ version, line, name, value string }{
		{"1.2", `k:\r\n\c\\`, "k", "\r\n:\\"},
		{"1.2", `k:\\n`, "k", `\n`},
		{"1.2", `a\cb:v`, "a:b", "v"},
		{"1.2", `k:http://host:80`, "k", "http://host:80"},
		{"1.2", `ключ:值`, "ключ", "值"},
		{"1.1", `k:\n\c\\`, "k", "\n:\\"},
		{"1.0", `k:C:\new\table`, "k", `C:\new\table`},
	} {
		g.STOMP("accept-version:" + tc.version).Write("SEND\ndestination:/topic/a\n" + tc.line + "\n\nbody\x00")
		if got := consumer.Expect("body"); got.Get(tc.name) != tc.value {
			t.Errorf("%q in %s came as %s, want %q to be %q", tc.line, tc.version, got, tc.name, tc.value)
		}
	}
}

// 1.2 "SEND": a header arrives as it was sent, also by way of a client whose version cannot spell it.
func TestHeadersSurviveBeingForwardedInAnyVersion(t *testing.T) {
	g := start(t)
	const lines = "a\\cb:colon\nl\\nf:a\\nb\ncr:a\\r\nlookalike:~b64~YQpi\nbinary:~b64~AP8\n"
	eachVersion(t, g, func(t *testing.T, relay *client, queue string) {
		c := connect(t, g).Subscribe("0", queue+".out")
		c.Write("SEND\ndestination:" + queue + "\n" + lines + "\nbody\x00")
		head := relay.Subscribe("0", queue).Expect("body").Head
		relay.Write("SEND\ndestination:" + queue + ".out" + strings.TrimPrefix(head, "MESSAGE") + "body\x00")
		if got := c.Expect("body"); !strings.Contains(got.Head, "\n"+lines) {
			t.Errorf("got %s, want the lines %q", got, lines)
		}
	})
}

// 1.2 "Value Encoding" covers the headers that the gateway echoes, too.
func TestIdsAndDestinationsAreEscaped(t *testing.T) {
	eachVersion(t, start(t), func(t *testing.T, c *client, queue string) {
		c.Subscribe(`sub:1\`, queue+`:x\y`)
		c.Post("SEND", "body", "destination:"+queue+`:x\y`, `receipt:r:1\`)
		c.AwaitReceipt(`r:1\`)
		wantHeaders(t, c.Expect("body"), `subscription:sub:1\`, "destination:"+queue+`:x\y`)
	})
}

// 1.2 and 1.1 "Value Encoding" forbid trimming. The examples of 1.0 are padded.
func TestOnlyVersion10TrimsHeaders(t *testing.T) {
	g := start(t)
	consumer := g.STOMP().Subscribe("0", "/queue/a")
	for _, version := range []string{"1.1", "1.2"} {
		g.STOMP("accept-version:"+version).Send("/queue/a", version, " k : v ", "empty:")
		wantHeaders(t, consumer.Expect(version), " k : v ", "empty:")
	}
	g.STOMP("accept-version:1.0").Write("SEND\ndestination: /queue/a\nk: v \n\npadded\x00")
	wantHeaders(t, consumer.Expect("padded"), "k:v")
}

// 1.2 "Repeated Header Entries".
func TestFirstOfARepeatedHeaderCounts(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	c.Write("SEND\ndestination:/queue/first\ndestination:/queue/second\nfoo:World\nfoo:Hello\n" +
		"priority:7\npriority:high\ncontent-length:2\ncontent-length:9\nreceipt:1\nreceipt:2\n\nhi\x00")
	c.AwaitReceipt("1")
	c.Quiet()
	wantHeaders(t, drain(t, g, "/queue/first", "hi")[0], "foo:World", "priority:7", "content-length:2")
	drain(t, g, "/queue/second")
}

// 1.2 "STOMP Frames".
func TestCommandsAndHeaderNamesAreCaseSensitive(t *testing.T) {
	g := start(t)
	refused(t, g.STOMP(), "send", "send", "destination:/queue/a")
	refused(t, g.STOMP(), "destination", "SEND", "Destination:/queue/a")
	g.STOMP().Send("/queue/a", "body", "key:lower", "Key:upper", "Content-Length:1")
	wantHeaders(t, drain(t, g, "/queue/a", "body")[0], "key:lower", "Key:upper", "Content-Length:1")
}
