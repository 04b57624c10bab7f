package stomp_test

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const tx = "transaction:tx"

func begin(c *client) *client {
	c.Request("BEGIN", "", tx)
	return c
}

// 1.2 "BEGIN", "COMMIT" and "SEND".
func TestSendsAppearAtCommitInOrder(t *testing.T) {
	g := start(t)
	eachVersion(t, g, func(t *testing.T, c *client, queue string) {
		consumers := []*client{connect(t, g).Subscribe("0", queue), connect(t, g).Subscribe("0", "/topic/a")}
		begin(c)
		for _, destination := range []string{queue, "/topic/a"} {
			c.Send(destination, "0", tx, "k:v")
			c.Send(destination, "1", tx, transient)
			c.Send(destination, "outside")
		}
		for _, consumer := range consumers {
			consumer.Expect("outside")
		}
		c.Request("COMMIT", "", tx)
		for _, consumer := range consumers {
			m := consumer.ExpectAll("0", "1")[0]
			wantHeaders(t, m, "k:v")
			wantNoHeaders(t, m, "transaction")
		}
	})
}

// 1.2 "ABORT", "BEGIN" and "DISCONNECT".
func TestTransactionThatDoesNotCommitLeavesNoTrace(t *testing.T) {
	for name, end := range map[string]func(*gateway, *client){
		"abort": func(_ *gateway, c *client) {
			c.Request("ABORT", "", tx)
			c.Disconnect()
		},
		"disconnect":      func(_ *gateway, c *client) { c.Disconnect() },
		"lost connection": func(_ *gateway, c *client) { c.Close() },
		"error": func(_ *gateway, c *client) {
			c.Write("BOGUS\n\n\x00COMMIT\n" + tx + "\n\n\x00")
			c.AwaitError()
		},
		"crash": func(g *gateway, _ *client) { g.Crash() },
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t)
			c := begin(g.STOMP()).Subscribe("0", "/queue/in", individual)
			c.Send("/queue/in", "job")
			c.Ack(c.Expect("job"), tx)
			c.Send("/queue/out", "result", tx)
			c.Send("/topic/state", "result", tx, "retain:true")
			end(g, c)
			g.STOMP().Subscribe("0", "/queue/in").Expect("job")
			drain(t, g, "/queue/out")
			c = g.STOMP().Subscribe("0", "/topic/state", retroactive)
			c.Send("/topic/state", marker)
			c.Expect(marker)
		})
	}
}

// 1.2 "BEGIN": sends and acknowledgements are atomic, also when the commit is cut off.
func TestCommitIsAllOrNothingAcrossACrash(t *testing.T) {
	g := start(t)
	drain(t, g, groupA)
	g.STOMP().Send("/queue/in", "job")
	large := strings.Repeat("x", 700<<10)
	work := func() *client {
		c := begin(g.STOMP()).Subscribe("0", "/queue/in", individual)
		c.Ack(c.Expect("job"), tx)
		sendAll(c, "/queue/out", []string{large, large, large}, tx)
		c.Send(orders, "result", tx)
		return c
	}

	c := work()
	g.Disk.Hold()
	c.Post("COMMIT", "", tx, "receipt:r")
	gatewaytest.Until(t, "a commit", g.Disk.Holding)
	g.Crash()
	c.AwaitError()

	c = work()
	silentWhileHeld(t, g, func() { c.Post("COMMIT", "", tx, "receipt:r") }, c)
	c.AwaitReceipt("r")
	g.Crash()
	drain(t, g, "/queue/in")
	drain(t, g, "/queue/out", large, large, large)
	drain(t, g, groupA, "result")
}

// 1.2 "ABORT" and "ACK".
func TestAfterAbortAMessageStaysWithItsConsumer(t *testing.T) {
	g := start(t)
	for _, mode := range []string{individual, cumulative} {
		c := begin(g.STOMP()).Subscribe("0", "/queue/a", mode)
		sendAll(c, "/queue/a", numbers(0, 3))
		m := c.ExpectAll(numbers(0, 3)...)
		c.Ack(m[0], tx)
		c.Nack(m[1], tx)
		c.Request("ABORT", "", tx)
		c.Send("/queue/a", marker)
		c.Expect(marker)
		c.Ack(m[0])
		begin(c).Ack(m[1], tx)
		c.Ack(m[1], tx)
		c.Request("COMMIT", "", tx)
		c.Disconnect()
		drain(t, g, "/queue/a", "2", marker)
	}
}

// 1.2 "NACK" and "SUBSCRIBE ack Header".
func TestCumulativeAckAndNackTakeEffectAtCommit(t *testing.T) {
	g := start(t, "[delivery]", "redelivery_delay = 0")
	c := begin(g.STOMP()).Subscribe("0", "/queue/a", cumulative)
	sendAll(c, "/queue/a", numbers(0, 5))
	m := c.ExpectAll(numbers(0, 5)...)
	c.Ack(m[1], tx)
	c.Nack(m[3], tx)
	c.Quiet()
	c.Request("COMMIT", "", tx)
	c.ExpectAll("2", "3")
	c.Disconnect()
	drain(t, g, "/queue/a", "2", "3", "4")
}

