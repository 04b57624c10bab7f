package config

import (
	"reflect"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) Config {
	t.Helper()
	c, err := Parse("t.toml", []byte(text))
	if err != nil {
		t.Fatalf("Parse(%q):\n%v", text, err)
	}
	return c
}

func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// wantErrors checks that err has exactly one line for each pattern. A line must
// start as its pattern does, and "…" stands for any text.
func wantErrors(t *testing.T, err error, patterns ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", patterns)
	}
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != len(patterns) {
		t.Fatalf("got %d errors, want %d:\n%v", len(lines), len(patterns), err)
	}
	for i, line := range lines {
		parts := strings.Split(patterns[i], "…")
		rest, ok := strings.CutPrefix(line, parts[0])
		for _, part := range parts[1:] {
			if ok {
				_, rest, ok = strings.Cut(rest, part)
			}
		}
		if !ok || !strings.Contains(line, "; ") {
			t.Errorf("got  %s\nwant %s, with a fix", line, patterns[i])
		}
	}
}

// A rejection is a file and its errors, one pattern a line, without the file's name.
type rejection struct{ rule, text, want string }

func wantRejections(t *testing.T, rejections []rejection) {
	t.Helper()
	for _, r := range rejections {
		t.Run(r.rule, func(t *testing.T) {
			_, err := Parse("t.toml", []byte(r.text))
			wantErrors(t, err, strings.Split("t.toml:"+strings.ReplaceAll(r.want, "\n", "\nt.toml:"), "\n")...)
		})
	}
}

type environment map[string]string

func (e environment) get(name string) string { return e[name] }
