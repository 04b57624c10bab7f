package events_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	management = "/topic/ActiveMQ.Scheduler.Management"
	browse     = "AMQ_SCHEDULER_ACTION:BROWSE"
	remove     = "AMQ_SCHEDULER_ACTION:REMOVE"
	removeAll  = "AMQ_SCHEDULER_ACTION:REMOVEALL"
	replies    = "/temp-queue/replies"
	inAnHour   = "AMQ_SCHEDULED_DELAY:3600000"
	inADay     = "AMQ_SCHEDULED_DELAY:86400000"
)

// listed requires a BROWSE by a client that is subscribed to replies to bring these bodies, and no others.
func listed(c *gt.STOMP, headers []string, bodies ...string) []gt.STOMPFrame {
	c.Send(management, "", append(headers, browse, "reply-to:"+replies)...)
	c.Send(replies, "end")
	return c.ExpectAll(append(bodies, "end")...)
}

func TestSchedulesAreListedAndRemoved(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "")
	eavesdropper := g.STOMP().Subscribe("1", management)
	c := g.STOMP().Subscribe("1", replies)
	c.Post("SEND", "soon", "destination:/queue/later", inAnHour, "colour:red", "retain:true")
	c.Post("SEND", "daily", "destination:/topic/later", inADay, "AMQ_SCHEDULED_PERIOD:1000", "AMQ_SCHEDULED_REPEAT:3")
	c.Post("SEND", "rare", "destination:/queue/later", "AMQ_SCHEDULED_CRON:30 4 1 1 *", "AMQ_SCHEDULED_DELAY:172800000")
	jobs := listed(c, nil, "soon", "daily", "rare")
	equal(t, "the first job", []string{jobs[0].Get("original-destination"), jobs[0].Get("colour"), jobs[0].Get("AMQ_SCHEDULED_DELAY")},
		[]string{"/queue/later", "red", "3600000"})
	equal(t, "the repeats", []string{jobs[1].Get("AMQ_SCHEDULED_PERIOD"), jobs[1].Get("AMQ_SCHEDULED_REPEAT")}, []string{"1000", "3"})
	equal(t, "the cron entry", jobs[2].Get("AMQ_SCHEDULED_CRON"), "30 4 1 1 *")

	after := func(hours time.Duration) string {
		return strconv.FormatInt(time.Now().Add(hours*time.Hour).UnixMilli(), 10)
	}
	tomorrow := []string{"ACTION_START_TIME:" + after(2), "ACTION_END_TIME:" + after(30)}
	listed(c, tomorrow, "daily")
	c.Send(management, "", append(tomorrow, removeAll)...)
	c.Send(management, "", remove, "scheduledJobId:unknown")
	c.Send(management, "", remove, "scheduledJobId:"+jobs[2].Get("scheduledJobId"))
	eavesdropper.Quiet()

	g.Crash()
	c = g.STOMP().Subscribe("1", replies)
	listed(c, nil, "soon")
	c.Request("BEGIN", "", "transaction:t")
	c.Send(management, "", removeAll, "transaction:t")
	c.Request("COMMIT", "", "transaction:t")
	listed(c, nil)
}

func TestABadRequestIsRefusedWithItsFix(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "")
	for want, headers := range map[string][]string{
		"it must be BROWSE, REMOVE or REMOVEALL": {"AMQ_SCHEDULER_ACTION:PURGE"},
		"needs the header scheduledJobId":        {remove},
		"needs one reply address":                {browse},
		"milliseconds since 1970":                {removeAll, "ACTION_END_TIME:tomorrow"},
		"with no delay":                          {removeAll, inAnHour},
		onlyTheGateway:                           {browse, "reply-to:/topic/$SYS.x"},
	} {
		refused(t, g.STOMP(), want, "SEND", append(headers, "destination:"+management)...)
	}
}

func TestManagementNeedsAGrantThatNamesIt(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, user("wide", "/topic/>", "/queue/>")+user("ops", management))
	g.STOMP(loginOf("wide")...).Send("/queue/later", "job", inAnHour)
	refused(t, g.STOMP(loginOf("wide")...), "spell out ActiveMQ.Scheduler", "SEND", "destination:"+management, removeAll)
	refused(t, g.STOMP(loginOf("ops")...), "not authorised to publish to /queue/closed", "SEND", "destination:"+management, browse, "reply-to:/queue/closed")
	listed(g.STOMP(loginOf("ops")...).Subscribe("1", replies), nil, "job")
}

func TestATenantManagesOnlyItsOwnSchedules(t *testing.T) {
	t.Parallel()
	g := startTenants(t, "")
	a, b, all := g.stomp("a/").Subscribe("1", replies), g.stomp("b/").Subscribe("1", replies), g.stomp("").Subscribe("1", replies)
	a.Send("/queue/later", "a's", inAnHour)
	b.Send("/queue/later", "b's", inADay)
	equal(t, "the destination", listed(a, nil, "a's")[0].Get("original-destination"), "/queue/later")
	jobs := listed(all, nil, "a's", "b's")
	a.Send(management, "", remove, "scheduledJobId:"+jobs[1].Get("scheduledJobId"))
	a.Send(management, "", removeAll)
	equal(t, "the destination", listed(all, nil, "b's")[0].Get("original-destination"), "/queue/b.later")
}

func TestALongListingKeepsPaceWithItsReader(t *testing.T) {
	t.Parallel()
	const count, size = 100, 64 << 10
	for _, policy := range []string{"", "[[policy]]\nmatch = \"/queue/listing\"\nmax_bytes = \"200KiB\""} {
		g := gt.Start(t, policy)
		var bodies []string
		for _, number := range gt.Numbers(0, count) {
			bodies = append(bodies, number+strings.Repeat(" ", size))
		}
		c := g.STOMP()
		c.SendAll("/queue/later", bodies, inAnHour)
		c.Send(management, "", browse, "reply-to:/queue/listing")
		c.Subscribe("1", "/queue/listing", "ack:client-individual", "activemq.prefetchSize:1")
		for _, body := range bodies {
			if waiting := g.Destination("/queue/listing").Bytes; waiting > 3<<20 {
				t.Fatalf("%d bytes wait at the reply address", waiting)
			}
			c.Ack(c.Expect(body))
		}
		c.Quiet()
	}
}

func TestUnreadListingsAreBoundedAndEndWithTheirConnection(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "")
	c := g.STOMP()
	large := strings.Repeat("x", 1<<20)
	c.SendAll("/queue/later", []string{large, large}, inAnHour)
	for range 8 {
		c.Send(management, "", browse, "reply-to:/queue/unread")
	}
	refused(t, c, "take their replies first", "SEND", "destination:"+management, browse, "reply-to:/queue/unread")
	g.AwaitLog("a listing of scheduled messages is incomplete")
	equal(t, "the depth", g.Destination("/queue/unread").Depth, 1)
}
