//go:build !race

package stomp_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// A batch may allocate a little, and a message nothing. The race detector would empty the pools.
func TestMessagesCostNoAllocation(t *testing.T) {
	const batch = 2000
	for name, subscription := range map[string][]string{
		"/topic/exact":    {"/topic/exact"},
		"/topic/wild.one": {"/topic/wild.*"},
		"/topic/chosen":   {"/topic/chosen", "selector:colour = 'red'"},
		"/queue/stored":   {"/queue/stored"},
	} {
		t.Run(name, func(t *testing.T) {
			c := gatewaytest.Start(t, "").STOMP().Subscribe("replies", "/temp-queue/replies").Subscribe("0", subscription[0], subscription[1:]...)
			asBytes := c.Encode("SEND", "body", "destination:"+name, "receipt:r", "colour:red", "escaped:a:b", "priority:5",
				"content-type:text/plain", "correlation-id:1", "reply-to:/queue/replies", "JMSXGroupSeq:1")
			asText := strings.Replace(asBytes, "content-length:4\n", "", 1)
			wire := strings.Repeat(asBytes+asText, batch/2)
			buf := make([]byte, 64<<10)
			_ = c.Conn.SetReadDeadline(time.Now().Add(gatewaytest.Timeout))
			allocations := testing.AllocsPerRun(5, func() {
				c.Write(wire)
				for frames := 0; frames < 2*batch; {
					n, err := c.Conn.Read(buf)
					if err != nil {
						t.Fatal(err)
					}
					frames += bytes.Count(buf[:n], []byte{0})
				}
			})
			if allocations > batch/4 {
				t.Errorf("%d messages made %.0f allocations", batch, allocations)
			}
		})
	}
}
