package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/cli/pubsub"
)

type subFlags struct {
	connectFlags
	count                   int
	selector                string
	wait                    time.Duration
	retained, verbose, json bool
}

func subCommand() *cobra.Command {
	var flags subFlags
	cmd := &cobra.Command{
		Use:   "sub URL DESTINATION",
		Short: "Receive messages",
		Long: "Print the body of each message, followed by a line feed, and then acknowledge the message.\n" +
			"On a terminal, control characters are escaped. A pipe or a file gets the body unchanged.\n\n" + urlHelp,
		Example: `  trestle sub stomp://127.0.0.1 /queue/jobs --count 1
  trestle sub mqtt://127.0.0.1 'plant/#' --verbose
  trestle sub stomp://127.0.0.1 /queue/jobs --selector "region = 'eu'" --wait 5s --json`,
		Args:              arguments(2, 2),
		ValidArgsFunction: completeURL,
		RunE:              flags.run,
	}
	flags.add(cmd)
	cmd.Flags().IntVarP(&flags.count, "count", "n", 0, "consume `N` messages and leave the rest (default: continue until Ctrl-C)")
	cmd.Flags().DurationVar(&flags.wait, "wait", 0, "stop after this `TIME`, and fail if --count is not reached")
	cmd.Flags().StringVar(&flags.selector, "selector", "", "receive only messages whose headers match this `CONDITION` (STOMP only)")
	cmd.Flags().BoolVar(&flags.retained, "retained", false, "start with the retained values (over MQTT this is the default; turn it off with --retained=false)")
	cmd.Flags().BoolVarP(&flags.verbose, "verbose", "v", false, "put each message's destination before its body")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print each message as a line of JSON, with its headers")
	return cmd
}

func (f *subFlags) run(cmd *cobra.Command, args []string) error {
	gateway, err := f.parse(args[0], pubsub.Schemes...)
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("count") && f.count < 1 || f.wait < 0 {
		return errors.New("--count and --wait must be above 0; leave them out for no limit")
	}
	noteHint(cmd, f.selector)
	// A closed pipe must not kill the process before it has acknowledged what it printed.
	signal.Ignore(syscall.SIGPIPE)
	ctx := cmd.Context()
	timeUp := fmt.Errorf("no more messages arrived within %s", f.wait)
	if f.wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, f.wait, timeUp)
		defer cancel()
	}
	taken, subscribed := 0, false
	terminal := display.IsTerminal(cmd.OutOrStdout())
	subscription := pubsub.Subscription{
		Destination: args[1], Selector: f.selector, Count: f.count,
		Ready: func() { subscribed = true },
		Handle: func(m pubsub.Message) error {
			if err := f.print(cmd.OutOrStdout(), terminal, m); err != nil {
				return fmt.Errorf("cannot print a message, so it is not acknowledged: %w", err)
			}
			taken++
			return nil
		},
	}
	if cmd.Flags().Changed("retained") {
		subscription.Retained = &f.retained
	}
	err = pubsub.Subscribe(ctx, gateway, subscription)
	switch {
	case errors.Is(err, timeUp) && !subscribed:
		return fmt.Errorf("%s did not confirm the subscription within %s; see the gateway's log, or raise --wait", gateway, f.wait)
	case !errors.Is(err, timeUp) && !errors.Is(err, errInterrupted) || !subscribed:
		return err
	case f.count > 0:
		return fmt.Errorf("received %d of %s: %w", taken, messages(int64(f.count)), err)
	}
	return nil
}

func (f *subFlags) print(out io.Writer, terminal bool, m pubsub.Message) error {
	line := string(m.Body)
	if f.json {
		encoding := "utf-8"
		if !utf8.Valid(m.Body) {
			line, encoding = base64.StdEncoding.EncodeToString(m.Body), "base64"
		}
		return printJSON(out, struct {
			Destination string          `json:"destination"`
			Headers     []pubsub.Header `json:"headers"`
			Body        string          `json:"body"`
			Encoding    string          `json:"encoding"`
		}{m.Destination, append([]pubsub.Header{}, m.Headers...), line, encoding})
	}
	if terminal {
		line = display.Text(line)
	}
	if f.verbose {
		line = display.Text(m.Destination) + " " + line
	}
	_, err := io.WriteString(out, line+"\n")
	return err
}
