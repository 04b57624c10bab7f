package metrics_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func expect(t *testing.T, g *gatewaytest.Gateway, want map[string]float64) {
	t.Helper()
	var wrong string
	defer func() {
		if wrong != "" {
			t.Log(wrong)
		}
	}()
	gatewaytest.Until(t, "the metrics", func() bool {
		got := g.Metrics()
		for series, value := range want {
			if have, ok := got["trestle_"+series]; !ok || have != value {
				wrong = fmt.Sprintf("%s is %v (present: %t), want %v", series, have, ok, value)
				return false
			}
		}
		wrong = ""
		return true
	})
}

func TestTrafficAndLosses(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, `
		delivery.max_redeliveries = 0
		limits.max_message_size = '64KiB'
		[[policy]]
		match = '/queue/ring'
		max_bytes = '64KiB'
		overflow = 'drop_oldest'`)
	client, large := g.STOMP().Subscribe("1", "/queue/q", "ack:client-individual"), strings.Repeat("x", 40<<10)
	g.MQTTSession(gatewaytest.MQTT5, "device").Retain("state", "on", 1)
	client.Send("/queue/q", "expired", "expires:1")
	client.SendAll("/queue/q", gatewaytest.Numbers(0, 3))
	got := client.ExpectAll("0", "1", "2")
	client.Ack(got[0])
	client.Nack(got[1])
	client.Send("/queue/ring", large)
	client.Send("/queue/ring", large, "timestamp:1000")
	refused := g.STOMP()
	refused.Post("SEND", large+large, "destination:/queue/q")
	g.Disk.SetFree(1 << 40)

	expect(t, g, map[string]float64{
		"active": 1, `connections{protocol="stomp"}`: 1, `connections{protocol="mqtt"}`: 1, "queues": 3, "sessions": 1, "retained_values": 1,
		"messages_published_total": 7, "messages_delivered_total": 3, "messages_expired_total": 1, "messages_dead_lettered_total": 1,
		`messages_dropped_total{where="queue"}`: 1, `messages_dropped_total{where="subscriber"}`: 0, `refusals_total{reason="max_message_size"}`: 1,
		"backlog_messages": 3, "disk_free_bytes": 1 << 40, "disk_low": 0, "commit_failures_total": 0,
		`queue_messages{queue="/queue/q"}`: 1, `queue_unacknowledged_messages{queue="/queue/q"}`: 1, `queue_consumers{queue="/queue/q"}`: 1,
		`queue_enqueued_total{queue="/queue/q"}`: 4, `queue_dequeued_total{queue="/queue/q"}`: 2, `queue_expired_total{queue="/queue/q"}`: 1,
		`queue_dropped_total{queue="/queue/ring"}`: 1, `queue_max_bytes{queue="/queue/ring"}`: 64 << 10,
	})
	all := g.Metrics()
	for series, least := range map[string]float64{
		"commit_duration_seconds_count": 5, "commit_bytes_total": 80 << 10, "backlog_bytes": 40 << 10, "go_goroutines": 1,
		`queue_oldest_message_age_seconds{queue="/queue/ring"}`: 1e9,
	} {
		if all["trestle_"+series] < least {
			t.Errorf("%s is %v, want at least %v", series, all["trestle_"+series], least)
		}
	}
	for key := range limit.Count {
		if _, ok := all[fmt.Sprintf("trestle_refusals_total{reason=%q}", key)]; !ok {
			t.Errorf("refusals for %q have no series", key)
		}
	}
	for series := range all {
		if !strings.HasPrefix(series, "trestle_") {
			t.Errorf("%s lacks the prefix", series)
		}
	}
}

func TestOnlyTheDeepestQueuesHaveSeries(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	client := g.STOMP()
	for i := range 2500 {
		client.Post("SEND", "", fmt.Sprintf("destination:/queue/q%04d", i))
	}
	long := "/queue/" + strings.Repeat("z", 500)
	for _, name := range []string{"/queue/q2499", "/queue/z\"} 1\ntrestle_forged 1\x1b", long + "a", long + "b"} {
		client.SendAll(name, gatewaytest.Numbers(0, 2))
	}
	expect(t, g, map[string]float64{
		"queues": 2503, `queue_messages{queue="/queue/q2499"}`: 3, `queue_messages{queue="/queue/q0195"}`: 1,
		`queue_messages{queue="/queue/z\"} 1%0Atrestle_forged 1%1B"}`: 2,
	})
	all, queues, cut := g.Metrics(), 0, 0
	for series := range all {
		if strings.HasPrefix(series, "trestle_queue_messages{") {
			queues++
			if strings.Contains(series, "zzz...") {
				cut++
			}
		}
	}
	if queues != 200 || cut != 2 || len(all) > 2000 {
		t.Errorf("there are %d series, for %d queues of which %d have long names; want 200 and 2", len(all), queues, cut)
	}
}

func TestLinks(t *testing.T) {
	t.Parallel()
	b := gatewaytest.StartNode(t, "b", "")
	cable := gatewaytest.NewCable(t).Plug(b.BridgeAddr)
	a := gatewaytest.StartNode(t, "a", gatewaytest.Bridge("ab", "static = ['/topic/t']", cable))
	const out, in = `{bridge="ab",peer="b",side="dialled"}`, `{bridge="ab",peer="a",side="accepted"}`
	expect(t, a.Gateway, map[string]float64{"link_up" + out: 1, `links{state="up"}`: 1})
	sender := a.STOMP()
	sender.Send("/topic/t", "crosses")
	expect(t, a.Gateway, map[string]float64{"link_messages_out_total" + out: 1})
	expect(t, b.Gateway, map[string]float64{"link_messages_in_total" + in: 1})
	cable.Cut()
	expect(t, a.Gateway, map[string]float64{"link_up" + out: 0, `links{state="down"}`: 1})
	sender.Send("/topic/t", "waits")
	expect(t, a.Gateway, map[string]float64{"link_backlog_messages" + out: 1, "link_in_doubt_messages" + out: 0})
}
