package queue

// A FlushDeferrer is a publisher's connection that may be read together with others, whose messages can then share each write to a subscriber.
type FlushDeferrer interface {
	// FlushLater reports whether it will call f's Flush, as soon as those others have been read.
	FlushLater(f interface{ Flush() }) bool
}

// DeferFlushes hands the batch's unflushed sinks to the publisher's connection, which flushes them later.
// Once the connection declines one, the rest stay with the batch.
func (s *Scratch) DeferFlushes(to FlushDeferrer) {
	if len(s.congested) > 0 {
		return // The publisher is about to wait for those sinks.
	}
	for last := len(s.unflushed) - 1; last >= 0 && to.FlushLater(s.unflushed[last]); last-- {
		s.unflushed[last] = nil
		s.unflushed = s.unflushed[:last]
	}
}

// Flush sends what the sink has buffered. It is for the goroutine that owes the window a flush.
func (w *Window) Flush() {
	w.unflushed.Store(false)
	w.sink.Flush()
}
