package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/storage/backup"
)

func backupCommand() *cobra.Command {
	return apiCommand(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a running gateway's state to a file",
		Long: "Save a consistent snapshot of a running gateway's messages, sessions and retained values.\n" +
			"An existing FILE is replaced only after the new backup is complete, verified and synced.",
		Example: `  trestle backup monday.backup
  trestle backup monday.backup --api https://gateway.example:8162 --ca ca.pem`,
		Args: arguments(1, 1),
	}, func(o *operator, args []string) error {
		summary, err := saveBackup(o, args[0])
		if err != nil {
			return fmt.Errorf("no backup was saved as %s: %w", args[0], err)
		}
		if o.json {
			return printJSON(o.cmd.OutOrStdout(), map[string]any{"file": args[0], "bytes": summary.Size, "taken": summary.Taken.UnixMilli()})
		}
		return o.say("Saved %s: %s, as of %s.", args[0], byteSize(summary.Size), formatTime(summary.Taken.UnixMilli()))
	})
}

// saveBackup downloads into a temporary file beside path, and renames that only once it is verified.
func saveBackup(o *operator, path string) (summary backup.Summary, err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	info, statErr := os.Lstat(path)
	if path == "-" || path == "" || statErr == nil && !info.Mode().IsRegular() {
		return summary, errors.New("it is not a regular file; give the path of a file")
	}
	folder := filepath.Dir(path)
	file, err := os.CreateTemp(folder, "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return summary, fmt.Errorf("cannot write in %s: %w; choose a writable folder", folder, errors.Unwrap(err))
	}
	summary, err = download(o, file)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return summary, errors.Join(err, os.Remove(file.Name()))
	}
	if dir, err := os.Open(folder); err == nil {
		// Not every system can sync a folder. Without the sync, a crash at worst leaves the previous file.
		_ = errors.Join(dir.Sync(), dir.Close())
	}
	return summary, nil
}

func download(o *operator, file *os.File) (summary backup.Summary, err error) {
	stream, err := o.Stream(o.cmd.Context(), "backup")
	if err != nil {
		return summary, err
	}
	defer stream.Close()
	progress := display.ByteProgress(o.cmd.ErrOrStderr(), "backup", -1)
	size, err := io.Copy(io.MultiWriter(file, progress), stream)
	progress.Clear()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return summary, errors.New("the gateway aborted the backup; its log says why")
	}
	if err != nil {
		return summary, err
	}
	progress = display.ByteProgress(o.cmd.ErrOrStderr(), "verify", size)
	defer progress.Clear()
	summary, err = backup.Verify(bufio.NewReader(io.TeeReader(cancellableReader(o.cmd.Context(), file, size), progress)))
	if err != nil {
		return summary, err
	}
	return summary, file.Sync()
}

// cancellableReader reads a file from its start, and fails once ctx has ended.
func cancellableReader(ctx context.Context, file *os.File, size int64) io.Reader {
	return contextReader{ctx, io.NewSectionReader(file, 0, size)}
}

type contextReader struct {
	ctx context.Context
	io.Reader
}

func (s contextReader) Read(b []byte) (int, error) {
	if err := context.Cause(s.ctx); err != nil {
		return 0, err
	}
	return s.Reader.Read(b)
}
