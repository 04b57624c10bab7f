package format_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// generate leaves every kind of record, partly in Badger's tables and value log, and partly in the journal alone.
func generate(t *testing.T) (dir string) {
	dir = t.TempDir()
	generateSingle(t, dir)
	generateJMS(t, dir)
	generateIdentity(t, dir)
	p := startPair(t, foldersIn(dir))
	p.fillQueues()
	p.fillSubscriptions()
	p.retainValues()
	gatewaytest.Until(t, "a checkpoint", func() bool { return holds(t, dir, "badger/*.vlog", largeBody[:100]) })
	p.near.Stop()
	p.near.Start()

	p.workOnQueues()
	p.leaveExchanges()
	p.leaveLateReplay()
	p.leaveBridged()
	p.leaveRivalValues()
	p.leaveTimed()
	p.near.STOMP().Send("/queue/last", "only in the journal")
	p.leaveChores()
	p.near.Kill()
	p.far.Kill()
	if *write != "" && holds(t, dir, "badger/*", "only in the journal") {
		t.Fatal("a checkpoint came just before the kill, so the journal does not matter; run it again")
	}
	return dir
}

// holds reports whether a text is in the first megabytes of one of near's files.
func holds(t *testing.T, dir, pattern, text string) bool {
	paths, _ := filepath.Glob(filepath.Join(dir, "near", pattern))
	for _, path := range paths {
		file, err := os.Open(path)
		must(t, err)
		content, err := io.ReadAll(io.LimitReader(file, 8<<20))
		must(t, err)
		file.Close()
		if bytes.Contains(content, []byte(text)) {
			return true
		}
	}
	return false
}

func (p *pair) fillQueues() {
	c := p.near.STOMP()
	c.Request("BEGIN", "", "transaction:one-chunk")
	for _, body := range []string{"acked", "refused", "dead", "delivered", "acked too", "untouched"} {
		c.Send("/queue/work", body, "transaction:one-chunk", "kind:"+body)
	}
	c.Request("COMMIT", "", "transaction:one-chunk")
	for _, priority := range []string{"0", "9", "4"} {
		c.Send("/queue/urgent", "priority "+priority, "priority:"+priority)
	}
	c.Send("/queue/large", largeBody)
	c.Send("/queue/headers", "\x00\xff", "content-type:application/octet-stream", "correlation-id:7", "reply-to:/queue/answers",
		"colour:red", "priority:7", "expires:7258118400000")

	for _, group := range []string{"A", "B", "Deleted"} {
		c.Subscribe(group, "/queue/Consumer."+group+".VirtualTopic.Orders").Unsubscribe(group)
	}
	c.Send("/topic/VirtualTopic.Orders", sharedBody)
	c.Send("/topic/VirtualTopic.Orders", "order")
}

func (p *pair) fillSubscriptions() {
	p.durableAtNear().Disconnect()
	p.session("member", nil).Subscribe("$share/group/news/#", 1).Disconnect()
	p.session("absent", nil).Subscribe("news/+", 1|gatewaytest.RetainAsPublished, gatewaytest.SubscriptionID.Number(42)).Disconnect()
	c := p.near.STOMP()
	c.Send("/topic/news.1", "red news", "colour:red", "retain:true")
	c.Send("/topic/news.2", "blue news", "colour:blue")
}

func (p *pair) retainValues() {
	c := p.device()
	c.Retain("state/cleared", "old", 1)
	c.Retain("state/lasting", "lasting", 1, gatewaytest.MessageExpiry.Number(century))
	c.Retain("state/long", longValue, 1)
	c.Retain("state/replaced", "old", 1)
}

// workOnQueues changes, in the journal, what is in Badger by now.
func (p *pair) workOnQueues() {
	take := func(kind string) *gatewaytest.STOMP {
		return p.near.STOMP().Subscribe("s", "/queue/work", individual, "selector:kind = '"+kind+"'")
	}
	for _, body := range []string{"acked", "acked too"} {
		c := take(body)
		c.Ack(c.Expect(body))
	}
	take("delivered").Expect("delivered")
	for body, refusals := range map[string]int{"refused": 2, "dead": 3} {
		c := take(body)
		for range refusals {
			c.Nack(c.Expect(body))
		}
		if body == "refused" {
			c.Expect(body)
		}
	}

	device := p.device()
	device.Retain("state/cleared", "", 1)
	device.Retain("state/replaced", "new", 1)
}

