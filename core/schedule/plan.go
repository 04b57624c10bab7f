package schedule

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/trestle-mq/trestle/core/message"
)

const (
	headerPrefix = "AMQ_SCHEDULED_"
	headerJobID  = "scheduledJobId"
	// A stored message that repeats names its sender in these headers. No client can, since Add removes all that have the prefix.
	headerUser        = headerPrefix + "USER"
	headerUserDetails = headerPrefix + "USER_DETAILS"
	headerClientID    = headerPrefix + "CLIENT"

	maxHeaderValue = 1 << 48
	// maxRepeatsAtOnce bounds the repeats of a message that has no period, which nothing else would slow down.
	maxRepeatsAtOnce = 1000
	// Forever is the number of repeats that never ends.
	Forever = -1
)

// A Plan says when a message is to be published: after Delay, and then Repeats more times, Period apart. Times are in milliseconds.
type Plan struct {
	Delay, Period, Repeats int64
	// Cron, if it is not empty, has all that happen at each time that it names. A time that comes before the last repeat is left out.
	Cron string
}

// firstDue returns when a plan that begins now has its message published.
func (p Plan) firstDue(now int64) (due int64, err error) {
	if p.Cron != "" {
		now, err = nextCronTime(p.Cron, now)
	}
	return now + p.Delay, err
}

// recurs reports whether the message is published more than once.
func (p Plan) recurs() bool { return p.Repeats != 0 || p.Cron != "" }

// IsImmediate reports whether the message is published once and at once, so that the scheduler has nothing to do with it.
func (p Plan) IsImmediate() bool { return p.Delay == 0 && !p.recurs() }

// MayHavePlan is a quick test. If it reports false, the message's Plan is immediate.
func MayHavePlan(m *message.Message) bool {
	return len(m.Headers) > len(headerPrefix) && bytes.Contains(m.Headers, []byte(headerPrefix))
}

// PlanOf reads a message's plan from the headers that ActiveMQ has for it.
func PlanOf(m *message.Message) (p Plan, err error) {
	if !MayHavePlan(m) {
		return p, nil
	}
	number := func(suffix string, lowest int64) int64 {
		value := m.Headers.Get(headerPrefix + suffix)
		n, fault := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
		if value != nil && (fault != nil || n < lowest || n > maxHeaderValue) {
			err = fmt.Errorf("header %s is %.40q; it must be a whole number from %d to %d", headerPrefix+suffix, value, lowest, int64(maxHeaderValue))
		}
		return n
	}
	p = Plan{Delay: number("DELAY", 0), Period: number("PERIOD", 0), Repeats: number("REPEAT", Forever)}
	p.Cron = string(bytes.TrimSpace(m.Headers.Get(headerCron)))
	if err == nil && p.Cron != "" {
		_, err = nextCronTime(p.Cron, message.Now())
	}
	switch {
	case err != nil || p.Period > 0:
	case p.Repeats == Forever:
		err = errors.New("header AMQ_SCHEDULED_REPEAT is -1, which means for ever; give AMQ_SCHEDULED_PERIOD too")
	case p.Repeats > maxRepeatsAtOnce:
		err = fmt.Errorf("header AMQ_SCHEDULED_REPEAT is %d, and with no period it may be %d; give AMQ_SCHEDULED_PERIOD too", p.Repeats, maxRepeatsAtOnce)
	}
	return p, err
}

// appendTo appends the headers from which PlanOf reads the plan.
func (p Plan) appendTo(h message.Headers) message.Headers {
	h = h.AddText(headerCron, p.Cron)
	h = h.AddText(headerPrefix+"DELAY", strconv.FormatInt(p.Delay, 10))
	h = h.AddText(headerPrefix+"PERIOD", strconv.FormatInt(p.Period, 10))
	return h.AddText(headerPrefix+"REPEAT", strconv.FormatInt(p.Repeats, 10))
}

// AsPublished returns a copy of a scheduled message without the headers of its plan, which subscribers never see.
func AsPublished(m *message.Message) *message.Message {
	published := *m
	published.Headers = m.Headers.Without(isScheduleHeader)
	return &published
}

func isScheduleHeader(h message.Header) bool { return bytes.HasPrefix(h.Key, []byte(headerPrefix)) }
