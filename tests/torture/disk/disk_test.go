//go:build torture && linux

package disk_test

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/tests/torture/disk"
)

// A folder starts with one synced file, "old".
type folder struct {
	*disk.Disk
	t   *testing.T
	dir string
}

type files = map[string]string

func newFolder(t *testing.T, old string) *folder {
	f := &folder{t: t, dir: t.TempDir()}
	f.write("old", 0, old)
	var err error
	f.Disk, err = disk.Open(f.dir)
	f.must(err)
	t.Cleanup(f.Close)
	return f
}

func (f *folder) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) sync(name string) { f.must(f.Sync(f.path(name))) }

// write is unseen, as one through a mapping is.
func (f *folder) write(name string, offset int64, text string) {
	file, err := os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE, 0o600)
	f.must(err)
	defer file.Close()
	_, err = file.WriteAt([]byte(text), offset)
	f.must(err)
}

func (f *folder) pwrite(name string, offset int64, text string) {
	f.must(f.WriteAt(f.path(name), offset, int64(len(text))))
	f.write(name, offset, text)
}

func (f *folder) cut(seed uint64, odds disk.Odds) files {
	_, err := f.Cut(rand.New(rand.NewPCG(seed, 0)), odds)
	f.must(err)
	entries, err := os.ReadDir(f.dir)
	f.must(err)
	left := files{}
	for _, entry := range entries {
		content, err := os.ReadFile(f.path(entry.Name()))
		f.must(err)
		left[entry.Name()] = string(content)
	}
	return left
}

func TestCutLeavesOnlyWhatWasSynced(t *testing.T) {
	hole := strings.Repeat("\x00", 1<<20-3)
	for _, tc := range []struct {
		rule string
		do   func(*folder)
		want files
	}{
		{"an unsynced write goes", func(f *folder) { f.write("old", 1, "xyz") }, files{"old": "abc"}},
		{"a sync covers what came before it", func(f *folder) { f.write("old", 0, "x"); f.sync("old"); f.write("old", 1, "y") }, files{"old": "xbc"}},
		{"a sync covers a pwrite", func(f *folder) { f.pwrite("old", 3, "d"); f.sync("old") }, files{"old": "abcd"}},
		{"a sync reaches past a hole", func(f *folder) { f.write("old", 1<<20, "z"); f.sync("old") }, files{"old": "abc" + hole + "z"}},
		{"a range covers only itself", func(f *folder) {
			f.write("old", 0, "x")
			f.write("old", 1<<20, "z")
			f.must(f.SyncRange(f.path("old"), 1<<20, 1))
		}, files{"old": "abc" + hole + "z"}},
		{"a synchronous write stays", func(f *folder) { f.must(f.WriteThrough(f.path("old"))); f.write("old", 0, "x") }, files{"old": "xbc"}},
		{"no sync makes up for a failed one", func(f *folder) {
			f.pwrite("old", 0, "x")
			f.must(f.FailSync(f.path("old")))
			f.sync("old")
		}, files{"old": "abc"}},
		{"a file's sync does not cover its name", func(f *folder) { f.write("new", 0, "x"); f.sync("new") }, files{"old": "abc"}},
		{"one name can be synced alone", func(f *folder) {
			f.write("new", 0, "x")
			f.write("other", 0, "y")
			f.must(f.SyncName(f.path("new")))
		}, files{"old": "abc", "new": ""}},
		{"a directory's sync does not cover content", func(f *folder) { f.write("new", 0, "x"); f.sync(".") }, files{"old": "abc", "new": ""}},
		{"an unsynced removal is undone", func(f *folder) {
			f.must(os.Truncate(f.path("old"), 0))
			f.must(os.Remove(f.path("old")))
		}, files{"old": "abc"}},
		{"a synced removal stands", func(f *folder) { f.must(os.Remove(f.path("old"))); f.sync(".") }, files{}},
		{"an unsynced rename is undone", func(f *folder) {
			f.write("new", 0, "x")
			f.sync("new")
			f.must(os.Rename(f.path("new"), f.path("old")))
		}, files{"old": "abc"}},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			f := newFolder(t, "abc")
			tc.do(f)
			if got := f.cut(1, disk.LoseAll); !maps.Equal(got, tc.want) {
				t.Errorf("the cut left %.20q, want %.20q", got, tc.want)
			}
		})
	}
}

func TestCutKeepsDropsOrTearsWholeSectors(t *testing.T) {
	const sector, sectors = 512, 8
	outcomes := map[int]bool{}
	for seed := range uint64(40) {
		f := newFolder(t, strings.Repeat("o", sector*sectors))
		f.write("old", 0, strings.Repeat("n", sector*sectors))
		page, kept := f.cut(seed, disk.LoseSome)["old"], 0
		for at := 0; at < sector*sectors; at += sector {
			if page[at:at+sector] == strings.Repeat("n", sector) {
				kept++
			} else if page[at:at+sector] != strings.Repeat("o", sector) {
				t.Fatalf("seed %d left a sector that is neither old nor new: %q", seed, page[at:at+sector])
			}
		}
		outcomes[kept] = true
	}
	if !outcomes[0] || !outcomes[sectors] || len(outcomes) < 3 {
		t.Errorf("the cuts kept %v sectors of %d, want none, all and some", outcomes, sectors)
	}
}
