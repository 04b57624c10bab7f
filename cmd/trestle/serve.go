package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/gateway"
)

func serveCommand() *cobra.Command {
	var flags config.Flags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a gateway",
		Long: `Run a gateway until SIGTERM or Ctrl-C. SIGHUP reloads the configuration.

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
			return serve(cmd.Context(), flags, cfg, newLogger(cfg.Log, cmd.ErrOrStderr()))
		},
	}
	cmd.Flags().StringVar(&flags.Config, "config", "", "read settings from this TOML `FILE`")
	cmd.Flags().StringVar(&flags.Name, "name", "", "the gateway's `NAME` (default trestle)")
	cmd.Flags().StringVar(&flags.Data, "data", "", "keep messages in this `DIR` (default ./data)")
	cmd.Flags().StringVar(&flags.Store, "store", "", "join the failover group of the PostgreSQL or MySQL database at this `URL`")
	cmd.Flags().StringArrayVar(&flags.Listen, "listen", nil, "listen at this `URL` instead of the configured addresses; may be repeated")
	return cmd
}

func serve(ctx context.Context, flags config.Flags, cfg config.Config, log zerolog.Logger) error {
	gateway.PaceCollector()
	signal.Ignore(syscall.SIGPIPE)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	g, err := gateway.Start(cfg, log)
	if err != nil {
		return err
	}
	go func() {
		for range hangups {
			cfg, err := config.Load(flags, os.Getenv)
			if err == nil {
				err = g.Reload(cfg)
			}
			if err != nil {
				log.Error().Err(err).Msg("cannot reload the configuration, so nothing has changed")
			}
		}
	}()
	g.Wait(ctx)
	log.Info().Msg("stopping")
	return g.Stop()
}

func newLogger(settings config.Log, out io.Writer) zerolog.Logger {
	terminal := display.IsTerminal(out)
	if settings.Format == "text" || settings.Format == "auto" && terminal {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly, NoColor: !terminal || os.Getenv("NO_COLOR") != ""}
	}
	level, _ := zerolog.ParseLevel(settings.Level) // Loading the configuration has validated the level.
	return zerolog.New(out).Level(level).With().Timestamp().Logger()
}
