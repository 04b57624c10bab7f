package cli_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// proxy passes requests on to the API. before sees each first, and returns false if it has answered.
func (g gateway) proxy(before func(http.ResponseWriter, *http.Request) bool) string {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: g.Addr("http")})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	g.t.Cleanup(server.Close)
	return server.URL
}

func TestMoveStopsAtWhatTheQueueHeld(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--selector", "kind = 'job'"}} {
		g := start(t, "")
		c := g.STOMP()
		c.SendAll("/queue/from", gatewaytest.Numbers(0, 1100), "kind:job")
		calls, resume := make(chan struct{}, 10), make(chan struct{})
		api := g.proxy(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPost {
				calls <- struct{}{}
				<-resume
			}
			return true
		})
		move := trestle(t, append([]string{"move", "from", "to", "--api", api}, flags...)...).start()
		gatewaytest.Until(t, "the first call", func() bool { return len(calls) > 0 })
		c.Send("/queue/from", "late", "kind:job")
		close(resume)
		move.ok("Moved 1100 messages from /queue/from to /queue/to; 1 left.")
		equal(t, "the calls", len(calls), 2)
		g.holds("/queue/to", gatewaytest.Numbers(0, 1100)...)
	}
}

func TestInterruptedMoveLosesNothing(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	g.STOMP().SendAll("/queue/from", gatewaytest.Numbers(0, 2500))
	var calls atomic.Int32
	api := g.proxy(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost && calls.Add(1) == 2 {
			g.Disk.Hold()
		}
		return true
	})
	move := trestle(t, "move", "from", "to", "--api", api).start()
	gatewaytest.Until(t, "the second call's commit", g.Disk.Holding)
	// The first signal waits for the call, and a later one does not.
	exited := make(chan error, 1)
	go func() { exited <- move.Wait() }()
	gatewaytest.Until(t, "the end of move", func() bool { return move.Process.Signal(os.Interrupt) != nil })
	if <-exited == nil {
		t.Error("an interrupted move exited 0")
	}
	g.Crash()
	g.trestle("move", "from", "to").ok("Moved 1500 messages", "0 left")
	g.holds("/queue/to", gatewaytest.Numbers(0, 2500)...)
}

func TestMoveIntoAFullQueueFails(t *testing.T) {
	t.Parallel()
	g := start(t, "[[policy]]\nmatch = '/queue/small'\nmax_bytes = '1KiB'\noverflow = 'reject'")
	body := strings.Repeat("x", 600)
	g.STOMP().SendAll("/queue/from", []string{body, body, body})
	g.trestle("move", "from", "small").fails("/queue/small", "1 of 3 messages confirmed as moved")
	equal(t, "the messages", g.Destination("/queue/from").Depth+g.Destination("/queue/small").Depth, 3)
}

func TestChoosingWhatToMove(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	c := g.STOMP()
	c.SendAll("/queue/from", []string{"held", "a", "b", "c"})
	c.Send("/queue/from", "eu", "region:eu")
	c.Subscribe("0", "/queue/from", individual, "activemq.prefetchSize:1").Expect("held")
	var page struct{ Items []struct{ ID string } }
	g.trestle("browse", "from", "--json").decode(&page)

	g.trestle("move", "from", "to", "--selector", "region = 'eu'", "--json").ok(`{"count":1,"left":4,"new_queue":true}`)
	g.trestle("move", "from", "$queue/to", "--id", page.Items[3].ID).ok("Moved 1 message ")
	g.trestle("move", "from", "to", "--id", page.Items[3].ID).fails("no such message")
	g.trestle("move", "from", "to", "--limit", "1").ok("Moved 1 message ")
	g.trestle("move", "from", "/topic/void").fails("--yes")
	g.trestle("move", "from", "plant/7").fails("/topic/plant.7")
	g.trestle("move", "from", "/queue/from").fails("same queue")
	g.trestle("move", "absent", "to").fails("not found")
	rest := g.trestle("move", "from", "to")
	rest.ok("Moved 1 message ", "1 left")
	contains(t, rest.err.String(), "1 message held by consumers")
	g.holds("/queue/to", "eu", "c", "a", "b")
}

