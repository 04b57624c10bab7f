// Package display prints the command line's text, tables and progress bars. Clients choose the names, headers and
// bodies that it shows, so it escapes every character that a terminal could take as a command.
package display

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Text escapes, in Go's syntax, every character that could move the cursor, reorder a line or be invisible.
func Text(s string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return out.String()
}

// Lines is Text for each line of s.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return strings.Join(lines, "\n")
}

// JSON returns an equivalent document, in which the control characters that JSON allows in a string are escaped.
func JSON(document []byte) string {
	var out strings.Builder
	for _, r := range string(document) {
		if r < 0x7f || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// Line formats one line, escapes it with Text, and prints it.
func Line(out io.Writer, format string, args ...any) error {
	_, err := fmt.Fprintln(out, Text(fmt.Sprintf(format, args...)))
	return err
}

// maxBufferedRows bounds the rows that a table holds in memory in order to align its columns.
const maxBufferedRows = 1000

// A Table prints rows in columns. It prints nothing, not even its headings, until it has a row.
type Table struct {
	out      *bufio.Writer
	columns  *tabwriter.Writer
	headings []string
	rows     int
}

// NewTable returns a table, which may have no headings.
func NewTable(out io.Writer, headings ...string) *Table {
	buffered := bufio.NewWriter(out)
	return &Table{out: buffered, columns: tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0), headings: headings}
}

// Row adds a row. An empty cell shows as a dash.
func (t *Table) Row(cells ...any) {
	if t.rows == 0 && len(t.headings) > 0 {
		fmt.Fprintln(t.columns, strings.Join(t.headings, "\t"))
	}
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(Text(fmt.Sprint(cell)), "-")
	}
	fmt.Fprintln(t.columns, strings.Join(texts, "\t"))
	t.rows++
	if t.rows%maxBufferedRows == 0 {
		// The buffer remembers an error, and the last Flush returns it.
		_ = t.Flush()
	}
}

// Flush prints the rows so far, and returns the first error of any write.
func (t *Table) Flush() error {
	return cmp.Or(t.columns.Flush(), t.out.Flush())
}

// A Progress is a progress bar. It is drawn only on a terminal, and leaves nothing on the screen.
type Progress struct{ bar *progressbar.ProgressBar }

// CountProgress starts a bar for a number of things.
func CountProgress(out io.Writer, what string, total int64) Progress {
	return newProgress(out, what, total, progressbar.OptionShowCount())
}

// ByteProgress starts a bar for bytes. A total of -1 means that the size is unknown.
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
