package main

import (
	"fmt"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

type session struct {
	ID, Protocol, Name, User, Mark                 string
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
		sinceStart: "DROPPED counts",
		headings:   "ID CLIENT PROTOCOL NAME USER STATE EXPIRES DEPTH UNACKED SIZE DROPPED SUBSCRIPTIONS",
		rows: func(t *display.Table, s session) {
			t.Row(s.ID, s.ClientID, s.Protocol, s.Name, s.User, either(s.Connected, "online", "offline"), formatTime(s.Expires),
				s.Depth, s.Unacknowledged, byteSize(s.Bytes), s.Dropped, s.summary())
		},
	})
	addSort(cmd)
	cmd.AddCommand(addYes(apiCommand(&cobra.Command{
		Use:     "delete ID",
		Short:   "Delete a session or a durable subscription, with its messages",
		Example: "  trestle sessions delete 12",
	}, func(o *operator, args []string) error {
		found, err := o.findSession(args[0])
		if err == nil {
			err = confirm(o.cmd, "delete session %s of %s and its %s", found.ID, found.ClientID, messages(found.Depth))
		}
		if err != nil {
			return err
		}
		request := asCounted(o.cmd, map[string]string{"id": found.ID}, found.Mark)
		return change(o, "sessions/delete", request, "sessions", func(any) error { return o.say("Deleted session %s.", args[0]) })
	}, source{route: "sessions", field: "id"})))
	return cmd
}

func (o *operator) findSession(id string) (session, error) {
	serial, err := strconv.ParseUint(id, 10, 63)
	if err != nil || serial == 0 {
		return session{}, fmt.Errorf("%q is not a session ID; use the number from 'trestle sessions'", id)
	}
	var page struct{ Items []session }
	query := url.Values{"after": {strconv.FormatUint(serial-1, 10)}, "limit": {"1"}}
	if err := o.Get(o.cmd.Context(), "sessions", query, &page); err != nil {
		return session{}, err
	}
	if len(page.Items) == 0 || page.Items[0].ID != strconv.FormatUint(serial, 10) {
		return session{}, fmt.Errorf("session %d: not found; see 'trestle sessions'", serial)
	}
	return page.Items[0], nil
}
