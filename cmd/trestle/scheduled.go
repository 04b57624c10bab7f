package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/apiclient"
	"github.com/trestle-mq/trestle/internal/cli/display"
)

type scheduled struct {
	ID, Destination, User      string
	Due, Period, Repeats, Size int64
	Cron                       string
}

func (s scheduled) period() string {
	switch {
	case s.Cron != "":
		return "cron " + s.Cron
	case s.Period == 0:
		return ""
	case s.Period > math.MaxInt64/int64(time.Millisecond): // A Duration cannot hold more than 292 years.
		return fmt.Sprint(s.Period, "ms")
	}
	return (time.Duration(s.Period) * time.Millisecond).String()
}

func (s scheduled) repeats() string {
	return either(s.Repeats < 0 || s.Cron != "", "endless", fmt.Sprint(s.Repeats))
}

// A scheduleFilter says which scheduled messages to list or cancel.
type scheduleFilter struct {
	IDs         []string `json:"ids,omitempty"`
	Destination string   `json:"destination,omitempty"`
	Selector    string   `json:"selector,omitempty"`
}

func (f *scheduleFilter) addFlags(cmd *cobra.Command, verb string) *cobra.Command {
	cmd.Flags().StringVar(&f.Destination, "destination", "", verb+" only messages for this `DESTINATION`, which may contain wildcards")
	cmd.Flags().StringVar(&f.Selector, "selector", "", verb+" only messages whose headers match this `CONDITION`")
	return cmd
}

func (f *scheduleFilter) query() url.Values {
	return url.Values{"id": f.IDs, "destination": {f.Destination}, "selector": {f.Selector}}
}

// read completes the filter from a command line.
func (f *scheduleFilter) read(cmd *cobra.Command, ids []string) error {
	// An unset variable in a script must not widen the selection.
	for _, flag := range []string{"destination", "selector"} {
		if given := cmd.Flags().Lookup(flag); given.Changed && strings.TrimSpace(given.Value.String()) == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", flag)
		}
	}
	for _, id := range ids {
		if strings.ContainsAny(id, "/.") {
			return fmt.Errorf("%q is not the ID of a scheduled message; if it is a destination, put --destination before it", id)
		}
	}
	noteHint(cmd, f.Selector)
	f.IDs = slices.Compact(slices.Sorted(slices.Values(ids)))
	if f.Destination != "" {
		f.Destination = destinationName(f.Destination)
	}
	return nil
}

func scheduledCommand() *cobra.Command {
	var filter scheduleFilter
	var search string
	list := listing[scheduled]{
		route: "scheduled", empty: "There are no scheduled messages.", headings: "ID DESTINATION DUE PERIOD REPEATS SIZE USER",
		rows: func(t *display.Table, s scheduled) {
			t.Row(s.ID, s.Destination, formatTime(s.Due), s.period(), s.repeats(), byteSize(s.Size), s.User)
		},
	}
	cmd := apiCommand(&cobra.Command{
		Use:   "scheduled",
		Short: "List delayed and repeating messages",
		Long: "List delayed and repeating messages, in the order in which they are due.\n" +
			"REPEATS is the number of publishes after the next one.\n" +
			"An overdue message is waiting for room in a queue, or is held back by its sender's publish_rate.",
		Example: `  trestle scheduled
  trestle scheduled --destination "/queue/jobs.>" --limit 20`,
	}, func(o *operator, _ []string) error {
		if err := filter.read(o.cmd, nil); err != nil {
			return err
		}
		list.query = filter.query()
		list.query.Set("search", search)
		return list.print(o)
	})
	cmd.Flags().StringVar(&search, "search", "", "list only entries that contain this `TEXT`")
	cmd.Flags().IntVar(&list.limit, "limit", 0, "list at most `N` entries (default all)")
	cmd.AddCommand(cancelScheduledCommand())
	return filter.addFlags(cmd, "list")
}

