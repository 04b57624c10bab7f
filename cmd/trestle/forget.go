package main

import (
	"fmt"
	"net/url"

	"github.com/spf13/cobra"
)

type forgetting struct {
	Returned, Removed int64
	DeadLettered      int64 `json:"dead_lettered"`
	Groups            []struct {
		Queue        string
		Messages     int64
		DeadLettered bool `json:"dead_lettered"`
	}
	Notes []string
	// CountedAt is empty if the answer has no counts.
	CountedAt string `json:"counted_at"`
	Caution   string
}

// lines returns a line for each effect, and for each note.
func (f forgetting) lines() []string {
	if f.CountedAt == "" {
		return []string{"The gateway has not said what became of the messages; see its log, and use that gateway's own trestle binary."}
	}
	lines := []string{
		fmt.Sprintf("At %s only:", f.CountedAt),
		fmt.Sprint("Queue messages returned to their queues: ", f.Returned),
		fmt.Sprint("Topic messages deleted: ", f.Removed),
		fmt.Sprint("Messages in doubt dead-lettered: ", f.DeadLettered),
	}
	for _, g := range f.Groups {
		fate := either(g.DeadLettered, "dead-lettered", "kept in the queue")
		lines = append(lines, fmt.Sprintf("Consumer group ended: %s, with %s %s", g.Queue, messages(g.Messages), fate))
	}
	lines = append(lines, f.Notes...)
	if f.Caution != "" {
		lines = append(lines, "", "CAUTION: "+f.Caution)
	}
	return lines
}

func (f forgetting) print(o *operator, heading string) error {
	err := o.say("%s", heading)
	for _, line := range f.lines() {
		if err == nil {
			err = o.say("  %s", line)
		}
	}
	return err
}

func forgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget GATEWAY",
		Short: "Retire a gateway across the network",
		Long: "Have every gateway forget the subscriptions of one that will not come back, and clear its backlog.\n" +
			"Queue messages return to their queues, and topic messages are deleted. Messages that are in doubt,\n" +
			"because the gateway may already have received them, become dead letters. The counts are shown first.",
		Example: "  trestle forget dc2 --dry-run\n  trestle forget dc2",
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "show what would happen, and change nothing")
	return addYes(apiCommand(cmd, func(o *operator, args []string) error {
		gateway := args[0]
		if !o.cmd.Flags().Changed("timeout") {
			// Counting or clearing a deep backlog may take a long time.
			o.Timeout = 0
		}
		query, heading := url.Values{"gateway": {gateway}}, fmt.Sprintf("Forgetting %s would have these effects:", gateway)
		if *dryRun {
			return suggest(show(o, "forget/preview", query, func(f forgetting) error { return f.print(o, heading) }), "network")
		}
		if err := confirmForgetting(o, query, heading); err != nil {
			return err
		}
		return change(o, "forget", map[string]string{"gateway": gateway}, "network", func(f forgetting) error {
			return f.print(o, fmt.Sprintf("Forgot %s.", gateway))
		})
	}, source{route: "bridges", field: "peer"}))
}

// confirmForgetting shows the preview and asks, unless --yes has answered already.
func confirmForgetting(o *operator, query url.Values, heading string) error {
	isConfirmed, _ := o.cmd.Flags().GetBool("yes")
	if isConfirmed {
		return nil
	}
	var preview forgetting
	if err := o.Get(o.cmd.Context(), "forget/preview", query, &preview); err != nil {
		return suggest(err, "network")
	}
	o.note("%s", heading)
	for _, line := range preview.lines() {
		o.note("  %s", line)
	}
	where := either(preview.Caution != "", " at every gateway", "")
	return confirm(o.cmd, "forget the gateway %s, and remove the topic messages that wait for it%s", query.Get("gateway"), where)
}
