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

	"github.com/trestle-mq/trestle/core/access"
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
		Profiling:      true, AutoReload: ReloadAll,
		SysInterval:    7 * time.Second,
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
		TLS: TLS{Cert: "cert.pem", Key: "key.pem", CA: "ca.pem", CRL: "revoked.pem", RequireClientCert: true},
		Log: Log{Level: "warn", Format: "json"},
		Policies: []Policy{
			{
				Match: name.Name{Kind: name.Queue, Path: "jobs/#"}, MaxBytes: new(int64(10 << 30)),
				Overflow: new("drop_oldest"), Prioritized: new(false), MaxRedeliveries: new(0),
				DeadLetter: &name.Name{Kind: name.Queue, Path: "dead/jobs"}, DeadLetterExpired: new(true), DeadLetterMessages: new("persistent"),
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
		Access: access.Options{FiltersWide: true, DropsDenied: true},
		JWT:    JWT{JWKSURL: "https://id.example.com/keys", CA: "id.pem", Issuer: "https://id.example.com", Audience: "trestle", RolesClaim: "realm_access.roles"},
		Roles: []auth.Role{{Name: "edge", Rights: auth.Rights{
			Rules: access.Rules{
				Publish: []name.Name{name.OfTopic("spBv1.0/+/NDATA/%u")}, Subscribe: []name.Name{name.OfQueue("jobs")}, Deny: []name.Name{name.OfTopic("$SYS/#")},
			},
			Privileges: auth.Privileges{Admin: true, Monitor: true, Bridge: true}, PublishRate: 31,
			Share: access.Share{MaxConnections: 32, MaxSubscriptions: 33, MaxSessions: 34, MaxStoredBytes: 12 << 20},
		}}},
		Users: []User{
			{PasswordFile: "pump-7.secret", User: auth.User{Name: "pump-7", Roles: []string{"edge"}, Rights: auth.Rights{
				Rules: access.Rules{Deny: []name.Name{name.OfTopic("status")}},
				Share: access.Share{MaxConnections: 35, MaxSubscriptions: 36, MaxSessions: 37, MaxStoredBytes: 13 << 20},
			}}},
			{User: auth.User{Name: "sensor", PasswordHash: someHash, Rights: auth.Rights{
				Rules:      access.Rules{Publish: []name.Name{name.OfTopic("plant/%c/#")}, Subscribe: []name.Name{name.OfQueue("inbox/%u")}},
				Privileges: auth.Privileges{Monitor: true}, PublishRate: 30,
			}}},
			{User: auth.User{Name: "ops", Password: "swordfish", Rights: auth.Rights{Privileges: auth.Privileges{Admin: true}}}},
			{User: auth.User{Name: "dc3", Rights: auth.Rights{Privileges: auth.Privileges{Bridge: true}}}},
		},
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	text := everyKey(t)
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	for rule, saved := range map[string]string{
		"UTF-8 with a mark":    "\uFEFF" + text,
		"CRLF":                 windows,
		"no last line end":     strings.TrimSpace(text),
		"UTF-16LE with a mark": encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), windows),
		"UTF-16BE with a mark": encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), windows),
		"Latin-1 in a comment": "# f\xfcr\n" + text,
	} {
		t.Run(rule, func(t *testing.T) { wantEqual(t, mustParse(t, saved), mustParse(t, text)) })
	}
	wantRejections(t, []rejection{
		{"Latin-1 in a value", encode(t, charmap.Windows1252, text), "25: storage.dir…save the file as UTF-8"},
		{"Latin-1 curly quotes", "name = \x93a\x94", "1: invalid TOML…straight quotes"},
		{"UTF-32", encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), text), "1: invalid TOML"},
		{"UTF-16 without a mark", encode(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), text), "1: invalid TOML"},
		{"CR alone does not turn the file into one comment", strings.ReplaceAll(text, "\n", "\r"), "1: invalid TOML"},
		{"too large", strings.Repeat("#", 64<<20+1), " the file is larger than 64MiB"},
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
		{"quoted boolean", "allow_anonymous = 'Yes'", "allow_anonymous = true"},
		{"choice in another style", "policy = [{match = 'a', overflow = 'Drop-Oldest'}]", "policy = [{match = 'a', overflow = 'drop_oldest'}]"},
	} {
		t.Run(tc.rule, func(t *testing.T) { wantEqual(t, mustParse(t, tc.text), mustParse(t, tc.same)) })
	}
	wantEqual(t, mustParse(t, "# nothing\n"), Default())
}

func TestUnknownNames(t *testing.T) {
	wantRejections(t, []rejection{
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
		{"table, whose keys are not reported", "[limit]\na = 1", `1: unknown table "limit"; did you mean [limits]?`},
		{"plural", "[[policies]]", "1: …did you mean [[policy]]?"},
		{"nested table", "[limits.mqtt]\na = 1", `1: unknown table "mqtt" under [limits]`},
		{"nothing near", "[storage]\npath = 'a'", "2: …remove it, or use dir"},
		{"nothing near at the top", "port = 1", "1: …remove it, or use name,…[[virtual_topic]]"},
		{"empty name", `"" = 1`, `1: unknown key ""`},
	})
}

