package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// A value is what the file, a variable or a flag gives for a key, before it is parsed.
type value struct {
	// data has the type that go-toml chose. For a variable or a flag it is a string.
	data any
	at   location
}

// entries returns the keys of a table, or nil if v is not a table.
func (v value) entries() map[string]any {
	entries, _ := v.data.(map[string]any)
	return entries
}

func (v value) isTable() bool { return v.entries() != nil }

func (v value) isList() bool {
	_, ok := v.data.([]any)
	return ok
}

func (v value) isString() bool {
	_, ok := v.data.(string)
	return ok
}

func (v value) isTableList() bool {
	items := v.items()
	return v.isList() && len(items) > 0 && items[0].isTable()
}

// items returns the items of a list. A string counts as a list whose items are
// separated by commas or spaces, and any other value as a list of one.
func (v value) items() (items []value) {
	switch data := v.data.(type) {
	case []any:
		for i, item := range data {
			items = append(items, value{data: item, at: v.at.child(i)})
		}
	case string:
		for field := range strings.FieldsSeq(strings.ReplaceAll(data, ",", " ")) {
			items = append(items, value{data: field, at: v.at})
		}
	default:
		items = []value{v}
	}
	return items
}

// text returns a string, number, boolean or date as text, and "" for a list or a table.
func (v value) text() string {
	switch data := v.data.(type) {
	case nil, []any, map[string]any:
		return ""
	case float64:
		// A float keeps its point, so that 1.000, meant as a thousand, is not read as 1.
		text := strconv.FormatFloat(data, 'f', -1, 64)
		if !strings.Contains(text, ".") {
			text += ".0"
		}
		return text
	}
	return fmt.Sprint(v.data)
}

// normalized returns the text in lower case, without surrounding spaces.
func (v value) normalized() string { return strings.ToLower(strings.TrimSpace(v.text())) }

var (
	urlLogin       = regexp.MustCompile(`://.*@`)
	passwordOption = regexp.MustCompile(`(?i)(password=).*`)
)

// String formats v for an error message: on one line, shortened, and with
// private keys and the passwords in URLs redacted.
func (v value) String() string {
	switch {
	case v.isList():
		return "[...]"
	case v.isTable():
		return "{...}"
	case !v.isString():
		return fmt.Sprintf("%.80s", v.text())
	case strings.Contains(v.text(), pemStart):
		return `"***"`
	}
	text := urlLogin.ReplaceAllString(v.text(), "://***@")
	text = passwordOption.ReplaceAllString(text, "$1***")
	if strings.Contains(text, `\`) && !strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Sprintf("'%.80s'", text)
	}
	return fmt.Sprintf("%.80q", text)
}
