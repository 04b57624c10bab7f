package schedule

import (
	"bytes"
	"fmt"
	"math"
	"strconv"

	"github.com/trestle-mq/trestle/core/message"
)

// This file is the messages of ActiveMQ's topic for managing scheduled messages: the requests, and the listing of a job.

const (
	headerAction    = "AMQ_SCHEDULER_ACTION"
	headerStartTime = "ACTION_START_TIME"
	headerEndTime   = "ACTION_END_TIME"
)

// An Action is what a Request asks for.
type Action string

// The values are ActiveMQ's.
const (
	Browse    Action = "BROWSE"
	Remove    Action = "REMOVE"
	RemoveAll Action = "REMOVEALL"
)

// A Request asks to list or to remove scheduled messages.
type Request struct {
	Action Action
	// JobID is set for Remove.
	JobID string
	// The other actions are about the jobs that are next due from Start to End.
	Start, End int64
}

// RequestOf reads a request from a message's headers.
func RequestOf(m *message.Message) (r Request, err error) {
	r.Action = Action(bytes.TrimSpace(m.Headers.Get(headerAction)))
	switch r.Action {
	case Browse, RemoveAll:
		r.Start, err = timeOf(m, headerStartTime, 0)
		if err == nil {
			r.End, err = timeOf(m, headerEndTime, math.MaxInt64)
		}
	case Remove:
		r.JobID = string(bytes.TrimSpace(m.Headers.Get(headerJobID)))
		if r.JobID == "" {
			err = fmt.Errorf("%s needs the header %s; take it from a message that %s has sent", Remove, headerJobID, Browse)
		}
	default:
		err = fmt.Errorf("header %s is %.40q; it must be %s, %s or %s", headerAction, r.Action, Browse, Remove, RemoveAll)
	}
	return r, err
}

func timeOf(m *message.Message, key string, otherwise int64) (int64, error) {
	value := m.Headers.Get(key)
	if value == nil {
		return otherwise, nil
	}
	n, err := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("header %s is %.40q; it must be a time in milliseconds since 1970", key, value)
	}
	return n, nil
}

// Picks reports whether the request is about a job.
func (r *Request) Picks(j *Job) bool {
	if r.Action == Remove {
		return string(j.Headers.Get(headerJobID)) == r.JobID
	}
	return r.Start <= j.Due && j.Due <= r.End
}

// Recurs reports whether the job is published again after its next time.
func (j *Job) Recurs() bool { return j.Repeats != 0 || j.Cron != "" }

// Listing returns a transient copy of the job's message, whose headers say what is left of its plan. It has no destination, and no id.
func (j *Job) Listing() *message.Message {
	headers := j.Headers.Without(func(h message.Header) bool { return h.Role == message.SenderID || h.Role == message.Account })
	number := func(suffix string, n int64, t message.Type) {
		headers = headers.AddTyped([]byte(headerPrefix+suffix), strconv.AppendInt(nil, n, 10), []message.Type{t})
	}
	if j.Cron != "" {
		headers = headers.AddText(headerCron, j.Cron)
	} else { // a program finds the due time by adding this to the timestamp
		number("DELAY", max(j.Due-j.Timestamp, 0), message.Long)
	}
	if j.Repeats != 0 {
		number("PERIOD", j.Period, message.Long)
		number("REPEAT", min(j.Repeats, math.MaxInt32), message.Int)
	}
	return &message.Message{Timestamp: j.Timestamp, Priority: j.Priority, Headers: headers, Body: bytes.Clone(j.Body)}
}
