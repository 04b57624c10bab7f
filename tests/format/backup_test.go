package format_test

import (
	"path/filepath"
	"testing"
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
