package main

import (
	"github.com/spf13/cobra"
)

func purgeCommand() *cobra.Command {
	var t queueOperation
	return t.addFlags(addYes(apiCommand(&cobra.Command{
		Use:   "purge QUEUE",
		Short: "Remove a queue's messages",
		Long:  "Remove the messages that a queue holds now, except those that a consumer has received and not yet\nacknowledged. The queue itself is not deleted.",
		Example: `  trestle purge DLQ.jobs
  trestle purge jobs --selector "region = 'test'" --yes`,
	}, func(o *operator, args []string) error {
		total, err := t.plan(o, args[0])
		if err == nil {
			err = confirm(o.cmd, "permanently remove %s from %s", messages(total), t.Queue)
		}
		if err != nil {
			return err
		}
		return t.run(o, "purge", total, "Purged", "")
	}, queues)))
}
