package forward_test

import (
	"fmt"
	"net/http"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestTargetThatRejectsTakesBackAllCopies(t *testing.T) {
	g := start(t, forward("plant/in", "first plant/audit full", "keep = true")+bounded("full", "reject")+bounded("first", "reject"))
	watcher := g.MQTT(gt.MQTT5, "watcher").Subscribe("plant/#", 1)
	g.STOMP().Send("/queue/full", large)

	c := g.STOMP()
	c.Post("SEND", large, "destination:/topic/plant.in", "receipt:1")
	wantError(t, c, "/queue/full")
	ack := g.MQTT(gt.MQTT5, "device").Request(gt.Packet{Type: gt.Publish, Topic: "plant/in", Payload: large, QoS: 1, Retain: true})
	equal(t, "the MQTT reason", ack.Reason, quotaExceeded)
	equal(t, "whether the API took the message", post(t, g, "plant/in", large) == http.StatusOK, false)

	wantDepths(t, g, map[string]int{"first": 0, "full": 1})
	g.STOMP().Send("/queue/first", large) // the room that the copies claimed is free again
	late := g.MQTT(gt.MQTT5, "late").Subscribe("plant/#", 1)
	g.STOMP().Send("/topic/plant.end", marker)
	watcher.Take(marker)
	late.Take(marker)
}

func TestTargetThatBlocksHoldsAllCopiesBack(t *testing.T) {
	for name, headers := range map[string][]string{"plain": nil, "transaction": {"transaction:t"}, "delayed": {"AMQ_SCHEDULED_DELAY:1"}} {
		t.Run(name, func(t *testing.T) {
			g := start(t, forward("in", "first full")+bounded("full", "block"))
			c := g.STOMP()
			c.Send("/queue/full", large)
			c.Request("BEGIN", "", "transaction:t")
			c.Post("SEND", large+"2", append(headers, "destination:/queue/in")...)
			c.Post("COMMIT", "", "transaction:t", "receipt:done")
			gt.Until(t, "the first try", func() bool { return g.Destination("/queue/first").Name != "" })
			wantDepths(t, g, map[string]int{"first": 0, "full": 1})
			g.STOMP().Subscribe("1", "/queue/full").ExpectAll(large, large+"2")
			c.AwaitReceipt("done")
			wantDepths(t, g, map[string]int{"first": 1})
		})
	}
}

func TestTransactionsCoverTheCopies(t *testing.T) {
	g := start(t, forward("in", "a b")+bounded("b", "block"))
	c := g.STOMP()
	for _, end := range []string{"ABORT", "COMMIT"} {
		c.Request("BEGIN", "", "transaction:t")
		c.SendAll("/queue/in", gt.Numbers(0, 3), "transaction:t")
		wantDepths(t, g, map[string]int{"a": 0, "b": 0})
		c.Request(end, "", "transaction:t")
	}
	c.Request("BEGIN", "", "transaction:t")
	c.SendAll("/queue/in", []string{large, large}, "transaction:t")
	c.Post("COMMIT", "", "transaction:t")
	wantError(t, c, "/queue/b") // the two could never fit, so there is no wait
	wantDepths(t, g, map[string]int{"a": 3, "b": 3})
}

func TestCopiesInOneCommitAreBounded(t *testing.T) {
	g := start(t, forward("in", "a b c d")+"[limits]\nmax_message_size = '64KiB'\nmax_transaction_bytes = '200KiB'\n")
	c := g.STOMP()
	c.SendAll("/queue/in", []string{large, large})
	c.Request("BEGIN", "", "transaction:t")
	c.SendAll("/queue/in", []string{large, large}, "transaction:t")
	c.Post("COMMIT", "", "transaction:t")
	wantError(t, c, "max_transaction_bytes")
	wantDepths(t, g, map[string]int{"a": 2, "d": 2})
}

func leaveWill(g *gt.Gateway, user string, will gt.Packet) {
	will.QoS = 1
	g.DialMQTT(gt.MQTT5).Connect(gt.Hello{ID: "device", User: user, Password: user, Will: &will}).Drop()
}

func TestWillsCannotOverfillATarget(t *testing.T) {
	g := start(t, forward("status/+", "full")+bounded("full", "reject"))
	for range 5 {
		leaveWill(g, "", gt.Packet{Topic: "status/7", Payload: large})
	}
	g.AwaitLog("dropped a will", "/queue/full")
}

func TestWillsCannotPassMaxRetainedAtATarget(t *testing.T) {
	g := start(t, forward("in", "status/last")+"[limits]\nmax_retained = 1\n")
	g.MQTT(gt.MQTT5, "other").Retain("other", "value", 1)
	leaveWill(g, "", gt.Packet{Topic: "$queue/in", Payload: "gone", Retain: true})
	g.AwaitLog("a will is published, but not retained")
}

func TestEachStoredCopyCountsTowardItsSendersShare(t *testing.T) {
	g := start(t, forward("status/+", "a b")+"[[role]]\nname = 'r'\npublish = ['#', '/queue/>']\nmax_stored_bytes = '128KiB'\n[[user]]\nname = 'u'\npassword = 'u'\nroles = ['r']\n")
	c := g.STOMP("login:u", "passcode:u")
	c.Send("/topic/status.7", large)
	c.Post("SEND", large, "destination:/topic/status.7", "receipt:1")
	wantError(t, c, "max_stored_bytes")
	g.STOMP("login:u", "passcode:u").Send("/queue/c", large) // the refused copies take no room
	for range 4 {
		leaveWill(g, "u", gt.Packet{Topic: "status/7", Payload: large})
	}
	g.AwaitLog("dropped a will", "max_stored_bytes")
}

func TestCrashLeavesAllCopiesOrNone(t *testing.T) {
	t.Parallel()
	const confirmed = 100
	p := gt.Serve(t, forward("in", "a b", "keep = true"))
	c := p.STOMP()
	c.SendAll("/queue/in", gt.Numbers(0, confirmed))
	for i := range 500 {
		c.Post("SEND", fmt.Sprint(confirmed+i), "destination:/queue/in")
	}
	p.Crash()
	kept := p.Depth("/queue/in")
	equal(t, "whether the confirmed messages are there", kept >= confirmed, true)
	for _, queue := range []string{"/queue/a", "/queue/b"} {
		equal(t, "the depth of "+queue, p.Depth(queue), kept)
		p.STOMP().Subscribe("1", queue).ExpectAll(gt.Numbers(0, kept)...)
	}
}
