package activemq

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A table is one TOML table of the output.
type table struct {
	// header is empty for the keys at the top of the file.
	header   string
	comments []string
	settings []setting
	// disabled turns the whole table into comments, for the user to finish.
	disabled bool
}

type setting struct {
	key, value string
	disabled   bool
}

// set adds a key. Its value is a string, a list of strings, a number or a boolean.
func (t *table) set(key string, value any) {
	t.settings = append(t.settings, setting{key: key, value: formatValue(value)})
}

// suggest adds a key that is commented out.
func (t *table) suggest(key string, value any) {
	t.settings = append(t.settings, setting{key: key, value: formatValue(value), disabled: true})
}

func (t *table) String() string {
	var lines []string
	for _, comment := range t.comments {
		lines = append(lines, commented(comment, true))
	}
	if t.header != "" && len(t.settings) > 0 {
		lines = append(lines, commented(t.header, t.disabled))
	}
	for _, s := range t.settings {
		lines = append(lines, commented(s.key+" = "+s.value, s.disabled || t.disabled))
	}
	return strings.Join(lines, "\n") + "\n"
}

func commented(line string, disabled bool) string {
	if disabled {
		return "# " + line
	}
	return line
}

func formatValue(value any) string {
	switch value := value.(type) {
	case string:
		return quote(value)
	case []string:
		items := slices.Clone(value)
		for i := range items {
			items[i] = quote(items[i])
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	return fmt.Sprint(value)
}

// quote returns s as a TOML string. It escapes unprintable characters, which a terminal might act on.
func quote(s string) string {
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

func appendNew(items []string, more ...string) []string {
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}
