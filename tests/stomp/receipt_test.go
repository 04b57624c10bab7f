package stomp_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// 1.2 "Header receipt" and "RECEIPT". Frames that need the disk are mixed with frames that do not.
func TestEachReceiptComesOnceAndInOrder(t *testing.T) {
	eachVersion(t, start(t), func(_ *testing.T, c *client, queue string) {
		var wire strings.Builder
		ids := numbers(0, 200)
		for i, id := range ids {
			f := [][]string{
				{"SEND", "destination:" + queue},
				{"SUBSCRIBE", "id:0", "destination:/topic/a"},
				{"SEND", "destination:/topic/a", transient},
				{"UNSUBSCRIBE", "id:0"},
			}[i%4]
			wire.WriteString(c.Encode(f[0], "", append(f[1:], "receipt:"+id)...))
		}
		c.Write(wire.String() + c.Encode("SEND", "", "destination:"+queue) + c.Encode("DISCONNECT", "", "receipt:"))
		for _, id := range append(ids, "") {
			c.AwaitReceipt(id)
		}
		c.AwaitClose()
	})
}

// A client may not be ready for a subscription's messages before it has the receipt.
func TestSubscribeReceiptComesBeforeTheBacklog(t *testing.T) {
	c := start(t).STOMP()
	c.Send("/queue/a", "first")
	c.Write(c.Encode("SEND", "second", "destination:/queue/a") + c.Encode("SUBSCRIBE", "", "id:0", "destination:/queue/a", "receipt:r"))
	if f := c.Next(); f.Command != "RECEIPT" {
		t.Fatalf("got %s, want the receipt", f)
	}
	c.ExpectAll("first", "second")
}

// 1.2 "UNSUBSCRIBE". To stompit, a message for a subscription that has ended is fatal.
func TestNoMessageFollowsTheUnsubscribeReceipt(t *testing.T) {
	g := start(t)
	c, producer := g.STOMP(), g.STOMP()
	for _, destination := range []string{"/topic/a", "/queue/a"} {
		burst := strings.Repeat(producer.Encode("SEND", "x", "destination:"+destination, transient), 200)
		for _, id := range numbers(0, 20) {
			c.Subscribe(id, destination)
			producer.Write(burst)
			c.Message()
			c.Unsubscribe(id)
			c.Early()
			producer.Sync()
			c.Quiet()
		}
	}
}

// silentWhileHeld requires the clients to get nothing while the disk holds the commit that act causes.
func silentWhileHeld(t *testing.T, g *gateway, act func(), clients ...*client) {
	t.Helper()
	g.Disk.Hold()
	act()
	gatewaytest.Until(t, "a commit", g.Disk.Holding)
	for _, c := range clients {
		// No marker can overtake a receipt, so this one has to watch for a moment.
		f, err := c.Poll(50 * time.Millisecond)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("got %s and error %v before the sync", f, err)
		}
	}
	g.Disk.Release()
}

// 1.2 "RECEIPT": a frame that changes durable state is processed only once that is synced.
func TestReceiptWaitsForTheSync(t *testing.T) {
	g := start(t)
	g.STOMP().Subscribe("0", "/queue/Consumer.A.VirtualTopic.a").Disconnect()
	for name, frames := range map[string][][]string{
		"send":                    {{"SEND", "destination:/queue/a"}},
		"send to a virtual topic": {{"SEND", "destination:/topic/VirtualTopic.a"}},
		"retained value":          {{"SEND", "destination:/topic/a", "retain:true"}},
		"new consumer queue":      {{"SUBSCRIBE", "id:0", "destination:/queue/Consumer.B.VirtualTopic.b"}},
		"disconnect after a send": {{"SEND", "destination:/queue/a"}, {"DISCONNECT"}},
		"transient after a send":  {{"SEND", "destination:/queue/a"}, {"SEND", "destination:/topic/b", transient}},
	} {
		t.Run(name, func(t *testing.T) {
			c, wire := connect(t, g), ""
			for i, f := range frames {
				if i == len(frames)-1 {
					f = append(f, "receipt:r")
				}
				wire += c.Encode(f[0], "body", f[1:]...)
			}
			silentWhileHeld(t, g, func() { c.Write(wire) }, c)
			c.AwaitReceipt("r")
		})
	}
}

func TestAckReceiptWaitsForTheSync(t *testing.T) {
	g := start(t)
	c := g.STOMP().Subscribe("0", "/queue/a", individual)
	c.Send("/queue/a", "body")
	m := c.Expect("body")
	silentWhileHeld(t, g, func() { c.Post("ACK", "", "id:"+m.Get("ack"), "receipt:r") }, c)
	c.AwaitReceipt("r")
	g.Crash()
	drain(t, g, "/queue/a")
}

func TestNothingIsDeliveredBeforeItsSyncOrAheadOfIt(t *testing.T) {
	g := start(t)
	consumer, producer := g.STOMP().Subscribe("0", "/queue/a").Subscribe("1", "/topic/a"), g.STOMP()
	silentWhileHeld(t, g, func() {
		producer.Post("SEND", "stored", "destination:/queue/a")
		producer.Post("SEND", "behind it", "destination:/topic/a", transient)
	}, consumer)
	if got := consumer.Message().Body + ", " + consumer.Message().Body; got != "stored, behind it" && got != "behind it, stored" {
		t.Errorf("got %q, want both messages", got)
	}
}

func TestTopicTrafficDoesNotWaitForAnothersSync(t *testing.T) {
	g := start(t)
	g.Disk.Hold()
	g.STOMP().Post("SEND", "held", "destination:/queue/a")
	gatewaytest.Until(t, "a commit", g.Disk.Holding)
	c := g.STOMP().Subscribe("0", "/topic/a")
	c.Send("/topic/a", "live")
	c.Expect("live")
}

// 1.2 "SEND": what cannot be processed gets an ERROR.
func TestFailedSyncIsNeverConfirmed(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	c.Send("/queue/a", "kept")
	g.Disk.Hold()
	c.Post("SEND", "lost", "destination:/queue/a", "receipt:r")
	gatewaytest.Until(t, "a commit", g.Disk.Holding)
	g.Crash()
	c.AwaitError()
	drain(t, g, "/queue/a", "kept")
}

// 1.2 "SEND".
func TestLowDiskRefusesProducersAndServesConsumers(t *testing.T) {
	g := start(t)
	g.STOMP().Send("/queue/a", "stored")
	g.Disk.SetFree(1 << 20)
	g.AwaitLog("below its reserve")
	refused(t, g.STOMP(), "disk_reserve", "SEND", "destination:/queue/a")
	c := g.STOMP().Subscribe("0", "/queue/a", individual)
	c.Ack(c.Expect("stored"))
}
