package stomp_test

import (
	"strconv"
	"strings"
	"testing"
)

// 1.2 "ERROR", and the section that each case names. The error, the log and the receipt id all point at the fault.
func TestBadFrameEndsItsConnectionAndNoOther(t *testing.T) {
	g := start(t, "[limits]", `max_message_size = "1KiB"`, "max_headers = 10", `max_header_size = "2KiB"`)
	bystander := g.STOMP().Subscribe("0", "/queue/a")
	const send, subscribe = "SEND\nreceipt:r\ndestination:/queue/a\n", "SUBSCRIBE\nreceipt:r\nid:1\n"
	for _, tc := range []struct{ section, fault, wire, cause string }{
		{"Client Frames", "unknown command", "PUBLISH\nreceipt:r\n\n\x00", "PUBLISH"},
		{"Client Frames", "a server's command", "MESSAGE\nreceipt:r\ndestination:/queue/a\n\n\x00", "MESSAGE"},
		{"Augmented BNF", "no colon", send + "oops\n\n\x00", "colon"},
		{"Augmented BNF", "no header name", send + ":v\n\n\x00", "no name"},
		{"Augmented BNF", "no blank line", send + "\x00", "NUL"},
		{"Value Encoding", "undefined escape", send + "k:a\\tb\n\n\x00", "escape"},
		{"Value Encoding", "half an escape", send + "k:a\\\n\n\x00", "escape"},
		{"Header content-length", "too short", send + "content-length:2\n\nabc\x00", "content-length"},
		{"Header content-length", "negative", send + "content-length:-1\n\n\x00", "content-length"},
		{"Header content-length", "no number", send + "content-length:five\n\nhello\x00", "content-length"},
		{"Size Limits", "long body, before it is sent", send + "content-length:1025\n\n", "max_message_size"},
		{"Size Limits", "length past 64 bits", send + "content-length:99999999999999999999999\n\n", "max_message_size"},
		{"Size Limits", "endless body", send + "\n" + strings.Repeat("x", 1025), "max_message_size"},
		{"Size Limits", "many headers", send + strings.Repeat("k:v\n", 9), "max_headers"},
		{"Size Limits", "endless header", send + "k:" + strings.Repeat("v", 2048), "max_header_size"},
		{"SEND", "no destination", "SEND\nreceipt:r\n\nbody\x00", "destination"},
		{"SEND", "empty destination", "SEND\nreceipt:r\ndestination:\n\n\x00", "empty"},
		{"SEND", "only a prefix", "SEND\nreceipt:r\ndestination:/topic/\n\n\x00", "empty"},
		{"SEND", "wildcard topic", "SEND\nreceipt:r\ndestination:/topic/a.*\n\n\x00", "wildcard"},
		{"SEND", "reserved topic", "SEND\nreceipt:r\ndestination:/topic/$share.a\n\n\x00", "reserved"},
		{"SEND", "destination not UTF-8", "SEND\nreceipt:r\ndestination:/queue/\xff\n\n\x00", "UTF-8"},
		{"SEND", "priority", send + "priority:high\n\n\x00", "priority"},
		{"SEND", "expires", send + "expires:tomorrow\n\n\x00", "expires"},
		{"SEND", "group sequence", send + "JMSXGroupSeq:first\n\n\x00", "JMSXGroupSeq"},
		{"SEND", "timestamp", send + "timestamp:1.5\n\n\x00", "timestamp"},
		{"SUBSCRIBE", "no destination", subscribe + "\n\x00", "destination"},
		{"SUBSCRIBE", "misplaced wildcard", subscribe + "destination:/topic/a.>.b\n\n\x00", "last"},
		{"SUBSCRIBE", "prefetch", subscribe + "destination:/queue/a\nactivemq.prefetchSize:many\n\n\x00", "activemq.prefetchSize"},
		{"SUBSCRIBE ack Header", "unknown mode", subscribe + "destination:/queue/a\nack:never\n\n\x00", "client-individual"},
		{"SUBSCRIBE id Header", "id in use", "SUBSCRIBE\nid:1\ndestination:/topic/b\n\n\x00" + subscribe + "destination:/topic/c\n\n\x00", "already"},
		{"UNSUBSCRIBE", "no id", "UNSUBSCRIBE\nreceipt:r\n\n\x00", "no id"},
		{"ACK", "no id", "ACK\nreceipt:r\n\n\x00", "ACK has no id"},
		{"ACK", "made-up id", "ACK\nreceipt:r\nid:nonsense\n\n\x00", "nonsense"},
		{"NACK", "no id", "NACK\nreceipt:r\n\n\x00", "NACK has no id"},
	} {
		t.Run(tc.section+", "+tc.fault, func(t *testing.T) {
			c := connect(t, g)
			c.Write(tc.wire)
			f := wantError(t, c, tc.cause)
			wantHeaders(t, f, "receipt-id:r", "content-type:text/plain", "content-length:"+strconv.Itoa(len(f.Body)))
			g.AwaitLog(c.Conn.LocalAddr().String(), tc.cause)
		})
	}
	g.STOMP().Send("/queue/a", marker)
	bystander.Expect(marker)
}

// 1.2 "Size Limits".
func TestFrameAtEveryLimitPasses(t *testing.T) {
	g := start(t, "[limits]", `max_message_size = "1KiB"`, "max_headers = 4")
	body := strings.Repeat("x", 1024)
	g.STOMP().Send("/queue/a", body, "fourth:header")
	drain(t, g, "/queue/a", body)
}

// 1.2 "Connecting".
func TestAnotherProtocolIsToldSo(t *testing.T) {
	g := start(t)
	for _, opening := range []string{"GET / HTTP/1.1\r\n\r\n", "\x16\x03\x01\x02\x00", "\x10\x0c\x00\x04MQTT\x04\x02\x00\x3c\x00\x00", "\x00"} {
		c := g.DialSTOMP()
		c.Write(opening)
		wantError(t, c, "STOMP command")
	}
}

// 1.2 "ERROR" and "RECEIPT": what came before the fault is done and confirmed, and nothing after it.
func TestErrorDividesAPipeline(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	c.Write(c.Encode("SEND", "before", "destination:/queue/a", "receipt:1") + c.Encode("SEND", "lost", "receipt:2") +
		c.Encode("SEND", "after", "destination:/queue/a", "receipt:3"))
	c.AwaitReceipt("1")
	wantHeaders(t, c.AwaitError(), "receipt-id:2")
	g.Crash()
	drain(t, g, "/queue/a", "before")
}

// 1.2 "ERROR": the message is short. stompit fails on a line of over 1,024 bytes.
func TestErrorAboutALongValueHasShortLines(t *testing.T) {
	g := start(t)
	for _, filler := range []string{"x", ":", `\`, "🐎", "\x01", "\xff"} {
		long := strings.Repeat(filler, 5000)
		for command, header := range map[string]string{"SEND": "destination:/topic/*" + long, "ACK": "id:" + long, "COMMIT": "transaction:" + long} {
			c := g.STOMP()
			c.Post(command, "", header)
			for line := range strings.Lines(c.AwaitError().Head) {
				if len(line) > 1024 {
					t.Errorf("the error for a %s full of %q has a line of %d bytes", command, filler, len(line))
				}
			}
		}
	}
}
