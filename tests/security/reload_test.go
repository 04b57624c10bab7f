package security_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func lines(log, text string) int { return strings.Count(log, text) }

func TestRemovedUserIsDisconnectedAndLeavesNoWill(t *testing.T) {
	t.Parallel()
	s := start(t, "")
	anonymous := s.dialSTOMP().Connect()
	s.reload(root + hashed + user("u", everything, everything))
	contains(t, anonymous.AwaitError().Body, "requires a login")

	dying := hello("u", "u")
	dying.Will = &gt.Packet{Topic: "a", Payload: "will"}
	watcher, service, device := s.stomp("root").Subscribe("1", "/topic/a"), s.stomp("u"), s.mqtt(dying)
	s.reload(root + hashed)
	contains(t, service.AwaitError().Body, "no longer in the configuration")
	device.AwaitDisconnect(notAuthorized)
	s.refuses(gt.MQTT5, dying, badLogin)
	watcher.Send("/topic/a", "marker")
	watcher.Expect("marker")
}

func TestWithdrawnGrantStopsDeliveriesUntilItIsBack(t *testing.T) {
	t.Parallel()
	wide, narrow := root+user("u", "/topic/a", everything), root+user("u", "", "/topic/marker")
	s := start(t, wide)
	sender := s.stomp("root")
	s.mqtt(session("u", "away")).Subscribe("a", 1).Subscribe("marker", 1).Disconnect()
	sender.Send("/topic/a", "stored")
	device := s.mqtt(hello("u", "here")).Subscribe("a", 1).Subscribe("$share/g/shared", 1).Subscribe("marker", 1)
	service := s.stomp("u", "client-id:u").Subscribe("1", "/topic/marker,/topic/a", "activemq.subscriptionName:d").
		Subscribe("2", "/queue/a", "activemq.exclusive:true")
	rival := s.stomp("root").Subscribe("1", "/queue/a")
	committer, publisher := s.stomp("u"), s.mqtt(hello("u", "publisher"))
	committer.Request("BEGIN", "", "transaction:t")
	committer.Send("/topic/a", "uncommitted", "transaction:t")
	publisher.Publish("a", "before", 1)
	device.Take("before")
	service.Expect("before")

	s.reload(narrow)
	answered(t, publish(publisher, "a"), notAuthorized)
	contains(t, fails(committer, "COMMIT", "", "transaction:t"), "publish grants")
	sender.Send("/topic/a", "transient", "persistent:false")
	sender.Send("/topic/a,/topic/shared,/queue/a", "withheld")
	sender.Send("/topic/marker", "marker")
	rival.Expect("withheld")
	device.Take("marker")
	service.Expect("marker")
	s.mqtt(session("u", "away")).Take("marker")

	s.reload(wide)
	device.Take("withheld") // a share's backlog has waited
	sender.Send("/topic/a", "again")
	device.Take("again")
	service.Expect("again")
}

func TestWithdrawnGrantAlsoCoversTheBacklogOfAnEndedSubscription(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("u", "", "/topic/>"))
	narrowWindow := session("u", "u")
	narrowWindow.Properties = append(narrowWindow.Properties, gt.ReceiveMaximum.Number(1))
	c := s.mqtt(narrowWindow).Subscribe("a", 1).Subscribe("marker", 1)
	sender := s.stomp("root")
	sender.SendAll("/topic/a", []string{"first", "withheld"})
	first := c.Expect("first")
	c.Unsubscribe("a")
	s.reload(root + user("u", "", "/topic/marker"))
	sender.Send("/topic/marker", "marker")
	c.Ack(first)
	c.Take("marker")
}

func TestRepeatsEndWithTheirSendersGrant(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("u", "/topic/%c", ""))
	watcher := s.stomp("root").Subscribe("1", "/topic/a")
	s.stomp("u", "client-id:a").Send("/topic/a", "tick", "AMQ_SCHEDULED_PERIOD:20", "AMQ_SCHEDULED_REPEAT:-1", "AMQ_SCHEDULED_USER:root")
	for _, m := range watcher.ExpectAll("tick", "tick") {
		equal(t, "whether a repeat shows its schedule's headers", strings.Contains(m.Head, "AMQ_"), false)
	}
	s.reload(root + user("u", "", ""))
	s.AwaitLog("dropped a delayed message", "not authorised to publish to /topic/a")
}

