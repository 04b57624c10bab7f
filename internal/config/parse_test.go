package config

import (
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/auth"
)

func everyKey(t testing.TB) string {
	t.Helper()
	content, err := os.ReadFile("testdata/every-key.toml")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func encode(t *testing.T, e encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := e.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestEveryKeyFillsItsOwnField(t *testing.T) {
	wantEqual(t, mustParse(t, everyKey(t)), Config{
		Name:           "dc-1_a.b",
		AllowAnonymous: true,
		Profiling:      true,
		AllowedOrigins: []string{"https://app.example.com"},
		Listen:         []Listener{{Scheme: "stomp", Address: "0.0.0.0:7000"}, {Scheme: "mqtt", Address: "[::1]:1883"}},
		Storage:        Storage{Dir: "données", Lease: 7 * time.Second, AllowUnsynced: true},
		Delivery:       Delivery{MaxRedeliveries: 3, RedeliveryDelay: 250 * time.Millisecond, MaxRedeliveryDelay: time.Minute, MaxLostDeliveries: 4},
		Limits: Limits{
			MaxMessageSize: 1 << 20, MaxHeaders: 11, MaxHeaderSize: 2 << 10,
			MaxKeepalive: 12, SessionExpiry: 48 * time.Hour, DiskReserve: 3 << 30, ConnectTimeout: 13 * time.Second,
			ReceiveMaximum: 14, MaxInflight: 15, MaxTopicAliases: 16,
			MaxSubscriberBytes: 4 << 20, MaxSessionBytes: 5 << 20, MaxSpillBytes: 10 << 20, MaxRetainedMemory: 11 << 20,
			MaxTransactionMessages: 17, MaxTransactionBytes: 6 << 20,
			IdleQueueTimeout: 18 * time.Second, FullQueueTimeout: 19 * time.Second,
			MaxNameLength: 22, MaxNameDepth: 23, MaxConnectSize: 7 << 10, MaxConnections: 24, MaxSubscriptions: 25,
			MaxTransactions: 26, MaxDestinations: 27, MaxSessions: 28, MaxRetained: 29, MaxIncompleteBytes: 8 << 20, MaxDelayedBytes: 9 << 20,
		},
		TLS: TLS{Cert: "cert.pem", Key: "key.pem", CA: "ca.pem", RequireClientCert: true},
		Log: Log{Level: "warn", Format: "json"},
		Policies: []Policy{
			{
				Match: name.Name{Kind: name.Queue, Path: "jobs/#"}, MaxBytes: new(int64(10 << 30)),
				Overflow: new("drop_oldest"), Prioritized: new(false), MaxRedeliveries: new(0),
				DeadLetter: &name.Name{Kind: name.Queue, Path: "dead/jobs"}, DeadLetterExpired: new(true),
			},
			{Match: name.Name{Kind: name.Topic, Path: "plant/+/temp"}},
		},
		VirtualTopics: []VirtualTopic{{
			Topic:  name.Name{Kind: name.Topic, Path: "Orders/#"},
			Prefix: name.Name{Kind: name.Queue, Path: "Group/+"}, SelectorAware: true,
		}},
		Bridges: []Bridge{{
			Name: "dc1-dc2", Peers: []Listener{{Scheme: "bridge", Address: "dc2-a:61617", TLS: true}, {Scheme: "bridge", Address: "[2001:db8::2]:7001"}},
			NetworkTTL: 20, DynamicOnly: true, Timeout: 21 * time.Second,
			Include: []name.Name{{Kind: name.Topic, Path: "plant/#"}, {Kind: name.Queue, Path: "jobs"}},
			Exclude: []name.Name{{Kind: name.Topic, Path: "plant/+/debug"}},
			Static:  []name.Name{{Kind: name.Queue, Path: "audit"}},
			User:    "dc1", Password: "open sesame", CA: "dc2.pem", ServerName: "dc2.example.com",
		}},
		Users: []User{
			{PublishRate: 30, User: auth.User{
				Name: "sensor", PasswordHash: someHash, Monitor: true,
				Publish:   []name.Name{{Kind: name.Topic, Path: "plant/%c/#"}},
				Subscribe: []name.Name{{Kind: name.Queue, Path: "inbox/%u"}},
			}},
			{User: auth.User{Name: "ops", Password: "swordfish", Admin: true}},
			{User: auth.User{Name: "dc3", Bridge: true}},
		},
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	text := everyKey(t)
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	for rule, saved := range map[string]string{
		"UTF-8 with a mark":       "\uFEFF" + text,
		"two marked files joined": "\uFEFF" + strings.Replace(text, "[log]", "\uFEFF[log]", 1),
		"CRLF":                    windows,
		"CR":                      strings.ReplaceAll(text, "\n", "\r"),
		"no last line end":        strings.TrimSpace(text),
		"UTF-16LE with a mark":    encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), windows),
		"UTF-16BE with a mark":    encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), windows),
		"UTF-16LE":                encode(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), windows),
		"UTF-16BE":                encode(t, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "# 一号\n"+text),
		"Latin-1 in a comment":    "# f\xfcr\n" + text,
	} {
		t.Run(rule, func(t *testing.T) { wantEqual(t, mustParse(t, saved), mustParse(t, text)) })
	}
	wantRefusals(t, []refusal{
		{"Latin-1 in a value", encode(t, charmap.Windows1252, text), "12: storage.dir…save the file as UTF-8"},
		{"Latin-1 curly quotes", "name = \x93a\x94", "1: this line…save the file as UTF-8"},
		{"UTF-32", encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), text), " the file is not text"},
		{"too large", strings.Repeat("#", 4<<20+1), " the file is over 4MiB"},
		{"lines count alike in UTF-16", encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "\r\n\r\nx = 1"), "3: unknown key"},
	})
}

