package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/cli/pubsub"
)

func moveCommand() *cobra.Command {
	var t queueOperation
	return t.addFlags(addYes(apiCommand(&cobra.Command{
		Use:   "move FROM TO",
		Short: "Move a queue's messages to another destination",
		Long: "Move messages in order from the queue FROM to the destination TO, up to as many as FROM holds now.\n" +
			"Each message is always in exactly one of the two, so it is safe to interrupt the command.\n" +
			"A move to a topic asks for confirmation.",
		Example: `  trestle move jobs.old jobs
  trestle move /queue/jobs /queue/jobs.eu --selector "region = 'eu'" --limit 100`,
	}, func(o *operator, args []string) error {
		spelled, err := pubsub.STOMPName(args[1])
		if err != nil {
			return err
		}
		to := name.Parse(spelled)
		if err := to.CheckPublish(); err != nil {
			return err
		}
		total, err := t.plan(o, args[0])
		t.To = to.String()
		if err == nil && t.To == t.Queue {
			err = errors.New("FROM and TO are the same queue; name another destination")
		} else if err == nil && to.Kind == name.Topic {
			err = confirm(o.cmd, "move %s to the topic %s, which drops them if it has no subscribers", messages(total), t.To)
		}
		if err != nil {
			return err
		}
		return t.run(o, "move", total, "Moved", " to "+t.To)
	}, queues, destinations)))
}
