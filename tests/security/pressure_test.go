package security_test

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

var authority = certtest.NewAuthority()

func startSecured(t *testing.T, toml string) site {
	t.Helper()
	return startIn(t, certify(t, t.TempDir(), authority, authority.Issue("gateway")), listen(plain+" "+secured), tlsTable+toml)
}

func TestConnectTimeoutEndsSilenceOnEveryListener(t *testing.T) {
	t.Parallel()
	s := startSecured(t, "[limits]\nconnect_timeout = '1s'\n")
	prompt, service := s.service(), s.dialSTOMP()
	var silent []net.Conn
	for scheme := range strings.FieldsSeq("mqtt ws http " + secured) {
		silent = append(silent, dial(t, s.AddrOf(scheme)))
	}
	contains(t, service.AwaitError().Body, "limits.connect_timeout")
	for _, conn := range silent {
		check(t, conn.SetReadDeadline(time.Now().Add(gt.Timeout)))
		_, err := io.Copy(io.Discard, conn)
		check(t, err)
	}
	s.counted("connect_timeout", 5) // net/http does not say why it closes one
	prompt.Sync()
}

func TestPublishRateIsSharedByAUsersClientsAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("u", everything, "", "publish_rate = 20"))
	watcher, service, device := s.stomp("root").Subscribe("1", "/topic/a"), s.stomp("u"), s.mqtt(hello("u", "u"))
	began := time.Now()
	service.SendAll("/topic/a", gt.Numbers(0, 15))
	for _, body := range gt.Numbers(15, 30) {
		device.Publish("a", body, 0)
	}
	watcher.ExpectAll(gt.Numbers(0, 30)...)
	if took := time.Since(began); took < 450*time.Millisecond {
		t.Errorf("10 messages past a second's worth came within %s, at a rate of 20", took)
	}
}

func TestPublishRateIsCounted(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("u", everything, "", "publish_rate = 1"))
	c := s.stomp("u")
	c.Write(strings.Repeat(c.Encode("SEND", "", "destination:/topic/a"), 60))
	gt.Until(t, "the wait to be counted", func() bool { return s.status().Refused["publish_rate"] > 0 })
	s.reload(root + user("u", everything, ""))
	c.Send("/topic/a", "lifted")
}

func TestFullQueueBlocksRejectsOrDropsItsOldest(t *testing.T) {
	t.Parallel()
	toml := "[limits]\nfull_queue_timeout = '50ms'\nmax_session_bytes = 1000\n"
	for _, overflow := range []string{"block", "reject", "drop_oldest"} {
		toml += "[[policy]]\nmatch = '" + overflow + "'\nmax_bytes = 1000\noverflow = '" + overflow + "'\n"
	}
	s := start(t, toml)
	first, second := strings.Repeat("1", 600), strings.Repeat("2", 600)
	device := s.device()
	for _, queue := range []string{"block", "reject"} {
		device.Publish("$queue/"+queue, first, 1)
		contains(t, fails(s.service(), "SEND", second, "destination:"+queue), "max_bytes", "/queue/"+queue)
		contains(t, answered(t, device.Request(gt.Packet{Type: gt.Publish, Topic: "$queue/" + queue, Payload: second, QoS: 1}), quotaExceeded), "max_bytes")
	}
	s.counted("max_bytes", 4)

	s.mqtt(session("", "away")).Subscribe("a", 1).Disconnect()
	s.service().SendAll("/queue/drop_oldest,/topic/a", []string{first, second})
	gt.Until(t, "both drops to be counted", func() bool {
		dropped := s.status().Dropped
		return dropped["queue"] == 1 && dropped["session"] == 1
	})
	device.Subscribe("$queue/drop_oldest", 1).Take(second)
	s.mqtt(session("", "away")).Take(second)
}

func TestSubscriberThatStopsReadingIsClosedOnAnyTransport(t *testing.T) {
	t.Parallel()
	s := startSecured(t, "[limits]\nmax_subscriber_bytes = '64KiB'\n")
	small := func(scheme string) net.Conn {
		conn := dial(t, s.AddrOf(scheme))
		check(t, conn.(*net.TCPConn).SetReadBuffer(4096))
		return conn
	}
	gt.NewSTOMP(t, small("stomp")).Connect().Subscribe("1", "/topic/a")
	gt.NewMQTT(t, tls.Client(small("mqtt+tls"), authority.Client()), gt.MQTT5).Connect(gt.Hello{}).Subscribe("a", 0)
	sender, body := s.device(), strings.Repeat("x", 32<<10)
	floodUntil := func(logged string) {
		gt.Until(t, "two log lines with "+logged, func() bool {
			sender.Publish("a", body, 0)
			return lines(s.Log(), logged) >= 2
		})
	}
	floodUntil("dropped messages")
	gt.Until(t, "a message to be counted as dropped", func() bool { return s.status().Dropped["subscriber"] > 0 })
	if !gt.Long {
		return // The gateway closes the connections only after ten seconds.
	}
	floodUntil("closed a connection")
	s.AwaitLog("closed a connection", "limits.max_subscriber_bytes")
	s.counted("max_subscriber_bytes", 2)
}

func TestBelowTheDiskReserveConsumersDrainAndItRecovers(t *testing.T) {
	t.Parallel()
	s := start(t, "")
	device := s.device()
	device.Publish("$queue/a", "before", 1)
	s.Disk.SetFree(1 << 20)
	s.AwaitLog("below its reserve")
	contains(t, answered(t, publish(device, "$queue/a"), quotaExceeded), "limits.disk_reserve")
	for _, option := range []string{"retain:true", "AMQ_SCHEDULED_DELAY:1"} {
		contains(t, fails(s.service(), "SEND", "x", "destination:/topic/a", option), "limits.disk_reserve")
	}
	s.counted("disk_reserve", 3)
	consumer := s.service().Subscribe("1", "/queue/a,/topic/a", "ack:client")
	consumer.Ack(consumer.Expect("before"))
	device.Publish("a", "not stored", 0)
	consumer.Expect("not stored")
	s.Disk.SetFree(1 << 40)
	s.AwaitLog("above its reserve")
	device.Publish("$queue/a", "after", 1)
	consumer.Expect("after")
}

func TestLogsAboutMisbehavingClientsAreRationed(t *testing.T) {
	t.Parallel()
	s := startSecured(t, root+user("u", "", ""))
	const tries = 300
	c := s.mqtt(hello("u", "u"))
	for range tries {
		answered(t, publish(c, "a"), notAuthorized)
		conn := dial(t, s.AddrOf("https"))
		_, _ = io.WriteString(conn, "no TLS")
		_, _ = io.Copy(io.Discard, conn)
		conn.Close()
	}
	s.counted("grant", tries)
	if count := lines(s.Log(), "\n"); count >= tries || lines(s.Log(), "refused a message") == 0 {
		t.Errorf("%d faults left %d lines in the log", 2*tries, count)
	}
}
