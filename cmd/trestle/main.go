// Trestle is a message gateway where MQTT devices and STOMP services meet.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

// exitInterrupted is what shells report for Ctrl-C.
const exitInterrupted = 130

var errInterrupted = errors.New("interrupted")

func main() {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancelCause(context.Background())
	context.AfterFunc(signalled, func() {
		stop() // a second signal ends the process at once
		cancel(errInterrupted)
	})
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		text := strings.ReplaceAll(hidePasswords(err.Error(), os.Args[1:]), "\n\t", "\n  ")
		fmt.Fprintln(os.Stderr, display.Lines(text))
		if errors.Is(err, errInterrupted) {
			os.Exit(exitInterrupted)
		}
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "trestle",
		Short: "A message gateway where MQTT devices and STOMP services meet",
		Example: `  trestle serve
  trestle pub mqtt://127.0.0.1 /queue/jobs hello
  trestle destinations
  trestle sub stomp://127.0.0.1 /queue/jobs --count 1`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Set up and run", serveCommand(), checkCommand(), importCommand(), passwdCommand(), backupCommand(), restoreCommand(), salvageCommand())
	group("Send and receive", pubCommand(), subCommand())
	group("Look", statusCommand(), destinationsCommand(), clientsCommand(), sessionsCommand(), retainedCommand(), scheduledCommand(),
		bridgesCommand(), browseCommand(), traceCommand())
	group("Mend", moveCommand(), retryCommand(), purgeCommand(), deleteCommand(), kickCommand(), forgetCommand())
	root.AddCommand(versionCommand())
	return root
}

// hidePasswords is for a URL that was given in the wrong place, and is quoted back as a file, a name or a number.
func hidePasswords(text string, args []string) string {
	for _, arg := range args {
		_, rest, _ := strings.Cut(arg, "://")
		if _, password, ok := strings.Cut(rest[:max(strings.LastIndexByte(rest, '@'), 0)], ":"); ok && password != "" {
			quoted := fmt.Sprintf("%q", ":"+password+"@")
			text = strings.NewReplacer(":"+password+"@", ":***@", quoted[1:len(quoted)-1], ":***@").Replace(text)
		}
	}
	return text
}

// onlyFlags refuses an argument, which is most likely a file that lacks its flag.
func onlyFlags(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return fmt.Errorf("'%s' takes only flags; if that is a configuration file, write --config %s", cmd.CommandPath(), args[0])
}

// arguments refuses too few or too many, with the command's first example.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) >= least && len(args) <= most {
			return nil
		}
		example, _, _ := strings.Cut(strings.TrimSpace(cmd.Example), "\n")
		return fmt.Errorf("usage: %s\nsuch as: %s", cmd.UseLine(), example)
	}
}
