package badger

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(content), 0o600))
}

// corrupt changes a byte in the middle of fill's record n, in the file that holds it.
func corrupt(t *testing.T, pattern string, n, size int) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		at := bytes.Index(content, storagetest.Noise(uint64(n), size))
		if at >= 0 {
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			must(t, err)
			_, err = file.WriteAt([]byte{^content[at+size/2]}, int64(at+size/2))
			must(t, errors.Join(err, file.Close()))
			return
		}
	}
	t.Fatalf("record %d is not in %s", n, pattern)
}

// rewindMark leaves the mark as a crash would, some commits behind.
func rewindMark(t *testing.T, dir string, commit uint64) {
	t.Helper()
	m, err := createMark(filepath.Join(dir, markFile), commit)
	must(t, err)
	must(t, m.file.Close())
}

func expectDamage(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, storage.ErrDamaged) {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
}

func TestTornLastCommitIsDroppedWhole(t *testing.T) {
	t.Parallel()
	for name, tear := range map[string]func(journal []byte, start, end int64) []byte{
		"cut in the header":     func(j []byte, start, _ int64) []byte { return j[:start+5] },
		"cut before the end":    func(j []byte, _, end int64) []byte { return j[:end-1] },
		"header never written":  func(j []byte, start, _ int64) []byte { clear(j[start:][:commitHeaderSize]); return j },
		"a sector left as zero": func(j []byte, start, _ int64) []byte { clear(j[start+1024:][:512]); return j },
		"length is rubbish":     func(j []byte, start, _ int64) []byte { j[start+15] = 0xff; return j },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, model := t.TempDir(), storagetest.Model{}
			s := mustOpen(t, dir)
			fill(t, s, model, 0, 3, 100)
			journal := s.active
			start := journal.end
			maps.Clone(model).Commit(t, s, func(b *storage.Batch) {
				b.Delete(seq(0))
				b.Put(seq(9), storagetest.Noise(9, 4000))
			})
			must(t, s.Close())
			edit(t, journal.file.Name(), func(j []byte) []byte { return tear(j, start, journal.end) })
			rewindMark(t, dir, 3)

			s = mustOpen(t, dir)
			storagetest.Expect(t, s, model)
			fill(t, s, model, 3, 5, 100)
			must(t, s.Close())
			storagetest.Expect(t, mustOpen(t, dir), model)
		})
	}
}

func TestDamageIsReportedAtTheStart(t *testing.T) {
	t.Parallel()
	const size = 100 // A value this short stays in a table.
	journal := func(dir string) string { return filepath.Join(dir, journalFiles[1]) }
	for name, damage := range map[string]func(t *testing.T, dir string){
		"last commit, behind the mark": func(t *testing.T, dir string) { corrupt(t, journal(dir), 104, size) },
		"earlier commit, ahead of the mark": func(t *testing.T, dir string) {
			corrupt(t, journal(dir), 102, size)
			rewindMark(t, dir, 100)
		},
		"journal missing": func(t *testing.T, dir string) { must(t, os.Remove(journal(dir))) },
		"Badger missing":  func(t *testing.T, dir string) { must(t, os.RemoveAll(filepath.Join(dir, badgerFolder))) },
		"block of a table": func(t *testing.T, dir string) {
			corrupt(t, filepath.Join(dir, badgerFolder, "*.sst"), 50, size)
		},
		"table missing": func(t *testing.T, dir string) {
			tables, _ := filepath.Glob(filepath.Join(dir, badgerFolder, "*.sst"))
			must(t, os.Remove(tables[0]))
		},
		"mark": func(t *testing.T, dir string) {
			edit(t, filepath.Join(dir, markFile), func(m []byte) []byte { m[14]++; return m })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, model := t.TempDir(), storagetest.Model{}
			s := mustOpen(t, dir)
			fill(t, s, model, 0, 100, size)
			s.checkpointAll()
			fill(t, s, model, 100, 105, size)
			must(t, s.Close())
			damage(t, dir)
			for range 2 { // A refusal must not hide the damage from the next start.
				expectDamage(t, expectRefusal(t, dir))
			}
		})
	}
}

