package main

import (
	"github.com/spf13/cobra"
)

func kickCommand() *cobra.Command {
	return apiCommand(&cobra.Command{
		Use:   "kick CLIENT",
		Short: "Close a client's connection",
		Long: "Close the connections with this ID, client id or address, as 'trestle clients' shows them.\n" +
			"Their unacknowledged messages return to their queues. The clients are free to connect again.",
		Example: `  trestle kick sensor-7
  trestle kick 192.0.2.7:50312`,
	}, func(o *operator, args []string) error {
		return change(o, "kick", map[string]string{"client": args[0]}, "clients", func(done outcome) error {
			return o.say("Closed %d %s.", done.Count, either(done.Count == 1, "connection", "connections"))
		})
	}, source{route: "clients", field: "client_id"})
}
