package cli_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const inAnHour = "AMQ_SCHEDULED_DELAY:3600000"

func (g gateway) scheduledIDs() (ids []string) {
	g.t.Helper()
	var page struct{ Items []struct{ ID string } }
	g.trestle("scheduled", "--json").decode(&page)
	for _, item := range page.Items {
		ids = append(ids, item.ID)
	}
	return ids
}

func TestScheduledMessagesAreListedAndCancelled(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	equal(t, "an empty list", g.trestle("scheduled", "--json").ok(), `{"items":[],"next":""}`+"\n")
	c := g.STOMP()
	c.SendAll("/queue/jobs.eu", gatewaytest.Numbers(0, 1100), inAnHour)
	c.Send("/queue/jobs.us", "test", inAnHour, "region:test")
	c.Send("/topic/plant.7", "tick", inAnHour, "AMQ_SCHEDULED_PERIOD:1500", "AMQ_SCHEDULED_REPEAT:-1")
	ids := g.scheduledIDs()
	equal(t, "the length of the list", len(ids), 1102)
	g.trestle("status").ok("scheduled 1102")
	lacks(t, g.trestle("scheduled", "--destination", "plant/#").ok("ID DESTINATION DUE PERIOD REPEATS SIZE USER", ids[1101]+" /topic/plant.7", "1.5s endless 4B"), "jobs")
	lacks(t, g.trestle("scheduled", "--search", "jobs", "--limit", "1").ok(ids[0]), ids[1]+" ")
	lacks(t, g.trestle("__complete", "scheduled", "cancel", ids[0], "").ok(ids[1]), ids[0]+"\n")

	g.trestle("scheduled", "cancel", ids[0], ids[1]).fails("cancel 2 messages", "--yes")
	g.trestle("scheduled", "cancel", ids[0], ids[1], "--yes").ok("Cancelled 2 messages.")
	g.trestle("scheduled", "cancel", ids[0], "--yes").fails("no such message", "trestle scheduled")
	partly := g.trestle("scheduled", "cancel", ids[0], ids[2], "--yes")
	partly.ok("Cancelled 1 message.")
	contains(t, partly.err.String(), "Not found: 1 of the 2")
	g.trestle("scheduled", "cancel", "--destination", "jobs.>", "--selector", "region = 'test'", "--yes").ok("Cancelled 1 message.")
	g.trestle("scheduled", "cancel", "--destination", "jobs.>").fails("cancel 1097 messages scheduled for /queue/jobs.>", "--yes")
	equal(t, "the answer", g.trestle("scheduled", "cancel", "--destination", "jobs.>", "--yes", "--json").ok(), `{"count":1097}`+"\n")
	equal(t, "what is left", len(g.scheduledIDs()), 1)
}

func TestScheduledCancelRefusesToGuess(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	g.STOMP().Send("/queue/jobs", "kept", inAnHour)
	g.trestle("scheduled", "cancel", "--yes").fails("name what to cancel")
	g.trestle("scheduled", "cancel", "--yes", "--selector", "TRUE").fails("name what to cancel")
	g.trestle("scheduled", "cancel", "--yes", "--destination", "").fails("--destination is empty")
	g.trestle("scheduled", "cancel", "--yes", "--destination", "jobs", "--selector", " ").fails("--selector is empty")
	g.trestle("scheduled", "cancel", "--yes", "--destination", "jobs", "").fails("not the ID of a scheduled message")
	g.trestle("scheduled", "cancel", "--yes", "/queue/jobs").fails("put --destination before it")
	equal(t, "what is left", len(g.scheduledIDs()), 1)
}
