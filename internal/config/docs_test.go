package config

import (
	"cmp"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/protocols"
)

func readPage(t *testing.T) string {
	t.Helper()
	content, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

// rows returns the cells, without backticks, of the first table under a heading.
func rows(t *testing.T, heading string) (cells [][]string) {
	t.Helper()
	_, section, ok := strings.Cut(readPage(t), "# "+heading+"\n")
	if !ok {
		t.Fatalf("the page has no heading %s", heading)
	}
	_, body, _ := strings.Cut(section, "--- |\n")
	body, _, _ = strings.Cut(body, "\n\n")
	for line := range strings.Lines(strings.ReplaceAll(body, "`", "")) {
		cells = append(cells, strings.Split(strings.Trim(line, "| \n"), " | "))
	}
	return cells
}

func TestPageListsEveryKeyWithItsDefault(t *testing.T) {
	// The page's defaults are read into an empty Config, so a missing one shows too.
	d := newDecoder(environment{}.get)
	d.config = Config{}
	var file strings.Builder
	for _, table := range d.tables {
		heading := "Top of the file"
		if table.name != "" {
			heading = "`" + table.header() + "`"
		}
		var names []string
		var settings string
		for _, row := range rows(t, heading) {
			names = append(names, row[0])
			k, _ := table.key(row[0])
			wantEqual(t, row[1] == "required", k.required)
			if row[1] != "required" && row[1] != "unset" {
				settings += row[0] + " = " + row[1] + "\n"
			}
			if !table.repeats() {
				wantEqual(t, row[2], variableFor(table.path(row[0])))
			}
		}
		wantEqual(t, names, keyNames(table))
		if table.name == "bridge" {
			settings += "name = 'a'\npeers = 'bridge://b'\n"
		}
		if table.name == "jwt" {
			settings += tokenKeys
		}
		if table.name == "role" {
			settings += "name = 'r'\n"
		}
		if table.name == "user" {
			settings += "name = 'a'\npassword = 'b'\n"
		}
		if table.name != "" && settings != "" {
			file.WriteString(table.header() + "\n")
		}
		file.WriteString(settings)
	}
	if err := d.decodeFile("page", []byte(file.String())); err != nil {
		t.Fatal(err)
	}
	d.validate()
	documented, err := d.result()
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, documented, mustParse(t, "[jwt]\n"+tokenKeys+oneBridge+oneRole+oneUser))
}

func TestPageListsEveryFlag(t *testing.T) {
	documented, want := map[string]string{}, map[string]string{}
	for _, row := range rows(t, "Flags") {
		documented[row[0]] = row[1]
	}
	for path, flag := range (Flags{}).values() {
		want[flag.at.source] = cmp.Or(variableAliases[path], variableFor(path))
	}
	wantEqual(t, documented, want)
}

func TestPageListsEveryScheme(t *testing.T) {
	var documented, want [][]string
	for _, row := range rows(t, "Listeners") {
		documented = append(documented, row[:4])
	}
	for _, scheme := range protocols.Schemes() {
		want = append(want, []string{scheme.Name, scheme.Port, scheme.TLSName, scheme.TLSPort})
	}
	wantEqual(t, documented, want)
}

func TestPageListsEveryListenerOption(t *testing.T) {
	var documented, want []string
	for _, row := range rows(t, "Listener options") {
		documented = append(documented, row[0])
	}
	for _, option := range new(Listener).options() {
		want = append(want, option.name)
	}
	wantEqual(t, documented, want)
}

func TestPageExamplesAreValid(t *testing.T) {
	examples := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(readPage(t), -1)
	if len(examples) == 0 {
		t.Fatal("the page has no example")
	}
	for _, example := range examples {
		mustLoad(t, Flags{Config: writeFile(t, example[1])}, environment{"DB_PASSWORD": "a", "OPS_PASSWORD": "b", "SENSOR_HASH": someHash})
	}
}

func TestPageShowsRealErrors(t *testing.T) {
	_, err := Parse("trestle.toml", []byte("\nmaxMessageSize = 1\n\n\n\n\n\n[limits]\nsession_expiry = 3600"))
	if err == nil || !strings.Contains(readPage(t), "```text\n"+err.Error()+"\n```") {
		t.Errorf("the page does not show these errors:\n%v", err)
	}
}
