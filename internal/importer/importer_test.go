package importer

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/trestle-mq/trestle/internal/config"
)

func TestNotesStandBesideWhatTheyConcern(t *testing.T) {
	t.Parallel()
	r := &Result{Title: "Imported."}
	r.Top.Set("name", "a")
	r.Top.Note(Unresolved, Position{"f", 9}, "decide\nallow_anonymous = true")
	limits := r.Table("[limits]")
	limits.Set("max_inflight", 5)
	limits.NoteKey("max_inflight", Hint, Position{"f", 1}, "know")
	limits.NoteKey("absent", Warning, Position{File: "f"}, "notice\nmax_headers = 1")
	const want = `# Imported.

# The gateway does not start until you have dealt with each of these and removed it.
unresolved = [
  "f:9: decide\U0000000Aallow_anonymous = true",
]

name = "a"

# f: warning: notice�max_headers = 1
[limits]
# f:1: hint: know
max_inflight = 5
`
	if r.String() != want {
		t.Errorf("got\n%s\nwant\n%s", r, want)
	}
	notes := r.Notes()
	if len(notes) != 3 || notes[0].Rank != Unresolved || notes[2].Rank != Hint {
		t.Errorf("the notes are %v, want them by rank", notes)
	}
	cfg, err := config.Parse("trestle.toml", []byte(r.String()))
	if err != nil || r.Check() != nil || len(cfg.Unresolved) != 1 || cfg.AllowAnonymous {
		t.Errorf("the result gives %v and %v, with the unresolved list %q", err, r.Check(), cfg.Unresolved)
	}
}

func TestTextIsReadHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	const want = "user é\ntopic a\n"
	windows := strings.ReplaceAll(want, "\n", "\r\n")
	saved := []string{want, windows, strings.ReplaceAll(want, "\n", "\r"), "\ufeff" + windows}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		for _, mark := range []unicode.BOMPolicy{unicode.UseBOM, unicode.IgnoreBOM} {
			encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(windows)
			saved = append(saved, encoded)
		}
	}
	for _, content := range saved {
		text, err := Read(strings.NewReader(content))
		if err != nil || text.Content != want {
			t.Errorf("%q was read as %q, with error %v", content, text.Content, err)
		}
	}
	if _, err := ReadFile(t.TempDir()); err == nil {
		t.Error("a folder was read as a file")
	}
}
