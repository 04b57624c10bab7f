package admin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestBodySearchIsBoundedAndGoesOn(t *testing.T) {
	g, o := start(t, "")
	g.STOMP().SendAll("/queue/q", numbers(0, 10_050))
	g.Crash()

	first := get[object](o, "messages", "queue", "q", "body", "10049")
	has(t, first, object{"items": []object{}, "scanned": 10_000})
	rest := get[object](o, "messages", "queue", "q", "body", "10049", "after", first["next"].(string))
	has(t, rest, object{"scanned": 50, "next": ""})
	has(t, rest["items"].([]any)[0].(object), object{"body": "10049"})

	has(t, get[object](o, "messages", "queue", "q", "selector", "a = 1"), object{"scanned": 10_050, "next": ""})
	has(t, get[object](o, "messages", "queue", "q", "selector", "a = 1", "scan", "7"), object{"scanned": 7, "next": "4-7"})
	has(t, get[object](o, "messages", "queue", "q", "body", "99", "limit", "1"), object{"scanned": 100, "next": "4-100"})
	o.refused("messages?queue=q&scan=0", nil, 400, "scan")
	o.refused("messages?queue=q&body=%ff", nil, 400, "UTF-8")
	o.refused("messages?queue=q&body="+strings.Repeat("x", 5000), nil, 400, "at most")
}

func TestEveryStrideFindsTheSameMessages(t *testing.T) {
	g, o := start(t, "[[policy]]\nmatch = '/queue/q'\nprioritized = true")
	client := g.STOMP()
	for i := range 40 {
		client.Send("/queue/q", fmt.Sprint("order ", i%7, " of ", i), fmt.Sprint("priority:", i%3), fmt.Sprint("n:", i))
	}
	want := []string{"order 3 of 17", "order 3 of 38", "order 3 of 10", "order 3 of 31", "order 3 of 24"}
	for _, scan := range []string{"1", "3", "40", "41"} {
		for _, limit := range []string{"1", "2", "50"} {
			var got []string
			for after, scanned := "", 0; scanned < 40; {
				p := get[struct {
					Items   []struct{ Body string }
					Next    string
					Scanned int
				}](o, "messages", "queue", "q", "body", "ORDER 3", "selector", "n > 3", "scan", scan, "limit", limit, "after", after)
				for _, item := range p.Items {
					got = append(got, item.Body)
				}
				after, scanned = p.Next, scanned+p.Scanned
				if p.Scanned == 0 || (after == "") != (scanned == 40) {
					t.Fatalf("a page is %+v, with %d messages scanned in all", p, scanned)
				}
			}
			same(t, "the matches", got, want)
		}
	}
}

func TestBodySearchReadsEveryKindOfBody(t *testing.T) {
	g := gatewaytest.StartIn(t, t.TempDir(), `listen = ["http://127.0.0.1:0", "stomp://127.0.0.1:0", "openwire://127.0.0.1:0"]`)
	o := operate(t, g)
	straddling := strings.Repeat("x", 256<<10-3) + "größe 😀"
	// Java spells a character above U+FFFF as two surrogates.
	g.OpenWire().Send("queue://q", "GRÖßE \xed\xa0\xbd\xed\xb8\x80 from Java", "other")
	g.STOMP().SendAll("/queue/q", []string{"\xff\xfeGröße 😀", straddling, "a.c"})
	same(t, "the sizes found", o.column("size", "messages", "queue", "q", "body", "größe 😀"), []string{"22", "14", fmt.Sprint(len(straddling))})
	same(t, "plain text", o.bodies("q", "body", "."), []string{"a.c"})
}

