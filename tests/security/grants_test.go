package security_test

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/name"
	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestEverySpellingOfASubscriptionIsJudgedAlike(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("u", "", "/topic/a.> /topic/b.* /topic/VirtualTopic.A /queue/jobs.> /queue/Consumer.U.>"))
	c := s.mqtt(hello("u", "u"))
	for granted, list := range map[bool]string{
		true: `/topic/a /topic/a.> /topic/a.*.c /topic/b.* /topic/b.1 /queue/jobs.> /queue/jobs.1 jobs.2 /queue/$share.g.a.>
			/queue/Consumer.U.VirtualTopic.A /queue/Consumer.U.>`,
		false: `/topic/> /topic/*.1 /topic/b.> /topic/b /topic/b.1.2 /topic/ab /topic/a/b /topic/.a /topic/jobs.1 /queue/a /queue/> /queue/*.1 a
			/queue/$share.g.> /queue/$share.g.b.> /queue/$share.a.c /queue/$share.g.jobs.1 /queue/Consumer.V.VirtualTopic.A
			/queue/Consumer.U.VirtualTopic.B /queue/Consumer.U.VirtualTopic.> /queue/DLQ.jobs.1 /queue/$bridge /topic/$SYS.>`,
	} {
		for spelling := range strings.FieldsSeq(list) {
			s.run(spelling, func(t *testing.T, s site) {
				n := name.Parse(spelling)
				filter := n.MQTT()
				if n.IsShare() {
					filter = n.Path
				}
				if granted {
					s.stomp("u").Subscribe("1", spelling).Disconnect()
					answered(t, subscribe(c, filter), 1)
					return
				}
				contains(t, answered(t, subscribe(c, filter), notAuthorized), "subscribe grants")
				answered(t, subscribe(c, n.MQTT()), notAuthorized)
				for _, option := range []string{"ack:auto", "browser:true", "activemq.subscriptionName:d", "activemq.exclusive:true"} {
					contains(t, fails(s.stomp("u", "client-id:u"), "SUBSCRIBE", "", "id:1", "destination:"+spelling, option), "subscribe grants")
				}
			})
		}
	}
	answered(t, subscribe(s.dialMQTT(gt.MQTT311).Connect(hello("u", "old")), "#"), 0x80)
	contains(t, fails(s.stomp("u"), "SUBSCRIBE", "", "id:1", "destination:/queue/jobs.listed,/queue/secret"), "/queue/secret")
	equal(t, "the queue of a refused list", s.destination("/queue/jobs.listed").Name, "")
	for _, reserved := range []string{"$queue/$bridge/#", "$queue/$temp/#", "$temp/#", "$share/g/$temp/#", "$share/+/a"} {
		answered(t, subscribe(c, reserved), filterInvalid)
	}
}

func TestEveryWayOfPublishingNeedsTheGrant(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("u", "/topic/a.> /queue/jobs.*", ""))
	watcher := s.stomp("root").Subscribe("1", "/topic/>,/queue/>")
	s.mqtt(hello("root", "root")).Retain("secret", "kept", 1)
	watcher.Expect("kept")

	for _, destination := range []string{"/topic/secret", "secret", "/queue/a", "/queue/jobs.>", "/topic/a,/topic/secret", "/queue/Consumer.A.VirtualTopic.a"} {
		for _, option := range []string{"persistent:false", "retain:true", "AMQ_SCHEDULED_DELAY:1", "transaction:t"} {
			c := s.stomp("u")
			c.Request("BEGIN", "", "transaction:t")
			contains(t, fails(c, "SEND", "", "destination:"+destination, option), "publish grants")
		}
	}
	c := s.mqtt(hello("u", "u"))
	contains(t, answered(t, publish(c, "$queue/secret"), notAuthorized), "publish grants")
	answered(t, c.Request(gt.Packet{Type: gt.Publish, Topic: "secret", QoS: 2, Retain: true}), notAuthorized)
	alias := gt.Properties{gt.TopicAlias.Number(1)}
	answered(t, c.Request(gt.Packet{Type: gt.Publish, Topic: "secret", QoS: 1, Properties: alias}), notAuthorized)
	answered(t, c.Request(gt.Packet{Type: gt.Publish, QoS: 1, Properties: alias}), notAuthorized)
	c.Publish("secret", "x", 0)
	c.Sync()
	old := s.dialMQTT(gt.MQTT311).Connect(hello("u", "u"))
	old.Post(gt.Packet{Type: gt.Publish, ID: 1, Topic: "secret", QoS: 1})
	old.AwaitClose()

	dying := hello("u", "u")
	dying.Will = &gt.Packet{Topic: "secret", Retain: true}
	contains(t, s.refuses(gt.MQTT5, dying, notAuthorized), "will", "publish grants")
	s.refuses(gt.MQTT311, dying, 5)
	dying.Will = &gt.Packet{Topic: "$queue/jobs/1", Payload: "granted will"}
	s.mqtt(dying).Close()
	watcher.Expect("granted will")
	s.counted("grant", 32)
	s.mqtt(hello("root", "root")).Subscribe("secret", 0).Expect("kept")
}

