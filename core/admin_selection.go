package core

import (
	"bytes"
	"sync"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

// This file decides which of a queue's messages an operator's request applies to.

const (
	// A scan looks at no more than scanMessages messages, or about scanBytes of them, for one commit and under the queue's lock.
	scanMessages = 4096
	scanBytes    = 4 << 20
	// A scan that has a MaxScanned also ends after about maxScannedBytes.
	maxScannedBytes = 32 << 20
)

// A Selection picks among the messages that a queue holds when an operator's request begins.
type Selection struct {
	Queue    name.Name
	Selector *selector.Selector
	// Body picks the messages whose bodies contain this text, ignoring case.
	Body string
	// IDs picks the first copy of each of these messages, and Copies picks exactly these copies. Each is nil for any.
	IDs    map[message.ID]bool
	Copies map[Copy]bool
	// Counted, unless it is nil, leaves out the messages that have arrived since that Mark, and those that consumers had then.
	Counted *Mark
	// After is where an earlier request stopped, or the zero Bookmark for the start.
	After queue.Bookmark
	// Limit bounds the messages that are picked, and MaxScanned those that are looked at. Each is 0 for no bound.
	Limit, MaxScanned int
	// Progress, unless it is nil, is filled in when the request ends.
	Progress *Progress

	// onlyWaiting leaves out the messages that a consumer has, and onlyDeadLetters the ordinary ones.
	// A Mark overrides onlyWaiting: a message that a consumer has taken since may come back and be purged, so it must be counted.
	onlyWaiting, onlyDeadLetters bool
}

// Progress says how far a request has got through its queue.
type Progress struct {
	Scanned int
	// Next is the After with which to go on, or the zero Bookmark if nothing is left to look at.
	Next queue.Bookmark
	// Ordinary counts the messages that a retry has passed over, because they are no dead letters.
	Ordinary int
	// IDsLeft are those of the selection's IDs that have not been found, if there is a Next. A request that goes on from
	// there must name only these, or it would pick a second copy of the others.
	IDsLeft []message.ID
}

// A scanSink is the queue.Sink of a scan. It copies the selected messages until it has looked at a batch.
type scanSink struct {
	selection Selection
	lowerBody []byte
	removes   bool
	// skipsExpired keeps a change under a filter from taking messages that a count has not shown. They expire by themselves.
	skipsExpired bool
	wake         chan struct{}

	mu       sync.Mutex
	batch    []BrowsedMessage
	progress Progress
	fields   selector.MessageFields
	// These fields count what the scan has looked at for this batch, and scannedBytes for all batches.
	batchScanned, batchBytes, scannedBytes int
	// picked counts the messages of all batches, and stayed those of them that do not count toward the Limit.
	picked, stayed int
	// taken has those of the selection's IDs that the scan has found.
	taken map[message.ID]bool
	// isAtEnd says that the queue has no more to show, and isCut that it has more than the selection lets it look at.
	isAtEnd, isCut bool
}

func newScanSink(s Selection, removes bool) *scanSink {
	return &scanSink{
		selection: s, lowerBody: bytes.ToLower([]byte(s.Body)), removes: removes,
		skipsExpired: removes && (s.Selector != nil || s.Body != "" || s.onlyDeadLetters),
		taken:        map[message.ID]bool{}, wake: make(chan struct{}, 1),
	}
}

func (s *scanSink) Offer(d *queue.Delivery) queue.Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	bound := s.selection.MaxScanned
	switch {
	case s.hasEnded() || s.isBatchFull():
		signal(s.wake) // Flush is not called for a batch in which nothing was picked.
		return queue.Full
	case d.EndOfBrowse:
		s.isAtEnd = true
		return queue.Accepted
	case bound > 0 && (s.progress.Scanned >= bound || s.scannedBytes >= maxScannedBytes):
		s.isCut = true
		signal(s.wake)
		return queue.Full
	}
	s.progress.Scanned++
	s.progress.Next = d.Bookmark()
	s.batchScanned++
	s.batchBytes += d.Size()
	s.scannedBytes += d.Size()
	if !s.selects(d) {
		return queue.Declined
	}
	if s.selection.onlyDeadLetters && !isDeadLetter(d.Message) {
		s.progress.Ordinary++
		return queue.Declined
	}
	s.pick(d)
	return queue.Accepted
}

