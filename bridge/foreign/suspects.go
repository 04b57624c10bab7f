package foreign

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/trestle-mq/trestle/core/message"
)

// Some peers refuse a message by closing the connection, and MQTT 3.1.1 has no other way. The messages that were in flight then
// are sent one at a time. One on which the peer keeps hanging up is dead-lettered, since it would block the others for ever.

const (
	// A message is dead-lettered once it has been alone in flight at maxHangups in a row.
	maxHangups = 3
	// A hangup counts against a message only within hangupTime of its sending, on a connection that had lasted quietTime without it.
	hangupTime = 5 * time.Second
	quietTime  = 200 * time.Millisecond
)

// suspects are the messages that may have made the peer hang up.
type suspects struct {
	// left counts the messages that are still to go alone.
	left int
	// wentAlone says that the last message was one of those.
	wentAlone bool

	id      message.ID // is that of the last message to be alone at a hangup
	hangups int
	reason  string
}

// take reports whether the next message is to go alone.
func (s *suspects) take() bool {
	s.wentAlone = s.left > 0
	s.left = max(s.left-1, 0)
	return s.wentAlone
}

// note is told what was in flight when a connection ended, and why that was.
func (s *suspects) note(inFlight map[uint64]sentMessage, why error) {
	_, isRefusal := errors.AsType[*Refusal](why)
	if len(inFlight) == 0 || !isHangup(why) && !isRefusal {
		return
	}
	if !s.wentAlone {
		s.left = len(inFlight)
		return
	}
	s.left++
	for _, m := range inFlight {
		if m.id != s.id || time.Since(m.at) > hangupTime {
			s.id, s.hangups = m.id, 0
		}
		s.hangups++
		s.reason = describe(why)
	}
}

// isHangup reports whether an error means that the peer has closed the connection.
func isHangup(err error) bool {
	hangups := []error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE}
	return slices.ContainsFunc(hangups, func(hangup error) bool { return errors.Is(err, hangup) })
}

// verdict returns why a message must not be sent again, or "" if it may be.
func (s *suspects) verdict(id message.ID) string {
	if id != s.id || s.hangups < maxHangups {
		return ""
	}
	s.hangups = 0
	s.left = max(s.left-1, 0)
	return fmt.Sprintf("the connection ended %d times in a row when this message was sent: %s", maxHangups, s.reason)
}