func TestRetry(t *testing.T) {
	t.Parallel()
	g := start(t, "delivery.max_redeliveries = 0")
	c := g.STOMP().Subscribe("0", "/queue/jobs", individual)
	c.Send("/queue/jobs", "poison")
	c.Nack(c.Expect("poison"))
	gatewaytest.Until(t, "a dead letter", func() bool { return g.Destination("/queue/DLQ.jobs").Depth == 1 })
	g.trestle("retry", "DLQ.jobs").ok("Retried 1 message from /queue/DLQ.jobs; 0 left.")
	c.Expect("poison")
	c.Send("/queue/plain", "x")
	g.trestle("retry", "plain").fails("no dead letter")
}

func TestPurgeAndDelete(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	c := g.STOMP()
	c.SendAll("/queue/jobs", []string{"a", "b", "c"})
	c.Send("/queue/jobs", "test", "region:test")
	g.trestle("purge", "jobs").input("y\n").fails("4 messages", "--yes")
	g.trestle("delete", "jobs").fails("4 messages", "--yes")
	g.trestle("purge", "jobs", "--yes", "--selector", "").fails("must not be empty")
	g.trestle("purge", "jobs", "--yes", "--limit", "0").fails("above 0")
	g.trestle("purge", "jobs", "--yes", "--api", "").fails("--api is empty")
	g.trestle("purge", "jobs", "--yes", "--selector", "region = 'test'").ok("Purged 1 message ", "3 left")
	g.trestle("purge", "jobs", "--yes").ok("Purged 3 messages", "0 left")
	g.holds("/queue/jobs")

	c.Send("/queue/jobs", "x")
	c.Subscribe("0", "/queue/jobs", individual).Expect("x")
	g.trestle("delete", "jobs", "--yes").fails("in use")
	c.Disconnect()
	gatewaytest.Until(t, "the consumer's end", func() bool { return g.Destination("/queue/jobs").Consumers == 0 })
	g.trestle("delete", "jobs", "--yes").ok("Deleted /queue/jobs and its 1 message.")
	g.trestle("delete", "jobs", "--yes").fails("not found")
}

func TestMoveSaysWhatItDestroys(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	g.STOMP().SendAll("/queue/from", []string{"first", "second"})
	shown := strings.Fields(g.trestle("browse", "from", "--full", "--limit", "1").ok())
	first := shown[slices.Index(shown, "copy")+1]
	g.trestle("move", "from", "/topic/void").fails("has no subscriber", "--yes")
	g.trestle("move", "from", "/topic/void", "--copy", first, "--yes").ok("Destroyed 1 message that no subscriber took.")
	g.holds("/queue/from", "second")
}

func TestAnIDPicksOneCopyHoweverFarApartTheCopiesAre(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	c := g.STOMP()
	for _, group := range []string{"A", "B"} {
		c.Subscribe(group, "/queue/Consumer."+group+".VirtualTopic.T").Unsubscribe(group)
	}
	c.Send("/topic/VirtualTopic.T", "order")
	c.Send("/queue/other", "last")
	idIn := func(queue string) string {
		var page struct{ Items []struct{ ID string } }
		g.Get("/api/v1/messages?queue="+queue, &page)
		return page.Items[0].ID
	}
	order, last := idIn("Consumer.A.VirtualTopic.T"), idIn("other")
	g.Operate("move", map[string]any{"queue": "Consumer.A.VirtualTopic.T", "to": "dead"})
	c.SendAll("/queue/dead", gatewaytest.Numbers(0, 10_000))
	g.Operate("move", map[string]any{"queue": "Consumer.B.VirtualTopic.T", "to": "dead"})
	g.Operate("move", map[string]any{"queue": "other", "to": "dead"})

	g.trestle("move", "dead", "picked", "--id", order, "--id", last).ok("Moved 2 messages", "10001 left")
	g.holds("/queue/picked", "order", "last")
}

func TestAGatewayThatLacksARouteOrCountsIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	g.STOMP().Send("/queue/jobs", "job")
	api := g.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		switch strings.TrimPrefix(r.URL.Path, "/api/v1/") {
		case "messages/count", "forget/preview", "preview":
			http.NotFound(w, r)
		case "forget":
			_, _ = w.Write([]byte(`{"count": 1}`))
		default:
			return true
		}
		return false
	})
	for _, command := range []string{"forget dc2", "forget dc2 --dry-run", "retry jobs", "purge jobs --body job --yes", "move jobs later --body job"} {
		trestle(t, append(strings.Fields(command), "--api", api)...).fails("that gateway's own trestle binary")
	}
	lacks(t, trestle(t, "forget", "dc2", "--yes", "--api", api).ok("Forgot dc2.", "see its log"), ": 0")
	trestle(t, "move", "jobs", "later", "--api", api).ok("Moved 1 message")
}
