package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/salvage"
	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/importer/mosquitto"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/backup"
	"github.com/trestle-mq/trestle/storage/memory"
)

// importState loads a mosquitto.db into the store that serve would use with the same flags.
func importState(cmd *cobra.Command, path string, flags config.Flags) error {
	cfg, err := config.Load(flags, os.Getenv)
	if err != nil {
		return err
	}
	state, notes, err := mosquitto.ReadState(path, &cfg, time.Now())
	if err != nil {
		return err
	}
	where, err := writeState(cmd.Context(), state, cfg)
	if errors.Is(err, backup.ErrNotEmpty) {
		err = errors.New("the store is not empty; import into a new folder or an empty database, before a gateway has run on it")
	}
	if err != nil {
		return fmt.Errorf("cannot load %s: %w", path, err)
	}
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), note)
	}
	subscriptions, queued := 0, len(state.Unrouted)
	for _, s := range state.Sessions {
		subscriptions, queued = subscriptions+len(s.Subscriptions), queued+len(s.Backlog)
	}
	for _, backlog := range state.Outbound {
		queued += len(backlog)
	}
	return display.Line(cmd.OutOrStdout(), "Loaded %s into %s. Retained messages: %d. Sessions: %d. Subscriptions: %d. Queued messages: %d.",
		path, where, len(state.Retained), len(state.Sessions), subscriptions, queued)
}

// writeState builds the store in memory and restores a backup of that, since a gateway refuses a store whose restore has not finished.
func writeState(ctx context.Context, state *core.State, cfg config.Config) (where string, err error) {
	built := memory.New()
	if err := core.Load(built, state); err != nil {
		return "", err
	}
	var saved bytes.Buffer
	if err := errors.Join(backup.NewTap(built).Write(ctx, &saved), built.Close()); err != nil {
		return "", err
	}
	open := func() (io.ReadCloser, error) {
		return io.NopCloser(contextReader{ctx, bytes.NewReader(saved.Bytes())}), nil
	}
	fill := func(into storage.Store) error { return errors.Join(salvage.Restore(open, into, nil), into.Close()) }
	if cfg.Storage.URL != "" {
		return writeToDatabase(ctx, cfg, fill)
	}
	return cfg.Storage.Dir, writeToFolder(cfg.Storage.Dir, fill)
}
