package importer

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// maxLine is the length beyond which a list gets a line for each item.
const maxLine = 160

// A Table is one TOML table of a result.
type Table struct {
	// Header is empty for the keys at the top of the file.
	Header   string
	Comments []string
	Settings []Setting
	// Disabled turns the whole table into comments, for the user to finish.
	Disabled bool

	notes []keyNote
}

// A Setting is a key with its value in TOML.
type Setting struct {
	Key, Value string
	// Disabled turns the setting into a comment.
	Disabled bool
}

type keyNote struct {
	Note
	key string
}

// Set gives a key its value, which is a string, a list of strings, a number or a boolean.
func (t *Table) Set(key string, value any) {
	t.put(Setting{Key: key, Value: FormatValue(value)})
}

// Suggest is like Set, but the key is commented out.
func (t *Table) Suggest(key string, value any) {
	t.put(Setting{Key: key, Value: FormatValue(value), Disabled: true})
}

func (t *Table) put(s Setting) {
	i := t.index(s.Key)
	if i < 0 {
		t.Settings = append(t.Settings, s)
		return
	}
	t.Settings[i] = s
}

func (t *Table) index(key string) int {
	return slices.IndexFunc(t.Settings, func(s Setting) bool { return s.Key == key })
}

// Note adds a note about the whole table, which stands above its header.
func (t *Table) Note(rank Rank, at Position, format string, args ...any) {
	t.NoteKey("", rank, at, format, args...)
}

// NoteKey adds a note that stands above a key, or above the header if the table does not get that key.
func (t *Table) NoteKey(key string, rank Rank, at Position, format string, args ...any) {
	t.notes = append(t.notes, keyNote{Note{at, rank, fmt.Sprintf(format, args...)}, key})
}

// String returns the table's lines. A table without settings has no header.
func (t *Table) String() string {
	var text strings.Builder
	write := func(lines string, disabled bool) {
		for line := range strings.SplitSeq(lines, "\n") {
			if disabled {
				line = comment(line)
			}
			text.WriteString(line + "\n")
		}
	}
	above := t.notesByKey()
	for _, line := range slices.Concat(t.Comments, above[""]) {
		write(line, true)
	}
	if t.Header != "" && len(t.Settings) > 0 {
		write(t.Header, t.Disabled)
	}
	for _, s := range t.Settings {
		for _, line := range above[s.Key] {
			write(line, true)
		}
		write(s.Key+" = "+s.Value, s.Disabled || t.Disabled)
	}
	return text.String()
}

// notesByKey returns the notes that stand above each key, and under "" those above the header.
func (t *Table) notesByKey() map[string][]string {
	above := map[string][]string{}
	seen := map[Note]bool{}
	ranked := slices.SortedStableFunc(slices.Values(t.notes), func(a, b keyNote) int { return int(a.Rank - b.Rank) })
	for _, n := range ranked {
		if t.index(n.key) < 0 {
			n.key = ""
		}
		// The unresolved list stands right above the top table, so a comment there would only repeat it.
		repeatsList := n.Rank == Unresolved && t.Header == "" && n.key == ""
		if !seen[n.Note] && !repeatsList {
			above[n.key] = append(above[n.key], n.String())
		}
		seen[n.Note] = true
	}
	return above
}

func comment(line string) string { return "# " + printable(line) }

// printable replaces the characters that would end a comment, or that a terminal might act on.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// FormatValue returns a string, a list of strings, a number or a boolean as TOML.
func FormatValue(value any) string {
	switch value := value.(type) {
	case string:
		return Quote(value)
	case []string:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = Quote(item)
		}
		line := "[" + strings.Join(items, ", ") + "]"
		if len(line) > maxLine && len(items) > 1 {
			return "[\n  " + strings.Join(items, ",\n  ") + ",\n]"
		}
		return line
	}
	return fmt.Sprint(value)
}

// Quote returns s as a TOML string. It escapes unprintable characters, which a terminal might act on.
func Quote(s string) string {
	quoted := []byte{'"'}
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			quoted = append(quoted, '\\', byte(r))
		case !unicode.IsPrint(r):
			quoted = fmt.Appendf(quoted, `\U%08X`, r)
		default:
			quoted = append(quoted, string(r)...)
		}
	}
	return string(append(quoted, '"'))
}
