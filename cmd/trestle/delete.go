package main

import (
	"github.com/spf13/cobra"
)

func deleteCommand() *cobra.Command {
	return addYes(apiCommand(&cobra.Command{
		Use:   "delete QUEUE",
		Short: "Delete a queue with its messages",
		Long: "Delete a queue and its messages. The queue must have no consumers on this gateway.\n" +
			"If it is a virtual topic's consumer queue, the topic's messages are no longer copied to it.",
		Example: `  trestle delete jobs.old
  trestle delete Consumer.A.VirtualTopic.Orders --yes`,
	}, func(o *operator, args []string) error {
		queue, err := o.findQueue(args[0])
		if err == nil {
			err = confirm(o.cmd, "permanently delete %s and its %s", queue.Name, messages(queue.Depth))
		}
		if err != nil {
			return err
		}
		return change(o, "delete", asCounted(o.cmd, map[string]string{"queue": queue.Name}, queue.Mark), "destinations", func(done outcome) error {
			return o.say("Deleted %s and its %s.", queue.Name, messages(done.Count))
		})
	}, queues))
}

// asCounted adds a mark to a request, so that it deletes no more than its question has counted.
// With --yes no count was shown, and a script must be able to delete a backlog that is still growing.
func asCounted(cmd *cobra.Command, request map[string]string, mark string) map[string]string {
	yes, _ := cmd.Flags().GetBool("yes")
	if !yes && mark != "" {
		request["mark"] = mark
	}
	return request
}
