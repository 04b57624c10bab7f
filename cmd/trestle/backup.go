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
		Long:  "Copy a running gateway's messages, sessions and retained values, as of one moment.\nFILE is replaced only once the new copy is whole, verified and on disk.",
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
		return o.say("Saved %s: %s, as of %s.", args[0], byteSize(summary.Size), moment(summary.Taken.UnixMilli()))
	})
}

func saveBackup(o *operator, path string) (summary backup.Summary, err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Lstat(path); path == "-" || path == "" || err == nil && !info.Mode().IsRegular() {
		return summary, errors.New("it is not a file; name one")
	}
	folder := filepath.Dir(path)
	file, err := os.CreateTemp(folder, "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return summary, fmt.Errorf("cannot write in %s: %w; choose a writable folder", folder, errors.Unwrap(err))
	}
	summary, err = download(o, file)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return summary, errors.Join(err, os.Remove(file.Name()))
	}
	if dir, err := os.Open(folder); err == nil {
		_ = errors.Join(dir.Sync(), dir.Close()) // not every system can; a crash then leaves the file that was there before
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
	if progress.Clear(); errors.Is(err, io.ErrUnexpectedEOF) {
		return summary, errors.New("the gateway broke it off; its log says why")
	} else if err != nil {
		return summary, err
	}
	progress = display.ByteProgress(o.cmd.ErrOrStderr(), "verify", size)
	defer progress.Clear()
	if summary, err = backup.Verify(bufio.NewReader(io.TeeReader(readUntil(o.cmd.Context(), file, size), progress))); err != nil {
		return summary, err
	}
	return summary, file.Sync()
}

// readUntil reads a file from its start, and fails once ctx has ended.
func readUntil(ctx context.Context, file *os.File, size int64) io.Reader {
	return stoppable{ctx, io.NewSectionReader(file, 0, size)}
}

type stoppable struct {
	ctx context.Context
	io.Reader
}

func (s stoppable) Read(b []byte) (int, error) {
	if err := context.Cause(s.ctx); err != nil {
		return 0, err
	}
	return s.Reader.Read(b)
}
