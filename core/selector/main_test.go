package selector

import (
	"flag"
	"os"
	"testing"
)

// TestMain fixes rapid's seed, unless RAPID_SEED or -rapid.seed gives one, and
// raises its default number of checks, which are cheap here.
func TestMain(m *testing.M) {
	for _, d := range []struct{ variable, flag, value string }{
		{"RAPID_SEED", "rapid.seed", "1"},
		{"RAPID_CHECKS", "rapid.checks", rapidChecks},
	} {
		if os.Getenv(d.variable) == "" {
			if err := flag.Set(d.flag, d.value); err != nil {
				panic(err)
			}
		}
	}
	m.Run()
}

type headers map[string]Value

func (m headers) Field(name string) Value { return m[name] }

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func mustParse(t failer, text string) *Selector {
	t.Helper()
	s, err := Parse(text)
	if err != nil {
		t.Fatalf("Parse(%.200q): %v", text, err)
	}
	return s
}

// verdict finds a condition's truth from outside: if it is unknown, neither it
// nor its negation matches.
func verdict(t failer, text string, m Fields) truth {
	t.Helper()
	holds, fails := mustParse(t, text).Matches(m), mustParse(t, "NOT ("+text+")").Matches(m)
	switch {
	case holds && fails:
		t.Fatalf("both %q and its negation match", text)
	case holds:
		return yes
	case fails:
		return no
	}
	return unknown
}

var truthNames = map[truth]string{yes: "true", no: "false", unknown: "unknown"}
