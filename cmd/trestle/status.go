package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

type failover struct {
	Text    string
	Console string `json:"active_console"`
}

type status struct {
	Failover                      failover
	Name, Version, Role, Store    string
	Started, Now                  int64
	Connections, Dropped, Refused map[string]int64
	Queues, Sessions, Retained    int
	Scheduled                     int64
	Published, Delivered, Expired int64
	DeadLettered                  int64          `json:"dead_lettered"`
	BacklogMessages               int64          `json:"backlog_messages"`
	BacklogBytes                  int64          `json:"backlog_bytes"`
	DiskFree                      *int64         `json:"disk_free"`
	Alerts                        []alert        `json:"troubles"`
	AlertCounts                   map[string]int `json:"trouble_counts"`
	CountedSince                  int64          `json:"counted_since"`
}

type alert struct{ Kind, Subject, Text string }

func statusCommand() *cobra.Command {
	return apiCommand(&cobra.Command{
		Use:   "status",
		Short: "Show a gateway's role, totals and alerts",
		Example: `  trestle status
  trestle status --api https://gateway.example:8162 --ca ca.pem --json`,
	}, func(o *operator, _ []string) error {
		return show(o, "status", nil, func(s status) error {
			table := display.NewTable(o.cmd.OutOrStdout())
			s.describe(table)
			return table.Flush()
		})
	})
}

func (s status) describe(t *display.Table) {
	t.Row("name", s.Name)
	t.Row("role", s.Role)
	if s.Failover.Text != "" {
		t.Row("failover", s.Failover.Text)
	}
	if s.Failover.Console != "" {
		t.Row("active console", s.Failover.Console)
	}
	t.Row("version", s.Version)
	t.Row("store", s.Store)
	t.Row("uptime", formatDuration(time.Duration(s.Now-s.Started)*time.Millisecond))
	if s.Role == "active" {
		s.describeFigures(t)
	}
	listed := map[string]int{}
	for _, a := range s.Alerts {
		t.Row("alert", a.Subject+": "+a.Text)
		listed[a.Kind]++
	}
	for _, kind := range slices.Sorted(maps.Keys(s.AlertCounts)) {
		if listed[kind] < s.AlertCounts[kind] {
			t.Row("more alerts", fmt.Sprintf("%s: the worst %d of %d are listed", kind, listed[kind], s.AlertCounts[kind]))
		}
	}
}

func (s status) describeFigures(t *display.Table) {
	t.Row("connections", formatCounts(s.Connections))
	t.Row("queues", s.Queues)
	t.Row("sessions", s.Sessions)
	t.Row("retained", s.Retained)
	t.Row("scheduled", s.Scheduled)
	t.Row("backlog", messages(s.BacklogMessages)+", "+byteSize(s.BacklogBytes))
	// A gateway of the first release does not say when it became active.
	t.Row("counted since", formatTime(cmp.Or(s.CountedSince, s.Started))+", when the gateway became active")
	t.Row("published", s.Published)
	t.Row("delivered", s.Delivered)
	t.Row("expired", s.Expired)
	t.Row("dead-lettered", s.DeadLettered)
	t.Row("dropped", formatCounts(s.Dropped))
	t.Row("refused", formatCounts(s.Refused))
	if s.DiskFree != nil {
		t.Row("disk free", byteSize(*s.DiskFree))
	}
}

// formatCounts formats a total, followed by those of its parts that are not 0.
func formatCounts(counts map[string]int64) string {
	var total int64
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		total += counts[key]
		if counts[key] != 0 {
			parts = append(parts, fmt.Sprint(key, " ", counts[key]))
		}
	}
	if total == 0 {
		return "0"
	}
	return fmt.Sprintf("%d (%s)", total, strings.Join(parts, ", "))
}
