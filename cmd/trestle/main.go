// Trestle is a message gateway where MQTT devices, STOMP services and JMS programs meet.
//
// This package is its command line. Each command has a file of the same name, and api.go, queue.go, connect.go and
// terminal.go have what several commands share. A command exits with 0 only if its work is done, asks before it
// destroys messages, and never prints a password that it was given.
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

// exitInterrupted is the exit code that shells use for Ctrl-C.
const exitInterrupted = 130

var errInterrupted = errors.New("interrupted")

func main() {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancelCause(context.Background())
	context.AfterFunc(signalled, func() {
		stop() // A second signal now ends the process at once.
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
		Short: "A message gateway where MQTT devices, STOMP services and JMS programs meet",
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
	group("Set up and run", serveCommand(), checkCommand(), reloadCommand(), importCommand(), passwdCommand(), backupCommand(), restoreCommand(), salvageCommand())
	group("Send and receive", pubCommand(), subCommand())
	group("Inspect", statusCommand(), destinationsCommand(), clientsCommand(), sessionsCommand(), retainedCommand(), scheduledCommand(),
		bridgesCommand(), networkCommand(), browseCommand(), traceCommand())
	group("Manage", usersCommand(), moveCommand(), retryCommand(), purgeCommand(), deleteCommand(), kickCommand(), forgetCommand())
	root.AddCommand(versionCommand())
	return root
}

// hidePasswords masks the password of any URL among the arguments. A URL that was given in the wrong place may be
// quoted in an error as a file, a name or a number.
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

// onlyFlags refuses any argument. The likeliest mistake is a configuration file without --config.
func onlyFlags(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return fmt.Errorf("'%s' takes only flags; if that is a configuration file, write --config %s", cmd.CommandPath(), args[0])
}

// arguments refuses too few or too many arguments. Its error shows the command's first example.
func arguments(minimum, maximum int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) >= minimum && len(args) <= maximum {
			return nil
		}
		example, _, _ := strings.Cut(strings.TrimSpace(cmd.Example), "\n")
		return fmt.Errorf("usage: %s\nexample: %s", cmd.UseLine(), example)
	}
}
