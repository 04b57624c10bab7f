package shares_test

import (
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	denySecrets   = `deny = ["/topic/a.secret.>", "/topic/VirtualTopic.Secret", "/queue/q.secret"]`
	anonymousHead = `listen = "stomp://127.0.0.1:0?anonymous_role=guest mqtt://127.0.0.1:0?anonymous_role=guest http://127.0.0.1:0"` + "\n"
)

// sendBoth publishes a message that denySecrets forbids, and then one that it allows.
func (s site) sendBoth() {
	s.t.Helper()
	c := s.mqtt(hello("root", "sender"))
	c.Publish("a/secret/1", "secret", 1)
	c.Publish("a/open", "open", 1)
	c.Disconnect()
}

func TestDenyFiltersLiveAndRetainedMessages(t *testing.T) {
	s := start(t, member("u", denySecrets))
	sender := s.mqtt(hello("root", "root"))
	sender.Retain("a/secret/1", "secret", 1)
	sender.Retain("a/z", "retained", 1)
	viaMQTT, viaSTOMP := s.mqtt(hello("u", "u")).Subscribe("#", 1), s.stomp("u").Subscribe("1", "/topic/a.>", "activemq.retroactive:true")
	viaMQTT.Take("retained")
	viaSTOMP.Expect("retained")
	s.sendBoth()
	viaMQTT.Take("open")
	viaSTOMP.Expect("open")
	contains(t, answered(t, subscribe(viaMQTT, "a/secret/+"), notAuthorized), "deny rule", `role "u"`)
	s.AwaitLog("deny rule", "a.secret.>")
}

func TestDenyCoversDollarTopics(t *testing.T) {
	s := start(t, `
[[user]]
name = "u"
password = "u-secret"
publish = ["/topic/$app.>"]
subscribe = ["/topic/$app.>"]
deny = ["/topic/*.secret"]
[[user]]
name = "sender"
password = "sender-secret"
publish = ["/topic/$app.>"]
`)
	u, sender := s.mqtt(hello("u", "u")).Subscribe("$app/#", 1), s.mqtt(hello("sender", "sender"))
	answered(t, publish(u, "$app/secret", "x"), notAuthorized)
	answered(t, subscribe(u, "$app/secret"), notAuthorized)
	sender.Publish("$app/secret", "secret", 1)
	sender.Publish("$app/open", "open", 1)
	u.Take("open")
}

func TestDenyCoversConsumerQueues(t *testing.T) {
	s := start(t, member("u", denySecrets))
	const ofSecrets, ofAll = "/queue/Consumer.A.VirtualTopic.Secret", "/queue/Consumer.B.VirtualTopic.>"
	contains(t, fails(s.stomp("u"), "SUBSCRIBE", "", "id:1", "destination:"+ofSecrets), "deny rule")
	contains(t, fails(s.stomp("u"), "SEND", "", "destination:"+ofSecrets), "deny rule")
	u, sender := s.stomp("u").Subscribe("1", ofAll), s.stomp("root")
	sender.Send("/topic/VirtualTopic.Secret", "secret")
	sender.Send("/topic/VirtualTopic.Open", "open")
	u.Expect("open")
	u.Disconnect()

	sender.Send("/topic/VirtualTopic.Open", "browsed")
	s.stomp("u").Subscribe("1", ofAll, "browser:true").Expect("browsed")
	s.stomp("u").Subscribe("1", "/queue/>").Expect("browsed")
	sender.Subscribe("1", ofAll).Expect("secret")
}

func TestDenyCoversWildcardConsumersAndBrowsers(t *testing.T) {
	s := start(t, member("u", denySecrets))
	sender := s.stomp("root")
	sender.Send("/queue/q.secret", "secret")
	sender.Send("/queue/q.z", "open")
	contains(t, fails(s.stomp("u"), "SUBSCRIBE", "", "id:1", "destination:/queue/q.secret", "browser:true"), "deny rule")
	u := s.stomp("u").Subscribe("1", "/queue/q.*")
	u.Expect("open")
	sender.Send("/queue/q.secret", "later secret")
	sender.Send("/queue/q.new", "new")
	u.Expect("new")
	s.reload(member("u"))
	u.ExpectAll("secret", "later secret")
	s.reload(member("u", denySecrets))
	sender.Send("/queue/q.secret", "last secret")
	sender.Send("/queue/q.z", "last")
	u.Expect("last")
}

