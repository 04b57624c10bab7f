package main

import (
	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

type session struct {
	ID, Protocol, Name, User                       string
	ClientID                                       string `json:"client_id"`
	Connected                                      bool
	Expires, Depth, Unacknowledged, Bytes, Dropped int64
	subscriptions
}

func sessionsCommand() *cobra.Command {
	cmd := listCommand(&cobra.Command{
		Use:   "sessions",
		Short: "List MQTT sessions, and the durable subscriptions of STOMP and JMS clients",
		Example: `  trestle sessions
  trestle sessions --search sensor-7`,
	}, listing[session]{
		route: "sessions", empty: "There are no sessions or durable subscriptions.",
		headings: "ID CLIENT PROTOCOL NAME USER STATE EXPIRES DEPTH UNACKED SIZE DROPPED SUBSCRIPTIONS",
		rows: func(t *display.Table, s session) {
			t.Row(s.ID, s.ClientID, s.Protocol, s.Name, s.User, either(s.Connected, "online", "offline"), formatTime(s.Expires),
				s.Depth, s.Unacknowledged, byteSize(s.Bytes), s.Dropped, s.summary())
		},
	})
	cmd.AddCommand(addYes(apiCommand(&cobra.Command{
		Use:     "delete ID",
		Short:   "Delete a session or a durable subscription, with its messages",
		Example: "  trestle sessions delete 12",
	}, func(o *operator, args []string) error {
		if err := confirm(o.cmd, "delete session %s and the messages that wait for it", args[0]); err != nil {
			return err
		}
		return change(o, "sessions/delete", map[string]string{"id": args[0]}, "sessions", func(any) error { return o.say("Deleted session %s.", args[0]) })
	}, source{route: "sessions", field: "id"})))
	return cmd
}
