//go:build clients

package importer_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	mq "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const persistent = "persistence true\nmax_queued_messages 0\nset_tcp_nodelay true\n"

// migrate stops Mosquitto, and starts a gateway with its configuration and its state. It returns the notes about the state too.
func (s *site) migrate(mosquitto *broker) (*broker, string) {
	s.t.Helper()
	mosquitto.stop()
	s.importConfiguration()
	_, notes := s.mustRun("import", "--state", "mosquitto.db", "--config", "trestle.toml")
	return s.startGateway(), notes
}

func resume(t *testing.T, b *broker, listener int, version mq.MQTTVersion, hello mq.Hello) *mq.MQTT {
	t.Helper()
	client := b.connect(listener, version, hello)
	if !client.Connack.SessionPresent {
		t.Fatalf("the session of %q is gone", hello.ID)
	}
	return client
}

func lasting(id string, seconds int) mq.Hello {
	return mq.Hello{ID: id, Resume: true, Properties: mq.Properties{mq.SessionExpiry.Number(seconds)}}
}

func TestSessionsAndRetainedValuesMove(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := s.startMosquitto(persistent + "LISTENER\nallow_anonymous true\nqueue_qos0_messages true")
	meter, panel := mq.Hello{ID: "meter", Resume: true}, lasting("panel", 3600)
	old.connect(0, mq.MQTT311, meter).Subscribe("plant/+/count", 1).Subscribe("/odd//topic", 0).Disconnect()
	old.connect(0, mq.MQTT5, panel).Subscribe("rich/#", 2|mq.NoLocal|mq.RetainAsPublished, mq.SubscriptionID.Number(300)).Disconnect()
	sender := old.connect(0, mq.MQTT5, mq.Hello{ID: "sender"})
	var counts []string
	for i := range 600 {
		counts = append(counts, strconv.Itoa(i))
		sender.Publish("plant/7/count", counts[i], 1)
	}
	sender.Publish("/odd//topic", "at QoS 0", 0)
	sent := mq.Properties{
		mq.PayloadFormat.Number(1), mq.ContentType.Text("text/plain"), mq.ResponseTopic.Text("answers/7"),
		mq.CorrelationData.Text("\x00\xff"), mq.User("z", "1"), mq.User("a", "2"),
	}
	sender.Retain("rich/value", "kept", 2, append(slices.Clone(sent), mq.MessageExpiry.Number(1000))...)
	sender.Retain("plain", "also kept", 0)
	sender.Retain("cleared", "gone", 1)
	sender.Retain("cleared", "", 1)

	gateway, notes := s.migrate(old)
	if notes != "" {
		t.Errorf("the import has notes: %s", notes)
	}
	checkRich := func(m mq.Packet) {
		t.Helper()
		lifetime := m.Properties.Number(mq.MessageExpiry)
		lacks := func(p mq.Property) bool { return !slices.Contains(m.Properties, p) }
		if m.Topic != "rich/value" || m.QoS != 2 || !m.Retain || lifetime < 700 || lifetime > 1000 || slices.ContainsFunc(sent, lacks) {
			t.Errorf("got %s, want it retained at QoS 2, with its lifetime and %s", m, sent)
		}
	}
	device := resume(t, gateway, 0, mq.MQTT311, meter)
	device.Take(counts...)
	if m := device.Expect("at QoS 0"); m.QoS != 0 || m.Retain || m.Topic != "/odd//topic" {
		t.Errorf("got %s, want it as it was sent", m)
	}
	screen := resume(t, gateway, 0, mq.MQTT5, panel)
	queued := screen.Take("kept")
	checkRich(queued)
	screen.Publish("rich/own", "not for itself", 1)
	screen.Publish("plant/8/count", "live", 1)
	device.Take("live")
	late := gateway.connect(0, mq.MQTT5, mq.Hello{ID: "late"})
	checkRich(late.Subscribe("rich/#", 2).Take("kept"))
	late.Subscribe("+", 1).Take("also kept")
	late.Publish("rich/new", "new", 1)
	late.Take("new")
	live := screen.Take("new")
	if queued.Properties.Number(mq.SubscriptionID) != 300 || live.Properties.Number(mq.SubscriptionID) != 300 {
		t.Errorf("got %s and %s, want the subscription's id on both", queued, live)
	}
	late.Quiet()
}

func TestUnfinishedHandshakesEndExactlyOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := s.startMosquitto(persistent + "LISTENER\nallow_anonymous true")
	reader, writer := mq.Hello{ID: "reader", Resume: true}, mq.Hello{ID: "writer", Resume: true}
	receiver, sender := old.connect(0, mq.MQTT311, reader).Subscribe("data", 2), old.connect(0, mq.MQTT311, writer)
	var inFlight []mq.Packet
	for _, payload := range []string{"done", "received", "unanswered", "done too", "unanswered too"} {
		sender.Publish("data", payload, 2)
		inFlight = append(inFlight, receiver.Expect(payload))
	}
	receiver.Ack(inFlight[0])
	receiver.Ack(inFlight[3])
	receiver.Post(mq.Packet{Type: mq.Pubrec, ID: inFlight[1].ID})
	receiver.Await(mq.Pubrel, inFlight[1].ID)
	receiver.Disconnect()
	sender.Publish("data", "waiting", 2)
	held := mq.Packet{Type: mq.Publish, ID: 77, Topic: "data", Payload: "held", QoS: 2, Retain: true}
	sender.Post(held)
	sender.Await(mq.Pubrec, held.ID)

	gateway, _ := s.migrate(old)
	sender = resume(t, gateway, 0, mq.MQTT311, writer)
	held.Dup = true
	sender.Post(held, mq.Packet{Type: mq.Pubrel, ID: held.ID})
	sender.Await(mq.Pubrec, held.ID)
	sender.Await(mq.Pubcomp, held.ID)

	receiver = resume(t, gateway, 0, mq.MQTT311, reader)
	receiver.Await(mq.Pubrel, inFlight[1].ID)
	receiver.Post(mq.Packet{Type: mq.Pubcomp, ID: inFlight[1].ID})
	for _, before := range []mq.Packet{inFlight[2], inFlight[4]} {
		if again := receiver.Take(before.Payload); again.ID != before.ID || !again.Dup {
			t.Errorf("got %s, want a duplicate of %s", again, before)
		}
	}
	if m := receiver.Take("waiting", "held"); m.Dup || m.Retain {
		t.Errorf("got %s, want a new live message", m)
	}
	receiver.Quiet()
	gateway.connect(0, mq.MQTT311, mq.Hello{ID: "late"}).Subscribe("data", 1).Take("held")
}

func TestSessionsKeepTheirOwnersAndMounts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addUsers("alice", "bob", "root")
	s.write("acl", "topic read public\nuser root\ntopic #\nuser alice\ntopic read home/#\ntopic deny home/safe\nuser bob\ntopic acme/#\n")
	old := s.startMosquitto(persistent + "password_file passwords\nacl_file acl\nallow_anonymous true\nLISTENER\nLISTENER\nmount_point acme/")
	alice, bob, guest := mq.Hello{ID: "phone", User: "alice", Resume: true}, mq.Hello{ID: "till", User: "bob", Resume: true}, mq.Hello{ID: "guest", Resume: true}
	old.connect(0, mq.MQTT311, alice).Subscribe("#", 1).Disconnect()
	old.connect(1, mq.MQTT311, bob).Subscribe("orders", 1).Disconnect()
	old.connect(0, mq.MQTT311, guest).Subscribe("#", 1).Disconnect()
	publishAll := func(b *broker, when string) {
		root := b.connect(0, mq.MQTT311, mq.Hello{ID: "root", User: "root"})
		for _, topic := range []string{"home/safe", "home/door", "acme/orders", "orders", "public"} {
			root.Publish(topic, topic+" "+when, 1)
		}
	}
	publishAll(old, "before")

	gateway, _ := s.migrate(old)
	publishAll(gateway, "after")
	const notAuthorized = 5
	thief := gateway.dial(0, mq.MQTT311)
	thief.Write(mq.Hello{ID: alice.ID, User: "bob", Password: password, Resume: true}.Encode(mq.MQTT311))
	thief.AwaitConnack(notAuthorized)
	resume(t, gateway, 0, mq.MQTT311, alice).Take("home/door before", "home/door after")
	resume(t, gateway, 0, mq.MQTT311, guest).Take("public before", "public after")
	if m := resume(t, gateway, 1, mq.MQTT311, bob).Take("acme/orders before"); m.Topic != "orders" {
		t.Errorf("got %s, want it without the mount", m)
	}
}

