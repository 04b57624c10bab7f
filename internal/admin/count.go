package admin

import (
	"cmp"
	"errors"
	"math"

	"github.com/trestle-mq/trestle/core"
)

// A tally is what a move, a purge or a retry would do to a stretch of a queue. The console and the commands add these
// up before they ask for confirmation.
type tally struct {
	Count int `json:"count"`
	progress
	// The rest is for a retry.
	leftBehind
	Warnings []retryWarning `json:"warnings,omitempty"`
}

// leftBehind counts the selected messages that a retry leaves in their queue.
type leftBehind struct {
	Ordinary      int `json:"ordinary,omitempty"`
	Undeliverable int `json:"undeliverable,omitempty"`
	// Reason says why the first is undeliverable.
	Reason string `json:"reason,omitempty"`
}

func leftBehindBy(s core.Selection, u core.Undeliverable) leftBehind {
	left := leftBehind{Ordinary: s.Progress.Ordinary, Undeliverable: u.Count}
	if u.Reason != nil {
		left.Reason = u.Reason.Error()
	}
	return left
}

// A retryWarning is the preview of a place at which a retry would make a queue, or could destroy messages.
type retryWarning struct {
	preview
	Subscription string `json:"subscription,omitempty"`
	Count        int    `json:"count"`
}

func countMessages(r *request) (any, error) {
	filter, filterErr := r.queryFilter()
	limit, limitErr := r.number("limit", 0, 1, math.MaxInt)
	filter.Limit, filter.Scan = limit, cmp.Or(filter.Scan, defaultScan)
	s, err := filter.selection(r)
	if err := cmp.Or(filterErr, limitErr, err); err != nil {
		return nil, err
	}
	r.clearWriteDeadline()
	switch r.query("retry") {
	case "true":
		return r.countRetry(s)
	case "", "false":
		count, err := r.Broker.Admin().Count(r.Context(), s)
		return tally{Count: count, progress: progressOf(s)}, err
	}
	return nil, errors.New("retry must be true or false")
}

func (r *request) countRetry(s core.Selection) (tally, error) {
	plan, err := r.Broker.Admin().PlanRetry(r.Context(), s)
	if err != nil {
		return tally{}, err
	}
	t := tally{Count: plan.Count, progress: progressOf(s), leftBehind: leftBehindBy(s, plan.Undeliverable)}
	for _, back := range plan.Returns {
		p := r.previewReturn(back)
		if p.NewQueue || p.Warning != "" {
			t.Warnings = append(t.Warnings, retryWarning{p, back.Subscription, back.Count})
		}
	}
	return t, nil
}

func (r *request) previewReturn(back core.Return) preview {
	if back.Subscription == "" {
		return r.previewOf(back.To, true)
	}
	p := preview{Destination: back.To.String()}
	if back.Preview.DropsPast > 0 {
		p.Warning = dropWarning(back.Subscription, back.Preview)
	}
	return p
}