func TestWildcardConsumerSkipsTheConsumerQueuesOfDeniedTopics(t *testing.T) {
	s := start(t, member("u", denySecrets))
	s.stomp("root").Subscribe("1", "/queue/Consumer.A.VirtualTopic.Secret").Disconnect()
	u := s.stomp("u").Subscribe("1", "/queue/Consumer.*.>")
	sender := s.stomp("root")
	sender.Send("/topic/VirtualTopic.Secret", "secret")
	sender.Send("/queue/Consumer.A.VirtualTopic.Secret", "secret too")
	sender.Send("/queue/Consumer.A.plain", "open")
	u.Expect("open")
}

func TestSharedSubscriptionGivesEachMemberOnlyWhatItMayHave(t *testing.T) {
	s := start(t, member("u", denySecrets))
	const shared = "$share/g/a/#"
	u := s.mqtt(session("u", "u")).Subscribe(shared, 1)
	answered(t, subscribe(u, "$share/g/a/secret/#"), notAuthorized)
	s.sendBoth()
	u.Take("open")
	s.awaitBacklog(0)

	trusted := s.mqtt(session("root", "trusted")).Subscribe(shared, 1)
	sender := s.mqtt(hello("root", "root"))
	for range 4 {
		sender.Publish("a/secret/1", "secret", 1)
		trusted.Take("secret")
	}
	u.Quiet()

	// What only an absent member may have waits for it.
	trusted.Disconnect()
	s.sendBoth()
	u.Take("open")
	trusted = s.mqtt(session("root", "trusted"))
	trusted.Take("secret")

	// It goes once that member has left for good.
	trusted.Disconnect()
	s.sendBoth()
	u.Take("open")
	s.mqtt(hello("root", "trusted")).Disconnect()
	sender.Publish("a/open", "last", 1)
	u.Take("last")
	s.awaitBacklog(0)
}

func TestSharedSubscriptionKeepsNothingThatNoAbsentMemberMayHave(t *testing.T) {
	s := start(t, member("u", denySecrets))
	s.mqtt(session("u", "u")).Subscribe("$share/g/a/#", 1).Disconnect()
	s.restart()
	s.sendBoth()
	s.mqtt(session("u", "u")).Take("open")
	s.awaitBacklog(0)
}

func TestDenyKeepsMessagesOutOfBacklogs(t *testing.T) {
	s := start(t, member("u", denySecrets))
	byToken := session("any", "token")
	byToken.Password = s.token("alice", "u")
	sessions := []gt.Hello{session("u", "u"), byToken, s.addUser("stored", "u")}
	for _, h := range sessions {
		s.mqtt(h).Subscribe("a/#", 1).Disconnect()
	}
	durable := func() *gt.STOMP {
		return s.stomp("u", "client-id:d").Subscribe("1", "/topic/a.>", "activemq.subscriptionName:d")
	}
	durable().Disconnect()
	const backlogs = 4

	s.sendBoth()
	equal(t, "the backlog of absent clients", s.status().Backlog, backlogs)
	s.Crash()
	s.sendBoth()
	equal(t, "the backlog after a restart", s.status().Backlog, 2*backlogs)
	s.reload(member("u"))
	s.sendBoth()
	equal(t, "the backlog without the rule", s.status().Backlog, 4*backlogs)
	s.reload(member("u", denySecrets))
	s.sendBoth()
	equal(t, "the backlog with the rule again", s.status().Backlog, 5*backlogs)

	for _, h := range sessions {
		s.mqtt(h).Take("open", "open", "open", "open")
	}
	durable().ExpectAll("open", "open", "open", "open")
	s.awaitBacklog(0)
}

