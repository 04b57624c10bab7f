package stomp_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/gatewaytest"
)

// sendGroups sends one message in each of the groups from first up to, but without, end.
func sendGroups(c *client, queue string, first, end int, headers ...string) {
	var wire strings.Builder
	for n := first; n < end; n++ {
		wire.WriteString(c.Encode("SEND", "", append([]string{"destination:" + queue, "JMSXGroupID:" + strconv.Itoa(n)}, headers...)...))
	}
	c.Write(wire.String())
	c.Sync()
}

func TestSelectorConsumerIsServedWhileGroupsEnd(t *testing.T) {
	g := start(t)
	producer := g.STOMP()
	sendGroups(producer, "/queue/a", 0, 15_000, "JMSXGroupSeq:-1", "kind:common", "padding:"+ballast[:2<<10])
	rare := g.STOMP().Subscribe("0", "/queue/a", "selector:kind = 'rare'")
	worker := g.STOMP().Subscribe("0", "/queue/a", "selector:kind = 'common'", individual, "activemq.prefetchSize:1")
	producer.Send("/queue/a", "found", "kind:rare")
	gatewaytest.Until(t, "the message at the tail", func() bool {
		worker.Ack(worker.Message())
		rare.Sync()
		return len(rare.Early()) == 1
	})
}

func TestNewWorkerGetsNewGroupsHoweverManyAreOpen(t *testing.T) {
	g := start(t)
	const open, step = 70_000, 10_000
	first, producer := g.STOMP().Subscribe("0", "/queue/a"), g.STOMP()
	for from := 0; from < open; from += step {
		sendGroups(producer, "/queue/a", from, from+step)
		first.ExpectAll(make([]string, step)...)
	}
	second := g.STOMP().Subscribe("0", "/queue/a")
	sendGroups(producer, "/queue/a", open, open+100)
	second.ExpectAll(make([]string, 25)...)
}
