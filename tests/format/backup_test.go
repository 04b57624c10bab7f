package format_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/backup"
)

var backups = form{"backups", func(t *testing.T, archive []byte) (held kinds) {
	dir, restored := unpack(t, archive), foldersIn(t.TempDir())
	for _, gateway := range gatewaysIn(t, dir) {
		file := filepath.Join(dir, gateway+".backup")
		held = append(held, kindsInBackup(t, file)...)
		trestle(t, "restore", file, restored(gateway))
	}
	check(t, restored, gatewaysIn(t, dir), bridgedAfterRestore)
	return held
}}

func TestKeptBackupsRestoreWhole(t *testing.T) {
	t.Parallel()
	if *write != "" {
		dir := t.TempDir()
		eachFolder(t, newestFolders(t), func(gateway string, store storage.Store) {
			var file bytes.Buffer
			must(t, backup.NewTap(store).Write(t.Context(), &file))
			must(t, os.WriteFile(filepath.Join(dir, gateway+".backup"), file.Bytes(), 0o600))
		})
		backups.add(t, dir)
	}
	backups.checkKept(t)
}
