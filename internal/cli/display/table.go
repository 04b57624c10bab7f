package display

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// rowsAtOnce bounds what a table holds to line its columns up.
const rowsAtOnce = 1000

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
	if t.rows++; t.rows%rowsAtOnce == 0 {
		_ = t.Flush() // the buffer keeps its error for the last Flush
	}
}

// Flush prints the rows so far, and returns the first error of any write.
func (t *Table) Flush() error {
	return cmp.Or(t.columns.Flush(), t.out.Flush())
}
