package main

import (
	"errors"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

type trace struct {
	Destination, Refusal string
	More                 int
	Access               *struct{ Publish, Subscribe permission }
	Items                []struct {
		Kind, Name, Queue, Reason, Detail string
		Gets                              bool
	}
}

type permission struct {
	Allowed bool
	Reason  string
}

func traceCommand() *cobra.Command {
	var (
		headers, roles             []string
		userName, clientID, sender string
		persistent                 bool
	)
	cmd := apiCommand(&cobra.Command{
		Use:   "trace DESTINATION",
		Short: "Show who would receive a message, and why the others would not",
		Long: "List the subscribers, queues and gateways that a message would reach. For each that it would not\nreach, show the reason. No message is sent.\n" +
			"With --user or --role, also show whether that client may publish and subscribe there, and which\nrule refuses it.",
		Example: `  trestle trace /topic/VirtualTopic.Orders
  trestle trace plant/7/temp
  trestle trace /queue/jobs -H region:eu
  trestle trace plant/7/temp --user pump-7
  trestle trace plant/7/temp --role public`,
	}, func(o *operator, args []string) error {
		parsed, err := parseHeaders(headers)
		if err != nil {
			return err
		}
		query := url.Values{"destination": {destinationName(args[0])}, "persistent": {strconv.FormatBool(persistent)}}
		query["user"], query["client_id"], query["role"] = []string{userName}, []string{clientID}, roles
		if sender != "" {
			query.Set("sender", sender)
		}
		for _, h := range parsed {
			query.Add("header", h[0]+":"+h[1])
		}
		return show(o, "trace", query, func(t trace) error { return t.describe(o) })
	}, destinations)
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "give the message a header for selectors, as `NAME:VALUE`; may be repeated")
	cmd.Flags().BoolVar(&persistent, "persistent", true, "trace a persistent message; --persistent=false traces a transient one (QoS 0)")
	cmd.Flags().StringVar(&sender, "sender", "", "trace a message from the connected `CLIENT` that has this client id or address")
	cmd.Flags().StringVar(&userName, "user", "", "check the rights of the user with this `NAME`")
	cmd.Flags().StringVar(&clientID, "client-id", "", "the client `ID` that fills %c in the rules")
	cmd.Flags().StringArrayVar(&roles, "role", nil, "a `ROLE` from a token or a listener; without --user, check an anonymous client; may be repeated")
	return cmd
}

func (p permission) String() string { return either(p.Allowed, "allowed", "refused: "+p.Reason) }

func (t trace) describe(o *operator) error {
	if t.Access != nil {
		if err := errors.Join(o.say("Publish:   %s", t.Access.Publish), o.say("Subscribe: %s", t.Access.Subscribe)); err != nil {
			return err
		}
	}
	if t.Refusal != "" {
		if err := o.say("The publish would wait or fail: %s", t.Refusal); err != nil {
			return err
		}
	}
	if len(t.Items) == 0 {
		return o.say("Nobody would get a message to %s: nothing subscribes to it.", t.Destination)
	}
	o.note("A message to %s:", t.Destination)
	table := display.NewTable(o.cmd.OutOrStdout(), "GETS", "KIND", "NAME", "REASON", "DETAIL")
	for _, stop := range t.Items {
		title := stop.Name
		if stop.Queue != "" && stop.Queue != t.Destination {
			title += " on " + stop.Queue
		}
		table.Row(either(stop.Gets, "yes", "no"), stop.Kind, title, stop.Reason, stop.Detail)
	}
	err := table.Flush()
	if t.More > 0 {
		o.note("There are %d more.", t.More)
	}
	return err
}
