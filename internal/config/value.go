package config

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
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

// text turns a function that parses a string into a parser that rejects any other type of value.
func text[T any](parse func(string) (T, error)) parser[T] {
	return func(v value) (none T, _ error) {
		switch {
		case v.isString():
			return parse(strings.TrimSpace(v.text()))
		case v.isList(), v.isTable():
			return none, errors.New("is not a string; write one value, in double quotes")
		}
		return none, errors.New("is not a string; put it in double quotes")
	}
}

func optional[T any](parse parser[T]) parser[*T] {
	return func(v value) (*T, error) {
		setting, err := parse(v)
		return &setting, err
	}
}

var booleans = map[string]bool{
	"true": true, "yes": true, "on": true, "1": true,
	"false": false, "no": false, "off": false, "0": false,
}

func boolean(v value) (bool, error) {
	setting, ok := booleans[v.normalized()]
	if !ok {
		return false, errors.New("is neither true nor false; write one of the two")
	}
	return setting, nil
}

func integer(minimum, maximum int) parser[int] {
	return func(v value) (int, error) {
		n, err := strconv.Atoi(strings.ReplaceAll(v.normalized(), "_", ""))
		switch {
		case errors.Is(err, strconv.ErrSyntax):
			return 0, fmt.Errorf("is not a whole number; write one from %d to %d", minimum, maximum)
		case err != nil || n < minimum || n > maximum:
			return 0, fmt.Errorf("is out of range; write a number from %d to %d", minimum, maximum)
		}
		return n, nil
	}
}

func number(minimum, maximum float64) parser[float64] {
	return func(v value) (float64, error) {
		n, err := strconv.ParseFloat(v.normalized(), 64)
		if err != nil || math.IsNaN(n) || n < minimum || n > maximum {
			return 0, fmt.Errorf("is not a number from %g to %g; write one such as 2 or 1.5", minimum, maximum)
		}
		return n, nil
	}
}

func oneOf(choices ...string) parser[string] {
	return func(v value) (string, error) {
		for _, choice := range choices {
			if fold(v.normalized()) == fold(choice) {
				return choice, nil
			}
		}
		if strings.ContainsFunc(v.text(), func(r rune) bool { return r > unicode.MaxASCII }) {
			return "", fmt.Errorf("has characters outside ASCII; retype it as %s", alternatives(choices))
		}
		return "", fmt.Errorf("is not one of the choices; write %s", alternatives(choices))
	}
}

// either is oneOf for two choices. It returns true for the second.
func either(first, second string) parser[bool] {
	return func(v value) (bool, error) {
		choice, err := oneOf(first, second)(v)
		return choice == second, err
	}
}

var gatewayName = regexp.MustCompile(`^[\w.-]{1,64}$`)

// nameParser accepts the name of a gateway or a bridge. Its error says which of the two, as thing.
func nameParser(thing string) func(string) (string, error) {
	return func(s string) (string, error) {
		if !gatewayName.MatchString(s) {
			return "", fmt.Errorf("is not a valid %s name; use 1 to 64 of A-Z, a-z, 0-9, hyphen, underscore and dot", thing)
		}
		return s, nil
	}
}

func anyText(s string) (string, error) { return s, nil }

var (
	windowsRoot = regexp.MustCompile(`^([A-Za-z]:[\\/]|\\\\)`)
	shellSyntax = regexp.MustCompile(`^~($|[\\/])|^\$\w|\$\{|%\w+%`)
)

func parseDir(s string) (string, error) {
	switch {
	case s == "":
		return "", errors.New(`is empty; write the path of a folder, such as "data"`)
	case strings.Contains(s, "://"):
		return "", errors.New(`is a URL; write the path of a folder, such as "data", or put a database URL in storage.url or --store`)
	}
	return parsePath(s)
}

func parsePEMPath(s string) (string, error) {
	if s == "" || strings.Contains(s, "://") {
		return "", errors.New(`is not a path; write the path of a PEM file, such as "tls/gateway.pem"`)
	}
	return parsePath(s)
}

// parsePath rejects shell syntax and foreign Windows paths, which would silently become odd relative paths.
func parsePath(s string) (string, error) {
	switch {
	case shellSyntax.MatchString(s):
		return "", errors.New("contains a ~ or a variable, which only a shell expands; write the path in full")
	case windowsRoot.MatchString(s) && filepath.VolumeName(s) == "":
		return "", errors.New(`is a Windows path, but this system is not Windows; write a path such as "/var/lib/trestle"`)
	}
	return filepath.Clean(s), nil
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`)

// expand replaces each ${VARIABLE} in s. The value of a variable is not expanded again.
func expand(s string, getenv func(string) string) (string, error) {
	var expanded strings.Builder
	for {
		before, after, found := strings.Cut(s, "${")
		expanded.WriteString(before)
		if !found {
			return expanded.String(), nil
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed || !variableName.MatchString(name) {
			return "", errors.New("has a ${ that is not followed by a variable name and }; write ${NAME}, with only letters, digits and underscores in the name")
		}
		content := getenv(name)
		if content == "" {
			return "", fmt.Errorf("uses ${%s}, which is unset or empty; set that variable, or write the value itself", name)
		}
		expanded.WriteString(content)
		s = rest
	}
}
