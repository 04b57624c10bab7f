//go:build !race

package openwire_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// A batch may allocate a little, and a message nothing. The test counts the
// whole process, so it does not run in parallel. The race detector would empty the pools.
func TestMessagesCostNoAllocation(t *testing.T) {
	const batch = 1000
	// A string with a NUL or a surrogate has to be converted, which does allocate.
	ordinary := strings.Replace(typedMap(), "\xc0\x80\xed\xa0\x80", "plain", 1)
	for name, properties := range map[string]string{"plain": "", "with properties": ordinary} {
		for _, destination := range []string{"topic://a.b", "queue://a.b"} {
			c := gt.StartIn(t, t.TempDir(), listeners).OpenWire()
			c.Subscribe(destination, 30*batch)
			m := gt.Text(destination, "body")
			m.Properties, m.CorrelationID, m.JMSType = properties, "1", "order"
			send := c.Message(m).Encode(0, false)
			_ = c.Conn.SetDeadline(time.Now().Add(gt.Timeout))

			// The first dispatch shows how long each is.
			c.Write(send)
			first := make([]byte, 4096)
			size, err := io.ReadAtLeast(c.Conn, first, len(send))
			if err != nil {
				t.Fatal(err)
			}
			wire, dispatches := bytes.Repeat(send, batch), make([]byte, batch*size)
			allocations := testing.AllocsPerRun(5, func() {
				c.Write(wire)
				if _, err := io.ReadFull(c.Conn, dispatches); err != nil {
					t.Fatal(err)
				}
			})
			if allocations > batch/4 {
				t.Errorf("%d messages, %s, made %.0f allocations at %s", batch, name, allocations, destination)
			}
		}
	}
}
