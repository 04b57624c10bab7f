package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger"
	"github.com/trestle-mq/trestle/storage/sql"
)

const databasePatience = 30 * time.Second

// fillFolder takes away the folders that it has made, if it fails.
func fillFolder(dir string, fill func(storage.Store) error) error {
	var missing []string
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, path)
	}
	store, err := badger.Open(dir, zerolog.Nop())
	if err == nil {
		if err = fill(store); err != nil && len(missing) > 0 {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	if err != nil {
		for _, path := range missing {
			_ = os.Remove(path) // one that has come into use stays
		}
	}
	return err
}

func fillDatabase(ctx context.Context, cfg config.Config, fill func(storage.Store) error) (where string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, databasePatience, errors.New("its lock did not come free; stop every member of the group"))
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	group, err := sql.Open(cfg.Storage.URL, sql.Options{
		Name: cfg.Name, Member: "trestle restore", Lease: cfg.Storage.Lease, AllowUnsynced: cfg.Storage.AllowUnsynced,
		Log: zerolog.New(impatience(giveUp)),
	})
	if err != nil {
		return "", err
	}
	store, err := group.Acquire(ctx)
	if errors.Is(err, ctx.Err()) && err != nil {
		return "", fmt.Errorf("cannot use the database %s: %w", group, context.Cause(ctx))
	} else if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s, for the group %q", group, cfg.Name), fill(store)
}

// An impatience reads a group's log, the only place where Acquire says why it waits, and gives up there.
type impatience context.CancelCauseFunc

func (giveUp impatience) Write(line []byte) (int, error) {
	var event struct{ Active, Error string }
	err := json.Unmarshal(line, &event)
	if event.Active != "" {
		giveUp(fmt.Errorf("it is in use by %s; stop every member of the group, and restore into an empty database", event.Active))
	} else if event.Error != "" {
		giveUp(fmt.Errorf("%s; check that it runs, and the URL", event.Error))
	}
	return len(line), err
}
