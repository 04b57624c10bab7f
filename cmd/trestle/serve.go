package main

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/gateway"
)

func serveCommand() *cobra.Command {
	var flags config.Flags
	var socket string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a gateway",
		Long: `Run a gateway until SIGTERM or Ctrl-C. 'trestle reload' or SIGHUP reloads the configuration.

By default, the gateway keeps its data in ./data and accepts connections only from this machine.
Flags override TRESTLE_* environment variables, which override the configuration file.`,
		Example: `  trestle serve
  trestle serve --config trestle.toml
  trestle serve --data /var/lib/trestle --listen mqtt://127.0.0.1:1883
  trestle serve --listen openwire://127.0.0.1:61616,bridge://127.0.0.1:61616`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(flags, os.Getenv)
			if err != nil {
				return err
			}
			return serve(cmd.Context(), flags, cmp.Or(socket, os.Getenv(socketVariable)), cfg, newLogger(cfg.Log, cmd.ErrOrStderr()))
		},
	}
	cmd.Flags().StringVar(&flags.Config, "config", "", "read settings from this TOML `FILE`")
	cmd.Flags().StringVar(&flags.Name, "name", "", "the gateway's `NAME` (default trestle)")
	cmd.Flags().StringVar(&flags.Data, "data", "", "keep messages in this `DIR` (default ./data)")
	cmd.Flags().StringVar(&flags.Store, "store", "", "join the failover group of the PostgreSQL or MySQL database at this `URL`")
	cmd.Flags().StringArrayVar(&flags.Listen, "listen", nil, "listen at this `URL` instead of the configured addresses; may be repeated")
	cmd.Flags().StringVar(&socket, "reload-socket", "", "let 'trestle reload' in without a login, by a Unix socket at this `PATH`")
	return cmd
}

func serve(ctx context.Context, flags config.Flags, socketPath string, cfg config.Config, log zerolog.Logger) error {
	gateway.PaceCollector()
	signal.Ignore(syscall.SIGPIPE)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// The socket opens first, so that a reload during a long start waits instead of failing.
	socket, err := listenForReloads(socketPath)
	if err != nil {
		return err
	}
	if socket != nil {
		defer socket.Close()
	}
	source := gateway.Source{Path: config.Path(flags, os.Getenv), Load: func() (config.Config, error) { return config.Load(flags, os.Getenv) }}
	g, err := gateway.StartFrom(source, cfg, log)
	if err != nil {
		return err
	}
	if socket != nil {
		server := &http.Server{Handler: admin.ReloadHandler(g.Reread), ReadTimeout: time.Minute}
		go func() { _ = server.Serve(socket) }() // Serve returns when the socket is closed.
	}
	go func() {
		for range hangups {
			_, _ = g.Reread() // The gateway logs the outcome.
		}
	}()
	g.Wait(ctx)
	log.Info().Msg("stopping")
	return g.Stop()
}

func newLogger(settings config.Log, out io.Writer) zerolog.Logger {
	terminal := display.IsTerminal(out)
	out = display.EscapeLog(out)
	if settings.Format == "text" || settings.Format == "auto" && terminal {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly, NoColor: !terminal || os.Getenv("NO_COLOR") != ""}
	}
	level, _ := zerolog.ParseLevel(settings.Level) // Loading the configuration has validated the level.
	return zerolog.New(out).Level(level).With().Timestamp().Logger()
}
