package core

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
)

// A Transaction holds publishes and acknowledgements back, to take effect in one commit or not at all.
// It belongs to its Client's goroutine, and ends with the client if it is still open.
type Transaction struct {
	client        *Client
	encoded       []byte
	sends         []pendingSend
	acked, nacked []claimed
	used          usage
}

type pendingSend struct {
	address *Address
	end     int // in encoded
}

// A claimed delivery has left its receiver's window, and goes back there if the transaction is aborted.
type claimed struct {
	from *Receiver
	held
}

type usage struct {
	entries int
	bytes   int64
}

// Begin opens a transaction. size is what the adapter keeps for it, which counts toward the limits.
func (c *Client) Begin(size int) (*Transaction, error) {
	if most := c.broker.limits().MaxTransactions; exceeds(c.transactions.Len()+1, most) {
		return nil, limit.Transactions.Errorf("this connection has %d open transactions; commit or abort some, or raise limits.max_transactions", most)
	}
	t := &Transaction{client: c}
	if err := t.use(0, size); err != nil {
		return nil, err
	}
	c.transactions.Add(t)
	return t, nil
}

// entryWeight is roughly the memory that a transaction, or one more thing in it, takes.
const entryWeight = 256

func (t *Transaction) use(entries, size int) error {
	total, opts, bytes := &t.client.inTransactions, t.client.broker.limits(), int64(size)
	if entries == 0 {
		bytes += entryWeight
	}
	switch {
	case total.entries+entries > opts.MaxTransactionMessages:
		return limit.TransactionMessages.Errorf("this connection's open transactions hold %d messages and acknowledgements; commit sooner, or raise limits.max_transaction_messages",
			total.entries)
	case total.bytes+bytes > opts.MaxTransactionBytes:
		return limit.TransactionBytes.Errorf("this connection's open transactions would hold more than %d bytes; commit sooner, or raise limits.max_transaction_bytes",
			opts.MaxTransactionBytes)
	}
	total.entries, total.bytes = total.entries+entries, total.bytes+bytes
	t.used.entries, t.used.bytes = t.used.entries+entries, t.used.bytes+bytes
	return nil
}

// Publish is Client.Publish, at the commit.
func (t *Transaction) Publish(a *Address, m *message.Message) error {
	if _, err := scheduleOf(m); err != nil {
		return err
	}
	for i := range a.routes {
		if err := t.client.CheckPublish(a.routes[i].dest); err != nil {
			return err
		}
	}
	if err := t.client.keepRate(); err != nil {
		return err
	}
	if err := t.use(len(a.routes), len(a.routes)*m.Size()+len(a.text)); err != nil {
		return err
	}
	if m.Timestamp == 0 {
		m.Timestamp = t.client.Now()
	}
	t.encoded = m.Append(t.encoded)
	t.sends = append(t.sends, pendingSend{t.client.keep(a), len(t.encoded)})
	return nil
}

// Ack is Receiver.Ack, at the commit. It frees the places in the window at once.
func (t *Transaction) Ack(r *Receiver, tag uint64, cumulative bool) error {
	return t.claim(&t.acked, r, tag, cumulative)
}

// Nack is Receiver.Nack, at the commit.
func (t *Transaction) Nack(r *Receiver, tag uint64, cumulative bool) error {
	return t.claim(&t.nacked, r, tag, cumulative)
}

func (t *Transaction) claim(into *[]claimed, r *Receiver, tag uint64, cumulative bool) error {
	deliveries := r.claim(nil, tag, cumulative, true)
	for _, h := range deliveries {
		*into = append(*into, claimed{r, h})
	}
	if len(deliveries) == 0 {
		return nil
	}
	return t.use(len(deliveries), 0)
}

