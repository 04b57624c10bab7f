package main

import (
	"github.com/spf13/cobra"
)

func forgetCommand() *cobra.Command {
	return addYes(apiCommand(&cobra.Command{
		Use:   "forget GATEWAY",
		Short: "Stop storing messages for a retired gateway",
		Long: "Forget the subscriptions of a gateway that will not come back, and clear its backlog.\n" +
			"Queue messages return to their queues, and topic messages are deleted. Messages that are in doubt,\n" +
			"because the gateway may already have received them, become dead letters.",
		Example: "  trestle forget dc2",
	}, func(o *operator, args []string) error {
		if err := confirm(o.cmd, "forget the gateway %s, and remove the topic messages that wait for it", args[0]); err != nil {
			return err
		}
		if !o.cmd.Flags().Changed("timeout") {
			// Clearing a deep backlog may take a long time.
			o.Timeout = 0
		}
		return change(o, "forget", map[string]string{"gateway": args[0]}, "bridges", func(any) error { return o.say("Forgot %s.", args[0]) })
	}, source{route: "bridges", field: "peer"}))
}
