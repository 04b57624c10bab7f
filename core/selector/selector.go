// Package selector parses and evaluates JMS message selectors: SQL-92 conditions
// over a message's headers. It reads them by name through Fields,
// and MessageFields gives a message the names that JMS and STOMP use.
//
// The grammar is that of JMS 2.0, section 3.8.1, with the % operator, dotted
// names and "quoted-names". Logic has three values: what depends on a missing
// header is unknown, and only a true selector matches.
//
// A property that has a JMS type compares only with values of a like type.
// Other headers are text, which is read as a number or boolean when it is compared with one. Text that
// cannot be read so is neither equal, less nor greater. Two texts compare byte by
// byte. Integers stay exact until they overflow, and their division truncates.
package selector

import (
	"fmt"
	"unicode/utf8"
)

const maxSourceBytes = 64 << 10

// A Selector is a parsed condition. It is immutable and safe for concurrent use.
// A nil Selector matches everything.
type Selector struct {
	source string
	root   node
}

// Fields is a message as a selector sees it.
type Fields interface {
	// Field returns the named header, or the zero Value if there is none.
	Field(name string) Value
}

// Parse compiles text. Blank text gives a nil Selector and no error. An error
// gives the position of the fault, in characters from 1, and what was expected. It ends with any Hint.
func Parse(text string) (*Selector, error) {
	s, err := parse(text)
	if err == nil {
		return s, nil
	}
	hint := Hint(text)
	if hint == "" {
		return nil, err
	}
	return nil, fmt.Errorf("%w; %s", err, hint)
}

func parse(text string) (*Selector, error) {
	if len(text) > maxSourceBytes {
		return nil, fmt.Errorf("the selector has %d bytes, and may have %d; shorten it", len(text), maxSourceBytes)
	}
	p := parser{lexer: lexer{source: text}}
	for offset, r := range text {
		_, size := utf8.DecodeRuneInString(text[offset:])
		if r == utf8.RuneError && size == 1 {
			return nil, p.errorAt(offset, "expected UTF-8, found byte %#x", text[offset])
		}
	}
	p.next()
	if p.token.kind == tokenEnd {
		return nil, nil
	}
	root, err := p.parseSelector()
	if err != nil {
		return nil, err
	}
	return &Selector{source: text, root: root}, nil
}

// String returns the text that s was parsed from, or "" if s is nil.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.source
}

// Matches reports whether s is true of f. It does not allocate or keep any text.
//
// Its work is bounded: once it has read about 2 MiB of header text, counting
// every pass over the same text, it gives up and reports false.
func (s *Selector) Matches(f Fields) bool {
	if s == nil {
		return true
	}
	e := evaluation{fields: f, budget: workLimit}
	return e.condition(&s.root) == yes && !e.budget.exhausted()
}