// Commit stages all that the transaction holds, as one unit. It is safe once a Reply
// made after this has left. After an error, ErrWait included, the transaction is still open.
func (t *Transaction) Commit() error {
	c := t.client
	if c.keepsWaiting() {
		return ErrWait
	}
	err := c.atomically(t.stageSends)
	if full, ok := errors.AsType[*fullQueue](err); ok {
		err = t.wholeNeed(full.queue)
	}
	if err := c.waitIfFull(err); err != nil {
		return err
	}
	c.settleInCommit(unclaimed(t.acked))
	c.refuse(unclaimed(t.nacked))
	t.end()
	return c.Pace()
}

// messages yields each publish. The message is valid until the next.
func (t *Transaction) messages(yield func(*Address, *message.Message) bool) {
	var m message.Message
	start := 0
	for _, send := range t.sends {
		_ = m.Decode(t.encoded[start:send.end]) // Publish encoded it
		if !yield(send.address, &m) {
			return
		}
		start = send.end
	}
}

func (t *Transaction) stageSends() error {
	c := t.client
	most := c.broker.limits().MaxTransactionBytes
	var copies fanOutWeight
	c.unit.buf = slices.Grow(c.unit.buf, int(t.used.bytes)) // to grow in steps would leave several times as much garbage
	for address, m := range t.messages {
		staged := len(c.unit.ops)
		if err := c.stageAll(address, m); err != nil {
			return err
		}
		if copies.add(c.unit.ops[staged:]) > most {
			return limit.TransactionBytes.Errorf("this transaction's messages go to so many subscribers that it would take more than %d bytes; commit sooner, or raise limits.max_transaction_bytes", most)
		}
	}
	return nil
}

// wholeNeed returns the refusal for all that the transaction sends to a full queue, so that it waits until all of that fits.
// If any queue could not take its part even when empty, the refusal is that queue's.
func (t *Transaction) wholeNeed(full *queue) error {
	c := t.client
	needs := map[*queue]int64{}
	for address, m := range t.messages {
		if plan, _ := scheduleOf(m); plan.holdsBack() {
			continue
		}
		for i := range address.routes {
			r := &address.routes[i]
			c.freshen(r)
			m.Dest = r.dest
			for _, target := range c.targetsFor(r, m) {
				if target.claimsRoom(m) {
					needs[target.queue] += int64(m.Size() + r.stampSize(m))
				}
			}
		}
	}
	for q, need := range needs {
		if quota := q.quota.Load(); quota > 0 && need > quota {
			full = q
		}
	}
	return limit.QueueBytes.Mark(&fullQueue{full, needs[full], cmp.Or(full.quota.Load(), math.MaxInt64)})
}

// A fanOutWeight adds up the memory that messages for many subscribers take, beyond their own size.
type fanOutWeight struct {
	bytes   int64
	durable map[*target]int // how many of a list's targets are, by its first
}

func (w *fanOutWeight) add(ops []op) (total int64) {
	const few = 32
	for _, o := range ops {
		if len(o.targets) <= few {
			continue
		}
		durable, shared := w.durable[&o.targets[0]]
		if !shared {
			for _, t := range o.targets {
				if t.queue.durable() {
					durable++
				}
			}
			if w.durable == nil {
				w.durable = map[*target]int{}
			}
			w.durable[&o.targets[0]] = durable
			w.bytes += targetWeight * int64(len(o.targets))
		}
		w.bytes += targetWeight * int64(durable)
	}
	return w.bytes
}

// Abort discards the publishes. What was acknowledged is its receiver's again, and is not sent anew.
func (t *Transaction) Abort() {
	byReceiver := map[*Receiver][]held{}
	for _, d := range append(t.acked, t.nacked...) {
		byReceiver[d.from] = append(byReceiver[d.from], d.held)
	}
	for r, deliveries := range byReceiver {
		r.putBack(deliveries)
	}
	t.end()
}

func (t *Transaction) end() {
	c := t.client
	c.inTransactions.entries -= t.used.entries
	c.inTransactions.bytes -= t.used.bytes
	c.transactions.Remove(t)
	*t = Transaction{client: c}
}

func unclaimed(list []claimed) []held {
	deliveries := make([]held, len(list))
	for i := range list {
		deliveries[i] = list[i].held
	}
	return deliveries
}
