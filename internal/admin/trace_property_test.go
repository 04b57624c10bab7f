package admin_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// These are what a random world is made of. Mounted clients see the names under site.
var (
	worldTopics    = []string{"a.x", "a.y", "b.x", "site", "site.a.x", "VirtualTopic.T", "VirtualTopic.U", "site.VirtualTopic.T"}
	worldQueues    = []string{"q.1", "q.2", "q.3", "site.q.1"}
	worldFilters   = []string{">", "a.>", "a.x", "*.x", "VirtualTopic.T"}
	worldConsumers = []string{"q.1", "q.1", "q.>", "Consumer.A.VirtualTopic.T", "Consumer.A.VirtualTopic.T", "Consumer.B.VirtualTopic.>"}
	worldSelectors = []string{"", "", "colour = 'red'", "colour <> 'red'"}
	worldGrants    = []string{"/topic/>", "/topic/a.>", "/topic/*.x", "/topic/site.>", "/topic/VirtualTopic.T", "/queue/>", "/queue/q.1", "/queue/Consumer.>"}
	worldDenials   = []string{"/topic/a.x", "/topic/VirtualTopic.U", "/topic/site.a.>", "/queue/q.2"}
	worldUsers     = []string{"listed-1", "listed-2", "stored-1", "stored-2"}
	mqttSpelling   = strings.NewReplacer(".", "/", "*", "+", ">", "#")
)

// A world is a gateway with random forwards, grants and subscribers.
type world struct {
	*testing.T
	*rand.Rand
	gateway *gatewaytest.Gateway
	api     *operator
	// fixed is the part of the configuration that no reload changes.
	fixed     string
	passwords map[string]string
	publisher *member
	members   []*member
	addresses []string
	sent      int
}

// A member is one client of a world.
type member struct {
	id, user, mount, address string
	stomp                    *gatewaytest.STOMP
	mqtt                     *gatewaytest.MQTT
	// comeBack is set if it has a session or a durable subscription. It connects to that.
	comeBack func()
	isAway   bool
	// copies counts what it has received, by body.
	copies map[string]int
}

type tracedStop struct {
	Kind, Name, Queue, Reason string
	Gets                      bool
}

// A prediction is the trace of a message that has then been sent.
type prediction struct {
	body, destination string
	Refusal           string
	Items             []tracedStop
}

func TestTraceAgreesWithDelivery(t *testing.T) {
	t.Parallel()
	seeds := uint64(16)
	if gatewaytest.Long {
		seeds = 48
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			w.checkMessages()
			w.sendSomeAway()
			w.changeGrants()
			w.checkMessages()
		})
	}
}

func (w *world) pick(from ...string) string { return from[w.IntN(len(from))] }

func (w *world) pickDestination() string {
	if w.IntN(3) == 0 {
		return "/queue/" + w.pick(worldQueues...)
	}
	return "/topic/" + w.pick(worldTopics...)
}

// pickList returns a TOML array in which each item is with a chance of one in some number.
func (w *world) pickList(from []string, oneIn int) string {
	var picked []string
	for _, item := range from {
		if w.IntN(oneIn) == 0 {
			picked = append(picked, strconv.Quote(item))
		}
	}
	return "[" + strings.Join(picked, ", ") + "]"
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), passwords: map[string]string{"boss": "b", "listed-1": "p", "listed-2": "p"}}
	w.fixed = fmt.Sprintf(`listen = ["http://127.0.0.1:0", "stomp://127.0.0.1:0", "mqtt://127.0.0.1:0", "stomp://127.0.0.1:0?mount=site/", "mqtt://127.0.0.1:0?mount=site/"]
		access.wide_subscriptions = %q
		[[virtual_topic]]
		topic = "/topic/VirtualTopic.>"
		prefix = "/queue/Consumer.*"
		selector_aware = %s
		[[user]]
		name = "boss"
		password = "b"
		admin = true
		roles = ["all"]
		[[role]]
		name = "all"
		publish = ["/topic/>", "/queue/>"]
		subscribe = ["/topic/>", "/queue/>"]
		`, w.pick("refuse", "filter"), w.pick("false", "false", "true"))
	// Each forward leads further down one random order, so that none makes a loop.
	order := w.Perm(len(worldTopics))
	for i := range 3 {
		w.fixed += fmt.Sprintf("[[forward]]\nfrom = '/topic/%s'\nto = ['/topic/%s', '/queue/%s']\nkeep = %s\nselector = %q\n",
			worldTopics[order[i]], worldTopics[order[i+1+w.IntN(3)]], w.pick(worldQueues...), w.pick("true", "false"), w.pick(worldSelectors...))
	}
	w.gateway = gatewaytest.StartIn(t, t.TempDir(), w.configuration(func() string { return "all" }))
	w.api = operate(t, w.gateway).as("boss:b")
	items := []object{{"name": "stored-1", "roles": []string{"all"}}, {"name": "stored-2", "roles": []string{"all"}}}
	for _, added := range succeed[pageOf[struct{ Name, Password string }]](w.api, http.MethodPost, "users", object{"items": items}).Items {
		w.passwords[added.Name] = added.Password
	}
	w.publisher = &member{id: "publisher", user: "boss"}
	w.connectSTOMP(w.publisher)
	for i := range 24 {
		w.addMember(fmt.Sprintf("member-%02d", i))
	}
	return w
}

