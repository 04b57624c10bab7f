package security_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// limited runs a subtest under one more setting of a gateway with no users. The test
// returns the text of each refusal, all of which must name the key and be counted.
func (s site) limited(setting string, test func(*testing.T, site) []string) {
	key, _, _ := strings.Cut(setting, " ")
	s.run(key, func(t *testing.T, s site) {
		s.reload("[limits]\n" + setting)
		before := s.status().Refused[key]
		texts := test(t, s)
		for _, text := range texts {
			contains(t, text, "limits."+key)
		}
		s.counted(key, before+len(texts))
	})
}

func (s site) service(headers ...string) *gt.STOMP { return s.dialSTOMP().Connect(headers...) }

func (s site) device() *gt.MQTT { return s.mqtt(gt.Hello{}) }

func dismissed(c *gt.MQTT, reason byte) string {
	return c.AwaitDisconnect(reason).Properties.Text(gt.ReasonString)
}

func TestLimitsOnOneFrame(t *testing.T) {
	t.Parallel()
	s, long := start(t, ""), strings.Repeat("x", 1001)
	s.limited("max_message_size = 1000", func(_ *testing.T, s site) []string {
		service, device := s.service(), s.device()
		service.Send("/topic/a", long[1:])
		service.Write("SEND\ndestination:/topic/a\ncontent-length:1001\n\n")
		device.Write("\x30\xff\x7f")
		return []string{service.AwaitError().Body, dismissed(device, tooLarge)}
	})
	s.limited("max_headers = 3", func(_ *testing.T, s site) []string {
		c := s.service()
		c.Send("/topic/a", "", "a:1")
		return []string{fails(c, "SEND", "", "destination:/topic/a", "a:1", "b:2")}
	})
	s.limited("max_header_size = 1000", func(_ *testing.T, s site) []string {
		device := s.device()
		device.Publish("a", "", 0, gt.User("a", long))
		return []string{fails(s.service(), "SEND", "", "a:"+long), dismissed(device, quotaExceeded)}
	})
	for setting, names := range map[string][2]string{"max_name_length = 5": {"abcde", "abcdef"}, "max_name_depth = 2": {"a/b", "a/b/c"}} {
		s.limited(setting, func(t *testing.T, s site) []string {
			c, dotted := s.device().Subscribe(names[0], 1), strings.ReplaceAll(names[1], "/", ".")
			return []string{
				answered(t, publish(c, names[1]), nameInvalid), answered(t, subscribe(c, names[1]), filterInvalid),
				fails(s.service(), "SEND", "", "destination:"+dotted), fails(s.service(), "SUBSCRIBE", "", "id:1", "destination:"+dotted),
				s.refuses(gt.MQTT5, gt.Hello{Will: &gt.Packet{Topic: names[1]}}, nameInvalid),
			}
		})
	}
	s.limited("max_connect_size = 1000", func(_ *testing.T, s site) []string {
		s.service().Send("/topic/a", long)
		unfinished := s.dialSTOMP()
		unfinished.Write("CONNECT\nlogin:" + long)
		return []string{unfinished.AwaitError().Body, s.refuses(gt.MQTT5, gt.Hello{ID: long}, tooLarge)}
	})
	s.limited("max_topic_aliases = 8", func(_ *testing.T, s site) []string {
		many, large := s.device(), s.device()
		many.Publish("a", "", 1, gt.TopicAlias.Number(8))
		many.Publish("a", "", 0, gt.TopicAlias.Number(9))
		for alias := range 5 {
			large.Publish(strings.Repeat("x", 60_000), "", 0, gt.TopicAlias.Number(alias+1))
		}
		return []string{dismissed(many, aliasInvalid), dismissed(large, quotaExceeded)}
	})
	s.limited("max_incomplete_bytes = 1", func(_ *testing.T, s site) []string {
		stalled, healthy, body := s.service(), s.service(), strings.Repeat("x", 300_000)
		stalled.Write("SEND\ndestination:/topic/a\ncontent-length:9999999\n\n" + body)
		gt.Until(s.t, "the stalled frame to be given up", func() bool {
			healthy.Send("/topic/a", body)
			return strings.Contains(s.Log(), "max_incomplete_bytes")
		})
		return []string{stalled.AwaitError().Body}
	})
}

func TestLimitsOnOneConnection(t *testing.T) {
	t.Parallel()
	s := start(t, "")
	s.limited("max_connections = 2", func(_ *testing.T, s site) []string {
		service, device := s.service(), s.device()
		texts := []string{fails(s.dialSTOMP(), "CONNECT", ""), s.refuses(gt.MQTT5, gt.Hello{}, quotaExceeded)}
		service.Disconnect()
		s.device()
		device.Ping()
		return texts
	})
	s.limited("max_subscriptions = 2", func(t *testing.T, s site) []string {
		c := s.device().Subscribe("a", 0).Subscribe("$queue/b", 0).Subscribe("a", 1)
		text := answered(t, subscribe(c, "c"), quotaExceeded)
		c.Unsubscribe("a")
		c.Subscribe("c", 0)
		return []string{text, fails(s.service().Subscribe("1", "/topic/a,/topic/b"), "SUBSCRIBE", "", "id:2", "destination:/topic/c")}
	})
	s.limited("max_subscriptions = 1000", func(t *testing.T, s site) []string {
		service, device := s.service(), s.device()
		for i := range 100 {
			service.Subscribe(strconv.Itoa(i), "/queue/crowded")
			device.Subscribe(fmt.Sprint("$queue/+/", i), 0)
		}
		service.Subscribe("unlike", "/queue/other").Unsubscribe("0")
		service.Subscribe("0", "/queue/crowded")
		return []string{fails(service, "SUBSCRIBE", "", "id:x", "destination:/queue/crowded"), answered(t, subscribe(device, "$queue/#"), quotaExceeded)}
	})
	begun := func(s site) *gt.STOMP {
		c := s.service()
		c.Request("BEGIN", "", "transaction:t")
		c.Send("/topic/a", "x", "transaction:t")
		return c
	}
	s.limited("max_transactions = 1", func(_ *testing.T, s site) []string {
		return []string{fails(begun(s), "BEGIN", "", "transaction:u")}
	})
	for _, setting := range []string{"max_transaction_messages = 1", "max_transaction_bytes = 1000"} {
		s.limited(setting, func(_ *testing.T, s site) []string {
			return []string{fails(begun(s), "SEND", strings.Repeat("x", 1000), "destination:/topic/a", "transaction:t")}
		})
	}
	s.limited("receive_maximum = 1", func(_ *testing.T, s site) []string {
		c := s.device()
		c.Request(gt.Packet{Type: gt.Publish, Topic: "a", QoS: 2})
		c.Post(gt.Packet{Type: gt.Publish, ID: 9, Topic: "a", QoS: 2})
		return []string{dismissed(c, receiveExceeded)}
	})
}

