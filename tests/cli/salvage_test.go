package cli_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// spoil changes text in the journal, and in Badger if a checkpoint has taken it there.
func spoil(t *testing.T, dir, text string) {
	t.Helper()
	logs, _ := filepath.Glob(filepath.Join(dir, "badger", "*.vlog"))
	for _, path := range append(logs, filepath.Join(dir, "journal-0"), filepath.Join(dir, "journal-1")) {
		check(t, os.WriteFile(path, bytes.ReplaceAll([]byte(read(t, path)), []byte(text), []byte("?"+text[1:])), 0o600))
	}
}

func TestSalvage(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	damaged, saved := g.Config.Storage.Dir, filepath.Join(t.TempDir(), "saved")
	trestle(t, "salvage", damaged, saved).fails("locked by")
	c, spoilt := g.STOMP(), strings.Repeat("spoilt ", 50)
	for _, body := range []string{"first", spoilt, "last"} {
		c.Send("/queue/jobs", body)
	}
	c.Send("/queue/whole", "kept")
	g.Stop()

	spoil(t, damaged, spoilt)
	trestle(t, "serve", "--data", damaged, "--listen", gatewaytest.FreePorts).fails("damaged", "trestle salvage "+damaged)
	trestle(t, "salvage", damaged, damaged).fails("not empty")
	trestle(t, "salvage", t.TempDir(), saved).fails("holds no record")
	report := trestle(t, "salvage", damaged, saved).ok("may have held", "3 messages in 2 backlogs")
	contains(t, strings.Join(strings.Fields(report), " "), "/queue/jobs 3 2 -")
	lacks(t, report, "/queue/whole")

	g.Config.Storage.Dir = saved
	g.Start()
	g.STOMP().Send("/queue/jobs", "later")
	g.holds("/queue/jobs", "first", "last", "later")
	g.holds("/queue/whole", "kept")
}

func TestCommandsTellOfADamagedOlderValue(t *testing.T) {
	t.Parallel()
	g, spoilt := start(t, ""), strings.Repeat("spoilt ", 50)
	g.STOMP().Send("/queue/jobs", spoilt)
	log, err := os.Open(filepath.Join(g.Config.Storage.Dir, "badger", "000001.vlog"))
	check(t, err)
	defer log.Close()
	gatewaytest.Until(t, "a checkpoint", func() bool {
		head := make([]byte, 4096)
		_, err := log.ReadAt(head, 0)
		return err == nil && bytes.Contains(head, []byte(spoilt))
	})
	g.Stop()
	g.Start() // it begins another value log, and a start checks only the newest
	g.Stop()
	spoil(t, g.Config.Storage.Dir, spoilt)
	g.Start()

	g.trestle("browse", "jobs").fails("000001.vlog", "trestle salvage")
	g.trestle("status").ok("/queue/jobs: Its next messages cannot be read")
	g.trestle("backup", filepath.Join(t.TempDir(), "backup")).fails("aborted the backup")
}