// configuration has two roles with random rules, and gives each listed user the role that a function picks.
func (w *world) configuration(pickRole func() string) string {
	toml := w.fixed
	for _, role := range []string{"some", "others"} {
		toml += fmt.Sprintf("[[role]]\nname = %q\npublish = ['/topic/>', '/queue/>']\nsubscribe = %s\ndeny = %s\n",
			role, w.pickList(worldGrants, 3), w.pickList(worldDenials, 5))
	}
	for _, user := range worldUsers[:2] {
		toml += fmt.Sprintf("[[user]]\nname = %q\npassword = 'p'\nroles = [%q]\n", user, pickRole())
	}
	return toml
}

func (w *world) changeGrants() {
	pickRole := func() string { return w.pick("some", "some", "others", "others", "all") }
	if err := w.gateway.Reload(w.configuration(pickRole)); err != nil {
		w.Fatal(err)
	}
	for _, user := range worldUsers[2:] {
		w.api.post("users", object{"items": []object{{"name": user, "keep_password": true, "roles": []string{pickRole()}}}})
	}
}

// dial gives each client an address of its own, which two connections to different listeners need not have.
func (w *world) dial(scheme string, m *member) net.Conn {
	for {
		conn := must(net.Dial("tcp", w.gateway.AddrOfMount(scheme, strings.ReplaceAll(m.mount, "/", name.Separator))))
		m.address = conn.LocalAddr().String()
		if !slices.Contains(w.addresses, m.address) {
			w.addresses = append(w.addresses, m.address)
			return conn
		}
		_ = conn.Close()
	}
}

func (w *world) connectSTOMP(m *member) *gatewaytest.STOMP {
	m.stomp = gatewaytest.NewSTOMP(w, w.dial("stomp", m)).Connect("client-id:"+m.id, "login:"+m.user, "passcode:"+w.passwords[m.user])
	return m.stomp
}

func (w *world) connectMQTT(m *member, expiry int) *gatewaytest.MQTT {
	m.mqtt = gatewaytest.NewMQTT(w, w.dial("mqtt", m), mqtt5).Connect(gatewaytest.Hello{
		ID: m.id, User: m.user, Password: w.passwords[m.user], Resume: true, Properties: gatewaytest.Properties{gatewaytest.SessionExpiry.Number(expiry)},
	})
	return m.mqtt
}

func (w *world) addMember(id string) {
	m := &member{id: id, user: w.pick(worldUsers...), mount: w.pick("", "", "", "site/"), copies: map[string]int{}}
	w.members = append(w.members, m)
	filter, selector := w.pick(worldFilters...), "selector:"+w.pick(worldSelectors...)
	noLocal, noLocalOption := "activemq.noLocal:"+w.pick("true", "false"), byte(w.IntN(2)<<2)
	switch w.IntN(8) {
	case 0:
		w.connectSTOMP(m).Subscribe("1", "/topic/"+filter, selector, noLocal)
	case 1:
		m.comeBack = func() {
			w.connectSTOMP(m).Subscribe("1", "/topic/"+filter, selector, noLocal, "activemq.subscriptionName:s")
		}
		m.comeBack()
	case 2:
		w.connectMQTT(m, 0).Subscribe(mqttSpelling.Replace(filter), noLocalOption).Subscribe(mqttSpelling.Replace(w.pick(worldFilters...)), 0)
	case 3:
		m.comeBack = func() { w.connectMQTT(m, 3600) }
		w.connectMQTT(m, 3600).Subscribe(mqttSpelling.Replace(filter), noLocalOption|1)
	case 4:
		w.connectMQTT(m, 0).Subscribe("$share/g/"+w.pick("a/#", "+/x"), 0)
	default:
		w.connectSTOMP(m).Subscribe("1", "/queue/"+w.pick(worldConsumers...), selector,
			"activemq.priority:"+w.pick("0", "0", "5"), "activemq.exclusive:"+w.pick("false", "false", "false", "true"))
	}
}

func (w *world) sendSomeAway() {
	connected := len(w.members) + 1
	for _, m := range w.members {
		if m.comeBack == nil || w.IntN(2) == 0 {
			continue
		}
		if m.stomp != nil {
			m.stomp.Disconnect()
		} else {
			m.mqtt.Disconnect()
		}
		m.isAway = true
		connected--
	}
	until(w, "the clients to have left", func() bool { return len(list[object](w.api, "clients")) == connected })
}

