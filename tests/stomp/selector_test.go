package stomp_test

import (
	"strings"
	"testing"
)

func TestSelectorsOnTopicsAndQueues(t *testing.T) {
	g := start(t)
	messages := [][]string{
		{"region:eu", "n:9", "sku:A1-x", "rush:true", "my-header:1", "timestamp:5", "type:order"},
		{"region:us", "n:10", "sku:A_-y", "correlation-id:c-2", "JMSXGroupID:g", transient},
		{"region:it's", "n:many", "sku:B1-z", "priority:7", "expires:99999999999999"},
	}
	queues := 0
	for selector, want := range map[string]string{
		"": "abc", "region = 'eu'": "a", "region <> 'eu'": "bc", "Region = 'eu'": "", "region = 'it''s'": "c",
		"n > 9": "b", "n = 10.0": "b", "n = '10'": "b", "n between 9 and 10": "ab", "n * 2 + 1 = 19": "a", "n % 2 = 0": "b", "n / 0 = 1 AND FALSE": "",
		"region IN ('us', 'asia')": "b", "region NOT IN ('us')": "ac", "sku LIKE 'A_-%'": "ab", "sku LIKE 'A!_%' ESCAPE '!'": "b",
		"rush = TRUE": "a", "rush IS NULL": "bc", "rush IS NOT NULL": "a", `"my-header" = 1`: "a",
		"x <> 1": "", "NOT (x = 1)": "", "x = 1 OR TRUE": "abc", "region = 'us' OR region = 'eu' AND n = 0": "b",
		"JMSCorrelationID = 'c-2'": "b", "JMSType = 'order'": "a", "JMSPriority > 4": "c", "JMSTimestamp = 5": "a", "JMSXGroupID = 'g'": "b",
		"JMSExpiration > 0": "c", "JMSDeliveryMode = 'NON_PERSISTENT'": "b", "JMSMessageID IS NOT NULL": "abc", "JMSRedelivered = FALSE": "abc",
	} {
		queues++
		if selector != "" {
			selector = "(" + selector + ") OR last = TRUE"
		}
		for _, prefix := range []string{"/topic/", "/queue/"} {
			destination, got := prefix+strings.Repeat("q", queues), ""
			c := g.STOMP().Subscribe("0", destination, "selector:"+selector)
			for i, headers := range messages {
				c.Post("SEND", "abc"[i:i+1], append([]string{"destination:" + destination}, headers...)...)
			}
			c.Send(destination, marker, "last:true")
			for m := c.Message(); m.Body != marker; m = c.Message() {
				got += m.Body
			}
			if got != want {
				t.Errorf("%s on a %s chose %q, want %q", selector, prefix, got, want)
			}
		}
	}
}

func TestSelectorLeavesTheRestOfAQueueInOrder(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	for _, n := range numbers(0, 9) {
		c.Send("/queue/a", n, "n:"+n)
	}
	g.STOMP().Subscribe("0", "/queue/a", "selector:n % 3 = 0").ExpectAll("0", "3", "6")
	c.Subscribe("0", "/queue/a", "selector:n % 3 = 1", cumulative)
	c.Ack(c.ExpectAll("1", "4", "7")[1])
	g.Crash()
	drain(t, g, "/queue/a", "2", "5", "7", "8")
}

func TestSelectorConsumerGetsWhatAnotherGivesBack(t *testing.T) {
	g := start(t)
	holder := g.STOMP().Subscribe("0", "/queue/a", individual)
	holder.Send("/queue/a", "body")
	holder.Expect("body")
	c := g.STOMP().Subscribe("0", "/queue/a", "selector:JMSRedelivered = TRUE")
	holder.Close()
	c.Expect("body")
}

func TestMatchIsFoundBehindADeepBacklog(t *testing.T) {
	g := start(t)
	c := g.STOMP()
	backlog := sized(5000, 30_000)
	sendAll(c, "/queue/a", numbers(0, backlog), "kind:hay")
	c.Send("/queue/a", "old needle", "kind:needle")
	g.Crash()
	c = g.STOMP().Subscribe("0", "/queue/a", "selector:kind = 'needle'")
	c.Send("/queue/a", "new needle", "kind:needle")
	c.ExpectAll("old needle", "new needle")
	awaitDepth(t, g, "/queue/a", backlog)
	g.STOMP().Subscribe("0", "/queue/a", individual).ExpectAll("0", "1")
}

func TestSelectorAppliesToRetainedValues(t *testing.T) {
	c := start(t).STOMP()
	c.Send("/topic/a.1", "us", "retain:true", "region:us")
	c.Send("/topic/a.2", "eu", "retain:true", "region:eu")
	c.Subscribe("0", "/topic/a.*", retroactive, "selector:region = 'eu'").Expect("eu")
}

func TestConsumerQueueKeepsWhatNoSelectorWants(t *testing.T) {
	g := start(t)
	c := g.STOMP().Subscribe("0", groupA, "selector:region = 'eu'")
	c.Send(orders, "us", "region:us")
	c.Send(orders, "eu", "region:eu")
	c.Expect("eu")
	c.Disconnect()
	drain(t, g, groupA, "us")
}

func TestSelectorAwareVirtualTopicQueuesOnlyWhatAConsumerWants(t *testing.T) {
	g := start(t, "[[virtual_topic]]", "selector_aware = true")
	producer := g.STOMP()
	send := func() {
		for _, region := range []string{"us", "eu", "asia"} {
			producer.Send(orders, region, "region:"+region)
		}
	}
	eu := g.STOMP().Subscribe("0", groupA, "selector:region = 'eu'", individual)
	asia := g.STOMP().Subscribe("0", groupA, "selector:region = 'asia'", individual)
	all := g.STOMP().Subscribe("0", groupB)
	send()
	all.ExpectAll("us", "eu", "asia")
	asia.Disconnect()
	send()
	eu.Disconnect()
	send()
	g.Crash()
	producer = g.STOMP()
	send()
	drain(t, g, groupA, "eu", "asia", "eu")
}

func TestMalformedSelectorIsRefusedWithItsPosition(t *testing.T) {
	g := start(t)
	owner := g.STOMP(audit)
	attach(owner, "/topic/a", nil)
	owner.Send("/topic/a", "backlog")
	for _, destination := range []string{"/topic/a", "/queue/a"} {
		for selector, cause := range map[string]string{
			"region = = 'eu'": "10", "region = 'eu": "10",
			strings.Repeat("(", 2000) + "a = 1" + strings.Repeat(")", 2000): "selector",
			strings.Repeat("a = 1 OR ", 20_000) + "TRUE":                    "selector",
		} {
			refused(t, g.STOMP(), cause, "SUBSCRIBE", "id:0", "destination:"+destination, "selector:"+selector)
		}
	}
	refused(t, owner, "selector", "SUBSCRIBE", "id:0", "destination:/topic/a", durable, "selector:(")
	attach(g.STOMP(audit), "/topic/a", nil, "backlog")
}
