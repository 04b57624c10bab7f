package config

import (
	"cmp"
	"os"
	"regexp"
	"slices"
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

// documentedKeys returns the keys in the first table under a heading, and the lines that set them to their documented defaults.
func documentedKeys(t *testing.T, of table, heading string) (names []string, settings string) {
	t.Helper()
	for _, row := range rows(t, heading) {
		names = append(names, row[0])
		k, _ := of.key(row[0])
		wantEqual(t, row[1] == "required", k.required)
		if row[1] != "required" && row[1] != "unset" {
			settings += row[0] + " = " + row[1] + "\n"
		}
		if k.fileOnly {
			wantEqual(t, row[2], "none")
		} else if !of.repeats() {
			wantEqual(t, row[2], variableFor(of.path(row[0])))
		}
	}
	return names, settings
}

func TestPageListsEveryKeyWithItsDefault(t *testing.T) {
	const foreignBridge = "[[bridge]]\nname = 'c'\npeers = 'mqtt://b'\n"
	needed := map[string]string{
		"jwt": tokenKeys, "forward": "from = 'a'\nto = 'b'\n", "bridge.route": "match = 'a/b'\n", "role": "name = 'r'\n", "user": "name = 'a'\npassword = 'b'\n",
	}
	// The page's defaults are read into an empty Config, so a missing one shows too.
	d := newDecoder(environment{}.get)
	d.config = Config{}
	var file strings.Builder
	for _, table := range d.tables {
		heading := "Top of the file"
		if table.name != "" {
			heading = "`" + table.header() + "`"
		}
		names, settings := documentedKeys(t, table, heading)
		if table.name == "bridge" {
			gatewayNames, gatewaySettings := documentedKeys(t, table, "Bridges to gateways")
			foreignNames, foreignSettings := documentedKeys(t, table, "Keys for other brokers")
			names = slices.Concat(names, gatewayNames, foreignNames)
			settings = "name = 'a'\npeers = 'bridge://b'\n" + settings + gatewaySettings + foreignBridge + settings + foreignSettings
		}
		wantEqual(t, names, keyNames(table))
		settings += needed[table.name]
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
	wantEqual(t, documented, mustParse(t, "[jwt]\n"+tokenKeys+oneForward+oneBridge+foreignBridge+"[[bridge.route]]\nmatch = 'a/b'\n"+oneRole+oneUser))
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