func (s *scanSink) selects(d *queue.Delivery) bool {
	want := &s.selection
	switch {
	case want.Copies != nil && !want.Copies[Copy{d.Bookmark(), d.ID}]:
		return false
	case want.IDs != nil && (!want.IDs[d.ID] || s.taken[d.ID]):
		return false
	case want.Counted != nil && want.Counted.acquired.Contains(d.Bookmark()):
		return false
	case want.Counted == nil && want.onlyWaiting && d.IsAcquired():
		return false
	case s.skipsExpired && d.Expired(message.Now()):
		return false
	}
	s.fields = selector.MessageFields{Message: d.Message, Deliveries: int(d.History().Deliveries)}
	return want.Selector.Matches(&s.fields) && containsLower(d.Body, s.lowerBody)
}

// containsLower reports whether a body in lower case contains some text. It converts a window at a time,
// so that a large body is not copied whole.
func containsLower(body, text []byte) bool {
	if len(text) == 0 {
		return true
	}
	// A letter may have three times the bytes of its lower case, so the windows overlap by that much.
	const window = 256 << 10
	for start := 0; start < len(body); start += window {
		end := min(len(body), start+window+3*len(text))
		if bytes.Contains(bytes.ToLower(body[start:end]), text) {
			return true
		}
	}
	return false
}

func (s *scanSink) pick(d *queue.Delivery) {
	if s.selection.IDs != nil {
		s.taken[d.ID] = true
	}
	m := BrowsedMessage{
		Bookmark: d.Bookmark(), History: d.History(), Acquired: d.IsAcquired(), Envelope: bytes.Clone(d.Envelope), Scanned: s.progress.Scanned,
	}
	_ = m.Decode(d.Append(nil)) // Decoding makes a copy, and cannot fail.
	if s.removes {
		m.unacked = d.Keep()
	}
	s.batch = append(s.batch, m)
	s.picked++
}

func (s *scanSink) Flush() { signal(s.wake) }
func (*scanSink) Lagging() {}

func (s *scanSink) isBatchFull() bool {
	return s.batchScanned >= scanMessages || s.batchBytes >= scanBytes
}

// hasSeenAll reports whether no further message could be selected.
func (s *scanSink) hasSeenAll() bool {
	ids, copies := s.selection.IDs, s.selection.Copies
	return s.isAtEnd || ids != nil && s.picked == len(ids) || copies != nil && s.picked == len(copies)
}

func (s *scanSink) hasEnded() bool {
	limit := s.selection.Limit
	return s.hasSeenAll() || s.isCut || limit > 0 && s.picked-s.stayed >= limit
}

func (s *scanSink) isReady() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.batch) > 0 || s.isBatchFull() || s.hasEnded()
}

// isDrained reports whether the last batch has been taken.
func (s *scanSink) isDrained() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.batch) == 0 && s.hasEnded()
}

// take returns the messages that have been gathered, and begins the next batch.
func (s *scanSink) take() (batch []BrowsedMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch, s.batch = s.batch, nil
	s.batchScanned, s.batchBytes = 0, 0
	return batch
}

// noteStayed makes room under the Limit for as many messages as the scan's handler has passed over.
func (s *scanSink) noteStayed(count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stayed += count
}

// reportProgress fills in the selection's Progress.
func (s *scanSink) reportProgress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hasSeenAll() {
		s.progress.Next = queue.Bookmark{}
	}
	for id := range s.selection.IDs {
		if !s.taken[id] && s.progress.Next != (queue.Bookmark{}) {
			s.progress.IDsLeft = append(s.progress.IDsLeft, id)
		}
	}
	if s.selection.Progress != nil {
		*s.selection.Progress = s.progress
	}
}
