package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// maxErrors limits the report on a file that is not a configuration at all.
const maxErrors = 100

// A location says where a value came from: a place in the file, a variable or a flag.
type location struct {
	// source is the name of the file, variable or flag.
	source string
	// file is nil for a variable or a flag.
	file *tomlFile
	// path holds the keys (string) and list indexes (int) that lead to the value.
	path []any
}

// child returns the location of a key or list item inside l.
func (l location) child(steps ...any) location {
	l.path = slices.Concat(l.path, steps)
	return l
}

// data returns what the file has at l, or nil if it has nothing there.
func (l location) data() any {
	if l.file == nil {
		return nil
	}
	var data any = l.file.top
	for _, step := range l.path {
		switch step := step.(type) {
		case string:
			data = value{data: data}.entries()[step]
		case int:
			items, _ := data.([]any)
			if step >= len(items) {
				return nil
			}
			data = items[step]
		}
	}
	return data
}

// has reports whether the table at l sets a key.
func (l location) has(keyName string) bool { return l.child(keyName).data() != nil }

// line returns the line number, or 0 for a variable or a flag. It is slow, and meant for errors.
func (l location) line() int {
	if l.file == nil {
		return 0
	}
	return l.file.lineOf(l.path)
}

func (l location) String() string { return formatLocation(l.source, l.line()) }

func formatLocation(source string, line int) string {
	if line == 0 {
		return source
	}
	return fmt.Sprintf("%s:%d", source, line)
}

// precedence is highest for a flag, lower for a variable, and lowest for the file.
func (l location) precedence() int {
	switch {
	case l.file != nil:
		return 0
	case strings.HasPrefix(l.source, "--"):
		return 2
	}
	return 1
}

// An errorList collects errors, so that one run can report many.
type errorList []locatedError

type locatedError struct {
	source  string
	line    int
	message string
}

func (list *errorList) add(at location, format string, args ...any) {
	if !list.full() {
		*list = append(*list, locatedError{at.source, at.line(), fmt.Sprintf(format, args...)})
	}
}

// full reports whether further errors would be left out of the report.
func (list *errorList) full() bool { return len(*list) > maxErrors }

// err returns nil for an empty list. Otherwise it returns an error with one line
// for each entry: first those of the file in line order, then the others.
func (list *errorList) err() error {
	if len(*list) == 0 {
		return nil
	}
	slices.SortStableFunc(*list, func(a, b locatedError) int {
		return cmp.Compare(cmp.Or(a.line, math.MaxInt), cmp.Or(b.line, math.MaxInt))
	})
	var lines []string
	for _, e := range *list {
		lines = append(lines, formatLocation(e.source, e.line)+": "+e.message)
	}
	if list.full() {
		lines[maxErrors] = (*list)[maxErrors].source + ": there are more errors; fix these first"
	}
	return errors.New(strings.Join(lines, "\n"))
}

// alternatives joins words as "a, b or c".
func alternatives(words []string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
