package shares_test

import (
	"fmt"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// The user u has room for three messages of this body, and not for four.
var (
	large  = strings.Repeat("x", 1000)
	capped = member("u", "max_stored_bytes = 3800")
)

// room returns how many large messages u may still store. It leaves the count as it was.
func (s site) room() (count int) {
	s.t.Helper()
	c := s.mqtt(hello("u", "probe"))
	for count < 10 && publish(c, "$queue/probe", large).Reason == 0 {
		count++
	}
	c.Disconnect()
	if count > 0 {
		s.api("purge", `{"queue": "/queue/probe"}`, nil)
	}
	return count
}

func (s site) hasRoom(want int) {
	s.t.Helper()
	equal(s.t, "the room", s.room(), want)
}

func (s site) awaitRoom(want int) {
	s.t.Helper()
	gt.Until(s.t, fmt.Sprintf("room for %d messages", want), func() bool { return s.room() == want })
}

func TestStoredBytesRefuseOnlyTheirOwnUser(t *testing.T) {
	s := start(t, capped)
	u, other := s.mqtt(hello("u", "u")), s.mqtt(hello("root", "root")).Subscribe("live", 1)
	for range 3 {
		u.Publish("$queue/jobs", large, 1)
		other.Publish("$queue/jobs", large, 1)
	}
	contains(t, answered(t, publish(u, "$queue/other", large), quotaExceeded), `user "u"`, "max_stored_bytes")
	equal(t, "the refusals", s.status().Refused["max_stored_bytes"], 1)
	other.Publish("$queue/jobs", large, 1)
	u.Publish("live", large, 1)
	other.Take(large)

	consumer := s.stomp("root").Subscribe("1", "/queue/jobs", "ack:client-individual")
	first, second := consumer.Message(), consumer.Message()
	consumer.Ack(second)
	s.hasRoom(0)
	consumer.Ack(first)
	s.hasRoom(1)
	s.Crash()
	s.hasRoom(1)
	s.api("purge", `{"queue": "/queue/jobs"}`, nil)
	s.hasRoom(3)
	s.restart()
	s.hasRoom(3)
}

func TestStoredBytesAreInvisibleToReceivers(t *testing.T) {
	s := start(t, capped)
	s.mqtt(hello("u", "u")).Retain("value", "x", 1, gt.User("k", "v"))
	got := s.mqtt(hello("root", "root")).Subscribe("value", 1).Take("x")
	equal(t, "the properties", fmt.Sprint(got.Properties), fmt.Sprint(gt.Properties{gt.User("k", "v")}))
}

func TestStoredBytesFallHoweverAMessageLeaves(t *testing.T) {
	s := start(t, capped)
	u := s.stomp("u")
	u.Send("/queue/deleted", large)
	s.hasRoom(2)
	s.api("delete", `{"queue": "/queue/deleted"}`, nil)
	s.hasRoom(3)

	temporary := s.stomp("u").Subscribe("1", "/temp-queue/a", "ack:client")
	temporary.Send("/temp-queue/a", large)
	s.hasRoom(2)
	temporary.Disconnect()
	s.awaitRoom(3)

	u.Send("/queue/from", large)
	s.api("move", `{"queue": "/queue/from", "to": "/queue/to"}`, nil)
	s.hasRoom(2)
	s.stomp("root").Subscribe("1", "/queue/to").Expect(large)
	s.awaitRoom(3)

	c := s.mqtt(hello("u", "u"))
	c.Publish("$queue/expiring", large, 1, gt.MessageExpiry.Number(1))
	c.Retain("expiring", large, 1, gt.MessageExpiry.Number(1))
	s.awaitRoom(3)
	s.restart()
	s.hasRoom(3)
}

func TestDeadLettersStillCountAndAreNeverRefused(t *testing.T) {
	s := start(t, capped+"[[policy]]\nmatch = \"/queue/jobs\"\nmax_redeliveries = 0\n")
	u := s.stomp("u")
	u.SendAll("/queue/jobs", []string{large, large, large})
	u.Subscribe("1", "/queue/jobs", "ack:client-individual")
	u.Nack(u.Message())
	equal(t, "the dead letters", s.status().DeadLettered, 1)
	s.hasRoom(0)
	s.api("purge", `{"queue": "/queue/DLQ.jobs"}`, nil)
	s.hasRoom(1)
}

func TestEachConsumerQueueCountsItsCopy(t *testing.T) {
	s := start(t, capped)
	s.stomp("root").Subscribe("1", "/queue/Consumer.A.VirtualTopic.T").Subscribe("2", "/queue/Consumer.B.VirtualTopic.T").Disconnect()
	u := s.mqtt(hello("u", "u"))
	u.Publish("VirtualTopic/T", large, 1)
	answered(t, publish(u, "VirtualTopic/T", large), quotaExceeded)
	s.hasRoom(1)
}

func TestRetainedValuesCountUntilTheyAreReplacedOrCleared(t *testing.T) {
	s := start(t, capped)
	u := s.mqtt(hello("u", "u"))
	for _, topic := range []string{"a", "b", "c", "c", "c"} {
		u.Retain(topic, large, 1)
	}
	answered(t, retain(u, "d", large), quotaExceeded)
	answered(t, retain(u, "a", large+large), quotaExceeded)
	s.Crash()
	s.hasRoom(0)
	s.mqtt(hello("root", "root")).Retain("a", large, 1)
	s.hasRoom(1)

	s.reload(member("u", "max_stored_bytes = 1"))
	s.mqtt(hello("u", "u")).Retain("b", "", 1)
	s.reload(capped)
	s.hasRoom(2)
}

func TestDelayedMessagesCountUntilTheyAreConsumed(t *testing.T) {
	s := start(t, capped)
	u := s.stomp("u")
	u.Send("/queue/soon", large, "AMQ_SCHEDULED_DELAY:1")
	s.awaitBacklog(1)
	u.Send("/topic/late", large, "AMQ_SCHEDULED_DELAY:3600000")
	u.Send("/topic/late", large, "AMQ_SCHEDULED_DELAY:3600000")
	contains(t, fails(u, "SEND", large, "destination:/topic/late", "AMQ_SCHEDULED_DELAY:1"), "max_stored_bytes")
	s.restart()
	s.awaitRoom(0)
	s.stomp("root").Subscribe("1", "/queue/soon").Expect(large)
	s.awaitRoom(1)
}

func TestRepeatsWaitWhileTheirUserIsPastItsLimit(t *testing.T) {
	s := start(t, capped)
	s.stomp("u").Send("/queue/jobs", large, "AMQ_SCHEDULED_REPEAT:4")
	s.awaitBacklog(3)
	other := s.stomp("root")
	other.Send("/queue/jobs", "other", "AMQ_SCHEDULED_DELAY:20")
	s.awaitBacklog(4)
	other.Subscribe("1", "/queue/jobs").ExpectAll(large, large, large, "other", large, large)
	s.awaitRoom(3)
}

func TestTransactionPastTheLimitStoresNothing(t *testing.T) {
	s := start(t, capped)
	u := s.stomp("u")
	u.Request("BEGIN", "", "transaction:t")
	for _, option := range []string{"persistent:true", "AMQ_SCHEDULED_DELAY:3600000", "persistent:false", "persistent:true"} {
		u.Send("/queue/jobs", large, "transaction:t", option)
	}
	contains(t, fails(u, "COMMIT", "", "transaction:t"), "max_stored_bytes")
	s.hasRoom(3)
}

func TestMessagesOnTheirWayToTheDiskCount(t *testing.T) {
	s := start(t, capped)
	u := s.mqtt(hello("u", "u"))
	var burst []gt.Packet
	for range 20 {
		burst = append(burst, gt.Packet{Type: gt.Publish, ID: u.NextID(), Topic: "$queue/jobs", QoS: 1, Payload: large})
	}
	u.Post(burst...)
	for range burst {
		u.Next()
	}
	equal(t, "the backlog", s.status().Backlog, 3)
}

func TestRefusalByAFullQueueGivesTheRoomBack(t *testing.T) {
	s := start(t, capped+"[[policy]]\nmatch = \"/queue/small\"\nmax_bytes = 100\noverflow = \"reject\"\n")
	answered(t, publish(s.mqtt(hello("u", "u")), "$queue/small", large), quotaExceeded)
	s.hasRoom(3)
}

func TestWillsStopAtTwiceTheLimit(t *testing.T) {
	s := start(t, capped)
	watcher := s.mqtt(hello("root", "root")).Subscribe("will/+", 1)
	for i := range 9 {
		dying := hello("u", "u")
		dying.Will = &gt.Packet{Topic: fmt.Sprint("will/", i), Payload: large, QoS: 1, Retain: true}
		s.mqtt(dying).Close()
		watcher.Take(large)
	}
	equal(t, "the retained values", s.status().Retained, 7)
}

func TestBacklogsDropTheirOldestAtTheirOwnersLimit(t *testing.T) {
	s := start(t, capped)
	s.mqtt(session("u", "a")).Subscribe("a", 1).Disconnect()
	s.mqtt(session("root", "unlimited")).Subscribe("a", 1).Disconnect()
	s.restart()
	sender := s.mqtt(hello("root", "root"))
	for i := range 5 {
		sender.Publish("a", fmt.Sprint(i, large), 1)
	}
	s.awaitBacklog(3 + 5)
	equal(t, "the dropped messages", s.status().Dropped["session"], 2)

	// A second backlog takes its room from the larger one.
	s.stomp("u", "client-id:b").Subscribe("1", "/topic/b", "activemq.subscriptionName:d").Disconnect()
	sender.Publish("b", large, 1)
	s.AwaitLog("dropped messages", "max_stored_bytes")
	s.awaitBacklog(2 + 1 + 5)
	s.mqtt(session("u", "a")).Take("3"+large, "4"+large)
	s.stomp("u", "client-id:b").Subscribe("1", "/topic/b", "activemq.subscriptionName:d").Expect(large)
}

func TestReloadChangesTheLimitOfBacklogs(t *testing.T) {
	s := start(t, capped)
	s.mqtt(session("u", "a")).Subscribe("a", 1).Disconnect()
	s.reload(member("u"))
	sender := s.mqtt(hello("root", "root"))
	for range 5 {
		sender.Publish("a", large, 1)
	}
	s.hasRoom(10)
	s.awaitBacklog(5)
	s.reload(capped)
	s.awaitBacklog(3)
}

func TestStoredBytesOfManyChunksAreRightAfterARestart(t *testing.T) {
	s := start(t, member("u", `max_stored_bytes = "4MiB"`))
	u, other := s.stomp("u"), s.stomp("root")
	other.Send("/queue/jobs", "first")
	u.Send("/queue/jobs", strings.Repeat("x", 2<<20)) // its body has a record of its own
	u.SendAll("/queue/jobs", gt.Numbers(0, 600))
	s.Crash()
	s.reload(capped)
	s.hasRoom(0)
	c := s.stomp("root").Subscribe("1", "/queue/jobs")
	for range 602 {
		c.Message()
	}
	s.awaitBacklog(0)
	s.hasRoom(3)
}

func TestMessageStopsCountingOnceItHasCrossedABridge(t *testing.T) {
	const bridged = `listen = "stomp://127.0.0.1:0 mqtt://127.0.0.1:0 http://127.0.0.1:0 bridge://127.0.0.1:0"` + "\nname = \"hub\"\n"
	hub := startWith(t, bridged, capped+member("edge")+"bridge = true\n")
	link := fmt.Sprintf("[[bridge]]\nname = \"up\"\npeers = [\"bridge://%s\"]\nuser = \"edge\"\npassword = %q\n", hub.AddrOf("bridge"), password("edge"))
	edge := site{Gateway: gt.StartIn(t, t.TempDir(), head+"name = \"edge\"\n"+root+capped+link), t: t}
	edge.stomp("u").SendAll("/queue/jobs", []string{large, large})
	edge.hasRoom(1)
	hub.stomp("root").Subscribe("1", "/queue/jobs", "ack:client").ExpectAll(large, large)
	edge.awaitRoom(3)
	hub.hasRoom(3)
}
