package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/core/salvage"
	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger"
)

func salvageCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "salvage DAMAGED-FOLDER NEW-FOLDER",
		Short: "Copy the readable data from a damaged data folder to a new one",
		Long: "Copy the readable data from a damaged data folder to a new one, and report what is lost.\n" +
			"Stop the gateway first. The damaged folder is not modified.",
		Example: "  trestle salvage /var/lib/trestle /var/lib/trestle-saved",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := salvageFolder(cmd.Context(), args[0], args[1])
			if err != nil {
				return fmt.Errorf("cannot salvage %s: %w", args[0], err)
			}
			return printSalvage(cmd.OutOrStdout(), report, args[1])
		},
	}
}

func salvageFolder(ctx context.Context, from, to string) (report salvage.Report, err error) {
	if entries, _ := os.ReadDir(to); len(entries) > 0 {
		return report, fmt.Errorf("%s is not empty; name a new folder", to)
	}
	read := func(visit func(storage.Record) error) ([]storage.Loss, error) {
		return badger.Salvage(from, func(r storage.Record) error { return cmp.Or(context.Cause(ctx), visit(r)) })
	}
	err = writeToFolder(to, func(into storage.Store) error {
		report, err = salvage.Salvage(read, into)
		return errors.Join(err, into.Close())
	})
	return report, err
}

func printSalvage(out io.Writer, report salvage.Report, to string) error {
	var errs []error
	say := func(format string, args ...any) { errs = append(errs, display.Line(out, format, args...)) }
	for _, loss := range report.Losses {
		if loss.Places > 1 {
			loss.Fault += fmt.Sprintf(" (%d records)", loss.Places)
		}
		say("%s %s. That may have held: %s.", loss.File, loss.Fault, cmp.Or(strings.Join(loss.Kinds, ", "), "nothing that is needed"))
	}
	table := display.NewTable(out, "BACKLOG", "HELD", "SAVED", "MOVED TO")
	for _, q := range report.Queues {
		held := any(q.Held)
		if q.Held < 0 {
			held = "unknown"
		}
		table.Row(cmp.Or(q.Name, "unknown"), held, q.Saved, q.MovedTo)
	}
	errs = append(errs, table.Flush())
	if report.Whole() {
		say("Nothing is lost.")
	}
	say("Saved into %s: %d messages in %d backlogs, and %d retained values.", to, report.Messages, report.Backlogs, report.Retained)
	return errors.Join(errs...)
}