func TestDamagedValueLogIsReportedWhenRead(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := mustOpen(t, dir)
	fill(t, s, storagetest.Model{}, 0, 3, 5000)
	s.checkpointAll()
	must(t, s.Close())
	must(t, mustOpen(t, dir).Close()) // This starts a new value log. A start checks only the newest.
	corrupt(t, filepath.Join(dir, badgerFolder, "*.vlog"), 1, 5000)
	_, err := mustOpen(t, dir).Read(seq(0), seq(2), 1<<20)
	expectDamage(t, err)
}

func TestDamagedJournalFailsReadsAndCheckpoints(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := mustOpen(t, dir)
	fill(t, s, storagetest.Model{}, 0, 3, 100)
	corrupt(t, filepath.Join(dir, journalFiles[0]), 1, 100)
	_, err := s.Read(seq(0), seq(2), 1<<20)
	expectDamage(t, err)
	s.checkpointAll()
	expectDamage(t, s.Commit(new(storage.Batch)))
}

const (
	writerVariable = "TRESTLE_TEST_WRITER_DIR"
	window         = 20
)

// round is the nth batch of a queue that holds the last few records, and counts its rounds.
func round(b *storage.Batch, n int) {
	b.Insert(seq(n), storagetest.Noise(uint64(n), n%3*1000))
	b.Delete(seq(n - window))
	b.Put(storage.Key{Space: 2}, fmt.Append(nil, n))
}

func roundsIn(t *testing.T, s *Store) (n int) {
	value, found, err := storage.Get(s, storage.Key{Space: 2})
	must(t, err)
	if found {
		_, err = fmt.Sscan(string(value), &n)
		must(t, err)
	}
	return n
}

func TestKillLosesNothingConfirmed(t *testing.T) {
	t.Parallel()
	writerDir := os.Getenv(writerVariable)
	if writerDir != "" {
		s := mustOpen(t, writerDir)
		for n, end := roundsIn(t, s)+1, 100_000; n < end; n++ {
			storagetest.Model{}.Commit(t, s, func(b *storage.Batch) { round(b, n) })
			fmt.Println(n)
			if n%7 == 0 {
				s.seal()
			}
		}
	}
	dir := t.TempDir()
	for kill := range storagetest.Scale(2, 6) {
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		writer.Env = append(os.Environ(), writerVariable+"="+dir)
		out, err := writer.StdoutPipe()
		must(t, errors.Join(err, writer.Start()))
		confirmed := 0
		for lines, seen := bufio.NewScanner(out), 0; lines.Scan(); seen++ {
			if _, err := fmt.Sscan(lines.Text(), &confirmed); err != nil {
				t.Fatalf("the writer says %q", lines.Text())
			}
			if seen == 30+kill {
				must(t, writer.Process.Kill())
			}
		}
		_ = writer.Wait() // The writer was killed.

		s := mustOpen(t, dir)
		stored := roundsIn(t, s)
		if confirmed == 0 || stored < confirmed || stored > confirmed+1 {
			t.Fatalf("%d rounds were confirmed, and %d are stored", confirmed, stored)
		}
		want := storagetest.Model{{Space: 2}: fmt.Append(nil, stored)}
		for n := stored - window + 1; n <= stored; n++ {
			want[seq(n)] = storagetest.Noise(uint64(n), n%3*1000)
		}
		storagetest.Expect(t, s, want)
		must(t, s.Close())
	}
}

func TestAManifestThatAPowerCutToreIsNoDamage(t *testing.T) {
	t.Parallel()
	dir, model := t.TempDir(), storagetest.Model{}
	s := mustOpen(t, dir)
	fill(t, s, model, 0, 3, 100)
	s.checkpointAll()
	must(t, s.Close())
	edit(t, filepath.Join(dir, badgerFolder, "MANIFEST"), func(m []byte) []byte { return append(m, 0, 0, 0, 4, 9, 9, 9, 9, 0, 0, 0, 0) })
	storagetest.Expect(t, mustOpen(t, dir), model)
}
