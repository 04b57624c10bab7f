package core

import "github.com/trestle-mq/trestle/core/message"

const (
	// Transient messages for at least this many subscribers are gathered into a run, of up to runBytes.
	wideFanOut = 8
	runBytes   = 96 << 10
)

// A Run is consecutive transient messages for the same targets. It is handed to one subscriber after
// another, and sent to each at once. So one buffer serves them all, and stays in the processor's cache.
type Run struct {
	// Memo is for a RunSink to keep an encoding of the whole run in, for the next subscriber. It starts empty.
	Memo []byte

	targets   []target
	encoded   []byte
	entries   []runEntry
	spreading []runEntry // those that are being handed out
}

// A RunSink is a Sink that may take a whole Run, each message at QoS 0 and with no flag or subscription id.
type RunSink interface {
	// OfferRun is like Offer. If it reports false, the messages are offered one by one.
	OfferRun(*Run) bool
}

// Messages yields the run's, in order.
func (r *Run) Messages(yield func(*message.Message) bool) {
	for i := range r.spreading {
		if !yield(&r.spreading[i].message) {
			return
		}
	}
}

type runEntry struct {
	end     int // in encoded
	message message.Message
	memo    []byte
	memoKey uint8
	body    *heldBody
	late    []target
}

// deliverSoon is deliverAtOnce for targets that stay as they are. It delivers before the client's next step of any other kind.
func (c *Client) deliverSoon(m *message.Message, targets []target) {
	if len(targets) < wideFanOut || m.Size() > runBytes/8 {
		c.deliverAtOnce(m, targets)
		return
	}
	r := &c.scratch().run
	// Subscribers that acknowledge may all have to keep the whole run, before the publisher can be made to wait for the disk.
	full := len(r.encoded) >= runBytes || m.QoS > 0 && len(r.encoded) >= backlogBudget/4/len(targets)
	if len(r.entries) > 0 && (&r.targets[0] != &targets[0] || full) {
		c.endRun()
		if c.behind() {
			c.stageMessage(m, targets)
			return
		}
	}
	r.targets, r.encoded = targets, m.Append(r.encoded)
	if len(r.entries) == cap(r.entries) {
		r.entries = append(r.entries, runEntry{})
	} else {
		r.entries = r.entries[:len(r.entries)+1] // with the memo's memory
	}
	r.entries[len(r.entries)-1].end = len(r.encoded)
}

// endRun delivers what deliverSoon has gathered.
func (c *Client) endRun() {
	if c.work != nil && len(c.work.run.entries) > 0 {
		c.spread(c.work)
	}
}

func (c *Client) spread(w *work) {
	r, d := &w.run, &w.delivery
	entries, targets, ownMemo := r.entries, r.targets, d.Memo
	r.entries, r.spreading, r.targets, r.Memo = r.entries[:0], entries, nil, r.Memo[:0]
	plain := true
	for i, start := 0, 0; i < len(entries); start, i = entries[i].end, i+1 {
		_ = entries[i].message.Decode(r.encoded[start:entries[i].end]) // deliverSoon encoded it
		entries[i].memo, entries[i].memoKey = entries[i].memo[:0], 0
		plain = plain && entries[i].message.QoS == 0 && entries[i].message.Expires == 0
	}
	for t := range targets {
		if plain && w.deliverRun(&targets[t]) {
			continue
		}
		late := false // once one goes through the log, the rest follow it
		for i := range entries {
			e := &entries[i]
			d.Message, d.Memo, d.MemoKey, d.EndOfBrowse, d.body = &e.message, e.memo, e.memoKey, false, e.body
			if late = late || !w.deliver(&targets[t], false); late {
				e.late = append(e.late, targets[t])
			}
			e.memo, e.memoKey, e.body = d.Memo, d.MemoKey, d.body
		}
		w.flush()
	}
	for i := range entries {
		e := &entries[i]
		if e.late != nil {
			c.stageMessage(&e.message, e.late)
		}
		e.late, e.body = nil, nil
	}
	r.encoded, d.Memo, d.MemoKey = r.encoded[:0], ownMemo, 0
}

// deliverRun hands a run to a target in one go, if its sink can take that.
func (w *work) deliverRun(t *target) bool {
	c := t.queue.direct.Load()
	if c == nil || len(t.subscriptionIDs) > 0 {
		return false
	}
	r := c.receiver
	sink, takesRuns := r.sink.(RunSink)
	if !takesRuns || r.wantsAck(0) || r.paused.Load() || r.client.screened.Load() || !sink.OfferRun(&w.run) {
		return false
	}
	r.client.broker.totals.delivered.Add(int64(len(w.run.spreading)))
	r.sink.Flush()
	return true
}
