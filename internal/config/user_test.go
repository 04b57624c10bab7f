package config

import (
	"strings"
	"testing"
)

const (
	oneUser  = "[[user]]\nname = 'a'\npassword = 'b'\n"
	someHash = "$argon2id$v=19$m=19456,t=2,p=1$c2FsdHNhbHRzYWx0c2FsdA$a2V5a2V5a2V5a2V5a2V5a2V5"
)

func TestBadUsers(t *testing.T) {
	t.Parallel()
	const named = "[[user]]\nname = 'a'\n"
	wantRejections(t, []rejection{
		{"no name", "[[user]]\npassword = 'b'", "1: …has no name"},
		{"empty name", "[[user]]\nname = ''", "2: …not a valid user name"},
		{"variable in a name", "[[user]]\nname = '${U}'", "2: …write the name in full"},
		{"same name", oneUser + oneUser, `4: …name "a" is already on line 1`},
		{"no way in", named, "1: …trestle passwd…tls.ca"},
		{"two secrets", oneUser + "password_hash = '" + someHash + "'", "3: …password_hash (line 4); keep one"},
		{"foreign hash", named + "password_hash = '$2y$10$ab'", "3: user.password_hash is not an Argon2id hash"},
		{"empty password", named + "password = ''", "3: user.password is empty"},
		{"number for a password", named + "password = 1234", "3: user.password is not a string"},
		{"long password", named + "password = '" + strings.Repeat("a", 4097) + "'", "3: user.password is too long"},
		{"unset variable", named + "password_hash = '${H}'", "3: user.password_hash uses ${H}"},
		{"misspelt password is not missing too", named + "pasword = 'b'", "3: …did you mean password?"},
		{"mixture", oneUser + "publish = ['/topic/a/%c/#']", `4: user.publish…"/topic/a.%c.>" or "a/%c/#"`},
		{"negative rate", oneUser + "publish_rate = -1", "4: user.publish_rate -1 is out of range"},
		{"plural", "[[users]]", "1: …did you mean [[user]]?"},
	})
}

func TestPasswordsKeepEveryCharacter(t *testing.T) {
	t.Parallel()
	file := writeFile(t, oneBridge+`user = "a"
password = "${P}"
[[user]]
name = "a"
password = "'$x ${P} "
[[user]]
name = "b"
password_hash = "${H}"`)
	c := mustLoad(t, Flags{Config: file}, environment{"P": " ${H}", "H": someHash + "\n"})
	wantEqual(t, []string{c.Bridges[0].Password, c.Users[0].Password, c.Users[1].PasswordHash}, []string{" ${H}", "'$x  ${H} ", someHash})
}

func TestUsersGuardAnOpenListener(t *testing.T) {
	t.Parallel()
	wantEqual(t, mustParse(t, "listen = 'mqtt://0.0.0.0'\n"+oneUser).AllowAnonymous, false)
}

func TestCertificatesReplacePasswords(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "[[user]]\nname = 'a'\n[[bridge]]\nname = 'a'\npeers = 'bridge+tls://b'\nuser = 'a'")
	_, err := Load(Flags{Config: file}, environment{}.get)
	wantErrors(t, err, file+":1: …cannot log in", file+":6: …cannot log in")
	mustLoad(t, Flags{Config: file}, environment{"TRESTLE_TLS_CA": "a", "TRESTLE_TLS_CERT": "b", "TRESTLE_TLS_KEY": "c"})
}