// Some releases of Mosquitto save an anonymous client under the name of the client before it.
func TestAnonymousSessionsAreNotGivenToUsers(t *testing.T) {
	t.Parallel()
	const conf = persistent + "password_file passwords\nallow_anonymous true\nLISTENER"
	hellos := []mq.Hello{{ID: "1", User: "alice"}, {ID: "2"}, {ID: "3"}, {ID: "4"}, {ID: "5", User: "alice"}}
	s := newSite(t)
	s.addUsers("alice")
	old := s.startMosquitto(conf)
	for i := range hellos {
		hellos[i].Resume = true
		old.connect(0, mq.MQTT311, hellos[i]).Subscribe("news", 1).Disconnect()
	}
	old.connect(0, mq.MQTT311, mq.Hello{ID: "sender"}).Publish("news", "today", 1)

	gateway, notes := s.migrate(old)
	for _, hello := range hellos {
		resume(t, gateway, 0, mq.MQTT311, hello).Take("today")
	}
	if notes != "" {
		t.Errorf("the import has notes: %s", notes)
	}
}

func TestABridgeKeepsItsBacklog(t *testing.T) {
	t.Parallel()
	for _, localID := range []string{"", "local_clientid edge"} {
		remote := newSite(t).startMosquitto("LISTENER\nallow_anonymous true")
		archive := remote.connect(0, mq.MQTT311, mq.Hello{ID: "archive"}).Subscribe("sites/7/#", 1)
		// Mosquitto's bridge is lazy, so it waits for more messages than the test sends.
		s := newSite(t)
		old := s.startMosquitto(persistent + "LISTENER\nallow_anonymous true\nconnection cloud\naddress " + remote.addresses[0] +
			"\nstart_type lazy\nthreshold 100\nnotifications false\ntopic data out 1 \"\" sites/7/\n" + localID)
		mq.Until(t, "the bridge to connect", func() bool { return strings.Contains(s.read("log"), "Connecting bridge") })
		device := old.connect(0, mq.MQTT311, mq.Hello{ID: "device"})
		device.Publish("data", "1", 1)
		device.Publish("data", "2", 1)

		_, notes := s.migrate(old)
		if m := archive.Take("1", "2"); m.Topic != "sites/7/data" || notes != "" {
			t.Errorf("got %s, with the notes %q", m, notes)
		}
	}
}

func TestStateIsLoadedWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := s.startMosquitto(persistent + "LISTENER\nallow_anonymous true")
	old.connect(0, mq.MQTT311, mq.Hello{ID: "device", Resume: true}).Subscribe("#", 1).Retain("a", "value", 1)
	old.stop()
	whole := s.read("mosquitto.db")
	s.write("cut.db", whole[:len(whole)-3])
	_, complaint, err := s.trestle("import", "--state", "cut.db", "--data", "data")
	_, statErr := os.Stat(s.path("data"))
	if err == nil || statErr == nil || !strings.Contains(complaint, "cut short") {
		t.Errorf("a cut file gave %v and %q, and its store %v", err, complaint, statErr)
	}
	summary, _ := s.mustRun("import", "--state", "mosquitto.db", "--data", "data")
	if !strings.Contains(summary, "Retained messages: 1. Sessions: 1. Subscriptions: 1. Queued messages: 1.") {
		t.Errorf("the summary is %q", summary)
	}
	_, complaint, err = s.trestle("import", "--state", "mosquitto.db", "--data", "data")
	if err == nil || !strings.Contains(complaint, "the store is not empty") {
		t.Errorf("a second import gave %v and %q", err, complaint)
	}
}
