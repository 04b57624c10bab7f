package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize is the size in bytes of the largest configuration file that is accepted, and of any file that it names.
const MaxFileSize = 64 * mib

// readFile reads at most one byte more than MaxFileSize, because path may be an
// endless pipe. Its error leaves out the path, which the caller reports.
func readFile(path string) (content []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, failure.Err
	}
	return content, err
}

// parseTOML returns the top-level table of a file, or the file's first syntax error.
func parseTOML(path string, content []byte) (value, error) {
	if len(content) > MaxFileSize {
		return value{}, fmt.Errorf("%s: the file is larger than %s; check that it is the configuration file", path, formatSize(MaxFileSize))
	}
	// A byte that is not UTF-8 becomes U+FFFD, which is harmless in a comment and rejected in a value.
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content)
	if err != nil {
		return value{}, fmt.Errorf("%s: %w; save the file as UTF-8", path, err)
	}
	file := &tomlFile{lines: bytes.SplitAfter(text, []byte("\n")), headers: map[string][]int{}}
	var top map[string]any
	if err := toml.Unmarshal(text, &top); err != nil {
		return value{}, file.syntaxError(path, err)
	}
	file.top = top
	return value{data: top, at: location{source: path, file: file}}, nil
}

// A tomlFile keeps the lines of a file, so that an error can say where it is.
type tomlFile struct {
	lines [][]byte
	top   map[string]any
	// headers caches the results of headersOf.
	headers map[string][]int
}

var (
	secretKey   = regexp.MustCompile(`(?i)(pass\w*|url)["']?\s*=`)
	unprintable = regexp.MustCompile(`\pC`)
)

// syntaxError adds the position and general advice to an error from go-toml.
func (f *tomlFile) syntaxError(path string, err error) error {
	const advice = `set each key once, close every bracket, and put text in straight quotes, as in "16MiB" or 'C:\trestle'`
	failure, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: invalid TOML (%w); %s", path, err, advice)
	}
	line, column := failure.Position()
	reason := unprintable.ReplaceAllString(strings.TrimPrefix(failure.Error(), "toml: "), "?")
	text := f.lines[line-1]
	offset := min(column-1, len(text))
	character, size := utf8.DecodeRune(text[offset:])
	switch {
	case secretKey.Match(text[:offset]):
		// The library's message can quote part of the value.
		reason = "details are hidden, because the line may contain a password"
	case size > 1:
		// The library would name only the first byte of a curly quote or a no-break space.
		reason = fmt.Sprintf("unexpected character %#U", character)
	}
	return fmt.Errorf("%s:%d: invalid TOML at column %d (%.200s); %s", path, line, column, reason, advice)
}

// lineOf returns the line on which the key, table or list item at path starts.
//
// The stable API of go-toml gives no positions for a file that it can parse. So
// lineOf does a binary search for the fewest leading lines that contain path.
// It runs only to report an error.
func (f *tomlFile) lineOf(path []any) int {
	// One occurrence of a [[table]] is searched by itself, so that an error among many users does not parse them all again.
	if len(path) >= 2 {
		tableName, _ := path[0].(string)
		index, isIndex := path[1].(int)
		if headers := f.headersOf(tableName); isIndex && index < len(headers)-1 {
			part := tomlFile{lines: f.lines[headers[index]:headers[index+1]]}
			return headers[index] + part.search(slices.Concat([]any{tableName, 0}, path[2:]))
		}
	}
	return f.search(path)
}

// headersOf returns the index of each line that starts a [[table]], followed by the number of lines.
// It returns nil if those lines are not as many as the table's occurrences, as when they are written inline.
func (f *tomlFile) headersOf(tableName string) []int {
	if headers, ok := f.headers[tableName]; ok {
		return headers
	}
	header := regexp.MustCompile(`^\s*\[\[\s*` + regexp.QuoteMeta(tableName) + `\s*\]\]`)
	var headers []int
	for i, line := range f.lines {
		if header.Match(line) {
			headers = append(headers, i)
		}
	}
	if items, _ := f.top[tableName].([]any); len(items) == len(headers) {
		f.headers[tableName] = append(headers, len(f.lines))
	} else {
		f.headers[tableName] = nil
	}
	return f.headers[tableName]
}

func (f *tomlFile) search(path []any) int {
	return sort.Search(len(f.lines), func(count int) bool {
		return contains(f.parseFirst(count), path)
	})
}

// parseFirst parses the first count lines. If they end inside a value that spans
// lines, it closes that value, or else reads on until it can.
func (f *tomlFile) parseFirst(count int) map[string]any {
	for ; count <= len(f.lines); count++ {
		text := slices.Concat(f.lines[:count]...)
		for _, closer := range []string{"", "]", "}", `"""`, "'''"} {
			var top map[string]any
			if toml.Unmarshal(append(text, closer...), &top) == nil {
				return top
			}
		}
	}
	return nil
}

// contains reports whether path leads to a value in data. A string that is used
// as a list contains every index.
func contains(data any, path []any) bool {
	if len(path) == 0 {
		return true
	}
	switch data := data.(type) {
	case map[string]any:
		name, _ := path[0].(string)
		child, ok := data[name]
		return ok && contains(child, path[1:])
	case []any:
		index, _ := path[0].(int)
		return index < len(data) && contains(data[index], path[1:])
	}
	return true
}
