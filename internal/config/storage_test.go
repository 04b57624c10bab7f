package config

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestDatabaseURLs(t *testing.T) {
	t.Parallel()
	for address, shown := range map[string]string{
		"postgres://u:hunter2@db/t":             "postgres://db/t",
		"postgresql://db:1/t?password=hunter2":  "postgresql://db:1/t",
		"postgres:///t?host=/run/postgresql":    "postgres:///t",
		"MySQL://u:hunter2%2F$a@[::1]:3306/t":   "mysql://[::1]:3306/t",
		"mariadb://u:hunter2@hunter2@db/orders": "mariadb://db/orders",
	} {
		c := mustParse(t, "storage.url = '"+address+"'")
		wantEqual(t, []string{c.Storage.URL, c.Storage.Dir, c.Storage.String()}, []string{address, "", shown})
		if strings.Contains(fmt.Sprintf("%+v", c), "hunter2") {
			t.Errorf("printing the settings shows the password of %s", address)
		}
	}
}

func TestBadDatabaseURLs(t *testing.T) {
	t.Parallel()
	var rejections []rejection
	for address, want := range map[string]string{
		"":                            "is not a URL",
		"jdbc:mysql://db/t":           "remove jdbc:",
		"sqlite://a":                  "postgres, postgresql, mysql or mariadb",
		"postgres://u:1/a@db/t":       "percent-encode",
		"postgres://u:1#a@db/t":       "percent-encode",
		"mysql://u@tcp(db:3306)/t":    "is malformed",
		"postgres:///t":               "has no host",
		"postgres://db/":              "one database name",
		"postgres://db/t?keepalive=1": "the parameter keepalive",
		"postgres://db/t?sslmode=yes": "sslmode",
		"mysql://db/t?useSSL=true":    "the parameter useSSL",
		"postgres://u:${P}@db/t":      "uses ${P}, which is unset",
		"postgres://u:${a.b}@db/t":    "not followed by a variable name",
		"postgres://u:${P:-a}@db/t":   "not followed by a variable name",
	} {
		rejections = append(rejections, rejection{address, "storage.url = '" + address + "'", "1: storage.url…" + want})
	}
	wantRejections(t, rejections)
}

func TestVariablesInTheDatabaseURL(t *testing.T) {
	t.Parallel()
	const password = " a:b@c/d?e#f%41 ${U}+é"
	env := environment{"U": "me", "P": password, "HOST": "db:1", "WHOLE": "postgres://me:" + url.User(password).String() + "@db:1/t\n"}
	for _, address := range []string{"postgres://${U}:${P}@${HOST}/t", "${WHOLE}"} {
		u, err := url.Parse(mustLoad(t, Flags{Config: writeFile(t, "storage.url = '"+address+"'")}, env).Storage.URL)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := u.User.Password()
		wantEqual(t, []string{u.User.Username(), got, u.Host}, []string{"me", password, "db:1"})
	}
}

func TestTheHigherSourceChoosesFolderOrDatabase(t *testing.T) {
	t.Parallel()
	const address = "mysql://db/t"
	const fileURL, fileDir = "storage.url = 'mysql://u:${UNSET}@other/t'\n", "storage.dir = 'other'\n"
	for _, tc := range []struct {
		text     string
		env      environment
		flags    Flags
		dir, url string
	}{
		{text: fileURL, flags: Flags{Data: "a"}, dir: "a"},
		{text: fileURL, env: environment{"TRESTLE_DATA": "a"}, dir: "a"},
		{env: environment{"TRESTLE_STORE": address}, flags: Flags{Data: "a"}, dir: "a"},
		{text: fileDir, flags: Flags{Store: address}, url: address},
		{text: fileDir, env: environment{"TRESTLE_STORAGE_URL": address}, url: address},
		{text: fileURL, env: environment{"TRESTLE_DATA": "a"}, flags: Flags{Store: address}, url: address},
	} {
		tc.flags.Config = writeFile(t, tc.text)
		got := mustLoad(t, tc.flags, tc.env).Storage
		wantEqual(t, []string{got.Dir, got.URL}, []string{tc.dir, tc.url})
	}

	wantRejections(t, []rejection{{"both in the file", fileDir + fileURL, "2: …so is storage.dir (t.toml:1)"}})
	_, err := Load(Flags{Data: "a", Store: address}, environment{}.get)
	wantErrors(t, err, "--store: …so is storage.dir (--data)")
	_, err = Load(Flags{}, environment{"TRESTLE_DATA": "a", "TRESTLE_STORE": address}.get)
	wantErrors(t, err, "TRESTLE_STORE: …so is storage.dir (TRESTLE_DATA)")
}
