package mqtt_test

import (
	"math"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// willing connects a client whose will is its id, on the topic "gone".
func willing(g *gt.Gateway, id string, delay, sessionExpiry int, properties ...gt.Property) *gt.MQTT {
	will := gt.Packet{Topic: "gone", Payload: id, QoS: 1, Properties: append(properties, gt.WillDelay.Number(delay))}
	return g.DialMQTT(gt.MQTT5).Connect(gt.Hello{ID: id, Resume: true, Will: &will, Properties: gt.Properties{gt.SessionExpiry.Number(sessionExpiry)}})
}

// awaitSeconds waits for a timer of the gateway's own, so every shorter one that was running has run out.
func awaitSeconds(g *gt.Gateway, seconds int) {
	watcher := g.MQTT(gt.MQTT5, "").Subscribe("$alarm", 0)
	will := gt.Packet{Topic: "$alarm", Properties: gt.Properties{gt.WillDelay.Number(seconds)}}
	g.DialMQTT(gt.MQTT5).Connect(gt.Hello{Will: &will, Properties: anHour}).Close()
	watcher.Take("")
}

func resumes(g *gt.Gateway, id string) bool {
	return g.MQTTSession(gt.MQTT5, id).Connack.SessionPresent
}

// 5: [MQTT-3.1.2-23], [MQTT-4.1.0-1], [MQTT-4.1.0-2].
func TestSessionOutlivesItsConnectionByItsExpiryInterval(t *testing.T) {
	g := start(t, "")
	seconds := gt.SessionExpiry.Number
	connected := g.MQTT(gt.MQTT5, "connected", seconds(1)).Subscribe("a", 1)
	g.MQTT(gt.MQTT5, "unset").Disconnect()
	g.MQTT(gt.MQTT5, "short", seconds(1)).Disconnect()
	g.MQTT(gt.MQTT5, "long", seconds(600)).Disconnect()
	g.MQTT(gt.MQTT5, "lengthened", seconds(1)).Disconnect(seconds(600))
	g.MQTT(gt.MQTT5, "shortened", seconds(600)).Disconnect(seconds(1))
	g.MQTT(gt.MQTT5, "ended", seconds(600)).Disconnect(seconds(0))
	g.MQTT(gt.MQTT5, "resumed without one", seconds(600)).Disconnect()
	last := g.DialMQTT(gt.MQTT5).Connect(gt.Hello{ID: "resumed without one", Resume: true})
	equal(t, "session present", last.Connack.SessionPresent, true)
	last.Disconnect()
	for _, id := range []string{"unset", "ended", "resumed without one"} {
		equal(t, id, resumes(g, id), false)
	}
	awaitSeconds(g, 1)
	expectNoMore(t, g, connected, "a")
	g.Crash()
	for id, present := range map[string]bool{"short": false, "long": true, "lengthened": true, "shortened": false} {
		equal(t, id, resumes(g, id), present)
	}
}

// 5: [MQTT-4.1.0-2], [MQTT-3.2.2-3].
func TestTakeoverEndsASessionWhoseExpiryIs0(t *testing.T) {
	g := start(t, "")
	old := g.MQTT(gt.MQTT5, "device").Subscribe("old", 1)
	c := g.MQTTSession(gt.MQTT5, "device").Subscribe("new", 1)
	old.AwaitDisconnect(sessionTakenOver)
	equal(t, "session present", c.Connack.SessionPresent, false)
	c.Publish("old", "unwanted", 1)
	expectNoMore(t, g, c, "new")
}

func TestConnackSaysWhenTheSessionExpiryIsCutDown(t *testing.T) {
	g := start(t, "[limits]\nsession_expiry = '100s'")
	for asked, told := range map[int]int{0: -1, 100: -1, 101: 100, math.MaxInt32: 100} {
		equal(t, "Session Expiry Interval", g.MQTT(gt.MQTT5, "", gt.SessionExpiry.Number(asked)).Connack.Properties.Number(gt.SessionExpiry), told)
	}
}

func TestSessionMovesBetweenVersions(t *testing.T) {
	g := start(t, "")
	c := g.MQTTSession(gt.MQTT5, "device").Subscribe("a", 1, gt.SubscriptionID.Number(3))
	c.Publish("a", "hello", 1, gt.User("k", "v"))
	g.MQTTSession(gt.MQTT311, "device").Expect("hello")
	expectProperties(t, g.MQTTSession(gt.MQTT5, "device").Take("hello"), gt.User("k", "v"), gt.SubscriptionID.Number(3))
}

// 5: [MQTT-3.3.2-5], [MQTT-3.3.2-6].
func TestWaitingMessageExpiresOrSaysHowLongItHasLeft(t *testing.T) {
	g := start(t, "")
	g.MQTTSession(gt.MQTT5, "absent").Subscribe("a/+", 1).Disconnect()
	c := g.MQTT(gt.MQTT5, "console").Subscribe("a/fresh", 0)
	for name, seconds := range map[string]int{"stale": 1, "fresh": 100} {
		c.Retain("a/"+name, name, 1, gt.MessageExpiry.Number(seconds))
		c.Publish("$queue/q", name, 1, gt.MessageExpiry.Number(seconds))
	}
	c.Take("fresh")
	awaitSeconds(g, 1)
	g.Crash()
	for topic, c := range map[string]*gt.MQTT{
		"a/session":  g.MQTTSession(gt.MQTT5, "absent"),
		"$queue/q":   g.MQTT(gt.MQTT5, "worker").Subscribe("$queue/q", 1),
		"a/retained": g.MQTT(gt.MQTT5, "late").Subscribe("a/stale", 1).Subscribe("a/fresh", 1).Subscribe("a/retained", 1),
	} {
		if left := c.Take("fresh").Properties.Number(gt.MessageExpiry); left > 99 || left < 1 {
			t.Errorf("by %s, the message has %d of 100 seconds left after more than one", topic, left)
		}
		expectNoMore(t, g, c, topic)
	}
}

// 5: [MQTT-3.3.2-6].
func TestMessageThatNeverWaitsKeepsItsExpiryInterval(t *testing.T) {
	c := start(t, "").MQTT(gt.MQTT5, "device").Subscribe("a", 0)
	for _, seconds := range []int{0, 1, math.MaxInt32} {
		c.Publish("a", "at once", 0, gt.MessageExpiry.Number(seconds))
		expectProperties(t, c.Take("at once"), gt.MessageExpiry.Number(seconds))
	}
}

// 5: [MQTT-4.3.3-7], [MQTT-4.3.3-13], [MQTT-4.4.0-1].
func TestQoS2DeliveryThatHasBegunDoesNotExpire(t *testing.T) {
	g := start(t, "")
	c := g.MQTTSession(gt.MQTT5, "device").Subscribe("a", 2)
	c.Publish("a", "begun", 2, gt.MessageExpiry.Number(2))
	id := c.Expect("begun").ID
	awaitSeconds(g, 2)
	equal(t, "packet id", g.MQTTSession(gt.MQTT5, "device").Take("begun").ID, id)
}

// Small devices discard a packet that is larger than their buffer, and never acknowledge it.
func TestWindowStuckOnUnacknowledgedMessagesIsShownAndClearedByExpiry(t *testing.T) {
	g := start(t, "[limits]\nmax_inflight = 1")
	device, console := g.MQTTSession(gt.MQTT311, "tiny").Subscribe("a", 1), g.MQTT(gt.MQTT5, "console")
	console.Publish("a", "oversized", 1, gt.MessageExpiry.Number(2))
	device.Expect("oversized")
	device.Ping()
	device.Ping()
	g.AwaitLog("tiny", "window is full")
	console.Publish("a", "small", 1)
	device.Take("small")
	g.AwaitLog("tiny", "expired")
	device.Disconnect()
	expectNoMore(t, g, g.MQTTSession(gt.MQTT311, "tiny"), "a")
}

// 5: [MQTT-3.1.2-8], [MQTT-3.1.3-9].
func TestWillGoesAtItsDelayOrTheSessionsEnd(t *testing.T) {
	g := start(t, "")
	watcher := g.MQTT(gt.MQTT5, "watcher").Subscribe("gone", 1)
	drop(t, willing(g, "no session", 600, 0))
	watcher.Take("no session")

	drop(t, willing(g, "replaced", 600, 600))
	watcher.Quiet()
	g.MQTT(gt.MQTT5, "replaced")
	watcher.Take("replaced")

	willing(g, "taken over afresh", 600, 600)
	g.MQTT(gt.MQTT5, "taken over afresh")
	watcher.Take("taken over afresh")

	for _, c := range []struct {
		id            string
		delay, expiry int
	}{{"delay", 1, 600}, {"session's end", 600, 1}} {
		began := time.Now()
		willing(g, c.id, c.delay, c.expiry, gt.MessageExpiry.Number(100)).Close()
		left := watcher.Take(c.id).Properties.Number(gt.MessageExpiry)
		if late := time.Since(began) - time.Second; late < -time.Millisecond {
			t.Errorf("the will came %s before the %s", -late, c.id)
		} else if left < 100-int(late.Round(time.Second).Seconds()) {
			t.Errorf("the will has %d of 100 seconds left, as if they began before it was published", left)
		}
	}
	equal(t, "the session outlives its will", resumes(g, "delay"), true)
	g.MQTT(gt.MQTT5, "delay")
	expectNoMore(t, g, watcher, "gone")
}

// 5: [MQTT-3.1.3-9].
func TestReturningInTimeCallsTheWillOff(t *testing.T) {
	g := start(t, "")
	g.MQTTSession(gt.MQTT5, "watcher").Subscribe("gone", 1).Disconnect()
	drop(t, willing(g, "returns", 2, 600))
	resumes(g, "returns")
	willing(g, "takes over", 2, 600)
	resumes(g, "takes over")
	awaitSeconds(g, 2)
	g.Crash()
	expectNoMore(t, g, g.MQTTSession(gt.MQTT5, "watcher"), "gone")
}

func TestDelayedWillSurvivesACrash(t *testing.T) {
	g := start(t, "")
	g.MQTTSession(gt.MQTT5, "watcher").Subscribe("gone", 1).Disconnect()
	drop(t, willing(g, "lost before", 1, 600))
	willing(g, "lost in the crash", 2, 600)
	willing(g, "returns", 600, 600)
	g.Crash()
	resumes(g, "returns")
	g.MQTT(gt.MQTT5, "returns")
	watcher := g.MQTTSession(gt.MQTT5, "watcher")
	watcher.Take("lost before", "lost in the crash")
	expectNoMore(t, g, watcher, "gone")
}

// 5: [MQTT-3.14.4-3], [MQTT-3.1.2-8].
func TestOnlyANormalDisconnectWithdrawsTheWill(t *testing.T) {
	g := start(t, "")
	watcher := g.MQTT(gt.MQTT5, "watcher").Subscribe("gone", 1)
	for id, disconnect := range map[string]gt.Packet{
		"asks for it":         {Type: gt.Disconnect, Reason: disconnectWithWill},
		"reports an error":    {Type: gt.Disconnect, Reason: unspecifiedError},
		"breaks the protocol": {Type: gt.Disconnect, Properties: anHour},
	} {
		willing(g, id, 0, 0).Post(disconnect)
		watcher.Take(id)
	}
}

func TestDelayDoesNotUseUpTheExpiryInterval(t *testing.T) {
	g := start(t, "")
	c := g.MQTT(gt.MQTT5, "").Subscribe("a", 2)
	c.Publish("a", "late", 2, gt.MessageExpiry.Number(1), gt.User("AMQ_SCHEDULED_DELAY", "1100"))
	c.Take("late")
}
