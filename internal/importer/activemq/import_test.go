package activemq

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/trestle-mq/trestle/internal/config"
)

type result struct {
	config.Config
	toml  string
	notes []string
}

func mustImport(t *testing.T, xml string) result {
	t.Helper()
	toml, notes, err := Import(strings.NewReader(xml))
	if err != nil {
		t.Fatalf("Import(%s): %v", xml, err)
	}
	return result{mustParse(t, toml), toml, notes}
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

func (r result) wantNote(t *testing.T, part string) {
	t.Helper()
	if !slices.ContainsFunc(r.notes, func(note string) bool { return strings.Contains(note, part) }) {
		t.Errorf("no note says %q:\n%s", part, strings.Join(r.notes, "\n"))
	}
}

// A translation is XML, a configuration that means the same as its result, and part of a note.
type translation struct{ rule, xml, toml, note string }

func wantTranslations(t *testing.T, translations []translation) {
	t.Helper()
	for _, tc := range translations {
		t.Run(tc.rule, func(t *testing.T) {
			r := mustImport(t, tc.xml)
			if want := mustParse(t, tc.toml); !reflect.DeepEqual(r.Config, want) {
				t.Errorf("got\n%s\nwant the same as\n%s", r.toml, tc.toml)
			}
			if tc.note != "" {
				r.wantNote(t, tc.note)
			}
		})
	}
}

func sample(t testing.TB) string {
	t.Helper()
	content, err := os.ReadFile("testdata/broker.xml")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestWholeBroker(t *testing.T) {
	t.Parallel()
	r := mustImport(t, sample(t))
	want, err := os.ReadFile("testdata/broker.toml")
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, r.toml, strings.ReplaceAll(string(want), "\r\n", "\n"))
	wantEqual(t, r.Storage.Lease, 4*time.Second)
	notes := []string{"3: Trestle has no counterpart for useJmx", "5: Trestle has no counterpart for memoryLimit", "12: Trestle has no counterpart for <compositeQueue>",
		"15: Trestle has no counterpart for prefetchSize", "22: Trestle creates its own tables",
		"27: the broker asks for no login", `28: Trestle has no counterpart for these options of the address: "maximumConnections"`, `30: the "amqp"`}
	wantEqual(t, len(r.notes), len(notes))
	for _, note := range notes {
		r.wantNote(t, "line "+note)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	text := sample(t)
	encode := func(e encoding.Encoding, label string) string {
		encoded, err := e.NewEncoder().String(strings.Replace(text, "UTF-8", label, 1))
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for rule, saved := range map[string]string{
		"a mark and CRLF":            "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":                     encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16"),
		"UTF-16 labelled UTF-8":      encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "UTF-8"),
		"Latin-1":                    encode(charmap.ISO8859_1, "ISO-8859-1"),
		"a mark overrides the label": encode(unicode.UTF8BOM, "ISO-8859-1"),
		"a prefix":                   strings.NewReplacer("<broker ", "<amq:broker ", "</broker", "</amq:broker").Replace(text),
		"comments and an elision":    strings.Replace(text, "<networkConnectors>", `<networkConnectors>...<!-- <networkConnector uri="a&b"/> -->`, 1),
	} {
		t.Run(rule, func(t *testing.T) { wantEqual(t, mustImport(t, saved), mustImport(t, text)) })
	}
}

func TestUnreadableFiles(t *testing.T) {
	t.Parallel()
	for xml, want := range map[string]string{
		"":                               "there is no <broker>",
		"name = 'a'":                     "there is no <broker>",
		"<beans><bean id='a'/></beans>":  "there is no <broker>",
		"<broker/>\n<broker/>":           "line 2: this is a second <broker>",
		"<broker>\n<plugins>\n\n":        "line 4: invalid XML inside the <plugins> of line 2",
		"<broker>\n<a>\n</broker>":       "line 3: invalid XML inside the <a> of line 2",
		"\n<broker brokerName=“a”/>":     "line 2: invalid XML",
		"<broker brokerName=\"a”>\n<a/>": "line 2: invalid XML",
		"<broker a='1' a='2'/>":          "line 1: <broker> has the attribute a twice",
		"<broker brokerName='f\xfcr'/>":  "line 1: invalid XML",
		strings.Repeat("<a>", 100):       "line 1: elements are nested",
		strings.Repeat(" ", 4<<20+1):     "the file is larger than 4MiB",
		"<!DOCTYPE a [<!ENTITY e 'b'>]>\n<broker brokerName='&e;'/>": "line 2: invalid XML",
		"<broker password='a&hunter2'/>":                             "line 1: invalid XML",
		"<?xml version='1.0' encoding='nonsense'?><broker/>":         "line 1: invalid XML",
	} {
		toml, _, err := Import(strings.NewReader(xml))
		if toml != "" || err == nil || !strings.HasPrefix(err.Error(), want) || !strings.Contains(err.Error(), "; ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Import(%.60q) = %v, want %q and a fix, without a password", xml, err, want)
		}
	}
}

func TestSilenceMeansActiveMQsDefaults(t *testing.T) {
	t.Parallel()
	const rest = `delivery.max_redeliveries = 0
policy = [{match = '>', dead_letter = 'ActiveMQ.DLQ', dead_letter_expired = true},
  {match = '/topic/>', dead_letter = 'ActiveMQ.DLQ', dead_letter_expired = true}]`
	wantTranslations(t, []translation{
		{"nothing said", "<broker/>", "name = 'localhost'\n" + rest, ""},
		{"odd name", "<broker brokerName='${host} 1'/>", "name = 'host-1'\n" + rest, "not a valid gateway name"},
		{"no virtual topics", "<broker useVirtualTopics='false'/>", "name = 'localhost'\nvirtual_topic = []\n" + rest, ""},
		{"unknown parts", "<broker><a><b c='d'/></a></broker>", "name = 'localhost'\n" + rest, "no counterpart for <b>"},
	})
}

func TestNotesShowNoPassword(t *testing.T) {
	t.Parallel()
	r := mustImport(t, `<broker><sslContext keyStorePassword="hunter2"/>
<transportConnector uri="ssl://u:hunter2@a:1?keyStorePassword=hunter2" secret="hunter2"/>
<networkConnector uri="static:(tcp://u:hunter2@a:1?jms.password=hunter2)" userName="u" password="hunter2"/>
<authenticationUser username="u" password="ENC(hunter2)"/>
<jdbcPersistenceAdapter><dataSource><bean url="jdbc:mysql://db/a/b?trustPassword=hunter2" user="u" password="hunter2"/></dataSource></jdbcPersistenceAdapter>
</broker>`)
	if notes := strings.Join(r.notes, "\n"); strings.Contains(notes, "hunter2") {
		t.Error(notes)
	}
}

// wantUsable fails if readable XML gives no valid result, or if its text starts a line or an escape of its own.
func wantUsable(t *testing.T, xml string) {
	toml, notes, err := Import(strings.NewReader(xml))
	if err != nil && strings.Contains(err.Error(), "would not be valid") {
		t.Fatalf("%v\n%s", err, xml)
	}
	if strings.Contains(toml, "\nforged") || strings.Contains(toml, "\u009b") || strings.ContainsAny(strings.Join(notes, ""), "\n\u009b") {
		t.Fatalf("text escaped its quotes:\n%s\n%q", toml, notes)
	}
}

func TestAnyValueGivesAValidResult(t *testing.T) {
	t.Parallel()
	parts := strings.Split(sample(t)+`<authenticationUser username="u" password="p" groups="g"/><authorizationEntry queue="q" read="g"/>
<transportConnector uri="wss://a:1?needClientAuth=true"/><networkConnector uri="static:(ssl://a:1)" userName="u" password="p"/><sslContext trustStore="t"/>`, `"`)
	for i := 1; i < len(parts); i += 2 {
		for _, value := range []string{"", ",", "-1", "${a}", "a*", `&quot;\&#10;forged=1&#x9b;`, "static:(", "jdbc:mysql:", strings.Repeat("9", 70)} {
			changed := slices.Clone(parts)
			changed[i] = value
			wantUsable(t, strings.Join(changed, `"`))
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(sample(f))
	f.Add(`<networkConnector uri="static:(failover:(tcp://a:1,ssl://b)?c=d,nio://e)" destinationFilter="Queue.a" staticBridge="true"/>`)
	f.Fuzz(wantUsable)
}
