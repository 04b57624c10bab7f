package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

type network struct {
	Others []struct {
		Name, State, Reason string
		Waiting             int64
	}
	Edges []struct{ Bridge, From, To, State string }
}

// linksOf describes the links that leave a gateway.
func (n network) linksOf(gateway string) string {
	var links []string
	for _, e := range n.Edges {
		if e.From == gateway {
			links = append(links, fmt.Sprintf("%s (%s)", e.To, e.State))
		}
	}
	return cmp.Or(strings.Join(links, ", "), "-")
}

func networkCommand() *cobra.Command {
	return apiCommand(&cobra.Command{
		Use:   "network",
		Short: "List the other gateways, and whether they are reachable",
		Example: `  trestle network
  trestle network --json`,
	}, func(o *operator, _ []string) error {
		return show(o, "network", nil, func(n network) error {
			if len(n.Others) == 0 {
				o.note("This gateway knows of no other. To list its bridges, run 'trestle bridges'.")
				return nil
			}
			table := display.NewTable(o.cmd.OutOrStdout(), "GATEWAY", "STATE", "WAITING", "SENDS-TO", "REASON")
			for _, g := range n.Others {
				table.Row(g.Name, g.State, g.Waiting, n.linksOf(g.Name), g.Reason)
			}
			return table.Flush()
		})
	})
}