func TestLimitsOnWhatIsKept(t *testing.T) {
	t.Parallel()
	s := start(t, "")
	// die connects with a will and drops the connection, and returns once the will is dealt with.
	die := func(s site, will gt.Packet) {
		s.mqtt(gt.Hello{ID: "dying", Will: &will}).Close()
		s.mqtt(gt.Hello{ID: "dying"}).Disconnect()
	}
	lastLine := func(s site) string {
		log := strings.TrimSpace(s.Log())
		return log[strings.LastIndex(log, `"level":"warn"`):]
	}
	s.limited("max_destinations = 1", func(t *testing.T, s site) []string {
		c := s.device()
		c.Publish("$queue/only", "x", 1)
		c.Subscribe("$queue/+/any", 1)
		die(s, gt.Packet{Topic: "$queue/will"})
		texts := []string{
			lastLine(s), answered(t, publish(c, "$queue/b"), quotaExceeded), answered(t, subscribe(c, "$share/g/a"), quotaExceeded),
			fails(s.service(), "SEND", "", "destination:/temp-queue/b"), fails(s.service(), "SUBSCRIBE", "", "id:1", "destination:/queue/b"),
		}
		equal(t, "the number of queues", s.status().Queues, 1)
		return texts
	})
	s.limited("max_sessions = 1", func(_ *testing.T, s site) []string {
		s.mqtt(session("", "only")).Disconnect()
		s.mqtt(session("", "only"))
		return []string{
			s.refuses(gt.MQTT5, session("", "more"), quotaExceeded),
			fails(s.service("client-id:a"), "SUBSCRIBE", "", "id:1", "destination:/topic/a", "activemq.subscriptionName:d"),
		}
	})
	s.limited("max_retained = 1", func(t *testing.T, s site) []string {
		c, watcher := s.device(), s.device().Subscribe("will", 0)
		c.Retain("only", "1", 1)
		c.Retain("only", "2", 1)
		die(s, gt.Packet{Topic: "will", Payload: "live", Retain: true})
		watcher.Expect("live")
		texts := []string{
			lastLine(s), fails(s.service(), "SEND", "x", "destination:/topic/b", "retain:true"),
			answered(t, c.Request(gt.Packet{Type: gt.Publish, Topic: "b", Payload: "x", QoS: 1, Retain: true}), quotaExceeded),
		}
		c.Retain("only", "", 1)
		c.Retain("b", "x", 1)
		equal(t, "the number of retained values", s.status().Retained, 1)
		return texts
	})
	s.run("wills into a full queue", func(t *testing.T, s site) {
		s.reload("[[policy]]\nmatch = '/queue/wills'\nmax_bytes = 1000\n")
		for range 5 {
			die(s, gt.Packet{Topic: "$queue/wills", Payload: strings.Repeat("x", 800), QoS: 1})
		}
		equal(t, "the depth", s.destination("/queue/wills").Depth, 3)
		s.counted("max_bytes", 2)
	})
}

func TestClearingsThatANetworkRemembersAreBounded(t *testing.T) {
	t.Parallel()
	s := startNamed(t, t.TempDir(), "hub", "bridge", "")
	s.limited("max_retained = 1", func(_ *testing.T, s site) []string {
		c := s.service()
		c.Send("/topic/a", "", "retain:true")
		c.Send("/topic/a", "", "retain:true")
		return []string{fails(c, "SEND", "", "destination:/topic/b", "retain:true")}
	})
}

func TestDelayedMessagesAreBoundedAcrossARestart(t *testing.T) {
	t.Parallel()
	s := start(t, "[limits]\nmax_delayed_bytes = 2500\n")
	body := strings.Repeat("x", 1000)
	c := s.service().Subscribe("1", "/queue/a")
	c.Send("/queue/a", body, "AMQ_SCHEDULED_DELAY:3600000")
	for range 3 { // each gives its room back
		c.Send("/queue/a", body, "AMQ_SCHEDULED_DELAY:1")
		c.Expect(body)
	}
	c.Disconnect()
	s.Crash()
	c = s.service().Subscribe("1", "/queue/b")
	c.Send("/queue/b", "the scheduler has started", "AMQ_SCHEDULED_DELAY:1")
	c.Message()
	c.Send("/queue/a", body, "AMQ_SCHEDULED_DELAY:3600000")
	contains(t, fails(c, "SEND", body, "destination:/queue/a", "AMQ_SCHEDULED_DELAY:1"), "limits.max_delayed_bytes")
	s.counted("max_delayed_bytes", 1)
}
