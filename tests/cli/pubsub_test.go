package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func eachProtocol(t *testing.T, toml string, test func(t *testing.T, g gateway, url string)) {
	t.Helper()
	for _, way := range []string{"stomp", "mqtt", "ws", "ws/mqtt"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			g := start(t, toml)
			scheme, _, _ := strings.Cut(way, "/")
			test(t, g, g.url(scheme)+way[len(scheme):])
		})
	}
}

func TestPubAndSub(t *testing.T) {
	t.Parallel()
	eachProtocol(t, "", func(t *testing.T, g gateway, url string) {
		binary := "a\x00\xff\r\n" + hostile + strings.Repeat("x", 200_000)
		trestle(t, "pub", url, "/queue/jobs.eu").input(binary).ok()
		trestle(t, "pub", url, "$queue/jobs/eu", "").ok()
		equal(t, "the piped bodies being as sent", trestle(t, "sub", url, "/queue/jobs.eu", "--count", "2").ok() == binary+"\n\n", true)

		trestle(t, "pub", url, "/queue/headed", "x", "-H", "region:e:u", "-H", "content-type: text/plain", "-H", "reply-to:/queue/answers", "-H", "correlation-id=7").ok()
		c := g.STOMP().Subscribe("0", "/queue/headed", individual)
		m := c.Expect("x")
		for key, want := range map[string]string{"region": "e:u", "content-type": "text/plain", "reply-to": "/queue/answers", "correlation-id": "7", "persistent": "true"} {
			equal(t, key, m.Get(key), want)
		}
		c.Disconnect()
		trestle(t, "sub", url, "/queue/headed", "-n1", "--json").ok(`["region","e:u"]`, `["correlation-id","7"]`, `"body":"x"`)

		trestle(t, "pub", url, "/topic/plant.7", "21.5", "--retain", "--persistent=false").ok()
		equal(t, "the retained value's QoS", g.MQTT(gatewaytest.MQTT5, "m").Subscribe("plant/7", 1).Expect("21.5").QoS, 0)
		trestle(t, "sub", url, "/topic/plant.>", "-n1", "--retained", "-v").ok("7 21.5")

		live := trestle(t, "sub", url, "/topic/plant.7", "--retained=false").start()
		gatewaytest.Until(t, "the second subscriber", func() bool { return g.Destination("/topic/plant.7").Consumers == 2 })
		g.STOMP().Send("/topic/plant.7", marker)
		gatewaytest.Until(t, "a line", func() bool { return live.out.String() != "" })
		live.interrupt()
		equal(t, "what sub printed", live.ok(), marker+"\n")
	})
}

func TestQueueInMQTTsSpellingIsNeverAList(t *testing.T) {
	t.Parallel()
	eachProtocol(t, "", func(t *testing.T, g gateway, url string) {
		trestle(t, "pub", url, "$queue/a,b", "one").ok()
		equal(t, "the depth", g.Destination("/queue/a,b").Depth, 1)
		trestle(t, "sub", url, "$queue/a,b", "-n1").ok("one")
	})
}

func TestSubTakesOnlyWhatItPrints(t *testing.T) {
	t.Parallel()
	eachProtocol(t, "", func(t *testing.T, g gateway, url string) {
		g.STOMP().SendAll("/queue/jobs", gatewaytest.Numbers(0, 400))
		for _, part := range []struct {
			count      string
			first, end int
		}{{"1", 0, 1}, {"3", 1, 4}, {"250", 4, 254}} {
			equal(t, "what sub printed", trestle(t, "sub", url, "/queue/jobs", "--count", part.count).ok(), strings.Join(gatewaytest.Numbers(part.first, part.end), "\n")+"\n")
			equal(t, "the depth", g.Destination("/queue/jobs").Depth, 400-part.end)
		}
		reader, writer, err := os.Pipe()
		check(t, err)
		check(t, reader.Close())
		defer writer.Close()
		broken := trestle(t, "sub", url, "/queue/jobs")
		broken.Stdout = writer
		broken.fails("not acknowledged")
		g.Crash()
		g.holds("/queue/jobs", gatewaytest.Numbers(254, 400)...)
	})
}

