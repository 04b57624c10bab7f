package main

import (
	"github.com/spf13/cobra"
)

func retryCommand() *cobra.Command {
	var t queueOperation
	return t.addFlags(apiCommand(&cobra.Command{
		Use:   "retry QUEUE",
		Short: "Send dead letters back to where they failed",
		Long: "Move each dead letter that QUEUE holds now to the destination in its original-destination header.\n" +
			"A message that failed at a durable subscription, a session or a shared subscription is sent only to\n" +
			"that subscriber. It is safe to interrupt the command.",
		Example: `  trestle retry DLQ.jobs
  trestle retry DLQ.jobs --limit 1`,
	}, func(o *operator, args []string) error {
		total, err := t.plan(o, args[0])
		if err != nil {
			return err
		}
		return t.run(o, "move", total, "Retried", "")
	}, queues))
}
