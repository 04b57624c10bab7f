package core

import (
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
)

// This file has the two ways in which an operator's request names messages that the operator has been shown.

// ErrChanged is wrapped by the error of an operator's request whose Mark is out of date.
var ErrChanged = errors.New("has changed since its messages were counted")

// A Copy names one stored copy of a message in a queue. An id cannot, since a queue may hold several copies of a message.
// The ID keeps a Copy from naming another message after its queue has been deleted and made again.
type Copy struct {
	queue.Bookmark
	ID message.ID
}

const copyFormat = "%d-%d-%x-%x"

func (c Copy) String() string {
	return fmt.Sprintf(copyFormat, c.Priority, c.Position, c.ID.Origin, c.ID.Seq)
}

// ParseCopy reads what Copy.String has written.
func ParseCopy(text string) (c Copy, ok bool) {
	_, err := fmt.Sscanf(text, copyFormat, &c.Priority, &c.Position, &c.ID.Origin, &c.ID.Seq)
	return c, err == nil && c.String() == text
}

// A Mark divides the messages that waited in a backlog when it was counted from those that have come, or come back, since.
// It is valid for one queue in one run of the gateway, because positions may be used again after that.
type Mark struct {
	run, queue uint64
	tails      queue.Tails
	// acquired are the messages that consumers had.
	acquired queue.Extents
}

func (m *Mark) numbers() []*uint64 {
	numbers := []*uint64{&m.run, &m.queue}
	for i := range m.tails {
		numbers = append(numbers, &m.tails[i])
	}
	return numbers
}

// String returns "" for the zero Mark, which is that of a topic.
func (m Mark) String() string {
	if m.queue == 0 {
		return ""
	}
	var w field.Writer
	for _, n := range m.numbers() {
		w = w.Uint(*n)
	}
	return base64.RawURLEncoding.EncodeToString(m.acquired.Append(w))
}

// UnmarshalText reads what String has written.
func (m *Mark) UnmarshalText(text []byte) error {
	data, err := base64.RawURLEncoding.AppendDecode(nil, text)
	r := field.Read(data)
	for _, n := range m.numbers() {
		*n = r.Uint()
	}
	m.acquired = queue.ReadExtents(&r)
	if err != nil || r.Err() != nil {
		return fmt.Errorf("%.100q is not a mark; copy one from the list of queues or sessions", text)
	}
	return nil
}

func (d *destination) mark(status queue.Status, acquired queue.Extents) Mark {
	return Mark{d.broker.messageOrigin, d.ID(), status.Tails, acquired}
}

// checkOwns refuses a Mark of another queue, or of another run of the gateway.
func (d *destination) checkOwns(counted *Mark) error {
	if counted.run != d.broker.messageOrigin || counted.queue != d.ID() {
		return fmt.Errorf("%.200s %w: it was made again, or the gateway has restarted; look at it again", d, ErrChanged)
	}
	return nil
}

// checkNothingSince refuses a deletion that would destroy messages which were not counted. A nil Mark allows any.
func (d *destination) checkNothingSince(counted *Mark) error {
	if counted == nil {
		return nil
	}
	if err := d.checkOwns(counted); err != nil {
		return err
	}
	status := d.Status()
	if status.Depth > 0 && status.Tails != counted.tails {
		return fmt.Errorf("nothing was deleted, because %.200s %w: more have arrived, and it now holds %d; confirm again", d, ErrChanged, status.Depth)
	}
	return nil
}
