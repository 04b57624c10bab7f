package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/access"
)

const (
	oneRole   = "[[role]]\nname = 'r'\n"
	claims    = "issuer = 'i'\naudience = 'a'\n"
	tokenKeys = "key_file = 'k'\n" + claims
	withTLS   = "tls = {cert = 'c', key = 'k', ca = 'a'}\n"
)

func TestBadRolesAndRights(t *testing.T) {
	t.Parallel()
	wantRejections(t, []rejection{
		{"no name", "[[role]]\nadmin = true", "1: …has no name"},
		{"comma in a name", "[[role]]\nname = 'a,b'", "2: …not a valid role name"},
		{"same name", oneRole + oneRole, "3: …already on line 1"},
		{"single brackets", "[role]\nname = 'r'", "1: …double brackets"},
		{"unknown role", oneRole + oneUser + "roles = [\n'r',\n'x']", `8: user.roles has "x"…add that role`},
		{"mixture", oneRole + "deny = ['plant/>']", `3: role.deny…"/topic/plant.>" or "plant/#"`},
		{"shared subscription", oneRole + "deny = ['$share/g/x']", "3: …leave out $share"},
		{"negative limits", oneRole + "max_connections = -1\nmax_subscriptions = -1\nmax_sessions = -1", "3: …out of range\n4: …out of range\n5: …out of range"},
		{"no size", oneRole + "max_stored_bytes = 'much'", "3: role.max_stored_bytes"},
		{"file beside a password", oneUser + "password_file = 'f'", "4: user.password_file…keep one"},
		{"empty path", "[[user]]\nname = 'a'\npassword_file = ''", "3: …write the path"},
		{"bridge's file without a user", oneBridge + "password_file = 'f'", "4: bridge.password_file is set without bridge.user"},
		{"bridge's file beside a password", oneBridge + "user = 'a'\npassword = 'b'\npassword_file = 'f'", "6: bridge.password_file…keep one"},
		{"wide subscriptions", "access.wide_subscriptions = true", "1: …write refuse or filter"},
		{"denied publish", "access.denied_publish = 'ignore'", "1: …write refuse or drop"},
		{"list without an authority", "tls.crl = 'a'", "1: …set tls.ca"},
	})
}

func TestBadTokenSettings(t *testing.T) {
	t.Parallel()
	address := func(url string) string { return "[jwt]\njwks_url = '" + url + "'\n" + claims }
	wantRejections(t, []rejection{
		{"empty table", "[jwt]", "1: …set jwks_url or key_file\n1: …no issuer\n1: …no audience"},
		{"both sources", address("https://a") + "key_file = 'k'", "5: …keep one"},
		{"authority for a file", "[jwt]\n" + tokenKeys + "ca = 'a'", "5: jwt.ca is set without jwt.jwks_url"},
		{"no scheme", address("id.example.com/keys"), "2: …not a web address"},
		{"no TLS", address("http://id.example.com"), "2: …use https://"},
		{"login", address("https://a:secret@b"), `2: jwt.jwks_url "https://***@b" contains a login`},
		{"address for a file", "[jwt]\nkey_file = 'https://a'", "2: …is not a path"},
		{"empty claim", "[jwt]\nroles_claim = ''", "2: …is empty"},
	})
	mustParse(t, address("http://localhost:8080/keys"))
	_, err := Load(Flags{}, environment{"TRESTLE_JWT_JWKS_URL": "https://a", "TRESTLE_JWT_ISSUER": "i"}.get)
	wantErrors(t, err, "TRESTLE_JWT_JWKS_URL: [jwt] has no audience")
}

func TestRolesAndTokensGuardAnOpenListener(t *testing.T) {
	t.Parallel()
	mustParse(t, "listen = 'mqtt://0.0.0.0'\n"+oneRole)
	mustParse(t, "listen = 'mqtt://0.0.0.0'\n[jwt]\n"+tokenKeys)
}

