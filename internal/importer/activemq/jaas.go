package activemq

import (
	"regexp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// A loginModule is one step of an entry in JAAS's login.config.
type loginModule struct {
	class string
	// flag is in lower case.
	flag    string
	options map[string]string
	at      importer.Position
}

// jaasToken matches white space, a comment, a quoted string, a word or any other single character.
var jaasToken = regexp.MustCompile(`^(?s:\s+|//[^\n]*|/\*.*?(?:\*/|$)|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\pL\pN_$*.-]+|.)`)

var (
	jaasFlags   = []string{"required", "requisite", "sufficient", "optional"}
	jaasEscapes = regexp.MustCompile(`\\(.)`)
)

// A jaasScanner yields the tokens of a login.config.
type jaasScanner struct {
	rest string
	at   importer.Position
	// token is the current one, with its quotes. It is empty at the end of the file.
	token string
}

// next returns the current token without its quotes, and moves to the following one.
func (s *jaasScanner) next() string {
	text := s.token
	for {
		s.token = jaasToken.FindString(s.rest)
		s.rest = s.rest[len(s.token):]
		s.at.Line += strings.Count(s.token, "\n")
		isBlank := s.token != "" && strings.TrimSpace(s.token) == ""
		if !isBlank && !strings.HasPrefix(s.token, "//") && !strings.HasPrefix(s.token, "/*") {
			break
		}
	}
	if len(text) > 1 && (text[0] == '"' || text[0] == '\'') {
		return jaasEscapes.ReplaceAllString(text[1:len(text)-1], "$1")
	}
	return text
}

// expect does not show the token that it finds instead, which may be a password.
func (s *jaasScanner) expect(token string) error {
	if s.token != token {
		return s.at.Errorf(`%s is missing here; write each entry as name { class flag option="value"; };`, token)
	}
	s.next()
	return nil
}

// parseLoginConfig returns the modules of each entry, by its name.
func parseLoginConfig(file, content string) (map[string][]loginModule, error) {
	s := &jaasScanner{rest: asUTF8(content), at: importer.Position{File: file, Line: 1}}
	s.next()
	entries := map[string][]loginModule{}
	for s.token != "" {
		at := s.at
		name := s.next()
		if _, ok := entries[name]; ok {
			return nil, at.Errorf("the entry %.80q is there twice; remove one", name)
		}
		modules, err := s.modules()
		if err != nil {
			return nil, err
		}
		entries[name] = modules
	}
	return entries, nil
}

func (s *jaasScanner) modules() (modules []loginModule, _ error) {
	if err := s.expect("{"); err != nil {
		return nil, err
	}
	for s.token != "}" {
		m := loginModule{at: s.at, options: map[string]string{}}
		m.class = s.next()
		m.flag = strings.ToLower(s.next())
		if !slices.Contains(jaasFlags, m.flag) {
			return nil, m.at.Errorf("a login module or the closing } is missing here; follow each module's class with required, requisite, sufficient or optional")
		}
		for s.token != ";" {
			key := s.next()
			if err := s.expect("="); err != nil {
				return nil, err
			}
			m.options[key] = s.next()
		}
		s.next()
		modules = append(modules, m)
	}
	s.next()
	return modules, s.expect(";")
}