func TestSpellingsOfTheSameFile(t *testing.T) {
	for _, tc := range []struct{ rule, text, same string }{
		{"dotted key", "log.level = 'warn'", "[log]\nlevel = 'warn'"},
		{"inline table", "log = {level = 'warn'}", "[log]\nlevel = 'warn'"},
		{"quoted key", `"name" = 'a'`, "name = 'a'"},
		{"inline policies", "policy = [{match = 'a'}, {match = 'b'}]", "[[policy]]\nmatch = 'a'\n[[policy]]\nmatch = 'b'"},
		{"string for a list", "listen = 'mqtt://localhost'", "listen = ['mqtt://localhost']"},
		{"string of several", "allowed_origins = 'a.com, b.com'", "allowed_origins = ['a.com', 'b.com']"},
		{"quoted number", "limits.max_headers = ' 5 '", "limits.max_headers = 5"},
		{"hexadecimal", "limits.max_headers = 0x1_0", "limits.max_headers = 16"},
		{"quoted truth", "allow_anonymous = 'Yes'", "allow_anonymous = true"},
		{"choice in another style", "policy = [{match = 'a', overflow = 'Drop-Oldest'}]", "policy = [{match = 'a', overflow = 'drop_oldest'}]"},
	} {
		t.Run(tc.rule, func(t *testing.T) { wantEqual(t, mustParse(t, tc.text), mustParse(t, tc.same)) })
	}
	wantEqual(t, mustParse(t, "# nothing\n"), Default())
}

