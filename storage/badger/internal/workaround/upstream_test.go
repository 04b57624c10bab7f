package workaround

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	badgerdb "github.com/dgraph-io/badger/v4"
)

// These tests fail when the version of Badger in go.mod no longer has a text or a format that this
// package depends on. docs/badger-workarounds.md says what to do then.

var badgerSourceDir = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/dgraph-io/badger/v4").Output()
})

func badgerSource(t *testing.T, file string) string {
	t.Helper()
	dir, err := badgerSourceDir()
	must(t, err)
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), file))
	must(t, err)
	return string(source)
}

// logCalls lists the calls with this format in a file of Badger's, each as "function: Level(arguments)".
func logCalls(t *testing.T, file, format string) (calls []string) {
	t.Helper()
	parsed, err := parser.ParseFile(token.NewFileSet(), file, badgerSource(t, file), parser.SkipObjectResolution)
	must(t, err)
	var function string
	for node := range ast.Preorder(parsed) {
		if declaration, ok := node.(*ast.FuncDecl); ok {
			function = declaration.Name.Name
		}
		call, ok := node.(*ast.CallExpr)
		if !ok || len(call.Args) == 0 {
			continue
		}
		method, isMethod := call.Fun.(*ast.SelectorExpr)
		literal, isLiteral := call.Args[0].(*ast.BasicLit)
		if !isMethod || !isLiteral || literal.Value != strconv.Quote(format) {
			continue
		}
		var arguments []string
		for _, argument := range call.Args[1:] {
			arguments = append(arguments, types.ExprString(argument))
		}
		calls = append(calls, fmt.Sprintf("%s: %s(%s)", function, method.Sel.Name, strings.Join(arguments, ", ")))
	}
	return calls
}

func TestBadgerStillLogsWhatTheLoggerMatches(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ format, file, call string }{
		{logOpenFailed, "db.go", "Open: Errorf(err)"},
		{logValueSyncFailed, "value.go", "write: Errorf(err)"},
		{logFlushFailed, "db.go", "flushMemtable: Errorf(err)"},
		{logTableBuilt, "levels.go", "subcompact: Debugf(cd.compactorId, numKeys, numSkips, time.Since(timeStart).Round(time.Millisecond))"},
		{logRangeDone, "levels.go", "subcompact: Debugf(discardStats)"},
		{logCompactionDone, "levels.go", "doCompact: Debugf(id, cd.thisLevel.level)"},
		{logCompactionFailed, "levels.go", "doCompact: Warningf(id, err, cd)"},
		{logCompactionRetry, "levels.go", "runCompactor: Warningf(err)"},
		{logDropPrefixDone, "db.go", "DropPrefix: Infof()"},
		{logTablesClosed, "db.go", "close: Debugf()"},
	} {
		calls := logCalls(t, tc.file, tc.format)
		if !slices.Equal(calls, []string{tc.call}) {
			t.Errorf("%s logs %q in %q, want only in %q", tc.file, tc.format, calls, tc.call)
		}
	}
}

func TestBadgerStillHasTheDefinitionsThatAreCopiedHere(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ file, code string }{
		{"dir_unix.go", lockedText},
		{"dir_windows.go", lockedText},
		{"dir_unix.go", "unix.Flock(int(f.Fd()), opts)"},
		{"db.go", fmt.Sprintf("lockFile = %q", lockFile)},
		{"discard.go", fmt.Sprintf("discardFname string = %q", discardFile)},
		{"memtable.go", fmt.Sprintf("memFileExt string = %q", walSuffix)},
		{"value.go", fmt.Sprintf("vlogHeaderSize = %d", logHeaderSize)},
		{"key_registry.go", fmt.Sprintf("sanityText = []byte(%q)", keyRegistryEnd)},
		{"levels.go", "var numKeys, numSkips uint64"},
		{"levels.go", "type compactDef struct { compactorId int"},
		{"levels.go", "doCompact(id int,"},
		// This line is the fault that rollback points answer: it passes err before err is set.
		{"levels.go", "var err error defer inflightBuilders.Done(err)"},
	} {
		source := strings.Join(strings.Fields(badgerSource(t, tc.file)), " ")
		if !strings.Contains(source, tc.code) {
			t.Errorf("%s no longer contains %s", tc.file, tc.code)
		}
	}
}

