package cli_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestSearchingBodies(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	c := g.STOMP()
	c.SendAll("/queue/jobs", gatewaytest.Numbers(0, 10_010))
	c.Send("/queue/jobs", "Order 4711", "order-no:1")
	lacks(t, g.trestle("browse", "jobs", "--body", "order 47").ok("Order 4711"), "10009")

	mistaken := g.trestle("browse", "jobs", "--selector", "order-no = 1")
	mistaken.ok()
	contains(t, mistaken.err.String(), `you may mean: "order-no" = 1`, "Nothing matches")

	g.trestle("purge", "jobs", "--yes", "--body", "").fails("must not be empty")
	g.trestle("purge", "jobs", "--body", "order").fails("remove 1 message ")
	g.trestle("purge", "jobs", "--body", "order", "--yes").ok("Purged 1 message ", "10010 left")
}

func TestSortingDestinations(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	c := g.STOMP()
	c.Send("/queue/jobs.a", "one")
	c.SendAll("/queue/jobs.b", []string{"one", "two"})
	lacks(t, g.trestle("destinations", "--search", "jobs.*", "--sort", "depth", "--limit", "1").ok("jobs.b"), "jobs.a")
	g.trestle("sessions", "--sort", "size").fails("name, depth, age or rate")
}

func TestRetryWarnsAndSkipsOrdinaryMessages(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	c := g.STOMP()
	c.Send("/queue/DLQ.jobs", "failed", "original-destination:/queue/jobs", "dlqDeliveryFailureCause:too late")
	c.Send("/queue/DLQ.jobs", "doomed", "original-destination:/topic/void")
	c.Send("/queue/DLQ.jobs", "ordinary")
	g.trestle("browse", "DLQ.jobs").ok("ORIGIN", "/topic/void", "too late")
	g.trestle("retry", "DLQ.jobs").fails("There is no queue /queue/jobs", "has no subscriber", "--yes")
	g.trestle("retry", "DLQ.jobs", "--yes").ok("Retried 2 messages ", "Destroyed 1 message", "Skipped 1 message that had not failed")
	g.holds("/queue/DLQ.jobs", "ordinary")
}