func TestShapes(t *testing.T) {
	wantRejections(t, []rejection{
		{"single brackets", "[policy]\nmatch = 'a'", "1: …write [[policy]]"},
		{"double brackets", "[[log]]\nlevel = 'info'", "1: …write [log]"},
		{"named element", "[policy.jobs]\nmatch = 'a'", "1: policy is a list of tables"},
		{"value for a table", "log = 'debug'", "1: log is a table…level or format"},
		{"value for tables", "virtual_topic = ['a']", "1: virtual_topic is a list of tables"},
		{"empty string for tables", "virtual_topic = ''", "1: virtual_topic is a list of tables"},
		{"table for a value", "[name]", "1: name {...} is not a string"},
		{"list for a value", "limits.max_headers = [1]", "1: limits.max_headers [...] is not a whole number"},
		{"number for text", "name = 7", "1: name 7 is not a string; put it in double quotes"},
		{"number in a list", "listen = [1883]", "1: listen 1883 is not a string"},
		{"key twice", "name = 'a'\nname = 'b'", "2: invalid TOML…name"},
		{"key twice, spelt two ways", "log.level = 'info'\n[log]\nlevel = 'warn'", "2: invalid TOML…log"},
		{"key twice in an element", "[[policy]]\nmatch = 'a'\nmatch = 'b'", "3: invalid TOML…match"},
		{"table twice", "[log]\n[log]", "2: invalid TOML…log"},
		{"list and tables", "virtual_topic = []\n[[virtual_topic]]", "2: invalid TOML…virtual_topic"},
	})
}

func TestSyntaxErrors(t *testing.T) {
	wantRejections(t, []rejection{
		{"curly quotes", "\nname = “a”", "2: invalid TOML at column 8…U+201C…straight quotes"},
		{"no-break space", "name\u00a0= 'a'", "1: invalid TOML…U+00A0"},
		{"backslash that is no escape", `storage.dir = "C:\data"`, `1: invalid TOML…'C:\trestle'`},
		{"unquoted size", "[limits]\nmax_message_size = 16MiB", `2: invalid TOML…"16MiB"`},
		{"open list", "listen = [\n'ws://localhost',\n", "2: invalid TOML…close every bracket"},
		{"missing comma", "listen = [\n'a'\n'b',\n]", "3: invalid TOML"},
		{"only the first is reported", "nam = 'a'\n?\n?", "2: invalid TOML"},
		{"line break in a repeated key", `"a\nb" = 1` + "\n" + `"a\nb" = 2`, "2: invalid TOML"},
		{"number too large for TOML", "limits.disk_reserve = 99999999999999999999", "1: invalid TOML"},
		{"line with a password", "[[user]]\npassword = 12e4567", "2: invalid TOML at column 12 (details are hidden"},
	})
}

func TestValidTOMLThatIsSurelyAMistake(t *testing.T) {
	wantRejections(t, []rejection{
		{"quotes inside quotes", `storage.dir = "“a”"`, "1: …has quotes as part of the value"},
		{"backslashes that are escapes", `storage.dir = "C:\temp\new"`, "1: storage.dir…single quotes"},
	})
}

func TestErrorsComeTogetherInLineOrder(t *testing.T) {
	wantRejections(t, []rejection{{"bad keys and values", `listen = [
  "mqtt://localhost",
  "amqp://localhost",
]
nam = "a"

# a comment
[limits]
max_message_size = "lots"
max_inflight = 0
[[policy]]
overflow = "drop"`, `3: …unknown scheme
5: unknown key
9: limits.max_message_size "lots" is not a size
10: limits.max_inflight 0 is out of range
11: this [[policy]] has no match
12: policy.overflow "drop"…block, reject or drop_oldest`}, {"rules that involve several keys", `tls.key = "a"
listen = [
  "ws://localhost:1",
  "mqtt://localhost:1",
]
[[user]]
name = "a"
password = "b"
[[user]]
name = "a"`, `1: tls.key is set without tls.cert
4: …same address
9: …already on line 6
9: …cannot log in`}})
}

func TestErrorsFindTheirLine(t *testing.T) {
	wantRejections(t, []rejection{
		{"same key in a comment and a string", "# name = 7\nallowed_origins = '''\na.com\n'''\nname = 7", "5: name 7"},
		{"start of a long string", "\nname = \"\"\"\na\nb\"\"\"\n", "2: name"},
		{"later occurrence of a table", oneUser + "[log]\n" + oneUser + "admin = 7", "8: user.admin"},
		{"inline tables in a list", "policy = [\n{match = 'a'},\n{match = 'b', x = 1},\n]", "3: unknown key"},
		{"list in an inline table", "user = [\n{name = 'a', publish = [\n'a',\n'a/>']},\n]", "2: user.publish"},
		{"string used as a list", "\nlisten = 'ws://localhost:1 mqtt://localhost:1'", "2: …same address"},
		{"CRLF", "\r\nlisten = [\r\n'ws://localhost', # a\r\n7\r\n]\r\n", "4: listen 7"},
	})
}

func TestReportIsBounded(t *testing.T) {
	for _, line := range []string{"[[policy]]\n", "[[virtual_topic]]\n", "[[user]]\nx = 1\n"} {
		_, err := Parse("t.toml", []byte(strings.Repeat(line, 500)))
		patterns := strings.Split(strings.Repeat("t.toml:\n", 100)+"t.toml: there are more errors", "\n")
		wantErrors(t, err, patterns...)
	}
}

func TestErrorsShowNoPassword(t *testing.T) {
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
	f.Fuzz(wantUsableErrors)
}

func TestDamagedFilesGetUsableErrors(t *testing.T) {
	text := everyKey(t)
	for i := range len(text) {
		wantUsableErrors(t, text[:i])
		wantUsableErrors(t, text[:i]+string("[]{}\"'\\=\n.,"[i%11])+text[i+1:])
	}
}

func wantUsableErrors(t *testing.T, text string) {
	_, err := Parse("t.toml", []byte(text))
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if !strings.HasPrefix(line, "t.toml:") || !strings.Contains(line, "; ") {
			t.Errorf("error %q lacks a place or a fix", line)
		}
	}
}