func TestAckInAnOpenTransactionFreesOnePlaceOnce(t *testing.T) {
	g := start(t)
	c := begin(g.STOMP())
	sendAll(c, "/queue/a", numbers(0, 6))
	c.Subscribe("0", "/queue/a", individual, "activemq.prefetchSize:1")
	first := c.Expect("0")
	c.Ack(first, tx)
	second := c.Expect("1")
	c.Request("ABORT", "", tx)
	c.Ack(first)
	c.Quiet()
	begin(c).Ack(second, tx)
	c.Expect("2")
	c.Request("COMMIT", "", tx)
	c.Quiet()
	drain(t, g, "/queue/a", "3", "4", "5")
}

// 1.2 "COMMIT": an acknowledgement is either kept or its message comes again, whatever became of the subscription.
func TestTransactionOutlivesItsSubscription(t *testing.T) {
	g := start(t)
	for ending, left := range map[string][]string{"COMMIT": nil, "ABORT": {"job"}} {
		c := begin(g.STOMP()).Subscribe("0", "/queue/a", individual)
		c.Send("/queue/a", "job")
		c.Ack(c.Expect("job"), tx)
		c.Unsubscribe("0")
		c.Request(ending, "", tx)
		drain(t, g, "/queue/a", left...)
	}
}

// 1.2 "BEGIN": ids belong to a connection.
func TestTransactionsAreIndependent(t *testing.T) {
	g := start(t)
	c, other := begin(g.STOMP()), begin(g.STOMP())
	c.Request("BEGIN", "", "transaction:second")
	c.Send("/queue/a", "begun first", tx)
	c.Send("/queue/a", "committed first", "transaction:second")
	other.Send("/queue/a", "aborted", tx)
	other.Request("ABORT", "", tx)
	c.Request("COMMIT", "", "transaction:second")
	c.Request("COMMIT", "", tx)
	begin(c).Request("COMMIT", "", tx)
	drain(t, g, "/queue/a", "committed first", "begun first")
}

// 1.2 "BEGIN", "COMMIT" and "ABORT".
func TestTransactionHeaderMustNameTheRightThing(t *testing.T) {
	g := start(t)
	for _, command := range []string{"BEGIN", "COMMIT", "ABORT"} {
		refused(t, g.STOMP(), "transaction", command)
	}
	refused(t, begin(g.STOMP()), `"tx"`, "BEGIN", tx)
	for _, command := range []string{"COMMIT", "ABORT", "SEND", "ACK", "NACK"} {
		c := begin(g.STOMP()).Subscribe("0", "/topic/a", individual)
		c.Send("/topic/a", "body", tx)
		c.Request("COMMIT", "", tx)
		refused(t, c, `"tx"`, command, tx, "destination:/queue/a", "id:"+c.Expect("body").Get("ack"))
	}
	drain(t, g, "/queue/a")
}

func TestTenThousandMessagesFitInATransaction(t *testing.T) {
	g := start(t)
	c := begin(g.STOMP())
	sendAll(c, "/queue/a", numbers(0, 10_000), tx)
	c.Request("COMMIT", "", tx)
	g.Crash()
	drain(t, g, "/queue/a", numbers(0, 10_000)...)
}

func TestOpenTransactionsAreBoundedTogether(t *testing.T) {
	g := start(t, "[limits]", "max_transaction_messages = 10", `max_transaction_bytes = "64KiB"`)
	c, large := g.STOMP(), strings.Repeat("x", 40<<10)
	for _, ending := range []string{"COMMIT", "ABORT", "COMMIT"} { // each ending gives its share back
		sendAll(begin(c), "/topic/a", append(numbers(0, 7), large), tx)
		c.Request(ending, "", tx)
	}

	sendAll(begin(c), "/queue/a", numbers(0, 6), tx)
	c.Request("BEGIN", "", "transaction:second")
	for range 6 {
		c.Post("SEND", "", "destination:/queue/a", "transaction:second")
	}
	wantError(t, c, "max_transaction_messages")

	c = begin(g.STOMP())
	c.Send("/queue/a", large, tx)
	c.Post("SEND", large, "destination:/queue/a", tx)
	wantError(t, c, "max_transaction_bytes")

	c, wire := g.STOMP(), ""
	for _, id := range numbers(0, 2000) {
		wire += c.Encode("BEGIN", "", "transaction:"+id)
	}
	c.Write(wire)
	wantError(t, c, "transaction")
	drain(t, g, "/queue/a")
}
