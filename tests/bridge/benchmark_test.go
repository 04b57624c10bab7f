//go:build linux

package bridge_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// These benchmarks run real processes. Each is one measurement, so run them with -benchtime 1x.

const cumulative = "ack:client"

func processPair(b *testing.B) (near, far *gatewaytest.Member, c *cable) {
	far = gatewaytest.Join(b, `name = "far"`)
	c = gatewaytest.NewCable(b).Plug(far.BridgeAddr)
	near = gatewaytest.Join(b, `name = "near"`+gatewaytest.Bridge("link", "", c))
	gatewaytest.Until(b, "the link", func() bool { return near.Link("link").State == "up" })
	return near, far, c
}

func awaitRemoteConsumer(b *testing.B, near *gatewaytest.Member, queue string) {
	gatewaytest.Until(b, "a consumer of "+queue, func() bool { return near.Destination(queue).Consumers > 0 })
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func inBackground(work func() error) chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

// peakMemory samples a process's anonymous memory until work is done, and returns the most in MiB.
func peakMemory(b *testing.B, m *gatewaytest.Member, work chan error, meanwhile func()) (peak float64) {
	for tick := time.Tick(20 * time.Millisecond); ; meanwhile() {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.PID()))
		must(b, err)
		_, rest, _ := strings.Cut(string(status), "RssAnon:")
		var kibibytes float64
		_, err = fmt.Sscan(rest, &kibibytes)
		must(b, err)
		peak = max(peak, kibibytes/1024)
		select {
		case err := <-work:
			must(b, err)
			return peak
		case <-tick:
		}
	}
}

func BenchmarkMillionBehindACutLink(b *testing.B) {
	const count = 1_000_000
	for b.Loop() {
		near, far, c := processPair(b)
		keeper := far.STOMP("client-id:keeper").Subscribe("s", "/topic/bulk", "activemq.subscriptionName:kept", cumulative, "activemq.prefetchSize:5000")
		other, producer := far.STOMP().Subscribe("s", "/queue/other"), near.STOMP()
		awaitRemoteConsumer(b, near, "/queue/other")
		c.Cut()
		filling := inBackground(func() error { return producer.Flood("/topic/bulk", count, 1024) })
		b.ReportMetric(peakMemory(b, near, filling, func() {}), "MiB-filling")
		if backlog := near.Link("link").Backlog; backlog != count {
			b.Fatalf("the backlog is %d, want %d", backlog, count)
		}

		c.Restore()
		gatewaytest.Until(b, "the link", func() bool { return near.Link("link").State == "up" })
		began, draining := time.Now(), inBackground(func() error { return keeper.Swallow(count) })
		var slowest, total, others time.Duration
		b.ReportMetric(peakMemory(b, near, draining, func() {
			sent := time.Now()
			producer.Send("/queue/other", "meanwhile")
			other.Expect("meanwhile")
			slowest, total, others = max(slowest, time.Since(sent)), total+time.Since(sent), others+1
		}), "MiB-draining")
		b.ReportMetric(time.Since(began).Seconds(), "s-to-drain")
		b.ReportMetric(float64((total / others).Milliseconds()), "ms-mean-other")
		b.ReportMetric(float64(slowest.Milliseconds()), "ms-slowest-other")
	}
}

func BenchmarkManySubscriptions(b *testing.B) {
	const count, clients = 100_000, 100
	for b.Loop() {
		near, far, c := processPair(b)
		// Demand travels in order, so the near side has all of it once it has a later consumer.
		control := far.STOMP()
		arrived := func(queue string) {
			control.Subscribe(queue, queue)
			awaitRemoteConsumer(b, near, queue)
		}
		began := time.Now()
		for i := range clients {
			subscriber := far.STOMP()
			var frames strings.Builder
			for j := range count / clients {
				frames.WriteString(subscriber.Encode("SUBSCRIBE", "", fmt.Sprint("id:", j), fmt.Sprintf("destination:/topic/plant.%d.sensor.%d", i, j)))
			}
			subscriber.Write(frames.String())
			subscriber.Sync()
		}
		arrived("/queue/all")
		b.ReportMetric(time.Since(began).Seconds(), "s-as-deltas")

		before := c.Carried(back)
		arrived("/queue/one.more")
		b.ReportMetric(float64(c.Carried(back)-before), "B-for-one-more")

		near.Crash()
		began = time.Now()
		awaitRemoteConsumer(b, near, "/queue/all")
		b.ReportMetric(time.Since(began).Seconds(), "s-as-snapshot")
	}
}

func BenchmarkQueueOverADelayedLink(b *testing.B) {
	for size, count := range map[int]int{100: 1_000_000, 1024: 300_000} {
		for _, roundTrip := range []time.Duration{0, 100 * time.Millisecond} {
			b.Run(fmt.Sprintf("%dB/%s", size, roundTrip), func(b *testing.B) {
				for b.Loop() {
					near, far, c := processPair(b)
					c.Delay(roundTrip)
					consumer, producer := far.STOMP().Subscribe("s", "/queue/jobs", cumulative), near.STOMP()
					awaitRemoteConsumer(b, near, "/queue/jobs")
					began, sending := time.Now(), inBackground(func() error { return producer.Flood("/queue/jobs", count, size) })
					must(b, consumer.Swallow(count))
					b.ReportMetric(float64(count)/time.Since(began).Seconds(), "messages/s")
					must(b, <-sending)
				}
			})
		}
	}
}
