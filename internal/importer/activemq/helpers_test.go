package activemq

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/importer"
)

// files holds the content of the files beside activemq.xml, by name.
type files map[string]string

type result struct {
	// Config is what the result says apart from its unresolved list.
	config.Config
	toml  string
	notes []importer.Note
}

// importIn imports XML as if it were the activemq.xml in a folder.
func importIn(folder, xml string) (*importer.Result, error) {
	text, err := importer.Read(strings.NewReader(xml))
	if err != nil {
		return nil, err
	}
	return Import(filepath.Join(folder, "activemq.xml"), text)
}

var unresolvedList = regexp.MustCompile(`(?ms)^unresolved = \[$.*?^\]$`)

func mustImport(t *testing.T, xml string, beside ...files) result {
	t.Helper()
	folder := filepath.Join("testdata", "absent")
	for _, some := range beside {
		folder = t.TempDir()
		for name, content := range some {
			if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	r, err := importIn(folder, xml)
	if err != nil {
		t.Fatalf("Import(%s): %v", xml, err)
	}
	prefix := folder + string(filepath.Separator)
	toml := strings.NewReplacer(prefix, "", strings.Trim(importer.Quote(prefix), `"`), "").Replace(r.String())
	return result{mustParse(t, unresolvedList.ReplaceAllString(toml, "")), toml, r.Notes()}
}

func mustParse(t *testing.T, toml string) config.Config {
	t.Helper()
	c, err := config.ParseExpanding("t.toml", []byte(toml), func(variable string) string { return "$" + variable })
	if err != nil {
		t.Fatalf("%v\n%s", err, toml)
	}
	return c
}

func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// wantNote looks for a note with some text. A text that starts with ! must be in an unresolved note, and otherwise nothing may be unresolved.
func (r result) wantNote(t *testing.T, text string) {
	t.Helper()
	part, isUnresolved := strings.CutPrefix(text, "!")
	matches := func(n importer.Note) bool {
		return strings.Contains(n.Text, part) && (n.Rank == importer.Unresolved) == isUnresolved
	}
	if part != "" && !slices.ContainsFunc(r.notes, matches) || unresolvedList.MatchString(r.toml) != isUnresolved {
		t.Errorf("want the note %q, got\n%s", text, r.toml)
	}
}

// A translation is XML, a configuration that means the same as its result, and the text for wantNote.
type translation struct{ rule, xml, toml, note string }

func wantTranslations(t *testing.T, translations []translation, beside ...files) {
	t.Helper()
	for _, tc := range translations {
		t.Run(tc.rule, func(t *testing.T) {
			r := mustImport(t, tc.xml, beside...)
			if want := mustParse(t, tc.toml); !reflect.DeepEqual(r.Config, want) {
				t.Errorf("got\n%s\nwant the same as\n%s", r.toml, tc.toml)
			}
			r.wantNote(t, tc.note)
		})
	}
}

func sample(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

// plainBean writes one of ActiveMQ's classes as a plain Spring bean, with properties given as names and values.
func plainBean(class string, properties ...string) string {
	xml := `<bean class="org.apache.activemq.` + class + `">`
	for pair := range slices.Chunk(properties, 2) {
		value := pair[1]
		if !strings.HasPrefix(value, "<") {
			value = "<value>" + value + "</value>"
		}
		xml += `<property name="` + pair[0] + `">` + value + "</property>"
	}
	return xml + "</bean>"
}
