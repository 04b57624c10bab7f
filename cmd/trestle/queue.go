package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/cli/display"
)

// batchSize bounds one call, and with it the wait after Ctrl-C.
const batchSize = 1000

// queueName reads an argument that must be a queue, so one with no prefix is.
func queueName(text string) (string, error) {
	queue := name.Parse(text)
	if strings.HasPrefix(text, "$queue/") {
		queue = name.ParseMQTT(text)
	}
	if queue.Kind != name.Queue || queue.Path == "" {
		return "", fmt.Errorf("%q is no queue, and only queues hold messages; name one, such as /queue/jobs", text)
	}
	return queue.String(), nil
}

// destinationName returns a queue, a topic or a filter in the API's spelling. Text with a slash and no prefix is in MQTT's.
func destinationName(text string) string {
	if !name.HasPrefix(text) && strings.Contains(text, "/") {
		return name.ParseMQTT(text).String()
	}
	return name.Parse(text).String()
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

// An outcome is how many messages a change affected, and how many their queue still holds.
type outcome struct {
	Count int64 `json:"count"`
	Left  int64 `json:"left"`
}

// A take is a request to move or purge some of a queue's messages.
type take struct {
	Queue    string   `json:"queue"`
	To       string   `json:"to,omitempty"`
	Selector string   `json:"selector,omitempty"`
	IDs      []string `json:"ids,omitempty"`
	Limit    int64    `json:"limit"`

	held destination // the queue at the start
}

func (t *take) addFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&t.Selector, "selector", "", "take only what matches this `CONDITION` on headers")
	cmd.Flags().StringArrayVar(&t.IDs, "id", nil, "take only the message with this `ID`; may be repeated")
	cmd.Flags().Int64Var(&t.Limit, "limit", 0, "take at most `N` (default all)")
	return cmd
}

// plan returns how many messages to take: those that the queue holds now, so that a busy producer cannot keep the work going.
func (t *take) plan(o *operator, queue string) (total int64, err error) {
	// A script's unset variable must not widen the choice to everything.
	if flags := o.cmd.Flags(); flags.Changed("limit") && t.Limit < 1 || flags.Changed("selector") && strings.TrimSpace(t.Selector) == "" {
		return 0, errors.New("--limit must be above 0, and --selector not empty; leave them out to take everything")
	}
	if t.held, err = o.findQueue(queue); err != nil {
		return 0, err
	}
	t.Queue, total = t.held.Name, t.held.Depth-t.held.Unacknowledged
	if t.Selector != "" || t.IDs != nil {
		if total, err = t.countMatches(o); err != nil {
			return 0, err
		}
	}
	if t.Limit > 0 {
		total = min(total, t.Limit)
	}
	return total, nil
}

func (t *take) countMatches(o *operator) (count int64, err error) {
	most := t.held.Depth
	if t.Limit > 0 {
		most = min(most, t.Limit+t.held.Unacknowledged)
	}
	query := url.Values{"queue": {t.Queue}, "selector": {t.Selector}, "id": t.IDs, "body_bytes": {"0"}}
	_, err = o.List(o.cmd.Context(), "messages", query, int(max(most, 1)), func(raw json.RawMessage) error {
		var m browsed
		err := json.Unmarshal(raw, &m)
		if !m.Unacknowledged {
			count++
		}
		return err
	})
	if err == nil && count == 0 && t.IDs != nil {
		err = errors.New("no such message is ready in the queue; see 'trestle browse'")
	}
	return count, err
}

// run takes up to total messages through a route, and reports them with a verb such as "Moved".
func (t *take) run(o *operator, route string, total int64, verb, whither string) error {
	progress := display.CountProgress(o.cmd.ErrOrStderr(), route, total)
	done, err := t.inBatches(o, route, total, progress)
	progress.Clear()
	if err != nil {
		mend := either(errors.Is(err, errInterrupted), "; run it again for the rest", "")
		return fmt.Errorf("stopped with %d of %s confirmed as %s: %w%s", done.Count, messages(total), strings.ToLower(verb), err, mend)
	}
	if t.held.Unacknowledged > 0 {
		o.note("Left alone: %s with consumers, or waiting to be redelivered. 'trestle kick' takes a consumer's back.", messages(t.held.Unacknowledged))
	}
	if o.json {
		return printJSON(o.cmd.OutOrStdout(), done)
	}
	return o.say("%s %s from %s%s; %d left.", verb, messages(done.Count), t.Queue, whither, done.Left)
}

func (t *take) inBatches(o *operator, route string, total int64, progress display.Progress) (outcome, error) {
	ctx, done := o.cmd.Context(), outcome{Left: t.held.Depth}
	for batch := *t; done.Count < total; {
		if ctx.Err() != nil {
			return done, context.Cause(ctx)
		}
		batch.Limit = min(batchSize, total-done.Count)
		var step outcome
		// A call is let finish, so that the count is true.
		if err := o.Post(context.WithoutCancel(ctx), route, batch, &step); err != nil {
			return done, err
		}
		done = outcome{done.Count + step.Count, step.Left}
		if progress.Set(done.Count); step.Count < batch.Limit {
			break
		}
	}
	return done, nil
}
