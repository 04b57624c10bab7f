package admin_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// padded returns numbers of a length that makes a few hundred of them more than one read of the store.
func padded(first, end int) (bodies []string) {
	for i := first; i < end; i++ {
		bodies = append(bodies, fmt.Sprintf("%-2000d", i))
	}
	return bodies
}

func TestBrowseABacklogOnDisk(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP()
	client.SendAll("/queue/q", padded(0, 400))
	client.Send("/queue/q", "last", "colour:red")
	g.Crash()
	worker := g.STOMP().Subscribe("1", "/queue/q", individual, "activemq.prefetchSize:2")
	worker.Message()
	worker.Ack(worker.Message())
	worker.Message()

	want := append(append(padded(0, 1), padded(2, 400)...), "last")
	same(t, "pages", o.bodies("q", "limit", "150"), want)
	first := get[pageOf[object]](o, "messages", "queue", "q").Items
	same(t, "the length of a page", len(first), 50)
	has(t, first[1], object{"unacknowledged": true, "deliveries": 1})
	has(t, first[2], object{"unacknowledged": false, "deliveries": 0, "persistent": true, "destination": "/queue/q"})
	same(t, "a selector", o.bodies("q", "selector", "colour = 'red'"), []string{"last"})
	same(t, "two ids", o.bodies("q", "id", first[9]["id"].(string), "id", first[3]["id"].(string), "limit", "1"), []string{want[3], want[9]})
	has(t, o.destination("q"), object{"depth": 400, "dequeued": 1, "consumers": 1})

	o.refused("messages?queue=absent", nil, 404, "absent")
	o.refused("messages?queue=/topic/q", nil, 404, "/topic/q")
	for _, bad := range []string{"selector=a+%3D", "id=7", "limit=1001", "after=x", "body_bytes=-1"} {
		o.refused("messages?queue=q&"+bad, nil, 400, strings.Split(bad, "=")[0])
	}
}

func TestBrowseGoesByPriority(t *testing.T) {
	g, o := start(t, "[[policy]]\nmatch = '/queue/q'\nprioritized = true")
	client := g.STOMP()
	for _, body := range strings.Fields("0a 9a 4a 9b 0b 4b") {
		client.Send("/queue/q", body, "priority:"+body[:1])
	}
	want := strings.Fields("9a 9b 4a 4b 0a 0b")
	for _, limit := range numbers(1, 8) {
		same(t, "pages of "+limit, o.bodies("q", "limit", limit), want)
	}
	client.Subscribe("1", "/queue/q").ExpectAll(want...)
}

func TestBrowseLargeAndBinaryBodies(t *testing.T) {
	g, o := start(t, "")
	large := strings.Repeat("é", 1<<17)
	if gatewaytest.Long {
		large = strings.Repeat("é", 9<<18) // Two of these exceed the bytes of a page.
	}
	g.STOMP().SendAll("/queue/q", []string{"\x00\xff", large, large, "", "<b>\x1b[2J"})
	g.Crash()
	all := list[object](o, "messages", "queue", "q", "body_bytes", "7")
	has(t, all[0], object{"body": "AP8=", "encoding": "base64", "size": 2, "truncated": false})
	has(t, all[1], object{"body": "ééé", "encoding": "utf-8", "size": len(large), "truncated": true})
	has(t, all[3], object{"body": "", "size": 0})
	has(t, all[4], object{"body": "<b>\x1b[2J", "truncated": false})
	whole := get[pageOf[struct{ Body string }]](o, "messages", "queue", "q", "body_bytes", "16000000")
	if !gatewaytest.Long {
		same(t, "whether a large body is whole", whole.Items[2].Body == large, true)
		return
	}
	if len(whole.Items) != 3 || whole.Items[2].Body != large {
		t.Fatalf("a page has %d messages, want it to end with the second large one, whole", len(whole.Items))
	}
	same(t, "the next page", get[pageOf[object]](o, "messages", "queue", "q", "after", whole.Next).Items[0]["id"], all[3]["id"])
}

