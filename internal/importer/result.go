// Package importer holds what the importers of other brokers' files share: the
// TOML result, the notes about it, and the reading of files as people save them.
// Each broker's own mapping is in a package below this one.
//
// A note stands as a comment beside what it concerns. A note of the rank Unresolved
// is also in the result's unresolved list, so the gateway does not start until its
// owner has decided. No text from a source file can break out of a comment or a string.
package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Rank says how much a note matters. A lower rank matters more.
type Rank int

const (
	// Unresolved is for what cannot be carried over and bears on who gets in, where messages go or whether they survive.
	Unresolved Rank = iota
	// Warning is for a difference that clients or operators may notice, or a step that is left to do.
	Warning
	// Hint is for what is only good to know.
	Hint
)

func (r Rank) String() string { return [...]string{"unresolved", "warning", "hint"}[r] }

// A Position is a place in a source file. Line is 0 for the file as a whole.
type Position struct {
	File string
	Line int
}

// String returns file:line, which editors can jump to.
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an error that starts with the position.
func (p Position) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// A Note tells the user about something that was left out or changed. It shows no password.
type Note struct {
	Position
	Rank Rank
	Text string
}

// String returns the note as one printable line.
func (n Note) String() string {
	return printable(fmt.Sprintf("%s: %s: %s", n.Position, n.Rank, n.Text))
}

// A Result is a Trestle configuration in the making.
type Result struct {
	// Title is the comment on the first line.
	Title string
	// Top has the keys at the top of the file, and the notes that concern no table.
	Top    Table
	Tables []*Table
}

// Add appends a table with a header such as "[[user]]".
func (r *Result) Add(header string) *Table {
	t := &Table{Header: header}
	r.Tables = append(r.Tables, t)
	return t
}

// Table returns the table with a header such as "[limits]", and adds it if there is none.
func (r *Result) Table(header string) *Table {
	i := slices.IndexFunc(r.Tables, func(t *Table) bool { return t.Header == header })
	if i < 0 {
		return r.Add(header)
	}
	return r.Tables[i]
}

// Notes returns each note once, by rank and then by position.
func (r *Result) Notes() (notes []Note) {
	for _, t := range append([]*Table{&r.Top}, r.Tables...) {
		for _, n := range t.notes {
			notes = append(notes, n.Note)
		}
	}
	slices.SortFunc(notes, func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Text, b.Text))
	})
	return slices.Compact(notes)
}

// String returns the whole file.
func (r *Result) String() string {
	parts := []string{comment(r.Title) + "\n"}
	var unresolved strings.Builder
	for _, n := range r.Notes() {
		if n.Rank == Unresolved {
			fmt.Fprintf(&unresolved, "  %s,\n", Quote(n.Position.String()+": "+n.Text))
		}
	}
	if unresolved.Len() > 0 {
		parts = append(parts, "# The gateway does not start until you have dealt with each of these and removed it.\nunresolved = [\n"+unresolved.String()+"]\n")
	}
	return strings.Join(append(parts, r.body()...), "\n")
}

// Check returns an error unless the result is valid once its unresolved list is removed and its variables are set.
func (r *Result) Check() error {
	_, err := parse("result", strings.Join(r.body(), "\n"))
	return err
}

func (r *Result) body() (parts []string) {
	for _, t := range append([]*Table{&r.Top}, r.Tables...) {
		text := t.String()
		if text != "" {
			parts = append(parts, text)
		}
	}
	return parts
}
