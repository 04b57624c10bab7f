package admin_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	inAnHour = "AMQ_SCHEDULED_DELAY:3600000"
	endless  = "AMQ_SCHEDULED_REPEAT:-1"
	cancel   = "scheduled/cancel"
)

// awaitScheduled waits for the status's count, and requires the gauge and the list to agree with it.
func (o *operator) awaitScheduled(g *gatewaytest.Gateway, count int) {
	o.t.Helper()
	until(o.t, fmt.Sprint(count, " scheduled messages"), func() bool { return get[object](o, "status")["scheduled"] == float64(count) })
	same(o.t, "the gauge", g.Metrics()["trestle_scheduled_messages"], float64(count))
	same(o.t, "the length of the list", len(list[object](o, "scheduled")), count)
}

func TestScheduledMessagesAreListedByDueTime(t *testing.T) {
	g, o := start(t, "")
	o.awaitScheduled(g, 0)
	c, before := g.STOMP(), time.Now().UnixMilli()
	c.Send("/topic/plant.7", "later", "AMQ_SCHEDULED_DELAY:7200000", "AMQ_SCHEDULED_PERIOD:500", "AMQ_SCHEDULED_REPEAT:3")
	c.Send("/queue/jobs.eu", "a", inAnHour, "region:eu")
	c.Send("/queue/jobs.us", "b", inAnHour, "region:us")
	c.Send("/topic/$own", "c", inAnHour)
	after := time.Now().UnixMilli()
	o.awaitScheduled(g, 4)

	items := list[object](o, "scheduled")
	has(t, items[0], object{"destination": "/queue/jobs.eu", "period": 0, "repeats": 0, "size": 1, "user": ""})
	has(t, items[3], object{"destination": "/topic/plant.7", "period": 500, "repeats": 3, "size": 5})
	if sent := int64(items[0]["due"].(float64)) - time.Hour.Milliseconds(); sent < before || sent > after {
		t.Errorf("the first is due an hour after %d, and was sent between %d and %d", sent, before, after)
	}
	all := []string{"/queue/jobs.eu", "/queue/jobs.us", "/topic/$own", "/topic/plant.7"}
	for limit := 1; limit <= len(all)+1; limit++ {
		same(t, "the pages", o.column("destination", "scheduled", "limit", strconv.Itoa(limit)), all)
	}
	for _, tc := range []struct {
		key, value string
		want       []string
	}{
		{"destination", "jobs.us", all[1:2]},
		{"destination", " /queue/jobs.* ", all[:2]},
		{"destination", "/topic/>", all[2:]},
		{"destination", "/queue/jobs", nil},
		{"selector", "region = 'eu'", all[:1]},
		{"search", "PLANT/7", all[3:]},
		{"id", items[1]["id"].(string), all[1:2]},
	} {
		same(t, tc.key+"="+tc.value, o.column("destination", "scheduled", tc.key, tc.value, "limit", "1"), tc.want)
	}
	o.refused(query("scheduled", "after", "1-x"), nil, 400, "next field of an earlier page")
	o.refused(query("scheduled", "limit", "0"), nil, 400, "limit must be")
}

func TestCancellingTakesOnlyWhatIsNamedAndOutlivesACrash(t *testing.T) {
	g, o := start(t, "")
	c := g.STOMP()
	c.SendAll("/queue/a", numbers(0, 4), inAnHour)
	c.Send("/queue/jobs.eu", strings.Repeat("large", 300_000), inAnHour, "region:test")
	c.Send("/queue/jobs.eu", "", inAnHour, "region:eu")
	c.Send("/queue/jobs.us", "", inAnHour)
	c.Send("/topic/jobs.us", "", inAnHour)
	ids := o.column("id", "scheduled")
	g.Crash()
	o.awaitScheduled(g, 8)
	same(t, "the ids after a crash", o.column("id", "scheduled"), ids)

	has(t, o.post(cancel, object{"id": ids[0]}), object{"count": 1})
	o.refused(cancel, object{"id": ids[0]}, 404, "no such message")
	o.refused(cancel, object{"id": ids[1], "destination": "/queue/other"}, 404, "no such message")
	has(t, o.post(cancel, object{"ids": ids[:3]}), object{"count": 2})
	has(t, o.post(cancel, object{"destination": "/queue/>", "selector": "region = 'test'"}), object{"count": 1})
	has(t, o.post(cancel, object{"destination": "/queue/jobs.>"}), object{"count": 2})
	has(t, o.post(cancel, object{"destination": "/queue/jobs.>"}), object{"count": 0})
	o.awaitScheduled(g, 2)
	g.Crash()
	o.awaitScheduled(g, 2)
	same(t, "what is left", o.column("id", "scheduled"), []string{ids[3], ids[7]})
}

