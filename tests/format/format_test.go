// Package format_test checks that every later release reads what an earlier one stored or sent.
//
// Each archive in testdata holds the stores of two bridged gateways, as a kill left them: as data folders,
// as backups or as dumps of a database. Once it is released a fixture never changes. A new format adds its own, and so
// does a release that adds to a format, under a name that sorts later, such as format-1b. Backups and dumps are made from the newest folders:
//
//	go test ./tests/format -run FreshFolders -write format-3
//	go test ./tests/format -run Backups -write format-3
//	go test ./tests/format -run Dumps -write format-3 -tags databases
//	go test ./tests/format -run BridgeFrames -write version-2
package format_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

var (
	write     = flag.String("write", "", "keep a fresh fixture in testdata, under this name")
	overwrite = flag.Bool("overwrite", false, "let -write replace a fixture, which is only for a format that was never released")
)

func TestMain(m *testing.M) {
	defer gatewaytest.RemoveBinary()
	m.Run()
}

// A form is one way to hold the gateways' stores.
type form struct {
	name string // of its folder in testdata
	// open checks the stores in an archive, and returns the kinds of record that they held.
	open func(t *testing.T, archive []byte) kinds
}

// checkKept opens each of the form's archives. Between them they must hold every kind of record.
func (f form) checkKept(t *testing.T) {
	var held kinds
	for _, path := range kept(t, f.name) {
		t.Run(filepath.Base(path), func(t *testing.T) { held = append(held, f.open(t, read(t, path))...) })
	}
	held.requireAll(t)
}

// add keeps the files in dir as the archive that -write names, if they open whole.
func (f form) add(t *testing.T, dir string) {
	archive := pack(t, dir)
	f.open(t, archive).requireAll(t)
	if !t.Failed() {
		keep(t, filepath.Join("testdata", f.name, *write+".tar.gz"), archive)
	}
}

// kept returns the fixtures in a folder of testdata, the oldest first.
func kept(t *testing.T, folder string) []string {
	paths, _ := filepath.Glob(filepath.Join("testdata", folder, "*"))
	if len(paths) == 0 {
		t.Fatalf("testdata/%s has no fixture", folder)
	}
	return paths
}

func keep(t *testing.T, path string, fixture []byte) {
	if _, err := os.Stat(path); err == nil && !*overwrite {
		t.Fatalf("%s exists, and later releases must still read it; choose another name, or add -overwrite", path)
	}
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, fixture, 0o644))
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}
