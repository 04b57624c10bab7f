//go:build linux

package main

import (
	"cmp"
	"os"
	"syscall"
	"time"
)

const maxFileSize = 1 << 30

// fsync times a write and an fdatasync, first appending to a file and then
// overwriting it, which spares the file system a journal commit.
func fsync(o *options, r report) error {
	f, err := os.CreateTemp(o.dir, "fsync")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	block := newBody(cmp.Or(o.size, 4096), o.run, 0)
	r["size"] = len(block)

	blocks := max(1, maxFileSize/len(block))
	for _, phase := range []string{"append_", "overwrite_"} {
		var took []time.Duration
		start := now()
		for len(took) < blocks && now()-start < o.duration/2 {
			t := now()
			if _, err := f.WriteAt(block, int64(len(took)*len(block))); err != nil {
				return err
			}
			if err := syscall.Fdatasync(int(f.Fd())); err != nil {
				return err
			}
			took = append(took, now()-t)
		}
		blocks = len(took)
		part := report{}
		part.round("syncs_per_s", float64(blocks)/(now()-start).Seconds())
		recordPercentiles(part, took)
		for key, v := range part {
			r[phase+key] = v
		}
	}
	return nil
}
