//go:build !race

package mqtt_test

import (
	"io"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// It counts the whole process, so it does not run in parallel. The race detector would empty the pools.
func TestPassingAMessageOnAllocatesNothing(t *testing.T) {
	g := gt.Start(t, "")
	properties := gt.Properties{
		gt.User("site", "north"), gt.ContentType.Text("json"), gt.MessageExpiry.Number(60),
		gt.ResponseTopic.Text("answers/7"), gt.CorrelationData.Text("q1"),
	}
	for _, v := range standards {
		c := g.MQTT(v, "device").Subscribe("plant/#", 0)
		wire := []byte(publishPacket(0, "plant/7/temp", "21", 0, properties...).Encode(v))
		_ = c.Conn.SetDeadline(time.Now().Add(gt.Timeout))
		echo := make([]byte, len(wire))
		allocations := testing.AllocsPerRun(500, func() {
			if _, err := c.Conn.Write(wire); err != nil {
				t.Fatal(err)
			}
			if _, err := io.ReadFull(c.Conn, echo); err != nil {
				t.Fatal(err)
			}
		})
		equal(t, "allocations in MQTT "+v.String(), allocations, 0)
	}
}
