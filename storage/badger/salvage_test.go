//go:build !race

package badger

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

var harms = flag.Int("harms", storagetest.Scale(2, 4), "how many times each file is damaged")

// A folder is its files' contents, by path.
type folder map[string][]byte

func snapshot(t *testing.T, dir string) folder {
	f := folder{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			f[path], err = os.ReadFile(filepath.Join(dir, path))
		}
		return err
	}))
	return f
}

// write leaves the zeros at each file's end as a hole.
func (f folder) write(t *testing.T, used map[string]int) (dir string) {
	dir = t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, badgerFolder), 0o700))
	for path, content := range f {
		must(t, os.WriteFile(filepath.Join(dir, path), content[:used[path]], 0o600))
		must(t, os.Truncate(filepath.Join(dir, path), int64(len(content))))
	}
	return dir
}

// killedFolder has records of both sizes, and deletions, in tables, a WAL, value logs and the journal.
func killedFolder(t *testing.T) (folder, storagetest.Model) {
	dir, model := t.TempDir(), storagetest.Model{}
	s := mustOpen(t, dir)
	for n := range 40 {
		model.Commit(t, s, func(b *storage.Batch) {
			for i := 20 * n; i < 20*n+20; i++ {
				b.Insert(seq(i), storagetest.Noise(uint64(i), 50+i%2*250))
			}
			b.Delete(seq(7 * n))
		})
		if n%4 == 3 && n < 36 {
			s.checkpointAll()
		}
		if n == 19 {
			must(t, s.Close())
			s = mustOpen(t, dir)
		}
	}
	f := snapshot(t, dir)
	rewindMark(t, dir, s.lastCommit.Load())
	f[markFile] = snapshot(t, dir)[markFile]
	return f, model
}

func TestNoDamageIsSilentAndTheRestIsSalvaged(t *testing.T) {
	t.Parallel()
	f, model := killedFolder(t)
	used := map[string]int{}
	for path, content := range f {
		used[path] = len(bytes.TrimRight(content, "\x00"))
	}
	for path := range f {
		for seed := range *harms {
			t.Run(fmt.Sprint(filepath.Base(path), "/", seed), func(t *testing.T) {
				t.Parallel()
				random, dir := rand.New(rand.NewPCG(uint64(seed), uint64(len(path)))), f.write(t, used)
				damaged, at, flipped := filepath.Join(dir, path), random.IntN(max(used[path], 1)), seed%2 == 0 && used[path] > 0
				if flipped {
					file, err := os.OpenFile(damaged, os.O_WRONLY, 0)
					must(t, err)
					defer file.Close()
					_, err = file.WriteAt([]byte{f[path][at] ^ 1<<random.IntN(8)}, int64(at))
					must(t, err)
				} else {
					must(t, os.Truncate(damaged, int64(at)))
				}
				expectWholeOrReported(t, dir, filepath.Base(path), model)
				lost := expectSalvaged(t, dir, model)
				if flipped && lost > 50 {
					t.Errorf("one bit at byte %d cost %d records", at, lost)
				}
			})
		}
	}
}

func TestTheJournalIsSalvagedWithoutBadger(t *testing.T) {
	t.Parallel()
	dir, model := t.TempDir(), storagetest.Model{}
	s := mustOpen(t, dir)
	for n := range 4 {
		fill(t, s, model, n, n+1, 50+n%2*250)
	}
	must(t, s.Close())
	must(t, os.RemoveAll(s.badgerDir())) // The only stored copy of the salt goes with it.
	losses, err := Salvage(dir, func(storage.Record) error { return nil })
	if len(losses) > 0 || err != nil || expectSalvaged(t, dir, model) > 0 {
		t.Errorf("got the losses %v and error %v, want every commit", losses, err)
	}
}

func expectWholeOrReported(t *testing.T, dir, damaged string, model storagetest.Model) {
	s, err := Open(dir, zerolog.Nop())
	if err == nil {
		defer s.Close()
		err = storage.Walk(s, storage.Key{}, lastKey, func(storage.Record) error { return nil })
		if err == nil {
			storagetest.Expect(t, s, model)
			return
		}
	}
	expectDamage(t, err)
	text := err.Error()
	if !strings.Contains(text, damaged) || !strings.Contains(text, "trestle salvage") && !strings.Contains(text, "delete it") {
		t.Errorf("the error lacks the file or the way out: %v", err)
	}
}

func expectSalvaged(t *testing.T, dir string, model storagetest.Model) (lost int) {
	saved := storagetest.Model{}
	losses, err := Salvage(dir, func(r storage.Record) error {
		saved[r.Key] = r.Value
		return nil
	})
	must(t, err)
	reported := func(key storage.Key) bool {
		return slices.ContainsFunc(losses, func(l storage.Loss) bool { return l.First.Compare(key) <= 0 && key.Compare(l.Last) <= 0 })
	}
	for key, value := range saved {
		n := key.Seq
		if !bytes.Equal(value, storagetest.Noise(n, 50+int(n%2)*250)) || model[key] == nil && !reported(key) {
			t.Fatalf("record %s is saved wrong, or is back with no loss reported: %v", key, losses)
		}
	}
	for key := range model {
		if saved[key] == nil {
			lost++
			if !reported(key) {
				t.Fatalf("record %s is lost, and the report has only %v", key, losses)
			}
		}
	}
	return lost
}
