package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/internal/cli/apiclient"
	"github.com/trestle-mq/trestle/internal/cli/display"
)

// batchSize bounds the messages of one API call, and therefore the wait after Ctrl-C.
const batchSize = 1000

// parseName reads an argument that names a destination or a filter.
func parseName(text string) (name.Name, error) {
	n, err := name.ParseTyped(text)
	if err != nil {
		return n, fmt.Errorf("%q %w", text, err)
	}
	return n, nil
}

// queueName is destinationName for an argument that must name a queue.
func queueName(text string) (string, error) {
	queue, err := parseName(text)
	isListedForm := name.HasPrefix(text) && name.Parse(text).Kind == name.Queue && name.Parse(text).Path != ""
	switch {
	case isListedForm:
	case err != nil:
		return "", err
	case queue.Kind != name.Queue:
		return "", fmt.Errorf("%q is not a queue, and only queues hold messages; name a queue, such as /queue/jobs", text)
	}
	return destinationName(text), nil
}

// destinationName returns an argument as the API is to get it: in STOMP's spelling, which older gateways know too.
// Text that has a STOMP prefix or an error stays as it is, since only the gateway knows whether a destination has
// exactly that name, and it says what is wrong otherwise.
func destinationName(text string) string {
	n, err := name.ParseTyped(text)
	if err != nil || name.HasPrefix(text) {
		return text
	}
	return n.Typed()
}

func (o *operator) findQueue(text string) (destination, error) {
	queue, err := queueName(text)
	if err != nil {
		return destination{}, err
	}
	var page struct{ Items []destination }
	if err := o.Get(o.cmd.Context(), "destinations", url.Values{"name": {queue}}, &page); err != nil {
		return destination{}, err
	}
	if len(page.Items) == 0 {
		return destination{}, fmt.Errorf("queue %s: not found; see 'trestle destinations'", display.Text(queue))
	}
	return page.Items[0], nil
}

// noteHint points out a selector that is valid, and probably does not mean what was meant.
// For one that is not valid, the gateway's error has the hint.
func noteHint(cmd *cobra.Command, text string) {
	hint := selector.Hint(text)
	if _, err := selector.Parse(text); err == nil && hint != "" {
		// There is nowhere to report that standard error has failed.
		_ = display.Line(cmd.ErrOrStderr(), "Check the selector: %s", hint)
	}
}

// An outcome is how many messages a change affected, and how many their queue still holds.
type outcome struct {
	Count int64 `json:"count"`
	Left  int64 `json:"left"`
	// The rest is for a move.
	Discarded int64 `json:"discarded,omitempty"`
	Dropped   int64 `json:"dropped,omitempty"`
	NewQueue  bool  `json:"new_queue,omitempty"`
	// A retry leaves these in the queue.
	Ordinary      int64 `json:"ordinary,omitempty"`
	Undeliverable int64 `json:"undeliverable,omitempty"`
}

func (o *outcome) add(step outcome) {
	o.Count += step.Count
	o.Left = step.Left
	o.Discarded += step.Discarded
	o.Dropped += step.Dropped
	o.Undeliverable += step.Undeliverable
	o.NewQueue = o.NewQueue || step.NewQueue
}

// losses returns a sentence for each way in which a move has destroyed messages.
func (o outcome) losses() (text string) {
	if o.Discarded > 0 {
		text += fmt.Sprintf(" Destroyed %s that no subscriber took.", messages(o.Discarded))
	}
	if o.Dropped > 0 {
		text += fmt.Sprintf(" The destination dropped %s to make room.", messages(o.Dropped))
	}
	return text
}

// A continuation says how the next API call goes on through a queue.
type continuation struct {
	Next string
	// IDsLeft replaces the ids of the request, so that no second copy of a message is picked.
	IDsLeft []string `json:"ids_left"`
}

// A queueOperation is a request to move or purge some of a queue's messages.
type queueOperation struct {
	Queue    string   `json:"queue"`
	To       string   `json:"to,omitempty"`
	Selector string   `json:"selector,omitempty"`
	Body     string   `json:"body,omitempty"`
	IDs      []string `json:"ids,omitempty"`
	Copies   []string `json:"copies,omitempty"`
	Mark     string   `json:"mark,omitempty"`
	Limit    int64    `json:"limit"`
	After    string   `json:"after,omitempty"`
	Scan     int      `json:"scan,omitempty"`

	isRetry bool
	// initial is the state of the queue when the command started.
	initial destination
	// counted is set for a retry, and for an operation that has a filter.
	counted tally
}

