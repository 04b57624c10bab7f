//go:build linux

package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestMain(m *testing.M) {
	gatewaytest.UseMemoryStoreUnlessLong()
	m.Run()
}

func optionsFor(g *gatewaytest.Gateway, scheme string, count int) *options {
	o := &options{
		pubAddr: g.Addr(scheme), subAddr: g.Addr(scheme), transport: "tcp", dir: g.Config.Storage.Dir,
		count: count, inflight: 64, run: 1, nap: time.Millisecond,
		duration: time.Second, quiet: gatewaytest.Timeout, deadline: time.Now().Add(2 * gatewaytest.Timeout),
	}
	if !gatewaytest.Long {
		o.duration /= 2
	}
	if scheme == "ws" {
		o.transport = "ws"
	}
	return o
}

func TestLoadsAreDeliveredWhole(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		mode, scheme string
		size         int
	}{
		{"fleet-qos0", "mqtt", 0},
		{"fleet-qos1", "mqtt", 0},
		{"many-topics", "mqtt", 0},
		{"mqtt5", "mqtt", stampSize},
		{"mqtt-qos2", "mqtt", 0},
		{"mqtt-qos0", "ws", 200_000},
		{"selectors", "stomp", 0},
		{"stomp-queues", "stomp", 0},
		{"sustained", "stomp", 0},
	} {
		t.Run(tc.mode+" over "+tc.scheme, func(t *testing.T) {
			t.Parallel()
			o, r := optionsFor(gatewaytest.Start(t, ""), tc.scheme, 100), report{}
			o.size = tc.size
			if err := modes[tc.mode](o, r); err != nil || r["delivered"] != r["sent"] {
				t.Errorf("got %v and error %v, want every message delivered", r, err)
			}
		})
	}
}

func TestChecksPassOnlyAfterTheirFill(t *testing.T) {
	t.Parallel()
	for what, scheme := range map[string]string{"sessions": "mqtt", "retained": "mqtt", "queues": "stomp", "stored": "stomp"} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			const count = 200
			g := gatewaytest.Start(t, "")
			impatient := optionsFor(g, scheme, count)
			impatient.quiet = 50 * time.Millisecond
			if err := modes[what+"-check"](impatient, report{}); err == nil || !strings.Contains(err.Error(), "lost") {
				t.Errorf("check of an empty gateway: got error %v, want a loss", err)
			}

			g = gatewaytest.Start(t, "")
			if err := modes[what+"-fill"](optionsFor(g, scheme, count), report{}); err != nil {
				t.Fatal(err)
			}
			g.Crash()
			r := report{}
			if err := modes[what+"-check"](optionsFor(g, scheme, count), r); err != nil || r["delivered"] != uint64(count) {
				t.Errorf("got %v and error %v, want %d delivered", r, err, count)
			}
		})
	}
}

func TestCostsAreMeasuredAndVerified(t *testing.T) {
	t.Parallel()
	for mode, scheme := range map[string]string{
		"cost-absent": "mqtt", "broadcast-stall": "mqtt", "cost-backlogs": "stomp", "cost-ack-anywhere": "stomp",
		"cost-ack-newest": "stomp", "cost-abort": "stomp", "cost-close": "stomp",
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			o, r := optionsFor(gatewaytest.Start(t, ""), scheme, 12), report{}
			o.pids, o.size = pidList{os.Getpid()}, stampSize
			if err := modes[mode](o, r); err != nil || r["cpu_us_per_item"] == nil || r["cpu_us_per_item"] == 0.0 {
				t.Errorf("got %v and error %v, want a cost", r, err)
			}
		})
	}
}

func TestMessageThatIsLeftUnexpectedlyIsAFault(t *testing.T) {
	t.Parallel()
	w, _, err := holdMessages(optionsFor(gatewaytest.Start(t, ""), "stomp", 0), 3)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if err := w.expectLeft(3, func(number int) bool { return number != 1 }); err == nil {
		t.Error("got no error, though message 1 was never acknowledged")
	}
}

func TestMissingPropertyIsAFault(t *testing.T) {
	t.Parallel()
	v5, c := mqtt{v5: true}, &conn{}
	if body, err := checkProperties(c, append(v5.appendProperties(nil, sentProperties), "body"...)); string(body) != "body" {
		t.Errorf("with every property: got body %q and error %v", body, err)
	}
	if _, err := checkProperties(c, v5.appendProperties(nil, sentProperties[1:])); err == nil {
		t.Error("without the content type: got no error")
	}
}
