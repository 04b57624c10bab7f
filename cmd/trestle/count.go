package main

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

// scanSize bounds the messages that one API call looks at.
const scanSize = 10_000

// A tally is what the gateway says that an operation would do.
type tally struct {
	Count, Ordinary, Undeliverable int64
	Reason                         string
	Warnings                       []retryWarning
}

// A retryWarning describes a place at which a retry would make a queue, or could destroy messages.
type retryWarning struct {
	Destination, Subscription, Warning string
	NewQueue                           bool `json:"new_queue"`
}

// count has the gateway go through the queue, up to the operation's limit.
func (t *queueOperation) count(o *operator) (total tally, err error) {
	query := url.Values{
		"queue": {t.Queue}, "selector": {t.Selector}, "body": {t.Body}, "id": t.IDs, "copy": t.Copies, "mark": {t.Mark},
		"scan": {strconv.Itoa(scanSize)}, "retry": {strconv.FormatBool(t.isRetry)},
	}
	progress := display.CountProgress(o.cmd.ErrOrStderr(), "count", t.initial.Depth)
	defer progress.Clear()
	for scanned := int64(0); ; {
		if t.Limit > 0 {
			query.Set("limit", strconv.FormatInt(t.Limit-total.Count, 10))
		}
		var part struct {
			tally
			continuation
			Scanned int64
		}
		if err := o.Get(o.cmd.Context(), "messages/count", query, &part); err != nil {
			return total, err
		}
		total.add(part.tally)
		scanned += part.Scanned
		progress.Set(scanned)
		if part.Next == "" || t.IDs != nil && len(part.IDsLeft) == 0 || t.Limit > 0 && total.Count >= t.Limit {
			return total, nil
		}
		query.Set("after", part.Next)
		query["id"] = part.IDsLeft
	}
}

// maxWarnings bounds the warnings of each kind that a tally keeps.
const maxWarnings = 10

func (t *tally) add(part tally) {
	t.Count += part.Count
	t.Ordinary += part.Ordinary
	t.Undeliverable += part.Undeliverable
	t.Reason = cmp.Or(t.Reason, part.Reason)
	for _, w := range part.Warnings {
		isSamePlace := func(other retryWarning) bool {
			return other.Destination == w.Destination && other.Subscription == w.Subscription
		}
		// A warning of a loss gets in even behind many notes of new queues, because it decides whether to ask.
		hasRoom := len(t.Warnings) < maxWarnings || w.Warning != "" && len(t.Warnings) < 2*maxWarnings
		if hasRoom && !slices.ContainsFunc(t.Warnings, isSamePlace) {
			t.Warnings = append(t.Warnings, w)
		}
	}
}

// leftBehind returns a sentence on the messages that a retry has not touched, or "".
func (o outcome) leftBehind() string {
	var kinds []string
	if o.Ordinary > 0 {
		kinds = append(kinds, messages(o.Ordinary)+" that had not failed")
	}
	if o.Undeliverable > 0 {
		kinds = append(kinds, messages(o.Undeliverable)+" that cannot go back")
	}
	if kinds == nil {
		return ""
	}
	return " Skipped " + strings.Join(kinds, " and ") + "."
}
