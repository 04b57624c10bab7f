package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

func retryCommand() *cobra.Command {
	t := queueOperation{isRetry: true}
	return t.addFlags(addYes(apiCommand(&cobra.Command{
		Use:   "retry QUEUE",
		Short: "Send dead letters back to where they failed",
		Long: "Move each dead letter that QUEUE holds now to the destination in its original-destination header.\n" +
			"A message that failed at a durable subscription, a session or a shared subscription is sent only to\n" +
			"that subscriber. Other messages stay where they are. A retry that could destroy messages asks for\n" +
			"confirmation. It is safe to interrupt the command.",
		Example: `  trestle retry DLQ.jobs
  trestle retry DLQ.jobs --limit 1`,
	}, func(o *operator, args []string) error {
		total, err := t.plan(o, args[0])
		if err == nil {
			err = o.confirmRetry(t.counted, t.Queue)
		}
		if err != nil {
			return err
		}
		return t.run(o, "move", total, "Retried", "")
	}, queues)))
}

// confirmRetry says which queues a retry will make, and asks if it could destroy messages.
func (o *operator) confirmRetry(counted tally, queue string) error {
	switch {
	case counted.Count == 0 && counted.Undeliverable > 0:
		return errors.New(display.Text(counted.Reason))
	case counted.Count == 0 && counted.Ordinary > 0:
		return fmt.Errorf("found no dead letter among %s of %s; use 'trestle move' to name a destination", messages(counted.Ordinary), display.Text(queue))
	case counted.Undeliverable > 0:
		o.note("Skipping %s that cannot go back: %s.", messages(counted.Undeliverable), counted.Reason)
	}
	var dangers []string
	for _, w := range counted.Warnings {
		if w.NewQueue {
			o.note("There is no queue %s, so this makes a new one.", w.Destination)
		}
		if w.Warning != "" {
			dangers = append(dangers, w.Warning)
		}
	}
	if dangers == nil {
		return nil
	}
	return confirm(o.cmd, "retry %s of %s (%s)", messages(counted.Count), queue, strings.Join(dangers, "; "))
}
