package selector

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	tokenEnd      tokenKind = iota
	tokenSymbol             // is a keyword, an operator, or any character that starts no other token
	tokenName               // is bare, or in double quotes
	tokenString             // is in single quotes
	tokenNumber             // does not include its sign
	tokenUnclosed           // is a quote that runs to the end
)

type token struct {
	kind   tokenKind
	text   string // keywords are in upper case, and quotes are removed
	offset int
}

var keywords = [...]string{"AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE"}

// A lexer cuts a selector into tokens, holding one at a time.
type lexer struct {
	source string
	token  token
	end    int // is the offset after token
}

// next moves to the following token.
func (l *lexer) next() {
	rest := strings.TrimLeftFunc(l.source[l.end:], unicode.IsSpace)
	offset := len(l.source) - len(rest)
	kind, text, size := scanToken(rest)
	l.token, l.end = token{kind, text, offset}, offset+size
}

// accept moves past the given keyword or operator, if that is the token.
func (l *lexer) accept(symbol string) bool {
	if l.token.kind != tokenSymbol || l.token.text != symbol {
		return false
	}
	l.next()
	return true
}

// expected returns the error for a token that is not what the grammar needs.
func (l *lexer) expected(what string) error {
	switch l.token.kind {
	case tokenEnd:
		return l.errorAt(l.token.offset, "expected %s, found the end", what)
	case tokenUnclosed:
		return l.errorAt(l.token.offset, "expected a closing %s for the quote that opens here", l.token.text)
	}
	return l.errorAt(l.token.offset, "expected %s, found %.40q", what, l.source[l.token.offset:l.end])
}

func (l *lexer) errorAt(offset int, format string, args ...any) error {
	position := utf8.RuneCountInString(l.source[:offset]) + 1
	return fmt.Errorf("invalid selector at position %d: %w", position, fmt.Errorf(format, args...))
}

func scanToken(s string) (kind tokenKind, text string, size int) {
	first, size := utf8.DecodeRuneInString(s)
	switch {
	case s == "":
		return tokenEnd, "", 0
	case first == '\'':
		return scanQuoted(s, tokenString)
	case first == '"':
		return scanQuoted(s, tokenName)
	case startsName(first):
		return scanWord(s)
	case strings.HasPrefix(s, "<>") || strings.HasPrefix(s, "<=") || strings.HasPrefix(s, ">="):
		return tokenSymbol, s[:2], 2
	}
	if n := numberSize(s); n > 0 {
		return tokenNumber, s[:n], n
	}
	return tokenSymbol, s[:size], size
}

// scanQuoted reads up to the closing quote. A doubled quote stands for one.
func scanQuoted(s string, kind tokenKind) (tokenKind, string, int) {
	quote := s[:1]
	for end := 1; ; end++ {
		n := strings.Index(s[end:], quote)
		if n < 0 {
			return tokenUnclosed, quote, len(s)
		}
		end += n + 1
		if !strings.HasPrefix(s[end:], quote) {
			return kind, strings.ReplaceAll(s[1:end-1], quote+quote, quote), end
		}
	}
}

func scanWord(s string) (tokenKind, string, int) {
	word := s
	for i, r := range s {
		if !continuesName(r) && (r != '.' || !nameGoesOn(s[i+1:])) {
			word = s[:i]
			break
		}
	}
	for _, keyword := range keywords {
		if isWord(word, keyword) {
			return tokenSymbol, keyword, len(word)
		}
	}
	return tokenName, word, len(word)
}

// startsName and continuesName follow Java's rules for identifiers, as JMS does.
func startsName(r rune) bool {
	return unicode.In(r, unicode.Letter, unicode.Nl, unicode.Sc, unicode.Pc)
}

func continuesName(r rune) bool {
	return startsName(r) || unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc)
}

// nameGoesOn reports whether s begins with a character that would continue a name.
func nameGoesOn(s string) bool {
	r, _ := utf8.DecodeRuneInString(s)
	return continuesName(r)
}