func TestListenerOptions(t *testing.T) {
	t.Parallel()
	const url = "mqtt+tls://127.0.0.1:1?Client_Cert=Optional&certificate_role=r&anonymous_role=r&mount=hall%201&legacy_ciphers=yes&max_record_size=1024"
	parse := func(url string) Listener { return mustParse(t, withTLS+"listen = ['"+url+"']\n"+oneRole).Listen[0] }
	l := parse(url)
	wantEqual(t, l.SocketOptions, SocketOptions{ClientCert: ClientCertOptional, LegacyCiphers: true, MaxRecordSize: 1024})
	wantEqual(t, l.Rules, access.Listener{AnonymousRole: "r", CertificateRole: "r", Mount: "hall 1/"})
	wantEqual(t, parse(l.String()), l)
}

func TestBadListenerOptions(t *testing.T) {
	t.Parallel()
	listen := func(url string) string { return "listen = ['" + url + "']\n" + withTLS + oneRole }
	const secure = "mqtt+tls://localhost?"
	wantRejections(t, []rejection{
		{"unknown", listen(secure + "clientcert=none"), "1: …unknown option…client_cert"},
		{"twice", listen(secure + "mount=a&Mount=b"), "1: …mount twice"},
		{"second question mark", listen(secure + "mount=a?legacy_ciphers=true"), "1: …cannot be read"},
		{"no choice", listen(secure + "client_cert=true"), "1: …required, optional or none"},
		{"no value", listen(secure + "legacy_ciphers"), "1: …neither true nor false"},
		{"empty role", listen(secure + "anonymous_role="), "1: …not a valid role name"},
		{"small record", listen(secure + "max_record_size=511"), "1: …512 to 16384"},
		{"wildcard in a mount", listen(secure + "mount=a/+/"), "1: …no wildcard"},
		{"STOMP prefix in a mount", listen(secure + "mount=/topic/a"), "1: …not a prefix of names"},
		{"no TLS", listen("mqtt://localhost?client_cert=none"), "1: …needs TLS"},
		{"unknown role", listen(secure + "certificate_role=x"), `1: …needs the role "x"`},
		{"role without certificates", listen(secure + "certificate_role=r&client_cert=none"), "1: …remove one of the two"},
		{"no authority", "listen = 'wss://localhost?client_cert=required'\ntls = {cert = 'c', key = 'k'}", "1: …set tls.ca"},
		{"mounted API", listen("http://localhost?mount=a"), "1: …only a listener for clients"},
		{"anonymous bridge", listen("bridge://localhost?anonymous_role=r"), "1: …a bridge must log in"},
		{"shared socket", listen("bridge+tls://localhost?client_cert=none', 'openwire+tls://localhost"), "1: …same TLS options"},
	})
}

func TestSuggestionsForIdentityKeys(t *testing.T) {
	t.Parallel()
	wantRejections(t, []rejection{
		{"plural table", "[[roles]]\nname = 'r'", "1: …did you mean [[role]]?"},
		{"singular key", oneUser + "role = 'r'", "4: …did you mean roles?"},
		{"password of a role", oneRole + "password = 'b'", "3: …under [[bridge]] or under [[user]]"},
		{"OpenID's name", "[jwt]\njwks_uri = 'a'", "2: …did you mean jwks_url?"},
		{"claim's name", "[jwt]\naud = 'a'", "2: …did you mean audience?"},
		{"Mosquitto's name", "[tls]\ncrlfile = 'a'", "2: …did you mean crl?"},
		{"outside its table", "denied_publish = 'drop'", "1: …under [access]"},
		{"listener option", "anonymous_role = 'r'", "1: …behind a listener's address"},
		{"listener option under a table", "[tls]\nlegacy_ciphers = true", "2: …behind a listener's address"},
		{"key in several tables", "max_connections = 1", "1: …under [limits], under [[role]] or under [[user]]"},
	})
}

func TestErrorsAmongManyUsersHaveTheirLines(t *testing.T) {
	t.Parallel()
	const users, mistakes = 5000, 100
	var file strings.Builder
	var want []string
	for i := range users {
		role := "r"
		if i%(users/mistakes) == users/mistakes-1 {
			role = "x"
			want = append(want, fmt.Sprintf("t.toml:%d: user.roles", 4*i+3))
		}
		fmt.Fprintf(&file, "[[user]]\nname = 'd%d'\nroles = ['%s']\npassword = 'b'\n", i, role)
	}
	_, err := Parse("t.toml", []byte(file.String()+oneRole))
	wantErrors(t, err, want...)
}
