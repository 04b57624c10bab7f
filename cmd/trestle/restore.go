package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/core/salvage"
	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/storage"
)

func restoreCommand() *cobra.Command {
	var flags config.Flags
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into an empty store",
		Long: "Load a backup into a new folder or an empty database, which no gateway may be using.\n" +
			"A damaged file, or a store that is not empty, is refused and leaves the store as it was.",
		Example: `  trestle restore monday.backup --data /var/lib/trestle
  trestle restore monday.backup --store postgres://trestle@db/trestle --name dc1
  trestle restore monday.backup --config trestle.toml`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := restoreTarget(flags)
			if err != nil {
				return err
			}
			where, err := restore(cmd, args[0], cfg)
			if err != nil {
				return fmt.Errorf("cannot restore %s: %w", args[0], err)
			}
			return display.Line(cmd.OutOrStdout(), "Restored %s into %s.", args[0], where)
		},
	}
	cmd.Flags().StringVar(&flags.Data, "data", "", "restore into this `DIR`")
	cmd.Flags().StringVar(&flags.Store, "store", "", "restore into the PostgreSQL or MySQL database at this `URL`")
	cmd.Flags().StringVar(&flags.Name, "name", "", "the `NAME` of the failover group that will use the database (default trestle)")
	cmd.Flags().StringVar(&flags.Config, "config", "", "take the store and the name from this TOML `FILE`")
	cobra.CheckErr(cmd.MarkFlagDirname("data"))
	return cmd
}

// restoreTarget chooses the store as serve does, but has no default.
func restoreTarget(flags config.Flags) (config.Config, error) {
	named := cmp.Or(flags.Data, flags.Store, flags.Config)
	for _, variable := range []string{"CONFIG", "DATA", "STORE", "STORAGE_DIR", "STORAGE_URL"} {
		named = cmp.Or(named, os.Getenv("TRESTLE_"+variable))
	}
	if named == "" || flags.Data != "" && flags.Store != "" {
		return config.Config{}, errors.New("name one store to restore into, with --data DIR, --store URL or --config FILE")
	}
	cfg, err := config.Load(flags, os.Getenv)
	if flags.Data != "" {
		cfg.Storage.URL = ""
	}
	return cfg, err
}

func restore(cmd *cobra.Command, path string, cfg config.Config) (where string, err error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("%w; name a file that trestle backup wrote", cmp.Or(errors.Unwrap(err), errors.New("it is not a file")))
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	load := func(what string, into storage.Store, scale int64) error {
		progress := display.ByteProgress(cmd.ErrOrStderr(), what, info.Size())
		defer progress.Clear()
		open := func() (io.ReadCloser, error) { return io.NopCloser(readUntil(cmd.Context(), file, info.Size())), nil }
		return salvage.Restore(open, into, func(done int64) { progress.Set(min(scale*done, info.Size())) })
	}
	// Merely opening a store makes its files or tables, so the backup must pass first. That is half of a restore.
	if err := load("verify", rehearsal{}, 2); !errors.Is(err, errRehearsed) {
		return "", err
	}
	fill := func(into storage.Store) error { return errors.Join(load("restore", into, 1), into.Close()) }
	if cfg.Storage.URL != "" {
		return fillDatabase(cmd.Context(), cfg, fill)
	}
	return cfg.Storage.Dir, fillFolder(cfg.Storage.Dir, fill)
}

// A rehearsal is an empty store that ends a restore at its first write, when every check of the backup has passed.
type rehearsal struct{}

var errRehearsed = errors.New("the backup would be accepted")

func (rehearsal) Commit(*storage.Batch) error                            { return errRehearsed }
func (rehearsal) Read(_, _ storage.Key, _ int) ([]storage.Record, error) { return nil, nil }
func (rehearsal) Free() int64                                            { return storage.Unlimited }
func (rehearsal) Close() error                                           { return nil }