func TestReloadAppliesDenyToConnectedClients(t *testing.T) {
	s := start(t, member("u"))
	clean, persistent := s.mqtt(hello("u", "clean")).Subscribe("a/#", 1), s.mqtt(session("u", "kept")).Subscribe("a/#", 1)
	plain := s.stomp("u").Subscribe("1", "/topic/a.>")
	for _, step := range []struct {
		rule string
		want []string
	}{{denySecrets, []string{"open"}}, {"", []string{"secret", "open"}}} {
		s.reload(member("u", step.rule))
		s.sendBoth()
		clean.Take(step.want...)
		persistent.Take(step.want...)
		plain.ExpectAll(step.want...)
	}
}

func TestDenyCoversWills(t *testing.T) {
	s := start(t, member("u"))
	watcher := s.mqtt(hello("root", "root")).Subscribe("a/#", 1)
	dying := session("u", "u")
	dying.Will = &gt.Packet{Topic: "a/secret/will", Payload: "will", QoS: 1}
	c := s.mqtt(dying)
	s.reload(member("u", denySecrets))
	c.Drop()
	contains(t, s.refuses(dying, notAuthorized), "will", "deny rule")
	dying.Will = &gt.Packet{Topic: "a/open", Payload: "allowed will", QoS: 1}
	s.mqtt(dying).Close()
	watcher.Take("allowed will")
}

func TestDenyCoversTransactions(t *testing.T) {
	s := start(t, member("u"))
	u := s.stomp("u")
	u.Request("BEGIN", "", "transaction:t")
	u.Send("/queue/q.open", "open", "transaction:t")
	u.Send("/queue/q.secret", "secret", "transaction:t")
	s.reload(member("u", denySecrets))
	contains(t, fails(u, "COMMIT", "", "transaction:t"), "deny rule")
	equal(t, "the backlog", s.status().Backlog, 0)
}

func TestDenyEndsTheRepeatsOfEveryKindOfSender(t *testing.T) {
	s := startWith(t, anonymousHead, role("guest"))
	stored := s.addUser("stored", "guest")
	logins := map[string][]string{
		"anonymous": nil,
		"token":     {"login:any", "passcode:" + s.token("alice", "guest")},
		"stored":    {"login:stored", "passcode:" + stored.Password},
	}
	for kind, login := range logins {
		s.STOMP(login...).Send("/topic/a.secret."+kind, kind, "AMQ_SCHEDULED_REPEAT:-1", "AMQ_SCHEDULED_PERIOD:20")
	}
	s.restart()
	for kind := range logins {
		c := s.stomp("root").Subscribe("1", "/topic/a.secret."+kind)
		c.Expect(kind)
		c.Close()
	}
	s.reload(role("guest", denySecrets))
	for kind := range logins {
		s.AwaitLog("dropped a delayed message", "a.secret."+kind, "deny rule")
	}
}

func TestAccessOptionsChooseHowToRefuse(t *testing.T) {
	const narrow = "[[user]]\nname = \"u\"\npassword = \"u-secret\"\npublish = [\"/topic/a.open\"]\nsubscribe = [\"/topic/a.open\"]\n"
	s := start(t, narrow)
	old, latest := s.DialMQTT(gt.MQTT311).Connect(hello("u", "old")), s.mqtt(hello("u", "latest"))
	answered(t, subscribe(old, "#"), 0x80)
	answered(t, subscribe(latest, "#"), notAuthorized)
	old.Post(gt.Packet{Type: gt.Publish, ID: 1, Topic: "a/secret", QoS: 1})
	old.AwaitClose()

	s.reload(narrow + "[access]\nwide_subscriptions = \"filter\"\ndenied_publish = \"drop\"\n")
	watcher := s.mqtt(hello("root", "root")).Subscribe("#", 1)
	old = s.DialMQTT(gt.MQTT311).Connect(hello("u", "old")).Subscribe("#", 1)
	latest.Subscribe("#", 1)
	before := s.status().Refused["grant"]
	old.Publish("a/secret", "dropped", 1)
	old.Publish("a/secret", "dropped", 2)
	answered(t, publish(latest, "a/secret", "refused"), notAuthorized)
	equal(t, "the refusals", s.status().Refused["grant"], before+3)
	s.sendBoth()
	watcher.Take("secret", "open")
	old.Take("open")
	latest.Take("open")
}
