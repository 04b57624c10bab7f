package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/protocols"
)

type link struct {
	Name, Peer, Protocol, Prefix    string
	State, Reason, Stalled          string
	Dialled, Duplex, Receives, Leaf bool
	Out                             int64 `json:"messages_out"`
	In                              int64 `json:"messages_in"`
	Backlog, Refused                int64
	InDoubt                         int64 `json:"in_doubt"`
}

// flow says in which directions messages cross. A gateway of the first release does not report Receives.
func (l link) flow() string {
	return either(l.Duplex, "duplex", either(l.Receives || !l.Dialled, "in", "out"))
}

// kind says what the peer is to this gateway.
func (l link) kind() string {
	switch {
	case l.Leaf:
		return either(l.Dialled, "hub", "leaf")
	case isGatewayProtocol(l.Protocol):
		return "gateway"
	default:
		return "broker"
	}
}

// isGatewayProtocol reports whether a link goes to a gateway. A gateway of the first release reports no protocol.
func isGatewayProtocol(protocol string) bool {
	return protocol == "" || protocol == protocols.Bridge.Name
}

func bridgesCommand() *cobra.Command {
	return apiCommand(&cobra.Command{
		Use:   "bridges",
		Short: "List the links to other gateways and brokers",
		Example: `  trestle bridges
  trestle bridges --json`,
	}, func(o *operator, _ []string) error {
		return listing[link]{
			route: "bridges", empty: "There are no links. To create one, add a [[bridge]] to the configuration.",
			sinceStart: "OUT, IN and REFUSED count",
			headings:   "NAME PEER STATE OPENED FLOW OUT IN BACKLOG IN-DOUBT REFUSED KIND PREFIX REASON",
			rows: func(t *display.Table, l link) {
				t.Row(l.Name, l.Peer, either(l.Stalled == "", l.State, "stalled"), either(l.Dialled, "here", "there"), l.flow(),
					l.Out, l.In, l.Backlog, l.InDoubt, l.Refused, l.kind(), l.Prefix, cmp.Or(l.Reason, l.Stalled))
			},
		}.print(o)
	})
}
