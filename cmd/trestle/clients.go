package main

import (
	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

type client struct {
	ID, Protocol, Version, Address, User    string
	ClientID                                string `json:"client_id"`
	Since, Unacknowledged, Waiting, Dropped int64
	subscriptions
}

func clientsCommand() *cobra.Command {
	return listCommand(&cobra.Command{
		Use:   "clients",
		Short: "List the clients that are connected",
		Example: `  trestle clients
  trestle clients --search sensor-7 --json`,
	}, listing[client]{
		route: "clients", empty: "No client is connected.",
		sinceStart: "DROPPED counts",
		headings:   "ID CLIENT PROTOCOL ADDRESS USER CONNECTED UNACKED WAITING DROPPED SUBSCRIPTIONS",
		rows: func(t *display.Table, c client) {
			t.Row(c.ID, c.ClientID, c.Protocol+"/"+c.Version, c.Address, c.User, age(c.Since), c.Unacknowledged, c.Waiting, c.Dropped, c.summary())
		},
	})
}
