package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const noEscape rune = -1

// A literal of more than longLiteralBytes is cut into several steps, because strings.Index
// can take quadratic time for a long one, and the budget would not count that.
const longLiteralBytes = 56

// A pattern is the right side of LIKE, cut at each %. The first segment is tied
// to the start of the text and the last to its end. Each of the others takes its
// leftmost place, which leaves the most room for the rest, so no choice is undone.
type pattern struct {
	segments []segment
}

// A segment matches a fixed number of characters.
type segment struct {
	steps      []step
	characters int
}

// A step matches as many characters as skip says, and then the literal. Only the last step of
// a segment can have an empty literal.
type step struct {
	skip    int
	literal string
}

func compilePattern(text string, escape rune) (*pattern, error) {
	var (
		p       pattern
		current segment
		skip    int
		literal []byte
		escaped bool
	)
	endStep := func() {
		current.steps = append(current.steps, step{skip, string(literal)})
		current.characters += skip + utf8.RuneCount(literal)
		skip, literal = 0, literal[:0]
	}
	endSegment := func() {
		endStep()
		p.segments = append(p.segments, current)
		current = segment{}
	}
	for _, r := range text {
		if len(literal) >= longLiteralBytes {
			endStep()
		}
		switch {
		case escaped && r != '%' && r != '_' && r != escape:
			return nil, fmt.Errorf("expected %%, _ or %c after the pattern's escape character, found %q", escape, r)
		case escaped:
			literal, escaped = utf8.AppendRune(literal, r), false
		case r == escape:
			escaped = true
		case r == '%':
			endSegment()
		case r == '_':
			if len(literal) > 0 {
				endStep()
			}
			skip++
		default:
			literal = utf8.AppendRune(literal, r)
		}
	}
	if escaped {
		return nil, fmt.Errorf("expected %%, _ or %c after the escape character that ends the pattern", escape)
	}
	endSegment()
	return &p, nil
}

// matches reports whether p matches all of text, where a byte that is not UTF-8
// counts as a character. The answer means nothing once b is exhausted.
func (p *pattern) matches(text string, b *budget) bool {
	rest, ok := cutSteps(text, p.segments[0].steps, b)
	last := len(p.segments) - 1
	if last == 0 {
		return ok && rest == ""
	}
	for i := 1; i < last && ok; i++ {
		rest, ok = p.segments[i].cutThrough(rest, b)
	}
	return ok && p.segments[last].ends(rest, b)
}

// cutSteps matches steps at the start of text and returns what follows.
func cutSteps(text string, steps []step, b *budget) (rest string, ok bool) {
	for _, s := range steps {
		if !b.spend(1 + s.skip + len(s.literal)) {
			return "", false
		}
		text, ok = skipCharacters(text, s.skip)
		if !ok {
			return "", false
		}
		text, ok = strings.CutPrefix(text, s.literal)
		if !ok {
			return "", false
		}
	}
	return text, true
}

// cutThrough returns what follows the leftmost match of s in text.
func (s *segment) cutThrough(text string, b *budget) (rest string, ok bool) {
	first := s.steps[0]
	text, ok = skipCharacters(text, first.skip)
	for ok {
		at := strings.Index(text, first.literal)
		if at < 0 {
			b.spend(len(text))
			break
		}
		end := at + len(first.literal)
		if !b.spend(1 + end) {
			break
		}
		if rest, found := cutSteps(text[end:], s.steps[1:], b); found {
			return rest, true
		}
		text, ok = skipCharacters(text[at:], 1)
	}
	return "", false
}

// ends reports whether s matches at the end of text.
func (s *segment) ends(text string, b *budget) bool {
	start := len(text)
	for range s.characters {
		_, size := utf8.DecodeLastRuneInString(text[:start])
		start -= size
	}
	_, ok := cutSteps(text[start:], s.steps, b)
	return ok
}

func skipCharacters(text string, count int) (rest string, ok bool) {
	for range count {
		if text == "" {
			return "", false
		}
		_, size := utf8.DecodeRuneInString(text)
		text = text[size:]
	}
	return text, true
}