func TestUnknownNames(t *testing.T) {
	wantRefusals(t, []refusal{
		{"typo", "naem = 'a'", `1: unknown key "naem"; did you mean name?`},
		{"typo in a table", "[limits]\nmax_mesage_size = 1", `2: unknown key "max_mesage_size" under [limits]; did you mean max_message_size?`},
		{"camel case", "allowAnonymous = true", "1: …did you mean allow_anonymous?"},
		{"part of a name", "origins = []", "1: …did you mean allowed_origins?"},
		{"wrong table", "max_headers = 1", "1: …it belongs under [limits]"},
		{"wrong table and camel case", "[log]\nmaxMessageSize = 1", "2: …did you mean max_message_size? It belongs under [limits]"},
		{"two homes", "[limits]\nmax_redeliveries = 1", "2: …under [delivery] or under [[policy]]"},
		{"top key under a table", "[log]\nlisten = []", "2: …at the top of the file"},
		{"empty list under a table", "[log]\nvirtual_topic = []", "2: …at the top of the file"},
		{"table's name in the key", "log_level = 'info'", "1: …did you mean level? It belongs under [log]"},
		{"table, whose keys are spared", "[limit]\na = 1", `1: unknown table "limit"; did you mean [limits]?`},
		{"plural", "[[policies]]", "1: …did you mean [[policy]]?"},
		{"nested table", "[limits.mqtt]\na = 1", `1: unknown table "mqtt" under [limits]`},
		{"nothing near", "[storage]\npath = 'a'", "2: …remove it, or use dir"},
		{"nothing near at the top", "port = 1", "1: …remove it, or use name,…[[virtual_topic]]"},
		{"empty name", `"" = 1`, `1: unknown key ""`},
	})
}

func TestShapes(t *testing.T) {
	wantRefusals(t, []refusal{
		{"single brackets", "[policy]\nmatch = 'a'", "1: …write [[policy]]"},
		{"double brackets", "[[log]]\nlevel = 'info'", "1: …write [log]"},
		{"named element", "[policy.jobs]\nmatch = 'a'", "1: policy is a list of tables"},
		{"value for a table", "log = 'debug'", "1: log is a table…level or format"},
		{"value for tables", "virtual_topic = ['a']", "1: virtual_topic is a list of tables"},
		{"table for a value", "[name]", "1: name {...} is not text"},
		{"list for a value", "limits.max_headers = [1]", "1: limits.max_headers [...] is not a whole number"},
		{"number for text", "name = 7", "1: name 7 is not text; put it between double quotes"},
		{"number in a list", "listen = [1883]", "1: listen 1883 is not text"},
		{"key twice", "name = 'a'\nname = 'b'", "2: name is already set on line 1"},
		{"key twice, spelt two ways", "log.level = 'info'\n[log]\nlevel = 'warn'", "3: log.level is already set on line 1"},
		{"key twice in an element", "[[policy]]\nmatch = 'a'\nmatch = 'b'", "3: policy.match is already set on line 2"},
		{"table twice", "[log]\n[log]", "2: [log] is already on line 1"},
		{"list and tables", "virtual_topic = []\n[[virtual_topic]]", "2: virtual_topic is already set on line 1"},
	})
}

func TestSyntaxFaults(t *testing.T) {
	wantRefusals(t, []refusal{
		{"curly quotes", "name = “a”", "1: this line has curly quotes"},
		{"curly closing quote", `name = "a”`, "1: this line has curly quotes"},
		{"curly quotes in a comment are innocent", "name = a # “b”", "1: the value of name"},
		{"quotes inside quotes", `storage.dir = "“a”"`, "1: …has quotes as part of the value"},
		{"backslash that is no escape", `storage.dir = "C:\data"`, "1: a backslash…single quotes"},
		{"backslash U", `storage.dir = "C:\Users\me"`, "1: a backslash…single quotes"},
		{"backslash at the end", `storage.dir = "C:\"`, "1: a backslash…single quotes"},
		{"backslashes that are escapes", `storage.dir = "C:\temp\new"`, "1: storage.dir…single quotes"},
		{"no-break space", "name\u00a0= 'a'", "1: …U+00A0"},
		{"control character in a comment", "# a\x01\nname = 'a'", "1: …control character"},
		{"unquoted size", "limits.max_message_size = 16MiB", "1: …between double quotes"},
		{"capital truth", "allow_anonymous = True\nlisten = 'ws://:1'", "1: …write allow_anonymous = true"},
		{"thousands", "limits.max_headers = 1,000", "1: …digits alone"},
		{"no value", "name =", "1: name has no value"},
		{"two values", "listen = 'a', 'b'", "1: something follows the value of listen"},
		{"open quote", "name = 'a\n", "1: a quote on this line is never closed"},
		{"open list at the end", "listen = [\n'ws://localhost',\n", "1: …never closed"},
		{"open list before a table", "listen = ['ws://localhost',\n\n[log]\nlevel = 'info'", "1: …never closed"},
		{"missing comma", "listen = [\n'a'\n'b',\n]", "3: a comma"},
		{"unquoted item", "listen = [\nmqtt://a,\n'b',\n]", "2: this item has no quotes"},
		{"open header, whose keys are spared", "[log\nlevel = 'info'", "1: this table header"},
		{"unreadable match is not missing", "[[policy]]\nmatch = jobs", "2: the value of match"},
		{"YAML", "name: a", "1: TOML puts ="},
		{"INI comment", "; hello", "1: …start it with #"},
		{"code fence", "```toml\nname = 'a'\n```", "1: …code fence\n3: …code fence"},
		{"XML", "<beans>\n<broker/>\n</beans>", "1: this is XML"},
		{"prose", "my gateway", "1: this line is not a setting"},
	})
}

