package main

import (
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

type trace struct {
	Destination string
	More        int
	Items       []struct {
		Kind, Name, Reason, Detail string
		Gets                       bool
	}
}

func traceCommand() *cobra.Command {
	var (
		headers    []string
		persistent bool
	)
	cmd := apiCommand(&cobra.Command{
		Use:   "trace DESTINATION",
		Short: "Show who would receive a message, and why the others would not",
		Long:  "List the subscribers, queues and gateways that a message would reach. For each that it would not\nreach, show the reason. No message is sent.",
		Example: `  trestle trace /topic/VirtualTopic.Orders
  trestle trace plant/7/temp
  trestle trace /queue/jobs -H region:eu`,
	}, func(o *operator, args []string) error {
		parsed, err := parseHeaders(headers)
		if err != nil {
			return err
		}
		query := url.Values{"destination": {destinationName(args[0])}, "persistent": {strconv.FormatBool(persistent)}}
		for _, h := range parsed {
			query.Add("header", h[0]+":"+h[1])
		}
		return show(o, "trace", query, func(t trace) error { return t.describe(o) })
	}, destinations)
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "give the message a header for selectors, as `NAME:VALUE`; may be repeated")
	cmd.Flags().BoolVar(&persistent, "persistent", true, "trace a persistent message; --persistent=false traces a transient one (QoS 0)")
	return cmd
}

func (t trace) describe(o *operator) error {
	if len(t.Items) == 0 {
		return o.say("Nobody would get a message to %s: nothing subscribes to it.", t.Destination)
	}
	o.note("A message to %s:", t.Destination)
	table := display.NewTable(o.cmd.OutOrStdout(), "GETS", "KIND", "NAME", "REASON", "DETAIL")
	for _, stop := range t.Items {
		table.Row(either(stop.Gets, "yes", "no"), stop.Kind, stop.Name, stop.Reason, stop.Detail)
	}
	err := table.Flush()
	if t.More > 0 {
		o.note("There are %d more.", t.More)
	}
	return err
}
