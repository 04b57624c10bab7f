package main

import (
	"encoding/base64"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

// bodyPreviewBytes is how much of a body the table shows.
const bodyPreviewBytes = 60

type browsed struct {
	ID, Copy, Body, Encoding              string
	Timestamp, Expires, Size              int64
	Priority, Deliveries                  int
	Persistent, Truncated, Unacknowledged bool
	Headers                               [][2]string
	DeadLetter                            struct{ Origin, Cause string } `json:"dead_letter"`
}

func browseCommand() *cobra.Command {
	var (
		list           = listing[browsed]{route: "messages", empty: "The queue is empty."}
		selector, body string
		ids            []string
		full           bool
	)
	cmd := apiCommand(&cobra.Command{
		Use:   "browse QUEUE",
		Short: "Show a queue's messages without consuming them",
		Example: `  trestle browse jobs --limit 20
  trestle browse orders --body ORD-4711
  trestle browse DLQ.jobs --full --selector "region = 'eu'"`,
	}, func(o *operator, args []string) error {
		queue, err := o.findQueue(args[0])
		if err != nil {
			return err
		}
		noteHint(o.cmd, selector)
		list.query = url.Values{"queue": {queue.Name}, "selector": {selector}, "body": {body}, "id": ids}
		if selector != "" || body != "" {
			list.query.Set("scan", strconv.Itoa(scanSize))
		}
		if full {
			list.query.Set("body_bytes", strconv.Itoa(maxBodyBytes))
			list.rows = describeFull
		} else if !o.json {
			list.query.Set("body_bytes", strconv.Itoa(bodyPreviewBytes))
			list.headings = "ID AGE PRIORITY DELIVERIES STATE SIZE BODY"
			list.rows = func(t *display.Table, m browsed) {
				t.Row(m.ID, age(m.Timestamp), m.Priority, m.Deliveries, m.state(), byteSize(m.Size), m.body())
			}
			if queue.DeadLetters {
				list.headings = "ID AGE PRIORITY DELIVERIES STATE SIZE BODY ORIGIN CAUSE"
				list.rows = func(t *display.Table, m browsed) {
					t.Row(m.ID, age(m.Timestamp), m.Priority, m.Deliveries, m.state(), byteSize(m.Size), m.body(), m.DeadLetter.Origin, m.DeadLetter.Cause)
				}
			}
			if list.query.Has("scan") {
				list.progress = display.CountProgress(o.cmd.ErrOrStderr(), "search", queue.Depth)
			}
		}
		return suggest(list.print(o), "destinations")
	}, queues)
	cmd.Flags().IntVar(&list.limit, "limit", 0, "show at most `N` messages (default all)")
	cmd.Flags().StringVar(&selector, "selector", "", "show only messages whose headers match this `CONDITION`")
	cmd.Flags().StringVar(&body, "body", "", "show only messages whose bodies contain this `TEXT`, ignoring case")
	cmd.Flags().StringArrayVar(&ids, "id", nil, "show only the message with this `ID`; may be repeated")
	cmd.Flags().BoolVar(&full, "full", false, "show the headers and the whole body")
	return cmd
}

func (m browsed) state() string { return either(m.Unacknowledged, "unacked", "ready") }

func (m browsed) body() string {
	body := m.Body
	if raw, err := base64.StdEncoding.DecodeString(body); err == nil && m.Encoding == "base64" {
		body = string(raw)
	}
	return body + either(m.Truncated, "…", "")
}

func describeFull(t *display.Table, m browsed) {
	t.Row("id", m.ID)
	t.Row("copy", m.Copy)
	t.Row("sent", formatTime(m.Timestamp))
	t.Row("expires", formatTime(m.Expires))
	t.Row("priority", m.Priority)
	t.Row("persistent", m.Persistent)
	t.Row("deliveries", m.Deliveries)
	t.Row("state", m.state())
	for _, header := range m.Headers {
		t.Row("header", header[0]+":"+header[1])
	}
	t.Row("body", m.body())
	t.Row()
	// Flushing keeps full bodies from piling up in memory. If it fails, the last Flush reports that.
	_ = t.Flush()
}