func TestSend(t *testing.T) {
	g, o := start(t, "limits.max_message_size = '64KiB'\n[[policy]]\nmatch = '/queue/tight'\nmax_bytes = '64KiB'")
	const future = 4_000_000_000_000
	sent := o.post("messages", object{
		"destination": "/queue/q", "body": base64.StdEncoding.EncodeToString([]byte("\x00\xff")), "encoding": "base64", "expires": future,
		"headers": object{"content-type": "image/png", "correlation-id": "7", "reply-to": "/queue/r", "priority": "8", "a:b": "c\nd", "destination": "/queue/other"},
	})
	g.Crash()
	has(t, list[object](o, "messages", "queue", "q")[0], object{"id": sent["id"], "priority": 8, "expires": future})
	client := g.STOMP().Subscribe("1", "/queue/q")
	got := client.Expect("\x00\xff")
	for key, want := range (object{
		"message-id": sent["id"], "content-type": "image/png", "correlation-id": "7", "reply-to": "/queue/r", "priority": "8", "a:b": "c\nd", "destination": "/queue/q", "expires": future,
	}) {
		same(t, key, got.Values(key), []string{fmt.Sprint(want)})
	}
	o.post("messages", object{"destination": "/topic/a.b", "body": "kept", "retain": true, "persistent": false})
	g.MQTT(mqtt5, "").Subscribe("a/b", 1).Expect("kept")

	large := object{"destination": "tight", "body": strings.Repeat("x", 40<<10)}
	o.post("messages", large)
	o.refused("messages", large, 507, "max_bytes")
	o.refused("messages", object{"destination": "q", "body": strings.Repeat("x", 65<<10)}, 413, "max_message_size")
	for mention, body := range map[string]object{
		"wildcard": {"destination": "/topic/a.*"}, "gateway alone": {"destination": "/queue/$bridge.x"}, "NUL": {"destination": "a\x00"},
		"base64": {"destination": "q", "body": "!", "encoding": "base64"}, "encoding": {"destination": "q", "encoding": "hex"},
		"priority": {"destination": "q", "headers": object{"priority": "10"}}, "no name": {"destination": "q", "headers": object{"": "x"}},
	} {
		o.refused("messages", body, 400, mention)
	}
	client.Quiet()
	refused := get[struct{ Refused object }](o, "status").Refused
	has(t, refused, object{"max_bytes": 1, "max_message_size": 1})
}

type watchEvent struct {
	Message object
	Missed  int
}

// watch returns once the watch has begun. next gives its following event.
func (o *operator) watch(pairs ...string) (next func() watchEvent, end func() error) {
	o.t.Helper()
	// The timeout is for each event, since a whole stream of large ones is slow under the race detector.
	ctx, stop := context.WithCancel(o.t.Context())
	timeout := time.AfterFunc(gatewaytest.Timeout, stop)
	request := o.request(ctx, http.MethodGet, query("watch", pairs...), nil)
	response := must(web.Transport.RoundTrip(request)) //nolint:bodyclose // end does
	lines := bufio.NewReader(response.Body)
	next = func() (event watchEvent) {
		o.t.Helper()
		timeout.Reset(gatewaytest.Timeout)
		line := must(lines.ReadBytes('\n'))
		timeout.Stop()
		o.conform(request, response, line)
		if err := json.Unmarshal(line, &event); err != nil {
			o.t.Fatal(err)
		}
		return event
	}
	same(o.t, "the first event", next(), watchEvent{})
	return next, response.Body.Close
}

func TestWatch(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP()
	client.Send("/topic/plant.1", "before", "retain:true")
	next, end := o.watch("topic", "/topic/plant.>", "selector", "skip IS NULL", "retained", "true")
	nextMessage := func() (event watchEvent) {
		for event.Message == nil {
			event = next()
		}
		return event
	}
	has(t, nextMessage().Message, object{"body": "before", "retain": true})
	client.Send("/topic/plant.1", "skipped", "skip:1")
	client.Send("/topic/plant.2", "live", "persistent:false", "a:b")
	has(t, nextMessage().Message, object{"body": "live", "destination": "/topic/plant.2", "retain": false, "persistent": false, "headers": [][]string{{"a", "b"}}})

	client.SendAll("/topic/plant.2", numbers(0, 1000))
	for shown, missed := 0, 0; shown+missed != 1000; { // each is either shown or counted
		event := next()
		missed = event.Missed
		if event.Message != nil {
			shown++
		}
	}
	if err := end(); err != nil {
		t.Fatal(err)
	}
	o.awaitDestination("/topic/plant.2", object{"consumers": 0})
	o.refused("watch?topic=/queue/q", nil, 400, "browse")
	o.refused("watch?topic=/topic/>.a", nil, 400, "last")
	o.refused("watch?topic=/topic/", nil, 400, "empty")
}