// writeSample writes a short value, a long value and a tombstone with plain Badger, as version 1.
func writeSample(t *testing.T, dir string) *badgerdb.DB {
	t.Helper()
	db, err := badgerdb.Open(testSettings(dir))
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	must(t, db.Update(func(txn *badgerdb.Txn) error {
		must(t, txn.Set([]byte("short"), []byte("value")))
		must(t, txn.Set([]byte("long"), longValue))
		return txn.Delete([]byte("gone"))
	}))
	return db
}

// expectSample checks that the only file of a kind holds writeSample's entries, and returns the number of its commit markers.
func expectSample(t *testing.T, dir, suffix string) (commits int) {
	t.Helper()
	paths, err := listFiles(dir, suffix)
	if err != nil || len(paths) != 1 {
		t.Fatalf("got the files %q and error %v, want one %s", paths, err, suffix)
	}
	entries := map[string]entry{}
	gaps, err := scanFile(paths[0], func(e entry, _ pointer) {
		if e.endsTransaction() {
			commits++
		} else if e.version == 1 {
			entries[string(e.key)] = e
		}
	})
	must(t, err)
	if len(gaps) > 0 || len(entries) != 3 || string(entries["short"].value) != "value" || !entries["gone"].isTombstone() {
		t.Fatalf("%s has the entries %v and the gaps %v", paths[0], entries, gaps)
	}
	at, _ := entries["long"].valuePointer()
	value, err := readValue(dir, at)
	if err != nil || !bytes.Equal(value, longValue) {
		t.Errorf("the pointer %v leads to %d bytes and error %v", at, len(value), err)
	}
	return commits
}

func TestTheFilesThatBadgerWritesAreUnderstood(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db := writeSample(t, dir)
	commits := expectSample(t, dir, walSuffix)
	if commits != 1 {
		t.Errorf("the WAL has %d commit markers, want 1", commits)
	}
	must(t, db.Close())
	expectSample(t, dir, tableSuffix)

	m, err := readManifest(dir, badgerdb.ManifestFilename)
	if err != nil || len(m.tables) != 1 || m.tornAt != 0 {
		t.Fatalf("got the manifest %+v and error %v, want one table", m, err)
	}
	for path := range m.tables {
		content, err := os.ReadFile(path)
		must(t, err)
		newest, valid := verifyTable(content, func(entry) {})
		if newest != 1 || !valid {
			t.Errorf("verifyTable = %d, %t, want 1, true", newest, valid)
		}
	}
	registry, err := os.ReadFile(filepath.Join(dir, badgerdb.KeyRegistryFileName))
	if err != nil || !bytes.HasSuffix(registry, []byte(keyRegistryEnd)) {
		t.Errorf("got the key registry %q and error %v", registry, err)
	}
}

func TestBadgerUnderstandsTheFilesThatAreWrittenHere(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, writeSample(t, dir).Close())
	db, err := badgerdb.Open(testSettings(dir))
	must(t, err)
	encoded, err := encodeManifest(db.Tables())
	must(t, err)
	must(t, db.Close())
	must(t, os.WriteFile(filepath.Join(dir, badgerdb.ManifestFilename), encoded, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, discardFile), encodeDiscardStats(map[uint32]int64{1: 1 << 20}), 0o600))

	db, err = badgerdb.Open(testSettings(dir))
	must(t, err)
	defer db.Close()
	if len(db.Tables()) != 1 {
		t.Errorf("Badger finds %d tables in the manifest, want 1", len(db.Tables()))
	}
	if err := db.RunValueLogGC(0.5); err != nil {
		t.Errorf("Badger does not collect the log that the discard statistics name: %v", err)
	}
}