// bringBack connects those that are away, except for a durable subscriber that would be refused.
func (w *world) bringBack() {
	for _, m := range w.members {
		if m.isAway && (m.mqtt != nil || w.api.column("denied_subscriptions", "sessions", "search", m.id)[0] == "0") {
			m.comeBack()
			m.isAway = false
		}
	}
}

// traceAndSend sends a random message, from a member if the trace says that it may.
func (w *world) traceAndSend() prediction {
	destination, colour, persistent := w.pickDestination(), w.pick("red", "blue"), w.pick("true", "true", "false")
	trace := func(from *member) prediction {
		return get[prediction](w.api, "trace", "destination", destination, "header", "colour:"+colour, "persistent", persistent, "sender", from.address)
	}
	from := w.members[w.IntN(len(w.members))]
	topic, isTopic := strings.CutPrefix(destination, "/topic/")
	if from.isAway || from.mount != "" || from.mqtt != nil && !isTopic || trace(from).Refusal != "" {
		from = w.publisher
	}
	p := trace(from)
	w.sent++
	p.body, p.destination = strconv.Itoa(w.sent), destination
	if from.stomp != nil {
		from.stomp.Send(destination, p.body, "colour:"+colour, "persistent:"+persistent)
		return p
	}
	qos := map[string]byte{"false": 0, "true": 1}[persistent]
	from.mqtt.Publish(mqttSpelling.Replace(topic), p.body, qos, gatewaytest.User("colour", colour))
	from.mqtt.Sync()
	return p
}

// receive counts what has come for the member so far.
func (m *member) receive() {
	if m.stomp != nil {
		m.stomp.Unsubscribe("none") // its receipt comes behind the messages, and it needs no grant
		for _, frame := range m.stomp.Early() {
			m.copies[frame.Body]++
		}
		return
	}
	m.mqtt.Sync()
	for _, packet := range m.mqtt.Early() {
		m.copies[packet.Payload]++
		m.mqtt.Ack(packet)
	}
}

// checkMessages traces and sends some messages, and requires the subscribers and the queues to get what the traces say.
func (w *world) checkMessages() {
	enqueued := w.enqueued()
	var predictions []prediction
	for range 40 {
		predictions = append(predictions, w.traceAndSend())
	}
	w.bringBack()
	var fault string
	defer func() { same(w.T, "the first difference", fault, "") }()
	agrees := func() bool {
		for _, m := range w.members {
			if !m.isAway {
				m.receive()
			}
		}
		fault = ""
		for i := 0; i < len(predictions) && fault == ""; i++ {
			fault = w.compare(predictions[i])
		}
		return fault == ""
	}
	until(w, "the deliveries to agree with the traces", agrees)
	agrees() // a copy too many may have been just behind the last that was due

	for _, p := range predictions {
		for _, stop := range p.Items {
			if stop.Gets && (stop.Kind == "queue" || stop.Kind == "consumer_queue") {
				enqueued[stop.Name]++
			}
		}
	}
	same(w.T, "the messages that each queue has got", w.enqueued(), enqueued)
}

// enqueued leaves out the queues that have got nothing, and those of shared subscriptions.
func (w *world) enqueued() map[string]int {
	counts := map[string]int{}
	for _, d := range list[gatewaytest.Destination](w.api, "destinations", "kind", "queue") {
		if d.Enqueued > 0 && !strings.Contains(d.Name, "$share") {
			counts[d.Name] = d.Enqueued
		}
	}
	return counts
}

// memberAt returns the member that a stop stands for, or nil.
func (w *world) memberAt(stop tracedStop) *member {
	for _, m := range w.members {
		if strings.Contains(stop.Name, m.id) || stop.Kind != "session" && strings.Contains(stop.Name+" ", m.address+" ") {
			return m
		}
	}
	return nil
}

// takers returns, for each copy of a message, the members of which exactly one is to get it.
func (w *world) takers(p prediction) (copies [][]*member) {
	for _, stop := range p.Items {
		if stop.Kind != "consumer" { // a queue's consumers follow it
			copies = append(copies, nil)
		}
		if m := w.memberAt(stop); m != nil && stop.Gets {
			copies[len(copies)-1] = append(copies[len(copies)-1], m)
		}
	}
	return copies
}

// compare describes how a message's deliveries differ from its trace, or returns "".
func (w *world) compare(p prediction) string {
	least, most, due := map[*member]int{}, map[*member]int{}, 0
	for _, takers := range w.takers(p) {
		if len(takers) == 0 || takers[0].isAway {
			continue
		}
		due++
		for _, m := range takers {
			most[m]++
		}
		if len(takers) == 1 {
			least[takers[0]]++
		}
	}
	for _, m := range w.members {
		got := m.copies[p.body]
		if got < least[m] || got > most[m] {
			return fmt.Sprintf("%s at %s has %d copies of message %s to %s, want %d to %d", m.id, m.address, got, p.body, p.destination, least[m], most[m])
		}
		due -= got
	}
	if due != 0 {
		return fmt.Sprintf("%d copies of message %s to %s are missing", due, p.body, p.destination)
	}
	return ""
}