func cancelScheduledCommand() *cobra.Command {
	var filter scheduleFilter
	cmd := apiCommand(&cobra.Command{
		Use:   "cancel [ID...]",
		Short: "Cancel delayed and repeating messages",
		Long:  "Cancel scheduled messages by their IDs or by --destination, including their repeats.\nCopies that have already been published are not affected.",
		Example: `  trestle scheduled cancel 5f3a9c0e71b2d648-1a
  trestle scheduled cancel --destination "/queue/jobs.>" --selector "region = 'test'" --yes`,
	}, func(o *operator, ids []string) error {
		if err := filter.read(o.cmd, ids); err != nil {
			return err
		}
		return filter.cancel(o)
	}, source{route: "scheduled", field: "id"})
	return filter.addFlags(addYes(repeatArgument(cmd)), "cancel")
}

func (f *scheduleFilter) cancel(o *operator) error {
	if len(f.IDs) == 0 && f.Destination == "" {
		return errors.New("name what to cancel: give IDs from 'trestle scheduled', or a --destination such as /queue/jobs or '/queue/>'")
	}
	if !o.cmd.Flags().Changed("timeout") {
		// The gateway scans every scheduled message, which may take a long time.
		o.Timeout = 0
	}
	if yes, _ := o.cmd.Flags().GetBool("yes"); !yes && len(f.IDs) == 0 {
		return f.cancelCounted(o)
	}
	if err := confirm(o.cmd, "permanently cancel %s", messages(int64(len(f.IDs)))); err != nil {
		return err
	}
	return change(o, "scheduled/cancel", f, "scheduled", func(done outcome) error {
		if missing := int64(len(f.IDs)) - done.Count; missing > 0 {
			o.note("Not found: %d of the %d IDs. See 'trestle scheduled'.", missing, len(f.IDs))
		}
		return o.say("Cancelled %s.", messages(done.Count))
	})
}

// cancelCounted lists the messages, asks, and then cancels those that it has listed, so that it spares any that are
// scheduled meanwhile.
func (f *scheduleFilter) cancelCounted(o *operator) error {
	counted := scheduledBatches{seen: map[scheduledItem]bool{}}
	if _, err := o.List(o.cmd.Context(), "scheduled", f.query(), 0, counted.add); err != nil {
		return err
	}
	total := int64(len(counted.seen))
	if err := confirm(o.cmd, "permanently cancel %s scheduled for %s", messages(total), f.Destination); err != nil {
		return err
	}
	var cancelled int64
	for _, items := range counted.batches {
		var step outcome
		err := o.Post(o.cmd.Context(), "scheduled/cancel", map[string]any{"items": items}, &step)
		if err != nil && !errors.Is(err, apiclient.ErrNotFound) {
			return fmt.Errorf("stopped with %d of %s confirmed as cancelled: %w", cancelled, messages(total), err)
		}
		cancelled += step.Count
	}
	if gone := total - cancelled; gone > 0 {
		o.note("Another %d had been published or cancelled already.", gone)
	}
	if o.json {
		return printJSON(o.cmd.OutOrStdout(), map[string]int64{"count": cancelled})
	}
	return o.say("Cancelled %s.", messages(cancelled))
}

// A scheduledItem names one scheduled message in a request.
type scheduledItem struct {
	ID          string `json:"id"`
	Destination string `json:"destination"`
}

// scheduledBatches divides listed messages into requests that the gateway's limit of 1 MiB allows.
type scheduledBatches struct {
	batches  [][]json.RawMessage
	lastSize int
	// seen is needed because a repeating message comes up again if the gateway has forgotten the earlier pages.
	seen map[scheduledItem]bool
}

func (b *scheduledBatches) add(entry json.RawMessage) error {
	const maxSize = 900 << 10
	var item scheduledItem
	if err := json.Unmarshal(entry, &item); err != nil || b.seen[item] {
		return err
	}
	b.seen[item] = true
	encoded, _ := json.Marshal(item) // Two strings always encode.
	if len(b.batches) == 0 || b.lastSize+len(encoded) > maxSize {
		b.batches, b.lastSize = append(b.batches, nil), 0
	}
	last := &b.batches[len(b.batches)-1]
	*last = append(*last, encoded)
	b.lastSize += len(encoded)
	return nil
}