func TestWildcardQueueSubscriptionLeavesOutConsumerQueuesOfOtherTopics(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("u", "", "/queue/>"))
	const queue = "/queue/Consumer.A.VirtualTopic.Secret"
	owner := s.stomp("root").Subscribe("1", queue)
	owner.Unsubscribe("1")
	owner.Send("/topic/VirtualTopic.Secret", "secret")

	browser := s.stomp("u").Subscribe("1", "/queue/>", "browser:true")
	equal(t, "the first frame's browser header", browser.Message().Get("browser"), "end")
	greedy := s.stomp("u").Subscribe("1", "/queue/Consumer.>", "activemq.exclusive:true", "activemq.priority:9")
	owner.Send("/queue/Consumer.plain", "marker")
	greedy.Expect("marker")
	owner.Subscribe("1", queue).Expect("secret")
}

func TestClientIDAndUserNameFillOneLiteralLevel(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("device", "/topic/up.%c.> /topic/%c", "/topic/down.%c /topic/%c")+user("a.b", "/topic/users.%u", ""))
	for _, id := range []string{"7", "a.b", "*", ">", "%u", "%c", "ü ü", "a,b", ".."} {
		c := s.mqtt(hello("device", id)).Subscribe("down/"+id, 1)
		answered(t, publish(c, "up/"+id+"/temp"), 0)
		for _, other := range []string{"up/8/temp", "up/a/b/temp", "up/device/temp", "up/" + id + "x"} {
			answered(t, publish(c, other), notAuthorized)
		}
		answered(t, subscribe(c, "down/+"), notAuthorized)
		answered(t, subscribe(c, "down/#"), notAuthorized)
	}
	for _, id := range []string{"+", "#", "8/temp", "/"} {
		c := s.mqtt(hello("device", id))
		answered(t, publish(c, "up/8/temp"), notAuthorized)
		answered(t, subscribe(c, "down/"+id), notAuthorized)
		answered(t, subscribe(c, id), notAuthorized)
	}
	answered(t, publish(s.mqtt(hello("device", "$SYS")), "$SYS"), notAuthorized)
	for _, id := range []string{"*", ">", "8.temp"} {
		contains(t, fails(s.stomp("device", "client-id:"+id), "SUBSCRIBE", "", "id:1", "destination:/topic/down."+id), "subscribe grants")
	}
	contains(t, fails(s.stomp("device"), "SEND", "", "destination:/topic/up..temp"), "publish grants")
	c := s.mqtt(hello("a.b", "any"))
	answered(t, publish(c, "users/a.b"), 0)
	answered(t, publish(c, "users/a/b"), notAuthorized)
}

func TestTemporaryDestinationTakesAnswersAndNothingMore(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("asker", "/queue/ask", "")+user("server", "", "/queue/ask"))
	asker, server := s.stomp("asker").Subscribe("1", "/temp-topic/answers"), s.stomp("server").Subscribe("1", "/queue/ask")
	asker.Send("/queue/ask", "question", "reply-to:/temp-topic/answers")
	address := server.Expect("question").Get("reply-to")
	server.Send(address, "answer", "retain:true")
	asker.Expect("answer")
	equal(t, "the number of retained values", s.status().Retained, 0)
	contains(t, fails(server, "SUBSCRIBE", "", "id:2", "destination:"+address), "another connection's")
	s.stomp("server").Send("/remote-temp-queue/trestle.guessed.x", "stray")
	equal(t, "the number of dropped answers", s.status().Dropped["ended_destination"], 1)
	equal(t, "the number of queues", s.status().Queues, 1)
}

func TestDeadLettersOfADurableSubscriptionReachNoOtherQueuesConsumers(t *testing.T) {
	t.Parallel()
	s := start(t, "[delivery]\nmax_redeliveries = 0\n"+root+user("u", "", "/topic/a"))
	watcher := s.stomp("root").Subscribe("1", "/queue/DLQ.jobs.eu")
	c := s.stomp("u", "client-id:*").Subscribe("1", "/topic/a", "activemq.subscriptionName:>", "ack:client")
	watcher.Send("/topic/a", "stray")
	c.Nack(c.Expect("stray"))
	watcher.Send("/queue/DLQ.jobs.eu", "marker")
	watcher.Expect("marker")
	equal(t, "the depth of its own dead-letter queue", s.destination("/queue/DLQ._._").Depth, 1)
}
