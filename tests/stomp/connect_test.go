package stomp_test

import (
	"regexp"
	"strings"
	"testing"
)

// 1.2 "Protocol Negotiation", "CONNECT or STOMP Frame" and "CONNECTED Frame".
func TestConnectAndStompGetTheHighestCommonVersion(t *testing.T) {
	g := start(t)
	for _, command := range []string{"CONNECT", "STOMP"} {
		for offer, want := range map[string]string{
			"":                             "1.0",
			"accept-version:1.0\n":         "1.0",
			"accept-version:1.1\n":         "1.1",
			"accept-version:1.2\n":         "1.2",
			"accept-version:1.0,1.1,1.2\n": "1.2",
			"accept-version:1.2,1.1,1.0\n": "1.2",
			"accept-version:1.0,1.1,2.0\n": "1.1",
			"accept-version:1.0, 1.1\n":    "1.1",
		} {
			c := g.DialSTOMP()
			c.Write(command + "\n" + offer + "\n\x00")
			c.AwaitConnected()
			wantHeaders(t, c.Connected, "version:"+want)
		}
	}
}

// 1.2 "Protocol Negotiation" and "Connecting".
func TestNoCommonVersionGetsAnErrorThatListsOurs(t *testing.T) {
	g := start(t)
	for _, offer := range []string{"2.0", "1.3,2.1", "1", "1.20"} {
		c := g.DialSTOMP()
		c.Post("CONNECT", "", "accept-version:"+offer)
		wantHeaders(t, wantError(t, c, "accept-version"), "version:1.0,1.1,1.2", "content-type:text/plain")
	}
}

// 1.2 "CONNECT or STOMP Frame". Clients send no host, an address, or a name of their own.
func TestAnyHostOrNoneReachesTheSameDestinations(t *testing.T) {
	g := start(t)
	hosts := []string{"x-no-host:", "host:", "host:/", "host:default", "host:10.1.2.3", "host:::1"}
	for _, host := range hosts {
		g.STOMP(host).Send("/queue/a", host)
	}
	drain(t, g, "/queue/a", hosts...)
}

// 1.2 "CONNECTED Frame". One client fails on a blank line ahead of it, unescapes it, or reconnects for want of a session.
func TestConnectedComesFirstWithVersionSessionAndServer(t *testing.T) {
	g := start(t)
	server, sessions := regexp.MustCompile(`^Trestle/[^\s/]+ \(ActiveMQ dialect\)$`), map[string]bool{"": true}
	eachVersion(t, g, func(t *testing.T, first *client, _ string) {
		c := connect(t, g, "accept-version:"+first.Version, "heart-beat:0,1", `host:a\b`)
		f := c.Connected
		if c.Beats > 0 || strings.ContainsAny(f.Head, "\\\r") || f.Body != "" {
			t.Errorf("got %d line ends and %s, want a plain frame with nothing before it", c.Beats, f)
		}
		wantHeaders(t, f, "version:"+first.Version)
		if !server.MatchString(f.Get("server")) {
			t.Errorf("server is %q, want a name, a version and the dialect", f.Get("server"))
		}
		for _, session := range []string{f.Get("session"), first.Connected.Get("session")} {
			if sessions[session] {
				t.Errorf("session %q is empty or not unique", session)
			}
			sessions[session] = true
		}
	})
}

// 1.2 "Value Encoding": CONNECT has no escapes, though some clients write them there.
func TestPasscodeIsAcceptedEscapedOrNot(t *testing.T) {
	g := start(t)
	for _, command := range []string{"CONNECT", "STOMP"} {
		for _, passcode := range []string{`a:b`, `a\cb`, `a\tb`, `ends\`} {
			c := g.DialSTOMP()
			c.Post(command, "", "accept-version:1.2", "login:guest", "passcode:"+passcode)
			c.AwaitConnected()
		}
	}
}

// Spring's relay opens a connection for each browser, all with one login.
func TestManyConnectionsShareOneLoginAndAddress(t *testing.T) {
	g := start(t)
	relays := make([]*client, 200)
	for i := range relays {
		relays[i] = g.STOMP("login:guest", "passcode:guest").Subscribe("0", "/topic/news")
	}
	g.STOMP().Send("/topic/news", "to all")
	for _, c := range relays {
		c.Expect("to all")
	}
}

// 1.2 "Connecting".
func TestOnlyTheFirstFrameIsConnect(t *testing.T) {
	g := start(t)
	refused(t, g.DialSTOMP(), "CONNECT", "SEND", "destination:/queue/a")
	refused(t, g.DialSTOMP(), "CONNECT", "SUBSCRIBE", "destination:/queue/a", "id:0")
	refused(t, g.STOMP(), "CONNECT", "CONNECT", "accept-version:1.2")
	refused(t, g.STOMP(), "CONNECT", "STOMP", "accept-version:1.2")
	drain(t, g, "/queue/a")
}

// 1.2 "Value Encoding": escapes start with the frame after CONNECT, even in the same packet.
func TestFramesMayFollowConnectAtOnce(t *testing.T) {
	c := start(t).DialSTOMP()
	c.Write("CONNECT\naccept-version:1.2\n\n\x00SUBSCRIBE\nid:0\ndestination:/queue/a\n\n\x00SEND\ndestination:/queue/a\nk:a\\cb\n\nearly\x00")
	c.AwaitConnected()
	wantHeaders(t, c.Expect("early"), "k:a:b")
}

// 1.2 "DISCONNECT".
func TestDisconnectIsConfirmedAndEndsTheConversation(t *testing.T) {
	g := start(t)
	eachVersion(t, g, func(t *testing.T, c *client, queue string) {
		c.Write(c.Encode("SEND", "before", "destination:"+queue) + c.Encode("DISCONNECT", "", "receipt:77") +
			c.Encode("SEND", "after", "destination:"+queue, "receipt:78"))
		c.AwaitReceipt("77")
		c.AwaitClose()
		drain(t, g, queue, "before")
	})
	c := g.STOMP()
	c.Post("DISCONNECT", "")
	c.AwaitClose()
}

// 1.2 "DISCONNECT" and "Connection Lingering". stomp-php and shell scripts hang up without waiting.
func TestFramesAreFinishedWhenTheClientClosesWithoutWaiting(t *testing.T) {
	g := start(t)
	consumer := g.STOMP().Subscribe("0", "/queue/a")
	for _, ending := range []string{"", "DISCONNECT\n\n\x00", "SEND\ndestination:/queue/a\n\ncut short"} {
		for range 5 {
			c, wire := g.STOMP(), ""
			for _, body := range numbers(0, 20) {
				wire += c.Encode("SEND", body, "destination:/queue/a", "receipt:"+body)
			}
			c.Write(wire + ending)
			c.Close()
			consumer.ExpectAll(numbers(0, 20)...)
		}
	}
	g.STOMP().Send("/queue/a", marker)
	consumer.Expect(marker)
}

// 1.2 "Connection Lingering": the ERROR is not lost to a reset, though the client has sent much more.
func TestErrorReachesAClientThatKeptSending(t *testing.T) {
	c := start(t).STOMP()
	c.Write("BOGUS\n\n\x00" + strings.Repeat("SEND\ndestination:/queue/a\n\nmore\x00", 10_000))
	wantError(t, c, "BOGUS")
}
