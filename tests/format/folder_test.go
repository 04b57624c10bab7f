package format_test

import (
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger"
)

var folders = form{"folders", func(t *testing.T, archive []byte) (held kinds) {
	dir := unpack(t, archive)
	check(t, foldersIn(dir), gatewaysIn(t, dir), bridgedOnce)
	eachFolder(t, archive, func(_ string, store storage.Store) { held = append(held, kindsIn(t, store)...) })
	return held
}}

func newestFolders(t *testing.T) []byte {
	paths := kept(t, folders.name)
	return read(t, paths[len(paths)-1])
}

// eachFolder opens an archive's stores with no gateway, which would change their records.
func eachFolder(t *testing.T, archive []byte, visit func(gateway string, store storage.Store)) {
	dir := unpack(t, archive)
	for _, gateway := range gatewaysIn(t, dir) {
		store, err := badger.Open(filepath.Join(dir, gateway), zerolog.Nop())
		must(t, err)
		visit(gateway, store)
		must(t, store.Close())
	}
}
