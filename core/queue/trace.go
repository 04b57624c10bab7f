package queue

import (
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
)

// A Verdict is what the rules of delivery make of one message, for one target or one consumer.
// Delivery itself acts on these verdicts, and a trace reports them without sending anything.
type Verdict uint8

// Each verdict but Gets says why the message does not arrive, or not yet.
const (
	Gets Verdict = iota
	NotSelected
	NoConsumerSelects
	Offline // the message is not persistent, and nobody is connected
	NoRoom
	DiskLow
	HeldUp // it would wait behind a record that cannot be read
	NoConsumer
	Suspended
	Denied // the consumer's ACL does not allow the message's topic
	NotExclusive
	GroupOfAnother
	WindowFull
)

// Trace returns what would become of a message that was published to the target now. It changes nothing.
func (t *Target) Trace(f *selector.MessageFields) Verdict {
	q, m := t.Queue, f.Message
	verdict := t.Judge(f)
	stored := m.QoS >= t.StoresFrom()
	switch {
	case verdict != Gets:
		return verdict
	case q.config.Durable && !stored && !q.HasConsumer():
		return Offline
	case stored && q.env.DiskLow.Load():
		return DiskLow
	case t.ClaimsRoom(m) && q.Room() < int64(m.Size()):
		return NoRoom
	case q.Status().Unreadable != nil:
		return HeldUp
	case !q.HasConsumer():
		return NoConsumer
	}
	return Gets
}

// A ConsumerVerdict is what would become of a message at one consumer.
type ConsumerVerdict struct {
	Verdict
	Client   Client
	Selector *selector.Selector
}

// TraceConsumers returns a verdict for each local consumer of a shared queue, and whether one of them is exclusive. It changes nothing.
func (q *Queue) TraceConsumers(m *message.Message) (verdicts []ConsumerVerdict, exclusive bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range q.consumers {
		if c.browser == nil && !c.isProxy() {
			verdicts = append(verdicts, q.traceConsumer(c, m))
		}
	}
	return verdicts, q.exclusive != nil
}

// TraceAttached returns the verdict for a consumer that would be attached to a shared queue, which has none yet. It changes nothing.
func (q *Queue) TraceAttached(w *Window, options *ConsumerOptions, m *message.Message) ConsumerVerdict {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.traceConsumer(&Consumer{queue: q, window: w, selector: options.Selector, suspended: !w.recipient.mayReceive(q.Name())}, m)
}

func (q *Queue) traceConsumer(c *Consumer, m *message.Message) ConsumerVerdict {
	verdict, _ := q.judge(new(Scratch), c, &record.Entry{Message: *m}, 0)
	switch {
	case c.suspended:
		verdict = Suspended
	case verdict != Gets:
	case q.exclusive != nil && q.exclusive != c:
		verdict = NotExclusive
	case c.window.free() == 0:
		verdict = WindowFull
	}
	return ConsumerVerdict{verdict, c.window.recipient.Client, c.selector}
}
