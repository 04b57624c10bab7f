package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/core/salvage"
	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger"
	"github.com/trestle-mq/trestle/storage/sql"
)

func restoreCommand() *cobra.Command {
	var flags config.Flags
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into an empty store",
		Long: "Load a backup into a new folder or an empty database. No gateway may be using it.\n" +
			"If the backup is damaged or the store is not empty, the command fails and changes nothing.",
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

// restoreTarget chooses the store in the same way as serve, except that there is no default.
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
		open := func() (io.ReadCloser, error) {
			return io.NopCloser(cancellableReader(cmd.Context(), file, info.Size())), nil
		}
		return salvage.Restore(open, into, func(done int64) { progress.Set(min(scale*done, info.Size())) })
	}
	// Merely opening a store creates its files or tables, so the backup is verified first, by a dry run. The dry run
	// stops halfway through a restore, which is why its progress is doubled.
	if err := load("verify", dryRunStore{}, 2); !errors.Is(err, errDryRunPassed) {
		return "", err
	}
	fill := func(into storage.Store) error { return errors.Join(load("restore", into, 1), into.Close()) }
	if cfg.Storage.URL != "" {
		return writeToDatabase(cmd.Context(), cfg, fill)
	}
	return cfg.Storage.Dir, writeToFolder(cfg.Storage.Dir, fill)
}

// A dryRunStore is an empty store that ends a restore at its first write. By then, every check of the backup has
// passed.
type dryRunStore struct{}

var errDryRunPassed = errors.New("the backup would be accepted")

func (dryRunStore) Commit(*storage.Batch) error                            { return errDryRunPassed }
func (dryRunStore) Read(_, _ storage.Key, _ int) ([]storage.Record, error) { return nil, nil }
func (dryRunStore) AwaitCatchUp()                                          {}
func (dryRunStore) Free() int64                                            { return storage.Unlimited }
func (dryRunStore) Close() error                                           { return nil }

const databaseTimeout = 30 * time.Second

// writeToFolder opens a store in dir, and passes it to fill. If that fails, it removes the folders that it has
// created.
func writeToFolder(dir string, fill func(storage.Store) error) error {
	var missing []string
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	store, err := badger.Open(dir, zerolog.Nop())
	if err == nil {
		err = fill(store)
		if err != nil && len(missing) > 0 {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	if err != nil {
		for _, path := range missing {
			// Remove fails on a folder that something else has started to use, which is as it should be.
			_ = os.Remove(path)
		}
	}
	return err
}

// writeToDatabase takes the failover group's lock, and passes its store to fill. It returns a description of the
// store.
func writeToDatabase(ctx context.Context, cfg config.Config, fill func(storage.Store) error) (where string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, databaseTimeout, errors.New("its lock is still held; stop every member of the failover group"))
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	group, err := sql.Open(cfg.Storage.URL, sql.Options{
		Name: cfg.Name, Member: "trestle restore", Lease: cfg.Storage.Lease, AllowUnsynced: cfg.Storage.AllowUnsynced,
		Log: zerolog.New(abortingLog(abort)),
	})
	if err != nil {
		return "", err
	}
	store, err := group.Acquire(ctx)
	if err != nil && errors.Is(err, ctx.Err()) {
		return "", fmt.Errorf("cannot use the database %s: %w", group, context.Cause(ctx))
	}
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, for the group %q", group, cfg.Name), fill(store)
}

// An abortingLog cancels Acquire as soon as the group's log says why it is waiting, which Acquire reports nowhere
// else.
type abortingLog context.CancelCauseFunc

func (abort abortingLog) Write(line []byte) (int, error) {
	var event struct{ Active, Error string }
	err := json.Unmarshal(line, &event)
	if event.Active != "" {
		abort(fmt.Errorf("it is in use by %s; stop every member of the group, and restore into an empty database", event.Active))
	} else if event.Error != "" {
		abort(fmt.Errorf("%s; check the URL, and that the database is running", event.Error))
	}
	return len(line), err
}