func TestSubLosesNothingThatIsNotPersistent(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	g.STOMP().SendAll("/queue/jobs", gatewaytest.Numbers(0, 4), "persistent:false")
	equal(t, "what STOMP took", trestle(t, "sub", g.url("stomp"), "/queue/jobs", "-n1").ok(), "0\n")
	greedy := trestle(t, "sub", g.url("mqtt"), "/queue/jobs", "-n1")
	greedy.fails("consumed 3 messages instead of 1", "stomp://")
	equal(t, "what MQTT took", greedy.out.String(), "1\n2\n3\n")
}

func TestNoSuccessWithoutTheGateway(t *testing.T) {
	t.Parallel()
	eachProtocol(t, "limits.max_message_size = '1KiB'\n[[policy]]\nmatch = '/queue/full'\nmax_bytes = '1KiB'\noverflow = 'reject'", func(t *testing.T, g gateway, url string) {
		trestle(t, "pub", url, "/queue/jobs").input(strings.Repeat("x", 2000)).fails("max_message_size")
		body := strings.Repeat("x", 700)
		g.STOMP().Send("/queue/full", body)
		trestle(t, "pub", url, "/queue/full", body).fails("not confirmed", "/queue/full")
		trestle(t, "pub", url, "/queue/full", body, "--persistent=false").fails("not confirmed", "/queue/full")

		interrupted, abandoned := trestle(t, "sub", url, "/queue/a", "-n2").start(), trestle(t, "sub", url, "/queue/b").start()
		g.STOMP().Send("/queue/a", "one")
		gatewaytest.Until(t, "a line", func() bool { return interrupted.out.String() != "" })
		interrupted.interrupt()
		interrupted.exits(130)
		contains(t, interrupted.err.String(), "received 1 of 2")
		equal(t, "the depth", g.Destination("/queue/a").Depth, 0)
		g.awaitConsumer("/queue/b")

		g.Disk.Hold()
		unconfirmed := trestle(t, "pub", url, "/queue/jobs", "lost").start()
		gatewaytest.Until(t, "a commit", g.Disk.Holding)
		g.Kill()
		unconfirmed.fails(url)
		abandoned.fails(url)
	})
}

func TestSpellingsAndSelectors(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	stomp, mqtt := g.url("stomp"), g.url("mqtt")
	trestle(t, "pub", stomp, "jobs", "us", "-H", "region:us").ok()
	trestle(t, "pub", mqtt, "$queue/jobs", "eu", "-H", "region:eu").ok()
	equal(t, "the selected body", trestle(t, "sub", stomp, "jobs", "-n1", "--selector", "region = 'eu'").ok(), "eu\n")
	trestle(t, "sub", stomp, "empty", "-n1", "--wait", "100ms").fails("within 100ms")
	trestle(t, "pub", g.url("ws"), "plant/7", "21.5", "--retain").ok()
	equal(t, "the retained body", trestle(t, "sub", mqtt, "plant/+", "-n1", "-v").ok(), "plant/7 21.5\n")

	trestle(t, "pub", stomp, "/topic/plant/#", "x").fails("mixes")
	trestle(t, "pub", mqtt, "plant/#", "x").fails("wildcard")
	trestle(t, "pub", mqtt, "/queue/a,/queue/b", "x").fails("no lists")
	trestle(t, "pub", stomp, "jobs", "x", "-H", "destination:other").fails("sets the header destination")
	trestle(t, "sub", mqtt, "$queue/jobs", "--selector", "a = 1").fails("stomp://")
	trestle(t, "sub", mqtt, "a/#/b").fails("refused")
	trestle(t, "sub", stomp, "jobs", "--selector", "a =").fails("selector")
	trestle(t, "sub", stomp, "jobs", "--count", "0").fails("above 0")
	g.holds("/queue/jobs", "us")
}

func TestAnOpenWireURLIsRefusedWithWhatToUse(t *testing.T) {
	t.Parallel()
	trestle(t, "pub", "openwire://127.0.0.1:0", "/queue/jobs", "x").fails("for JMS programs", "stomp://127.0.0.1:61613")
	trestle(t, "sub", "openwire+tls://127.0.0.1:0", "/queue/jobs").fails("for JMS programs", "stomp://127.0.0.1:61613")
}
