package mosquitto

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/importer"
)

// hashOf returns a well-formed hash that differs for each salt.
func hashOf(salt string) string {
	return "$7$101$" + base64.StdEncoding.EncodeToString([]byte(salt)) + "$" + base64.StdEncoding.EncodeToString(make([]byte, 64))
}

// usualFiles are beside every configuration of these tests.
var usualFiles = map[string]string{
	"pw":  "alice:" + hashOf("1") + "\n",
	"pw2": "bob:" + hashOf("2") + "\n",
	"acl": "topic read public/#\nuser alice\ntopic home/#\npattern write devices/%u\n",
}

const (
	open       = "allow_anonymous true\nlistener 1883\n"
	secured    = "password_file pw\nacl_file acl\nlistener 1883\n"
	withTLS    = "certfile server.pem\nkeyfile server.key\n"
	byIdentity = withTLS + "cafile ca.pem\nrequire_certificate true\nuse_identity_as_username true\n"
	bridged    = open + "connection cloud\naddress example.com\nremote_clientid me\ntopic a\n"
)

// importFiles imports a configuration whose lines are also parted by semicolons. more has a name and a text for each further file.
func importFiles(t *testing.T, conf string, more ...string) (*importer.Result, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range usualFiles {
		more = append([]string{name, text}, more...)
	}
	for file := range slices.Chunk(more, 2) {
		path := filepath.Join(dir, file[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Import(filepath.Join(dir, "mosquitto.conf"), strings.ReplaceAll(conf, ";", "\n"))
}

func notesOf(result *importer.Result, rank importer.Rank) (text string) {
	for _, note := range result.Notes() {
		if note.Rank == rank {
			text += note.Text + "\n"
		}
	}
	return text
}

// settingsOf returns a result's lines that are not comments, parted by semicolons.
func settingsOf(result *importer.Result) string {
	var settings []string
	for _, t := range append([]*importer.Table{&result.Top}, result.Tables...) {
		for _, line := range lines("", t.String()) {
			settings = append(settings, line)
		}
	}
	return strings.Join(settings, ";") + ";"
}

func TestWholeBroker(t *testing.T) {
	t.Parallel()
	const path = "testdata/mosquitto.conf"
	conf, err := importer.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	result, err := Import(path, conf.Content)
	if err != nil {
		t.Fatal(err)
	}
	here, _ := os.Getwd()
	got := strings.ReplaceAll(result.String(), here+"/", "")
	want, _ := os.ReadFile("testdata/trestle.toml")
	if got != string(want) {
		t.Errorf("the result differs from testdata/trestle.toml:\n%s", got)
	}
}

func TestCarriedOver(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		conf, want string
		files      []string
	}{
		{conf: "", want: `listen = ["mqtt://127.0.0.1:1883", "http://127.0.0.1:8161"];[limits]`},
		{conf: open, want: `allow_anonymous = true;listen = ["mqtt://0.0.0.0:1883", "http://127.0.0.1:8161"];`},
		{conf: "  allow_anonymous\t1 # all;port 1884;bind_address ::1", want: `listen = ["mqtt://[::1]:1884", `},
		{conf: "allow_anonymous true;listener 1883 0.0.0.0;listener 1883 ::", want: `listen = ["mqtt://0.0.0.0:1883", "http`},
		{conf: open + "bind_interface lo;enable_proxy_protocol 2", want: `["mqtt://127.0.0.1:1883?proxy_protocol=true"`},
		// An open gateway's console would show more than its listeners do.
		{conf: open + "protocol websockets", want: `listen = ["ws://0.0.0.0:1883"];allowed_origins = ["*"];`},
		{conf: open + "mount_point a/", want: `listen = ["mqtt://0.0.0.0:1883?mount=a/"];`},
		{conf: open + withTLS + "cafile ca.pem;require_certificate true", want: `listen = ["mqtt+tls://0.0.0.0:1883?client_cert=required"];`},
		{conf: secured + "protocol websockets;websockets_origin https://a.example", want: `allowed_origins = ["https://a.example"];`},
		{conf: secured + byIdentity + "listener 2;" + withTLS, want: `?client_cert=required&certificate_role=patterns", "mqtt+tls://0.0.0.0:2?client_cert=none"`},
		{conf: "acl_file acl;listener 1883;" + byIdentity, want: `[[user]];name = "alice";publish = ["home/#"];`},
		{conf: "password_file empty;listener 1883", files: []string{"empty", ""}, want: `[[role]];name = "nobody";`},
		{conf: "password_file pw;listener 1;mount_point a/;listener 2;mount_point b/", want: `roles = ["everything-mounted", "everything-mounted-2"]`},
		{conf: secured + "listener 2;listener_allow_anonymous true", want: `"mqtt://0.0.0.0:1883", "mqtt://0.0.0.0:2?anonymous_role=anonymous"`},
		{conf: "plugin /lib/mosquitto_password_file.so;plugin_opt_password_file pw;listener 1", want: `name = "alice";password_hash`},
		{conf: "password_file pw;plugin_load rules mosquitto_acl_file.dll;plugin_opt_acl_file acl;listener 1;plugin_use rules", want: `publish = ["home/#"]`},
		// An included file starts at the default listener, and files are read in Mosquitto's order.
		{conf: open + "listener 2;include_dir d", files: []string{"d/a.conf", "port 3\nprotocol websockets"}, want: `"mqtt://0.0.0.0:2", "ws://0.0.0.0:3"`},
		{
			conf: "allow_anonymous true;include_dir d", want: `:1", "mqtt://0.0.0.0:2", "mqtt://0.0.0.0:3"`,
			files: []string{"d/B.conf", "listener 3", "d/a.conf", "listener 2", "d/A.conf", "listener 1", "d/e/f.conf", "wrong", "d/g.conf~", "wrong"},
		},
		{conf: "allow_anonymous true;max_connections -1;listener 2", want: `listen = ["mqtt://0.0.0.0:2", "http`},
		{conf: open + "max_connections 5;listener 2;max_connections 7;global_max_clients 20", want: `max_sessions = 20;max_connections = 12;`},
		{
			conf: open + "message_size_limit 900;max_packet_size 800;max_inflight_messages 0;persistent_client_expiration 2m;max_keepalive 60;max_topic_alias 0",
			want: `max_message_size = 800;max_inflight = 16000;session_expiry = "60d";max_keepalive = 60;max_topic_aliases = 0;`,
		},
		{conf: bridged, want: `peers = ["mqtt://example.com:1883"];client_id = "me";mqtt_version = "3.1.1";state_topic = "$SYS/broker/connection/me/state";`},
		{conf: bridged + "addresses ::1:8883 b:1 # spare;bridge_capath /etc/ssl/certs/", want: `peers = ["mqtt+tls://[::1]:8883", "mqtt+tls://b:1"];client_id`},
		{conf: bridged + "username u;password p #1;notifications false", want: `user = "u";password = "p #1";client_id = "me";mqtt_version = "3.1.1";[[`},
		{conf: bridged + `topic "" IN 1 /topic/here there # one`, want: `direction = "in";match = "";local_prefix = "mqtt:/topic/here";remote_prefix = "there";qos = 1;`},
		{conf: bridged + `topic "a b/#" both`, want: `direction = "both";match = "a b/#";qos = 0;`},
		{conf: bridged + `topic a out 1;topic # out 0 "" r/`, want: `match = "#";remote_prefix = "r/";qos = 1;[[bridge.route]];direction = "out";match = "mqtt:a"`},
		{conf: bridged + `topic # out 0 $SYS/ site/`, want: `match = "broker/#";local_prefix = "$SYS/";remote_prefix = "site/"`},
		{conf: secured + "use_identity_as_username true", want: `name = "alice";password_hash`},
		{conf: open + "sys_interval 0", want: `sys_interval = "0s"`},
		{conf: "password_file pw;" + bridged + "topic $aws/things/# both", want: `publish = ["#", "$aws/#", `},
	} {
		result, err := importFiles(t, tc.conf, tc.files...)
		if err != nil {
			t.Errorf("%q: %v", tc.conf, err)
		} else if !strings.Contains(settingsOf(result), tc.want) || notesOf(result, importer.Unresolved) != "" {
			t.Errorf("%q should give %s, with nothing unresolved:\n%s", tc.conf, tc.want, result)
		}
	}
}

func TestUnresolved(t *testing.T) {
	t.Parallel()
	const perListener = "per_listener_settings true;listener 1;password_file pw;"
	for _, tc := range []struct {
		// lacks is a setting that would make the result more open than the broker.
		conf, want, lacks string
		files             []string
	}{
		{conf: open + "allow_anonymus false", want: `"allow_anonymus" is not an option`},
		{conf: "listener 1883", want: "admits nobody there", lacks: "anonymous"},
		{conf: open + "password_file gone", want: "cannot be read", lacks: "allow_anonymous"},
		{conf: open + "acl_file gone", want: "cannot be read", lacks: "everything"},
		{conf: open + "include_dir gone", want: "cannot be read"},
		{conf: open + "auth_plugin /x/go-auth.so;auth_opt_pg_password hunter2", want: `plugin "go-auth"`, lacks: "everything"},
		{conf: open + "plugin mosquitto_persist_sqlite.so", want: "SQLite"},
		{conf: open + "psk_hint hi;psk_file keys", want: "pre-shared keys", lacks: "1883"},
		{conf: open + "listener 0 /run/mqtt.sock", want: "Unix sockets"},
		{conf: open + "bind_interface eth0", want: `"eth0"`, lacks: "0.0.0.0"},
		{conf: open + "listener 1883 127.0.0.1", want: "same address"},
		{conf: open + "mount_point acme", want: `"acmex"`},
		{conf: open + "mount_point $a/", want: "mount_point", lacks: "1883"},
		{conf: open + "acl_file acl", want: "admits a client under any name", lacks: "alice"},
		{conf: open + "clientid_prefixes a-", want: "clientid_prefixes"},
		{conf: open + "allow_zero_length_clientid false", want: "allow_zero_length_clientid"},
		{conf: open + "use_username_as_clientid true", want: "use_username_as_clientid"},
		{conf: open + "accept_protocol_versions 3, 4", want: "accept_protocol_versions"},
		{conf: open + "queue_qos0_messages true", want: "queue_qos0_messages"},
		{conf: open + "upgrade_outgoing_qos true", want: "upgrade_outgoing_qos"},
		{conf: open + "retain_available false", want: "retain_available"},
		{conf: open + "persistent_client_expiration 30", want: "persistent_client_expiration"},
		{conf: open + "certfile a", want: "both certfile and keyfile", lacks: "1883"},
		{conf: open + "require_certificate true", want: "ends TLS itself", lacks: "1883"},
		{conf: open + withTLS + "require_certificate true;capath d", want: "in one file", lacks: "1883"},
		{conf: open + withTLS + "use_identity_as_username true", want: "needs require_certificate", lacks: "1883"},
		{conf: open + withTLS + "cafile c;require_certificate true;use_subject_as_username true", want: "whole subject", lacks: "1883"},
		{conf: open + withTLS + "tls_version tlsv1.3", want: "only TLS 1.2"},
		{conf: open + withTLS + "listener 2;certfile b;keyfile b", want: "one certificate"},
		{conf: open + byIdentity + "listener 2;" + byIdentity + "crlfile r", want: "another cafile", lacks: "0.0.0.0:2"},
		{conf: open + "protocol websockets;listener 2;protocol websockets;websockets_origin http://a", want: "different origins", lacks: `"*"`},
		{conf: perListener + "listener 2;password_file pw2", want: "admits users that Mosquitto admits only at"},
		{conf: perListener + "listener 2;password_file pw;acl_file acl", want: "same rights at every listener", lacks: `roles = ["everything"]`},
		{conf: perListener + "listener 2;password_file pw3", files: []string{"pw3", "alice:" + hashOf("3")}, want: "one password"},
		{conf: "password_file pw", files: []string{"pw", "a:$1$md5"}, want: "its hash", lacks: "[[user]]"},
		{conf: "password_file pw", files: []string{"pw", "a:" + hashOf("1") + "\na:" + hashOf("2")}, want: "another hash on line 1"},
		{conf: secured + "listener 2;" + byIdentity, files: []string{"acl", "pattern #\nuser alice\ntopic deny a"}, want: "deny rule would not hold"},
		{conf: "password_file pw2;acl_file acl;listener 1;" + byIdentity + "listener 2;" + withTLS + "cafile ca.pem;require_certificate true", want: "asks for a password"},
		{conf: secured, files: []string{"acl", "user alice\ntopic #\ntopic deny a/%u"}, want: "as plain text"},
		{conf: secured, files: []string{"acl", "user alice\ntopic $queue/a"}, want: "$queue", lacks: "$queue"},
		{conf: secured, files: []string{"acl", "user alice\ntopic #\ntopic $x/#\ntopic deny +/a"}, want: "also denies names that start with $"},
		{conf: "allow_anonymous true;" + secured, files: []string{"acl", "topic a/b\npattern deny a/#\npattern #"}, want: "anonymous clients"},
		{conf: bridged + "bridge_identity i;bridge_psk 00ff", want: "pre-shared keys", lacks: "[[bridge"},
		{conf: bridged + "bridge_cafile c;bridge_insecure true", want: "server_name", lacks: "verify"},
		{conf: bridged + "bridge_capath /opt/ca", want: "bridge_capath"},
		{conf: bridged + "bridge_outgoing_retain false", want: "bridge_outgoing_retain"},
		{conf: bridged + "remote_username u;remote_password hunter2${", want: "would read as a variable"},
		{conf: bridged + "topic $SYS/# in", want: "only the gateway publishes", lacks: `"in"`},
		{conf: bridged + "topic $share/g/a in", want: "$share"},
	} {
		result, err := importFiles(t, tc.conf, tc.files...)
		if err != nil {
			t.Errorf("%q: %v", tc.conf, err)
			continue
		}
		isWider := tc.lacks != "" && strings.Contains(settingsOf(result), tc.lacks)
		if !strings.Contains(notesOf(result, importer.Unresolved), tc.want) || isWider || strings.Contains(result.String(), "hunter2") {
			t.Errorf("%q should leave %q unresolved, and lack %q:\n%s", tc.conf, tc.want, tc.lacks, result)
		}
	}
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ conf, acl, want string }{
		{conf: "name = 'dc1'", want: "none of Mosquitto's options"},
		{conf: ";allow_anonymous yes", want: "mosquitto.conf:2: allow_anonymous is \"yes\"; write true or false"},
		{conf: "max_packet_size 10MB", want: "with no unit"},
		{conf: "listener 1883:localhost", want: "write a number from 1 to 65535"},
		{conf: "acl_file", want: "has no value"},
		{conf: "password_file pw;per_listener_settings true", want: "move it to the top"},
		{conf: "topic a", want: "follows no connection"},
		{conf: "connection a;topic a", want: "lacks an address"},
		{conf: bridged + "address mqtt://a:1", want: "with no scheme"},
		{conf: bridged + "topic a sideways", want: "write out, in or both"},
		{conf: bridged + "topic a out here/ there/", want: "write 0, 1 or 2"},
		{conf: bridged + "topic # out 0 here", want: "end each prefix with a slash"},
		{conf: secured, acl: "\ntopic a b", want: "acl:2: \"a\" is not a kind of access"},
		{conf: secured, acl: "topic read a/# # all", want: "is not a topic filter"},
		{conf: secured, acl: "alice:$7$", want: "not a line of an ACL file"},
	} {
		_, err := importFiles(t, tc.conf, "acl", tc.acl)
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q: got %v, want %q", tc.conf, err, tc.want)
		}
	}
}

