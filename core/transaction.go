package core

import (
	"errors"
	"slices"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/schedule"
)

// transactionWeight is roughly the memory that an open transaction takes by itself.
const transactionWeight = 256

// A Transaction holds publishes and acknowledgements back, to take effect in one commit or not at all.
// It belongs to its Client's goroutine, and is aborted with the client if it is still open.
type Transaction struct {
	client        *Client
	encoded       []byte // has the messages of sends
	sends         []pendingSend
	acked, nacked []takenDelivery
	used          transactionUsage
}

type pendingSend struct {
	address *Address
	end     int // in encoded
}

// A takenDelivery has left its channel's window, and goes back there if the transaction is aborted.
type takenDelivery struct {
	from *Channel
	queue.Unacked
}

type transactionUsage struct {
	entries int // messages and acknowledgements
	bytes   int64
}

func (u *transactionUsage) add(entries int, bytes int64) {
	u.entries += entries
	u.bytes += bytes
}

// Begin opens a transaction. size is the bytes that the adapter keeps for it, which count toward the limits.
func (c *Client) Begin(size int) (*Transaction, error) {
	most := c.broker.limits().MaxTransactions
	if limit.Exceeds(c.transactions.Len()+1, most) {
		return nil, limit.Transactions.Errorf("this connection has %d open transactions; commit or abort some, or raise limits.max_transactions", most)
	}
	t := &Transaction{client: c}
	if err := t.use(0, size+transactionWeight); err != nil {
		return nil, err
	}
	c.transactions.Add(t)
	return t, nil
}

// use counts what the transaction is about to hold, or refuses it.
func (t *Transaction) use(entries, size int) error {
	total, limits := &t.client.inTransactions, t.client.broker.limits()
	if total.entries+entries > limits.MaxTransactionMessages {
		return limit.TransactionMessages.Errorf("this connection's open transactions hold %d messages and acknowledgements; commit sooner, or raise limits.max_transaction_messages",
			total.entries)
	}
	if total.bytes+int64(size) > limits.MaxTransactionBytes {
		return limit.TransactionBytes.Errorf("this connection's open transactions would hold more than %d bytes; commit sooner, or raise limits.max_transaction_bytes",
			limits.MaxTransactionBytes)
	}
	total.add(entries, int64(size))
	t.used.add(entries, int64(size))
	return nil
}

// Publish is Client.Publish, put off until the commit.
func (t *Transaction) Publish(a *Address, m *message.Message) error {
	c := t.client
	if _, err := schedule.PlanOf(m); err != nil {
		return err
	}
	for i := range a.routes {
		if err := c.checkPublish(a.routes[i].dest); err != nil {
			return err
		}
	}
	if err := c.keepRate(); err != nil {
		return err
	}
	m = c.mountHeaders(m)
	if c.isManagement(a) { // as in ActiveMQ, a request does not wait for the commit
		return c.manageSchedules(a.routes[0].dest, m)
	}
	if err := t.use(len(a.routes), len(a.routes)*m.Size()+len(a.text)); err != nil {
		return err
	}
	if m.Timestamp == 0 {
		m.Timestamp = c.Now()
	}
	t.encoded = m.Append(t.encoded)
	t.sends = append(t.sends, pendingSend{c.keepAddress(a), len(t.encoded)})
	return nil
}

// Ack is Channel.Ack, put off until the commit. It frees the places in the window at once.
func (t *Transaction) Ack(ch *Channel, tag uint64, cumulative bool) error {
	return t.AckRange(ch, queue.RangeTo(tag, cumulative))
}

// AckRange is Ack for a Range.
func (t *Transaction) AckRange(ch *Channel, r queue.Range) error { return t.take(&t.acked, ch, r) }

// Nack is Channel.Nack, put off until the commit.
func (t *Transaction) Nack(ch *Channel, tag uint64, cumulative bool) error {
	return t.take(&t.nacked, ch, queue.RangeTo(tag, cumulative))
}

func (t *Transaction) take(into *[]takenDelivery, ch *Channel, r queue.Range) error {
	deliveries := ch.Take(r)
	if len(deliveries) == 0 {
		return nil
	}
	for _, u := range deliveries {
		*into = append(*into, takenDelivery{ch, u})
	}
	return t.use(len(deliveries), 0)
}