func TestAllFaultsComeTogetherInLineOrder(t *testing.T) {
	wantRefusals(t, []refusal{{"mixed", `listen = [
  "mqtt://0.0.0.0",
  "amqp://localhost",
]
nam = "a"

# a comment
[limits]
max_message_size = 16MiB
max_inflight = 0
[[policy]]
overflow = "drop"`, `2: …allow_anonymous = true
3: …unknown scheme
5: unknown key
9: the value of max_message_size
10: limits.max_inflight 0 is out of range
11: this [[policy]] has no match
12: policy.overflow "drop"…block, reject or drop_oldest`}})
}

func TestReportIsBounded(t *testing.T) {
	for _, line := range []string{"?\n", "x = 1\n", "[[policy]]\n"} {
		_, err := Parse("t.toml", []byte(strings.Repeat(line, 5000)))
		patterns := strings.Split(strings.Repeat("t.toml:\n", 100)+"t.toml: there are more faults", "\n")
		wantFaults(t, err, patterns...)
	}
}

func TestFaultsShowNoPassword(t *testing.T) {
	for _, text := range []string{
		"storage.url = 'postgres://u:hunter2@db'",
		"storage.url = 'postgres://u:hunter2/@db/t'",
		"storage.url = 'postgres://u:${hunter2@db/t'",
		"storage.url = 'u:hunter2@tcp(db)/t'",
		"storage.url = '\"host=db password=hunter2\"'",
		"storage.dir = 'postgres://db/t?password=hunter2'",
		oneBridge + "password = 'hunter2'",
		"storage.dir = 'postgres://u:hunter2@db/t'",
		"listen = 'stomp://u:hunter2@localhost'",
		"[[user]]\npassword = hunter2",
		"password = 'hunter2'",
		"[[user]]\npassword_hash = 'hunter2'",
		"[[user]]\npassword = ['hunter2']",
		"[[user]]\npassword = '${hunter2'",
		"[[user]]\npassword = \"hunter2\\n\"",
		"tls.key = '''-----BEGIN PRIVATE KEY-----\nhunter2'''",
	} {
		if _, err := Parse("t.toml", []byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Parse(%q) = %v, want an error without the password", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyKey(f))
	f.Add("listen = [\n'a'\n[log\npolicy = [{match = \"\"\"a\n\"\"\"}]\n[a.b]\nc.d = 1979-05-27")
	f.Fuzz(wantUsableFaults)
}

func TestDamagedFilesGetUsableFaults(t *testing.T) {
	text := everyKey(t)
	for i := range len(text) {
		wantUsableFaults(t, text[:i])
		wantUsableFaults(t, text[:i]+string("[]{}\"'\\=\n.,"[i%11])+text[i+1:])
	}
}

func wantUsableFaults(t *testing.T, text string) {
	_, err := Parse("t.toml", []byte(text))
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if !strings.HasPrefix(line, "t.toml:") || !strings.Contains(line, "; ") {
			t.Errorf("fault %q lacks a place or a mend", line)
		}
	}
}