func TestIntermediateCertificateInTheCAFile(t *testing.T) {
	t.Parallel()
	for conf, isUnresolved := range map[string]bool{
		"certfile testdata/leaf.pem;cafile testdata/intermediate.pem":      true,
		"certfile testdata/intermediate.pem;cafile testdata/authority.pem": false,
	} {
		result, err := importFiles(t, open+"keyfile key;"+conf)
		if err != nil || strings.Contains(notesOf(result, importer.Unresolved), "intermediate") != isUnresolved {
			t.Errorf("%q gave %v and\n%s", conf, err, result)
		}
	}
}

// FuzzImport checks that any files give an error or a valid result, in which no source text has become a setting.
func FuzzImport(f *testing.F) {
	conf, _ := os.ReadFile("testdata/mosquitto.conf")
	acl, _ := os.ReadFile("testdata/acl")
	f.Add(string(conf), usualFiles["pw"], string(acl))
	f.Add(secured+byIdentity+bridged+`topic "" in 2 a b`, "a:b\n:\n", "pattern deny +/%c\ntopic $SYS/#\nuser a/b\ntopic \"\\\x1b")
	f.Fuzz(func(t *testing.T, conf, passwords, acl string) {
		// The fuzzer must not choose which of the machine's files are read.
		for line := range strings.Lines(strings.ReplaceAll(conf, ";", "\n")) {
			if strings.Contains(line, "..") || (strings.Contains(line, "file") || strings.Contains(line, "_dir")) && strings.Contains(line, "/") {
				return
			}
		}
		result, err := importFiles(t, conf, "pw", passwords, "acl", acl)
		if err != nil {
			if strings.Contains(err.Error(), "would not be valid") {
				t.Fatal(err)
			}
			return
		}
		if strings.Contains(settingsOf(result), ";admin = ") && !strings.Contains(conf+passwords+acl, ";admin = ") {
			t.Fatalf("the result has an admin:\n%s", result)
		}
	})
}