// leaveExchanges stops a QoS 2 handshake at each of its steps.
func (p *pair) leaveExchanges() {
	c := p.session("exact", nil).Subscribe("exact", 2)
	c.Post(gatewaytest.Packet{Type: gatewaytest.Publish, ID: 7, QoS: 2, Topic: "$queue/once", Payload: "once"})
	c.Await(gatewaytest.Pubrec, 7)
	p.device().Publish("exact", "received", 2)
	equal(p.t, "the first packet id", c.Expect("received").ID, 1)
	c.Post(gatewaytest.Packet{Type: gatewaytest.Pubrec, ID: 1})
	c.Await(gatewaytest.Pubrel, 1)
	p.device().Publish("exact", "sent", 2)
	equal(p.t, "the second packet id", c.Expect("sent").ID, 2)
}

// leaveBridged leaves a message at each step of its way to far, and a copy of a value that far retains.
func (p *pair) leaveBridged() {
	p.durableAtFar().Disconnect()
	p.far.MQTT(mqtt5, gatewaytest.Hello{}).Retain("far/state", "copied", 1)
	p.cable.Restore()
	p.awaitLink("the link", func(l gatewaytest.Link) bool { return l.State == "up" })
	p.session("watcher", nil).Subscribe("far/state", 1).Take("copied")

	c := p.near.STOMP()
	c.Send("/topic/bridged", "crossed")
	p.awaitLink("a message to cross", func(l gatewaytest.Link) bool { return l.MessagesOut > 0 && l.Backlog == 0 })
	p.cable.Mute(gatewaytest.Back)
	c.Send("/topic/bridged", "unacknowledged")
	p.durableAtFar().ExpectAll("crossed", "unacknowledged")
	p.cable.Mute(gatewaytest.Out)
	c.Send("/topic/bridged", "lost on the way")
	p.awaitLink("two messages in the outbox", func(l gatewaytest.Link) bool { return l.InDoubt == 2 })
	p.cable.Cut()
	p.awaitLink("the link's end", func(l gatewaytest.Link) bool { return l.State != "up" })
	c.Send("/topic/bridged", "held")
	c.Send("/queue/static", "held")
}

func (p *pair) awaitLink(what string, reached func(gatewaytest.Link) bool) {
	p.t.Helper()
	client := http.Client{Timeout: gatewaytest.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	gatewaytest.Until(p.t, what, func() bool {
		response, err := client.Get("http://" + p.near.Addr("http") + "/api/v1/bridges")
		must(p.t, err)
		defer response.Body.Close()
		var page struct{ Items []gatewaytest.Link }
		must(p.t, json.NewDecoder(response.Body).Decode(&page))
		return len(page.Items) == 1 && reached(page.Items[0])
	})
}

func (p *pair) leaveTimed() {
	will := func(id string, delay int) *gatewaytest.MQTT {
		return p.session(id, &gatewaytest.Packet{
			Topic: "$queue/will/" + id, Payload: id, QoS: 1, Properties: gatewaytest.Properties{gatewaytest.WillDelay.Number(delay)},
		})
	}
	will("connected", 0)
	for id, delay := range map[string]int{"soon": soon, "distant": century} {
		c := will(id, delay)
		c.Post(gatewaytest.Packet{Type: gatewaytest.Disconnect, Reason: 0x04}) // with the will
		c.AwaitClose()
	}
	c := p.near.STOMP()
	c.Send("/queue/delayed", "distant", fmt.Sprint("AMQ_SCHEDULED_DELAY:", century*int64(1000)))
	c.Send("/queue/delayed", "soon", fmt.Sprint("AMQ_SCHEDULED_DELAY:", soon*1000), "AMQ_SCHEDULED_PERIOD:10", "AMQ_SCHEDULED_REPEAT:1")
	c.Send("/queue/expiring", "soon", fmt.Sprint("expires:", time.Now().Add(soon*time.Second).UnixMilli()))
	c.Send("/queue/expiring", "never")
}

// leaveChores leaves a deleted queue and a released body. Their records last only until the garbage collector runs, 100 ms later.
func (p *pair) leaveChores() {
	c := p.near.STOMP().Subscribe("s", "/queue/Consumer.A.VirtualTopic.Orders", individual)
	shared := c.Expect(sharedBody)
	operate(p.t, p.near, "delete", "/queue/Consumer.Deleted.VirtualTopic.Orders", "--yes")
	c.Ack(shared)
}
