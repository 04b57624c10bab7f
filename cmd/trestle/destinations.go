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
	GroupConsumers                       int `json:"group_consumers"`
	Rate                                 float64
	DeadLetters                          bool `json:"dead_letters"`
}

func destinationsCommand() *cobra.Command {
	cmd := listCommand(&cobra.Command{
		Use:   "destinations",
		Short: "List queues and topics",
		Long: "List queues and topics.\n" +
			"CONSUMERS includes those on other gateways, which REMOTE counts separately.\n" +
			"IN-GROUPS counts the consumers of a virtual topic's consumer queues.\n" +
			"DEQUEUED includes the messages that were forwarded over a bridge.\n" +
			"RATE is the messages a second that have arrived at a queue in the last few seconds.",
		Example: `  trestle destinations
  trestle destinations --kind queue --search DLQ
  trestle destinations --search "orders.>" --sort depth --limit 10`,
	}, listing[destination]{
		route: "destinations", empty: "There are no destinations. A destination is created when a client sends or subscribes to it.",
		headings:   "NAME DEPTH UNACKED SIZE OLDEST ENQUEUED DEQUEUED EXPIRED DROPPED CONSUMERS REMOTE RATE IN-GROUPS",
		sinceStart: "ENQUEUED, DEQUEUED, EXPIRED and DROPPED count",
		rows: func(t *display.Table, d destination) {
			t.Row(d.Name, d.Depth, d.Unacknowledged, byteSize(d.Bytes), age(d.Oldest), d.Enqueued, d.Dequeued, d.Expired, d.Dropped,
				d.Consumers, d.RemoteConsumers, d.Rate, d.GroupConsumers)
		},
	})
	cmd.Flags().String("kind", "", "list only this `KIND`: queue or topic")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions([]string{"queue", "topic"}, cobra.ShellCompDirectiveNoFileComp)))
	addSort(cmd)
	return cmd
}