func TestReloadChangesPoliciesAndLimitsForOpenConnections(t *testing.T) {
	t.Parallel()
	s := start(t, "")
	service, device, bystander := s.dialSTOMP().Connect(), s.MQTT(gt.MQTT5, "a"), s.dialSTOMP().Connect().Subscribe("1", "/topic/a")
	body := strings.Repeat("x", 2000)
	service.Send("/queue/a", body)
	s.reload("[limits]\nmax_message_size = 1000\n[[policy]]\nmatch = '/queue/a'\nmax_bytes = 1000\noverflow = 'reject'\n")
	contains(t, answered(t, publish(device, "$queue/a"), quotaExceeded), "max_bytes")
	contains(t, fails(service, "SEND", body, "destination:/topic/a"), "max_message_size")
	s.reload("")
	device.Publish("$queue/a", body, 1)
	device.Publish("a", "undisturbed", 1)
	bystander.Expect("undisturbed")
}

func TestReloadCannotLeaveATLSListenerWithoutItsCertificate(t *testing.T) {
	t.Parallel()
	s := startSecured(t, "")
	contains(t, fmt.Sprint(s.Reload(listen(plain))), "keep tls.cert")
}

func TestReloadedBacklogLimitReachesPresentSubscribers(t *testing.T) {
	t.Parallel()
	const limits = "[limits]\nmax_inflight = 1\nmax_spill_bytes = 0\nmax_subscriber_bytes = "
	s := start(t, limits+"'64KiB'")
	service := s.STOMP().Subscribe("1", "/topic/a", "ack:client", "activemq.prefetchSize:1")
	device, sender := s.MQTT(gt.MQTT5, "").Subscribe("a", 1), s.STOMP()
	bodies := slices.Repeat([]string{strings.Repeat("x", 16<<10)}, 20)
	s.reload(limits + "'32MiB'")
	sender.SendAll("/topic/a", bodies)
	device.Take(bodies...)
	for _, body := range bodies {
		service.Ack(service.Expect(body))
	}
	s.reload(limits + "'64KiB'")
	sender.SendAll("/topic/a", bodies)
	device.AwaitDisconnect(quotaExceeded)
	contains(t, service.AwaitError().Body, "max_spill_bytes")
}

func TestReloadedPolicyReachesAbsentSessionsAndDurableSubscriptions(t *testing.T) {
	t.Parallel()
	s := start(t, "")
	s.MQTTSession(gt.MQTT5, "device").Subscribe("a", 1).Disconnect()
	s.STOMP("client-id:service").Subscribe("1", "/topic/b", "activemq.subscriptionName:d").Disconnect()
	s.STOMP().Send("/topic/a,/topic/b", strings.Repeat("x", 2000))
	publisher := s.MQTT(gt.MQTT5, "")
	s.reload("[[policy]]\nmatch = '/topic/>'\nmax_bytes = 1000\noverflow = 'reject'\n")
	answered(t, publish(publisher, "a"), quotaExceeded)
	answered(t, publish(publisher, "b"), quotaExceeded)
	s.reload("")
	answered(t, publish(publisher, "a"), 0)
	answered(t, publish(publisher, "b"), 0)
}

func TestReloadThatRaisesAQuotaWakesItsProducer(t *testing.T) {
	t.Parallel()
	const patient = "limits.full_queue_timeout = '1h'\n"
	s := start(t, patient+"[[policy]]\nmatch = '/queue/a'\nmax_bytes = 1000\n")
	c, body := s.STOMP(), strings.Repeat("x", 600)
	c.Write(c.Encode("SEND", body, "destination:/queue/a", "receipt:first") + c.Encode("SEND", body, "destination:/queue/a", "receipt:waited"))
	c.AwaitReceipt("first")
	s.reload(patient)
	c.AwaitReceipt("waited")
}