func TestVagueCancellationChangesNothing(t *testing.T) {
	g, o := start(t, "")
	g.STOMP().Send("/queue/q", "kept", inAnHour)
	id := o.column("id", "scheduled")[0]
	for body, mention := range map[string]string{
		`{}`:                                        "names nothing",
		`{"ids":[]}`:                                "names nothing",
		`{"destination":""}`:                        "names nothing",
		`{"selector":"TRUE"}`:                       "names nothing",
		`{"destination":" "}`:                       "name is empty",
		`{"destination":"/queue/"}`:                 "name is empty",
		`{"destination":"/queue/>.q"}`:              "must come last",
		`{"destination":"q","ids":[]}`:              "ids is empty",
		`{"destination":"q","id":""}`:               "not the ID of a scheduled message",
		`{"destination":"q","selector":"a ="}`:      "selector",
		`{"destination":"q","selecter":"a = 1"}`:    "one JSON object",
		`{"destination":"","id":"` + id + `"}`:      "destination is empty",
		`{"ids":["` + id + `","/queue/not-an-id"]}`: "not the ID of a scheduled message",
	} {
		o.refused(cancel, body, 400, mention)
	}
	o.awaitScheduled(g, 1)
}

func TestRepeatingMessageIsCancelledByItsJobID(t *testing.T) {
	g, o := start(t, "")
	c := g.STOMP().Subscribe("0", "/queue/ticks")
	g.STOMP().Send("/queue/ticks", "tick", "AMQ_SCHEDULED_PERIOD:1", endless)
	c.Expect("tick")
	id := c.Expect("tick").Get("scheduledJobId")
	items := list[object](o, "scheduled")
	same(t, "the length of the list", len(items), 1)
	has(t, items[0], object{"id": id, "period": 1, "repeats": -1})

	has(t, o.post(cancel, object{"id": id}), object{"count": 1})
	o.awaitScheduled(g, 0)
	// The scheduler would publish any further tick before the second marker, which is due many periods later.
	sender := g.STOMP()
	sender.Send("/queue/ticks", marker)
	sender.Send("/queue/ticks", marker, "AMQ_SCHEDULED_DELAY:20")
	for c.Message().Body != marker {
		continue
	}
	c.Expect(marker)
}

func TestRepeatingMessageCountsOnceAtEveryMoment(t *testing.T) {
	g, o := start(t, "")
	g.STOMP().Send("/topic/ticks", "tick", "AMQ_SCHEDULED_PERIOD:1", endless)
	g.Crash()
	until(t, "the message to be counted", func() bool { return get[object](o, "status")["scheduled"] != 0.0 })
	samples := 40
	if gatewaytest.Long {
		samples = 200
	}
	for range samples {
		if count := get[object](o, "status")["scheduled"]; count != 1.0 {
			t.Fatalf("the status counts %v scheduled messages, want 1", count)
		}
	}
}

// More than a page of the store repeats without a pause, so the repeats always lie ahead of a walk.
func TestWalksEndThoughMessagesRepeatFasterThanTheyAreRead(t *testing.T) {
	g, o := start(t, "")
	c := g.STOMP()
	bodies := slices.Repeat([]string{strings.Repeat("x", 20_000)}, 100)
	c.SendAll("/topic/ticks", bodies, "AMQ_SCHEDULED_PERIOD:1", endless)
	c.Send("/queue/later", "", inAnHour)

	ids := o.column("id", "scheduled", "limit", "30")
	same(t, "the length of the list", len(ids), 101)
	same(t, "the number of distinct ids", len(slices.Compact(slices.Sorted(slices.Values(ids)))), 101)
	has(t, o.post(cancel, object{"destination": "/queue/later"}), object{"count": 1})
	has(t, o.post(cancel, object{"destination": "/topic/ticks"}), object{"count": 100})
}