func TestAChangeUnderASearchTouchesWhatWasCounted(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP()
	client.SendAll("/queue/q", []string{"red held", "red 1", "blue", "red 2", "blue"})
	g.STOMP().Subscribe("1", "/queue/q", individual, "activemq.prefetchSize:1").Expect("red held")
	mark := o.destination("q")["mark"].(string)
	client.Send("/queue/q", "red late")

	has(t, get[object](o, "messages/count", "queue", "q", "body", "red", "mark", mark), object{"count": 2, "scanned": 5, "next": nil})
	step := o.post("move", object{"queue": "q", "to": "r", "body": "red", "mark": mark, "scan": 2})
	has(t, step, object{"count": 1, "scanned": 2})
	has(t, o.post("purge", object{"queue": "q", "body": "red", "mark": mark, "after": step["next"]}), object{"count": 1, "next": nil})
	same(t, "what is left", o.bodies("q"), []string{"red held", "blue", "blue", "red late"})
	same(t, "what was moved", o.bodies("r"), []string{"red 1"})
	o.refused("messages/count?queue=q&mark=!", nil, 400, "not a mark")
}

func TestSelectorsGetHints(t *testing.T) {
	g, o := start(t, "")
	g.STOMP().Send("/queue/q", "order", "order-no:1")
	const typed, meant = "order-no = 1", `"order-no" = 1`
	for _, answer := range []object{
		get[object](o, "messages", "queue", "q", "selector", typed),
		get[object](o, "messages/count", "queue", "q", "selector", typed),
		get[object](o, "selector", "selector", typed),
		o.post("purge", object{"queue": "q", "selector": typed}),
	} {
		if !strings.HasSuffix(fmt.Sprint(answer["hint"]), meant) {
			t.Errorf("%v lacks the hint", answer)
		}
	}
	same(t, "what the corrected selector finds", o.bodies("q", "selector", meant), []string{"order"})
	o.refused(query("messages", "queue", "q", "selector", "a != 1"), nil, 400, "you may mean: a <> 1")
}

func TestRetryPassesOverWhatCannotGoBack(t *testing.T) {
	g, o := start(t, "delivery.max_redeliveries = 0\n[[policy]]\nmatch = '/topic/>'\ndead_letter = '/queue/dead'")
	client := g.STOMP()
	client.Send("/queue/dead", "ordinary")
	reader := g.STOMP("client-id:reader").Subscribe("1", "/topic/news", individual, "activemq.subscriptionName:daily")
	client.Send("/topic/news", "stranded")
	reader.Nack(reader.Message())
	o.awaitDestination("dead", object{"depth": 2})
	reader.Disconnect()
	o.post("sessions/delete", object{"id": o.column("id", "sessions")[0]})
	client.SendAll("/queue/dead", []string{"first", "second"}, "original-destination:/queue/jobs", "dlqDeliveryFailureCause:too late")
	client.Send("/queue/dead", "doomed", "original-destination:/topic/void")

	listed := list[object](o, "messages", "queue", "dead")
	has(t, listed[0], object{"dead_letter": nil})
	has(t, listed[2], object{"dead_letter": object{"origin": "/queue/jobs", "cause": "too late"}})
	plan := get[object](o, "messages/count", "queue", "dead", "retry", "true")
	has(t, plan, object{"count": 3, "ordinary": 1, "undeliverable": 1})
	warnings := plan["warnings"].([]any)
	has(t, warnings[0].(object), object{"destination": "/queue/jobs", "new_queue": true, "count": 2})
	same(t, "the warning of a loss", strings.Contains(fmt.Sprint(warnings[1]), "has no subscriber"), true)
	has(t, get[object](o, "messages/count", "queue", "dead", "retry", "true", "limit", "1"), object{"count": 1, "undeliverable": 1})

	has(t, o.post("move", object{"queue": "dead", "limit": 1}), object{"count": 1, "ordinary": 1, "undeliverable": 1, "left": 4})
	has(t, o.post("move", object{"queue": "dead"}), object{"count": 2, "discarded": 1, "left": 2})
	o.refused("move", object{"queue": "dead"}, 400, "has ended")
	has(t, o.destination("dead"), object{"unacknowledged": 0})
	g.Crash()
	same(t, "what is left", o.bodies("dead"), []string{"ordinary", "stranded"})
	same(t, "what went back", o.bodies("jobs"), []string{"first", "second"})
}
