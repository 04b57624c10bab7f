package core

// That a message was sent reaches the store a moment later, on the next commit. This
// file has what a session does about a crash in that moment. Everything here needs queue.mu.

// doubtDeliveries is for a session whose client was connected at a crash. Any message that it holds counts as sent before.
func (s *Session) doubtDeliveries() {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	if lanes := s.queue.lanes; len(lanes) > 0 {
		s.doubtedTo = lanes[0].tail
	}
}

// sent returns how often a message has been delivered.
func (s *slot) sent() int {
	if s.unsent {
		return int(s.Deliveries) - 1
	}
	return int(s.Deliveries)
}

// countDelivery notes that a message has been sent, and waits for its acknowledgement.
func (q *queue) countDelivery(p place) {
	s := p.slot()
	if s.unsent {
		s.unsent = false
		return
	}
	countUp(&s.Deliveries)
	q.markDirty(p.chunk)
}

// needsRecordAhead reports whether the store must know of a delivery before it is made. That is so for QoS 2 with an
// expiry: a message that was sent must finish its handshake, one that was not must expire, and a start has to tell which.
func (q *queue) needsRecordAhead(p place, e *entry) bool {
	return q.kind == sessionQueue && e.qos == 2 && e.message.Expires != 0 && (p.slot().Deliveries == 0 || p.slot().unsent && q.recording > 0)
}

// recordAhead counts the deliveries of such a message, and of those behind it that fit the window, and wakes the consumer once that is stored.
func (q *queue) recordAhead(c *consumer, p place) {
	var e entry
	for free := c.receiver.free(); free > 0 && p.index < len(p.chunk.slots); p.index++ {
		s := p.slot()
		if s.state != available {
			continue
		}
		free--
		_ = p.chunk.read(p.index, &e)
		if s.Deliveries == 0 && q.needsRecordAhead(p, &e) {
			s.Deliveries, s.unsent = 1, true
		}
	}
	q.markDirty(p.chunk)
	q.recording++
	q.broker.log.do(op{
		encode: func(c *commit) { c.staging(q) },
		then: func(w *work) {
			q.mu.Lock()
			q.recording--
			q.mu.Unlock()
			c.wake(w)
		},
	})
}
