package core

import (
	"context"
	"errors"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// This file tells an operator where dead letters came from, and what a retry would do with them.

var errNoDeadLetter = errors.New("the selection has no dead letter, so no message says where it came from; name a destination")

func isDeadLetter(m *message.Message) bool { return m.Headers.Get(HeaderOriginalDestination) != nil }

// A Failure is where and why a message became a dead letter.
type Failure struct {
	Origin name.Name
	Cause  string
}

// FailureOf reports false for a message that is no dead letter.
func FailureOf(m *message.Message) (Failure, bool) {
	if !isDeadLetter(m) {
		return Failure{}, false
	}
	return Failure{name.Parse(string(m.Headers.Get(HeaderOriginalDestination))), string(m.Headers.Get(headerFailureCause))}, true
}

// Undeliverable counts the dead letters that a retry leaves in their queue, because they have nowhere to go back to.
type Undeliverable struct {
	Count int
	// Reason is that of the first.
	Reason error
}

func (u *Undeliverable) note(m *BrowsedMessage, reason error) {
	m.stays = true
	u.Count++
	if u.Reason == nil {
		u.Reason = reason
	}
}

// A Return is the dead letters that a retry would send to one place.
type Return struct {
	To    name.Name
	Count int
	// Subscription names the one subscriber of To that would get them, or is empty. Preview describes its backlog.
	Subscription string
	Preview      Preview
}

// A RetryPlan is what a retry would do.
type RetryPlan struct {
	// Count is the sum of the Returns.
	Count         int
	Returns       []Return
	Undeliverable Undeliverable
}

// PlanRetry works out what Move would do with a selection and the zero Name. It changes nothing.
func (a Admin) PlanRetry(ctx context.Context, s Selection) (plan RetryPlan, err error) {
	type place struct {
		to   name.Name
		only *destination
	}
	indexOf := map[place]int{}
	s.onlyWaiting, s.onlyDeadLetters = true, true
	plan.Count, err = a.scanNamed(ctx, s, false, func(_ *Writer, messages []BrowsedMessage) (int, error) {
		for i := range messages {
			to, only, reason := a.broker.retryTarget(&messages[i].Message, s.Queue)
			if reason != nil {
				plan.Undeliverable.note(&messages[i], reason)
				continue
			}
			index, isKnown := indexOf[place{to, only}]
			if !isKnown {
				index = len(plan.Returns)
				indexOf[place{to, only}] = index
				plan.Returns = append(plan.Returns, newReturn(to, only))
			}
			plan.Returns[index].Count++
		}
		return len(messages), nil
	})
	return plan, err
}

func newReturn(to name.Name, only *destination) Return {
	r := Return{To: to}
	if only == nil {
		return r
	}
	r.Subscription = only.String()
	status := only.Status()
	if status.DropsOldest {
		r.Preview = Preview{DropsPast: status.MaxBytes, Bytes: status.Bytes}
	}
	return r
}
