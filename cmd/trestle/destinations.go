package main

import (
	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

type destination struct {
	Mark                                 string
	Name                                 string
	Depth, Unacknowledged, Bytes, Oldest int64
	Enqueued, Dequeued, Expired, Dropped int64
	Consumers                            int
	RemoteConsumers                      int `json:"remote_consumers"`
}

func destinationsCommand() *cobra.Command {
	cmd := listCommand(&cobra.Command{
		Use:   "destinations",
		Short: "List queues and topics",
		Long: "List queues and topics.\n" +
			"CONSUMERS includes those on other gateways, which REMOTE counts separately.\n" +
			"DEQUEUED includes the messages that were forwarded over a bridge.",
		Example: `  trestle destinations
  trestle destinations --kind queue --search DLQ`,
	}, listing[destination]{
		route: "destinations", empty: "There are no destinations. A destination is created when a client sends or subscribes to it.",
		headings: "NAME DEPTH UNACKED SIZE OLDEST ENQUEUED DEQUEUED EXPIRED DROPPED CONSUMERS REMOTE",
		rows: func(t *display.Table, d destination) {
			t.Row(d.Name, d.Depth, d.Unacknowledged, byteSize(d.Bytes), age(d.Oldest), d.Enqueued, d.Dequeued, d.Expired, d.Dropped, d.Consumers, d.RemoteConsumers)
		},
	})
	cmd.Flags().String("kind", "", "list only this `KIND`: queue or topic")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions([]string{"queue", "topic"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}
