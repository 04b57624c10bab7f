package main

import (
	"errors"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/cli/apiclient"
	"github.com/trestle-mq/trestle/internal/cli/display"
)

func moveCommand() *cobra.Command {
	var t queueOperation
	return t.addFlags(addYes(apiCommand(&cobra.Command{
		Use:   "move FROM TO",
		Short: "Move a queue's messages to another destination",
		Long: "Move messages in order from the queue FROM to the destination TO, up to as many as FROM holds now.\n" +
			"Each message is always in exactly one of the two, so it is safe to interrupt the command.\n" +
			"A move to a topic, or to a queue that drops its oldest messages, asks for confirmation.",
		Example: `  trestle move jobs.old jobs
  trestle move /queue/jobs /queue/jobs.eu --selector "region = 'eu'" --limit 100`,
	}, func(o *operator, args []string) error {
		to, err := o.moveTarget(args[1])
		if err != nil {
			return err
		}
		if err := to.CheckPublish(); err != nil {
			return err
		}
		total, err := t.plan(o, args[0])
		t.To = destinationName(args[1])
		if err == nil && to.String() == t.Queue {
			err = errors.New("FROM and TO are the same queue; name another destination")
		} else if err == nil {
			err = o.confirmMove(to, t.To, total)
		}
		if err != nil {
			return err
		}
		return t.run(o, "move", total, "Moved", " to "+to.String())
	}, queues, destinations)))
}

// confirmMove says if a move will make a queue, and asks if it could destroy messages. The API knows to as text.
func (o *operator) confirmMove(to name.Name, text string, total int64) error {
	var preview struct {
		NewQueue bool `json:"new_queue"`
		Warning  string
	}
	err := o.Get(o.cmd.Context(), "preview", url.Values{"destination": {text}, "action": {"move"}}, &preview)
	if errors.Is(err, apiclient.ErrNoRoute) { // An older gateway lacks the route.
		preview.Warning = either(to.Kind == name.Topic, "a topic drops them if it has no subscribers", "")
	} else if err != nil {
		return err
	}
	if preview.NewQueue && total > 0 {
		o.note("There is no queue %s, so this makes a new one.", display.Text(to.String()))
	}
	if preview.Warning == "" {
		return nil
	}
	return confirm(o.cmd, "move %s to %s (%s)", messages(total), to, preview.Warning)
}

// moveTarget returns the destination that the gateway will take text to mean.
func (o *operator) moveTarget(text string) (name.Name, error) {
	to, err := parseName(text)
	if listed := name.Parse(text); name.HasPrefix(text) && listed != to {
		if found, findErr := o.findQueue(text); findErr == nil {
			return name.Parse(found.Name), nil
		}
	}
	return to, err
}