func TestAbandonedListingsDoNotDisplaceOneInUse(t *testing.T) {
	g, o := start(t, "")
	g.STOMP().SendAll("/topic/ticks", numbers(0, 5), "AMQ_SCHEDULED_PERIOD:1", endless)
	after := ""
	for range 3 {
		after, _ = get[object](o, "scheduled", "limit", "2", "after", after)["next"].(string)
		for range 50 { // This is what a console does that stays on the first page.
			get[object](o, "scheduled", "limit", "2")
		}
	}
	same(t, "the cursor after the last page", after, "")
}

func TestMessageThatWaitsAtAFullQueueIsListedAndCancelled(t *testing.T) {
	g, o := start(t, "[[policy]]\nmatch = '/queue/full'\nmax_bytes = 1000")
	c, large := g.STOMP().Subscribe("0", "/queue/other"), strings.Repeat("x", 600)
	c.Send("/queue/full", large)
	c.Send("/queue/full", large, "AMQ_SCHEDULED_DELAY:1")
	c.Send("/queue/full", "small", "AMQ_SCHEDULED_DELAY:1")
	c.Send("/queue/other", marker, "AMQ_SCHEDULED_DELAY:1")
	c.Expect(marker) // the scheduler has been past the other two
	o.awaitScheduled(g, 2)
	waiting := list[object](o, "scheduled")[0]
	has(t, waiting, object{"size": len(large)})
	if due := int64(waiting["due"].(float64)); due > time.Now().UnixMilli() {
		t.Errorf("the waiting message is due at %d, which is not in the past", due)
	}

	has(t, o.post(cancel, object{"id": waiting["id"]}), object{"count": 1})
	o.awaitDestination("/queue/full", object{"depth": 2})
	same(t, "the queue", o.bodies("/queue/full"), []string{large, "small"})
	o.awaitScheduled(g, 0)
}

func TestMonitorSeesSchedulesButNotTheirContent(t *testing.T) {
	g, nobody := start(t, users)
	boss, eye := nobody.as("boss:b"), nobody.as("eye:e")
	g.STOMP("login:app", "passcode:a").Send("/queue/q", "secret", "note:secret", inAnHour, "AMQ_SCHEDULED_PERIOD:1000", endless)
	items := list[object](eye, "scheduled", "search", "app")
	has(t, items[0], object{"user": "app", "destination": "/queue/q"})
	same(t, "whether the list tells the content", strings.Contains(fmt.Sprint(items), "secret"), false)
	eye.refused(query("scheduled", "selector", "note LIKE 's%'"), nil, 403, "is a monitor")
	eye.refused(cancel, object{"destination": "q"}, 403, "is a monitor")

	same(t, "what an admin's selector finds", boss.column("user", "scheduled", "selector", "note LIKE 's%'"), []string{"app"})
	has(t, boss.post(cancel, object{"destination": "q"}), object{"count": 1})
	g.AwaitLog(`"user":"boss"`, "POST /api/v1/scheduled/cancel", "asked for a change")
}

func TestCancellingAnItemLeavesTheOtherDestinationsOfItsMessage(t *testing.T) {
	t.Parallel()
	g := gatewaytest.StartIn(t, t.TempDir(), `listen = ["http://127.0.0.1:0", "openwire://127.0.0.1:0"]`)
	o, client := operate(t, g), g.OpenWire()
	const delay, typeLong = "AMQ_SCHEDULED_DELAY", byte(6)
	m := gatewaytest.Text("queue://a,topic://plant.7,queue://c", "later")
	m.Properties = string(gatewaytest.Wire(int32(1), uint16(len(delay)), []byte(delay), typeLong, int64(3_600_000)))
	client.Request(client.Message(m))
	ids := o.column("id", "scheduled")
	same(t, "the ids", ids, []string{ids[0], ids[0], ids[0]})
	same(t, "a search in MQTT's spelling", o.column("destination", "scheduled", "search", "plant/7"), []string{"/topic/plant.7"})
	items := []object{{"id": ids[0], "destination": "/queue/a"}, {"id": ids[0], "destination": "plant/7"}}
	o.refused("scheduled/cancel", object{"items": []object{}, "destination": "/queue/>"}, 400, "items is empty")
	o.refused("scheduled/cancel", object{"items": []object{{"id": ids[0]}}}, 400, "destination is missing")
	has(t, o.post("scheduled/cancel", object{"items": items}), object{"count": 2})
	o.refused("scheduled/cancel", object{"items": items}, 404, "no such message")
	same(t, "what is left", o.column("destination", "scheduled"), []string{"/queue/c"})
}
