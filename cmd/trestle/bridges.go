package main

import (
	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

type link struct {
	Name, Peer, State, Reason string
	Dialled, Duplex           bool
	Out                       int64 `json:"messages_out"`
	In                        int64 `json:"messages_in"`
	Backlog                   int64
	InDoubt                   int64 `json:"in_doubt"`
}

func bridgesCommand() *cobra.Command {
	return apiCommand(&cobra.Command{
		Use:   "bridges",
		Short: "List the links to other gateways",
		Example: `  trestle bridges
  trestle bridges --json`,
	}, func(o *operator, _ []string) error {
		return listing[link]{
			route: "bridges", empty: "There are no links. To create one, add a [[bridge]] to the configuration.",
			headings: "NAME PEER STATE OPENED FLOW OUT IN BACKLOG IN-DOUBT REASON",
			rows: func(t *display.Table, l link) {
				flow := either(l.Duplex, "duplex", either(l.Dialled, "out", "in"))
				t.Row(l.Name, l.Peer, l.State, either(l.Dialled, "here", "there"), flow, l.Out, l.In, l.Backlog, l.InDoubt, l.Reason)
			},
		}.print(o)
	})
}
