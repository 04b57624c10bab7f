package display

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// A Progress is a bar that shows only on a terminal, and leaves nothing behind.
type Progress struct{ bar *progressbar.ProgressBar }

// CountProgress starts a bar for a number of things.
func CountProgress(out io.Writer, what string, total int64) Progress {
	return newProgress(out, what, total, progressbar.OptionShowCount())
}

// ByteProgress starts a bar for bytes. A total of -1 is unknown.
func ByteProgress(out io.Writer, what string, total int64) Progress {
	return newProgress(out, what, total, progressbar.OptionShowBytes(true))
}

func newProgress(out io.Writer, what string, total int64, unit progressbar.Option) Progress {
	if !IsTerminal(out) || total == 0 {
		return Progress{}
	}
	return Progress{progressbar.NewOptions64(total, unit, progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(what),
		progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())}
}

// Set says how much is done. A bar that cannot be drawn is no reason to stop the work.
func (p Progress) Set(done int64) {
	if p.bar != nil {
		_ = p.bar.Set64(done)
	}
}

// Write counts bytes as done.
func (p Progress) Write(b []byte) (int, error) {
	if p.bar != nil {
		_ = p.bar.Add(len(b))
	}
	return len(b), nil
}

// Clear takes the bar off the screen.
func (p Progress) Clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
