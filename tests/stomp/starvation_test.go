package stomp_test

import (
	"strconv"
	"strings"
	"testing"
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

// A selector consumer that began again at the head whenever a group ended would never reach the tail of a deep queue.
func TestSelectorConsumerKeepsItsPlaceWhileGroupsEnd(t *testing.T) {
	const backlog, size = 4000, 2 << 10
	g := start(t)
	producer := g.STOMP()
	sendGroups(producer, "/queue/a", 0, backlog, "JMSXGroupSeq:-1", "kind:common", "padding:"+ballast[:size])
	rare := g.STOMP().Subscribe("0", "/queue/a", "selector:kind = 'rare'")
	worker := g.STOMP().Subscribe("0", "/queue/a", "selector:kind = 'common'", individual, "activemq.prefetchSize:1")
	for _, n := range numbers(0, 10) {
		worker.Ack(worker.Message())
		producer.Send("/queue/a", n, "kind:rare")
		rare.Expect(n)
	}
	if read := g.Disk.BytesRead.Load(); read > 3*backlog*size {
		t.Errorf("the gateway read %d bytes for a backlog of %d", read, backlog*size)
	}
}

func TestNewWorkerGetsNewGroupsHoweverManyAreOpen(t *testing.T) {
	g := start(t)
	step := sized(200, 10_000)
	open := 7 * step
	first, producer := g.STOMP().Subscribe("0", "/queue/a"), g.STOMP()
	for from := 0; from < open; from += step {
		sendGroups(producer, "/queue/a", from, from+step)
		first.ExpectAll(make([]string, step)...)
	}
	second := g.STOMP().Subscribe("0", "/queue/a")
	sendGroups(producer, "/queue/a", open, open+100)
	second.ExpectAll(make([]string, 25)...)
}