// Commit stages all that the transaction holds, in one batch. It is safe once a Reply
// made after this has left. After an error, limit.ErrWait included, the transaction is still open.
func (t *Transaction) Commit() error {
	c := t.client
	if c.keepsWaiting() {
		return limit.ErrWait
	}
	err := c.atomically(t.stageSends)
	if full, ok := errors.AsType[*queue.FullError](err); ok {
		err = t.noRoomForAll(full.Queue)
	}
	if err := c.waitIfFull(err); err != nil {
		return err
	}
	c.settleInCommit(unackedOf(t.acked), queue.Consumed)
	c.nack(unackedOf(t.nacked))
	t.end()
	return c.Pace()
}

// Abort discards the publishes. What was acknowledged is its channel's again, and is not sent anew.
func (t *Transaction) Abort() {
	byChannel := map[*Channel][]queue.Unacked{}
	for _, d := range append(t.acked, t.nacked...) {
		byChannel[d.from] = append(byChannel[d.from], d.Unacked)
	}
	for ch, deliveries := range byChannel {
		ch.PutBack(t.client.scratch().Scratch, deliveries)
	}
	t.end()
}

func (t *Transaction) end() {
	c := t.client
	c.inTransactions.add(-t.used.entries, -t.used.bytes)
	c.transactions.Remove(t)
	*t = Transaction{client: c}
}

func unackedOf(taken []takenDelivery) []queue.Unacked {
	deliveries := make([]queue.Unacked, len(taken))
	for i := range taken {
		deliveries[i] = taken[i].Unacked
	}
	return deliveries
}

// messages yields each publish. A message is valid until the next.
func (t *Transaction) messages(yield func(*Address, *message.Message) bool) {
	var m message.Message
	start := 0
	for _, send := range t.sends {
		_ = m.Decode(t.encoded[start:send.end]) // Publish has encoded it
		if !yield(send.address, &m) {
			return
		}
		start = send.end
	}
}

func (t *Transaction) stageSends() error {
	c := t.client
	most := c.broker.limits().MaxTransactionBytes
	c.batch.encoded = slices.Grow(c.batch.encoded, int(t.used.bytes)) // to grow in steps would leave several times as much garbage
	var fanOut fanOutWeight
	for address, m := range t.messages {
		staged := len(c.batch.ops)
		if err := c.stageAll(address, m); err != nil {
			return err
		}
		fanOut.add(c.batch.ops[staged:])
		if fanOut.bytes > most {
			return limit.TransactionBytes.Errorf("this transaction's messages go to so many subscribers that it would take more than %d bytes; commit sooner, or raise limits.max_transaction_bytes", most)
		}
	}
	return nil
}

// noRoomForAll returns the refusal of all that the transaction sends to a full queue, so that it waits until all of that fits.
// If any queue could not take its part even when empty, the refusal is that queue's.
func (t *Transaction) noRoomForAll(full *queue.Queue) error {
	c := t.client
	needs := map[*queue.Queue]int64{}
	for address, m := range t.messages {
		plan, _ := schedule.PlanOf(m) // Publish has checked it
		for i := 0; i < len(address.routes) && plan.IsImmediate(); i++ {
			r := &address.routes[i]
			c.freshen(r)
			m.Dest = r.dest
			c.addNeeds(needs, r, m)
		}
	}
	for q, need := range needs {
		if limit.Exceeds(need, q.Quota()) {
			full = q
		}
	}
	return full.NoRoomFor(needs[full])
}

// addNeeds adds the room that a message and its copies would claim in each queue.
func (w *Writer) addNeeds(needs map[*queue.Queue]int64, r *route, m *message.Message) {
	for r, m := range w.copiesOf(r, m) {
		for _, target := range w.targetsFor(r, m) {
			if target.ClaimsRoom(m) {
				needs[target.Queue] += int64(r.storedSize(m))
			}
		}
	}
}

// A fanOutWeight adds up the memory that messages for many subscribers take, beyond their own size.
type fanOutWeight struct {
	bytes int64
	// durable says how many targets of a list are durable. It knows a list by its first target.
	durable map[*queue.Target]int
}

func (w *fanOutWeight) add(ops []op) {
	const fewTargets = 32
	for _, o := range ops {
		if len(o.targets) <= fewTargets {
			continue
		}
		durable, seen := w.durable[&o.targets[0]]
		if !seen {
			for _, t := range o.targets {
				if t.Queue.Properties().Durable {
					durable++
				}
			}
			if w.durable == nil {
				w.durable = map[*queue.Target]int{}
			}
			w.durable[&o.targets[0]] = durable
			w.bytes += targetWeight * int64(len(o.targets))
		}
		w.bytes += targetWeight * int64(durable)
	}
}
