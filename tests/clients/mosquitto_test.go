//go:build clients

package clients_test

import (
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestDeviceFeedsTwoWorkerGroupsThroughAKill(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Serve(t, "")
	worker := func(group string) *script {
		return start(t, "stomp_service.py", port(g, "stomp"), "1.1", "/queue/Consumer."+group+".VirtualTopic.Orders")
	}
	order := func(body string) { run(t, g, "mosquitto_pub", "-q", "1", "-t", "VirtualTopic/Orders", "-m", body) }

	a, b := worker("A"), worker("B")
	order("1")
	a.expect("b'1'")
	b.expect("b'1'")

	g.Crash()
	a = worker("A")
	order("2")
	a.expect("b'2'")

	g.Crash()
	order("3")
	g.Crash()
	a, b = worker("A"), worker("B")
	order("4")
	a.expect("b'3'", "b'4'")
	b.expect("b'2'", "b'3'", "b'4'")
}

func TestMosquittoInEveryVersion(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"31", "311", "5"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			g := gatewaytest.Serve(t, "")
			service := g.STOMP().Subscribe("1", "/topic/plant.*")
			for _, qos := range []string{"0", "1", "2"} {
				run(t, g, "mosquitto_pub", "-V", version, "-q", qos, "-t", "plant/7", "-m", qos)
				equal(t, "the destination", service.Expect(qos).Get("destination"), "/topic/plant.7")
			}

			session := []string{"-V", version, "-c", "-i", "display", "-q", "1", "-t", "commands/#"}
			run(t, g, "mosquitto_sub", append(session, "-E")...)
			service.Send("/topic/commands.7", "open")
			service.Send("/topic/state", "running", "retain:true")
			g.Crash()
			equal(t, "what the session kept", run(t, g, "mosquitto_sub", append(session, "-v", "-C", "1")...), "commands/7 open")
			equal(t, "the retained value", run(t, g, "mosquitto_sub", "-V", version, "-t", "state", "-C", "1", "-F", "%r %p"), "1 running")
		})
	}
}

func TestMosquittoPropertiesThroughAQueue(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Serve(t, "")
	property := func(words ...string) []string { return append([]string{"-D", "publish"}, words...) }
	run(t, g, "mosquitto_pub", slices.Concat([]string{"-V", "5", "-q", "1", "-t", "$queue/up", "-m", "reading"},
		property("user-property", "region", "eu"), property("content-type", "text/plain"), property("response-topic", "answers/7"))...)
	service := g.STOMP().Subscribe("1", "/queue/up")
	m := service.Expect("reading")
	equal(t, "the headers", m.Get("region")+" "+m.Get("content-type")+" "+m.Get("reply-to"), "eu text/plain /topic/answers.7")

	service.Send("/queue/down", "command", "region:us", "content-type:text/plain", "correlation-id:42", "reply-to:/queue/up")
	got := run(t, g, "mosquitto_sub", "-V", "5", "-q", "1", "-t", "$queue/down", "-C", "1", "-F", "%p %P %C %D %R")
	equal(t, "the message", got, "command region:us text/plain 42 $queue/up")
}