func (t *queueOperation) addFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&t.Selector, "selector", "", "process only messages whose headers match this `CONDITION`")
	cmd.Flags().StringVar(&t.Body, "body", "", "process only messages whose bodies contain this `TEXT`, ignoring case")
	cmd.Flags().StringArrayVar(&t.IDs, "id", nil, "process only the message with this `ID`; may be repeated")
	cmd.Flags().StringArrayVar(&t.Copies, "copy", nil, "process only this stored `COPY` of a message, from 'browse --full'; may be repeated")
	cmd.Flags().Int64Var(&t.Limit, "limit", 0, "process at most `N` messages (default all)")
	return cmd
}

// plan returns how many messages to process. It counts only those that the queue holds now, so that a busy producer
// cannot keep the command running.
func (t *queueOperation) plan(o *operator, queue string) (total int64, err error) {
	// An unset variable in a script must not widen the selection to every message.
	if flags := o.cmd.Flags(); flags.Changed("limit") && t.Limit < 1 || flags.Changed("selector") && strings.TrimSpace(t.Selector) == "" {
		return 0, errors.New("--limit must be above 0, and --selector must not be empty; leave them out to process every message")
	}
	if o.cmd.Flags().Changed("body") && strings.TrimSpace(t.Body) == "" {
		return 0, errors.New("--body must not be empty; leave it out to process every message")
	}
	t.initial, err = o.findQueue(queue)
	if err != nil {
		return 0, err
	}
	t.Queue, t.Mark = t.initial.Name, t.initial.Mark
	total = t.initial.Depth - t.initial.Unacknowledged
	isByName := t.IDs != nil || t.Copies != nil
	if t.isRetry || isByName || t.Selector != "" || t.Body != "" {
		noteHint(o.cmd, t.Selector)
		t.counted, err = t.count(o)
		if err != nil {
			return 0, err
		}
		total, t.Scan = t.counted.Count, scanSize
	}
	if isByName && total+t.counted.Ordinary+t.counted.Undeliverable == 0 {
		return 0, errors.New("the queue has no such message, or a consumer holds it; see 'trestle browse'")
	}
	if t.Limit > 0 {
		total = min(total, t.Limit)
	}
	return total, nil
}

// run processes up to total messages by calling a route, and reports the result with a verb such as "Moved".
func (t *queueOperation) run(o *operator, route string, total int64, verb, suffix string) error {
	progress := display.CountProgress(o.cmd.ErrOrStderr(), route, total)
	done, err := t.inBatches(o, route, total, progress)
	progress.Clear()
	if err != nil {
		if done.losses() != "" {
			o.note("%s", strings.TrimSpace(done.losses()))
		}
		fix := either(errors.Is(err, errInterrupted), "; run it again for the rest", "")
		return fmt.Errorf("stopped with %d of %s confirmed as %s: %w%s", done.Count, messages(total), strings.ToLower(verb), err, fix)
	}
	if t.initial.Unacknowledged > 0 {
		o.note("Skipped %s held by consumers or waiting for redelivery. 'trestle kick' returns a consumer's messages to the queue.", messages(t.initial.Unacknowledged))
	}
	if missing := total - done.Count - done.Undeliverable; missing > 0 {
		o.note("Did not reach %d of the %d that were counted: they have left the queue, or are among those that consumers hold. Run it again for any that still wait.", missing, total)
	}
	// The batches end at the last message that they are for, so only the count has seen those behind it.
	done.Ordinary, done.Undeliverable = t.counted.Ordinary, max(done.Undeliverable, t.counted.Undeliverable)
	if o.json {
		return printJSON(o.cmd.OutOrStdout(), done)
	}
	return o.say("%s %s from %s%s; %d left.%s%s", verb, messages(done.Count), t.Queue, suffix, done.Left, done.losses(), done.leftBehind())
}

func (t *queueOperation) inBatches(o *operator, route string, total int64, progress display.Progress) (outcome, error) {
	ctx := o.cmd.Context()
	done := outcome{Left: t.initial.Depth}
	batch := *t
	for done.Count < total {
		if ctx.Err() != nil {
			return done, context.Cause(ctx)
		}
		batch.Limit = min(batchSize, total-done.Count)
		var step struct {
			outcome
			continuation
		}
		// Ctrl-C does not cancel a call that has started, so that the reported count is accurate.
		err := o.Post(context.WithoutCancel(ctx), route, batch, &step)
		if partial, ok := errors.AsType[*apiclient.PartialError](err); ok {
			done.add(outcome{Count: partial.Count, Discarded: partial.Discarded, Dropped: partial.Dropped})
		}
		if err != nil {
			return done, err
		}
		done.add(step.outcome)
		progress.Set(done.Count)
		if step.Count < batch.Limit && step.Next == "" || t.IDs != nil && len(step.IDsLeft) == 0 {
			break
		}
		batch.After, batch.IDs = step.Next, step.IDsLeft
	}
	return done, nil
}
