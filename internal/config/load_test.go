package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trestle.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, flags Flags, env environment) Config {
	t.Helper()
	c, err := Load(flags, env.get)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestLoadWithNothingSet(t *testing.T) {
	// A command's login is not a [[user]], and a blank variable is not a value.
	env := environment{"TRESTLE_USER": "a", "TRESTLE_PASSWORD": "b", "TRESTLE_NAME": " "}
	wantEqual(t, mustLoad(t, Flags{}, env), Default())
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	file := writeFile(t, "name = 'file'\nlisten = ['ws://localhost:1', 'ws://localhost:2']")
	other := writeFile(t, "name = 'other'\nlisten = 'ws://localhost:9'")
	env := environment{"TRESTLE_CONFIG": file, "TRESTLE_NAME": "env\r\n", "TRESTLE_LISTEN": "ws://localhost:3, ws://localhost:4 ws://localhost:5"}
	for _, tc := range []struct {
		want  string
		flags Flags
		env   environment
		ports string
	}{
		{"file", Flags{}, environment{"TRESTLE_CONFIG": file}, "12"},
		{"other", Flags{Config: other}, environment{"TRESTLE_CONFIG": file}, "9"},
		{"env", Flags{}, env, "345"},
		{"flag", Flags{Name: "flag", Listen: []string{"ws://localhost:6", "ws://localhost:7"}}, env, "67"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			var listeners []Listener
			for _, port := range tc.ports {
				listeners = append(listeners, Listener{Scheme: "ws", Address: "localhost:" + string(port)})
			}
			c := mustLoad(t, tc.flags, tc.env)
			wantEqual(t, c.Name, tc.want)
			wantEqual(t, c.Listen, listeners)
		})
	}
}

func TestEveryKeyHasAVariable(t *testing.T) {
	var file map[string]any
	if err := toml.Unmarshal([]byte(everyKey(t)), &file); err != nil {
		t.Fatal(err)
	}
	env := environment{
		"TRESTLE_NAME": "dc-1_a.b", "TRESTLE_ALLOW_ANONYMOUS": "1", "TRESTLE_PROFILING": "true", "TRESTLE_AUTO_RELOAD": "all", "TRESTLE_SYS_INTERVAL": "7s",
		"TRESTLE_ALLOWED_ORIGINS": "https://app.example.com", "TRESTLE_LISTEN": "stomp://0.0.0.0:7000,mqtt://[::1]",
	}
	for tableName, content := range file {
		keys, _ := content.(map[string]any)
		for keyName, v := range keys {
			env[strings.ToUpper("trestle_"+tableName+"_"+keyName)] = fmt.Sprint(v)
		}
	}
	want := mustParse(t, everyKey(t))
	want.Roles, want.Users, want.Policies, want.Bridges, want.VirtualTopics = nil, nil, nil, nil, Default().VirtualTopics
	wantEqual(t, mustLoad(t, Flags{}, env), want)
}

func TestWhereTheDataGoes(t *testing.T) {
	absolute := t.TempDir()
	for _, tc := range []struct {
		rule, text, flag string
		env              environment
		want             string
		besideFile       bool
	}{
		{rule: "default under a file", want: "data", besideFile: true},
		{rule: "relative in a file", text: "storage.dir = '../a'", want: "../a", besideFile: true},
		{rule: "absolute in a file", text: "storage.dir = '" + absolute + "'", want: absolute},
		{rule: "short variable", env: environment{"TRESTLE_DATA": "a"}, want: "a"},
		{rule: "long variable", env: environment{"TRESTLE_STORAGE_DIR": "a"}, want: "a"},
		{rule: "both agree", env: environment{"TRESTLE_DATA": "a", "TRESTLE_STORAGE_DIR": "a"}, want: "a"},
		{rule: "flag", flag: "c", env: environment{"TRESTLE_DATA": "a", "TRESTLE_STORAGE_DIR": "b"}, want: "c"},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			file := writeFile(t, tc.text)
			if tc.besideFile {
				tc.want = filepath.Join(filepath.Dir(file), tc.want)
			}
			wantEqual(t, mustLoad(t, Flags{Config: file, Data: tc.flag}, tc.env).Storage.Dir, tc.want)
		})
	}
}

func TestOpenListenersAreCheckedAfterEverySource(t *testing.T) {
	open := writeFile(t, "listen = 'mqtt://0.0.0.0'")
	mustLoad(t, Flags{Config: open}, environment{"TRESTLE_ALLOW_ANONYMOUS": "true"})
	mustLoad(t, Flags{Config: open, Listen: []string{"mqtt://localhost"}}, nil)

	allowed := writeFile(t, "allow_anonymous = true\nlisten = 'mqtt://0.0.0.0'")
	_, err := Load(Flags{Config: allowed}, environment{"TRESTLE_ALLOW_ANONYMOUS": "false"}.get)
	wantErrors(t, err, allowed+":2: …open to other machines")
}

func TestErrorsNameTheirFlagOrVariable(t *testing.T) {
	for _, tc := range []struct {
		flags Flags
		env   environment
		want  string
	}{
		{Flags{Name: "a b"}, nil, `--name: name "a b"`},
		{Flags{Data: "~/a"}, nil, "--data: "},
		{Flags{Listen: []string{"mqtt://0.0.0.0"}}, nil, "--listen: …TRESTLE_ALLOW_ANONYMOUS=true"},
		{Flags{Listen: []string{""}}, nil, "--listen: listen has 0 addresses"},
		{Flags{Store: "a"}, nil, "--store: storage.url is not a URL"},
		{Flags{Config: t.TempDir()}, nil, "--config: cannot read"},
		{Flags{}, environment{"TRESTLE_STORE": "a"}, "TRESTLE_STORE: storage.url is not a URL"},
		{Flags{}, environment{"TRESTLE_STORAGE_URL": "a"}, "TRESTLE_STORAGE_URL: storage.url is not a URL"},
		{Flags{}, environment{"TRESTLE_TLS_CERT": "a"}, "TRESTLE_TLS_CERT: tls.cert is set without tls.key"},
		{Flags{}, environment{"TRESTLE_LIMITS_SESSION_EXPIRY": "60"}, "TRESTLE_LIMITS_SESSION_EXPIRY: …has no unit"},
		{Flags{}, environment{"TRESTLE_DATA": `"a"`}, "TRESTLE_DATA: …has quotes"},
		{Flags{}, environment{"TRESTLE_DATA": "a\nb"}, "TRESTLE_DATA: …control character"},
		{Flags{}, environment{"TRESTLE_DATA": "a", "TRESTLE_STORAGE_DIR": "b"}, "TRESTLE_DATA: TRESTLE_STORAGE_DIR…unset one"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			_, err := Load(tc.flags, tc.env.get)
			wantErrors(t, err, tc.want)
		})
	}
}

func TestErrorsOfEverySourceComeTogether(t *testing.T) {
	file := writeFile(t, "name = ''")
	_, err := Load(Flags{Config: file, Name: "?"}, environment{"TRESTLE_LOG_LEVEL": "loud"}.get)
	wantErrors(t, err, file+":1: name", "--name: ", "TRESTLE_LOG_LEVEL: ")
}

func TestMissingFile(t *testing.T) {
	_, err := Load(Flags{}, environment{"TRESTLE_CONFIG": filepath.Join(t.TempDir(), "none.toml")}.get)
	wantErrors(t, err, "TRESTLE_CONFIG: cannot read…none.toml")
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v does not wrap fs.ErrNotExist", err)
	}
}

func TestNeedsRestart(t *testing.T) {
	t.Parallel()
	wantEqual(t, NeedsRestart(Default(), mustParse(t, everyKey(t))),
		[]string{"name", "listen", "storage.dir", "storage.lease", "storage.allow_unsynced", "virtual_topic", "log.level", "log.format"})
	wantEqual(t, NeedsRestart(mustParse(t, "storage.url = 'mysql://a/b'"), mustParse(t, "storage.url = 'mysql://a/c'")), []string{"storage.url"})

	running, reloadable := Default(), mustParse(t, everyKey(t))
	reloadable.Name, reloadable.Storage, reloadable.Log = running.Name, running.Storage, running.Log
	reloadable.Listen, reloadable.VirtualTopics = Default().Listen, running.VirtualTopics
	slices.Reverse(reloadable.Listen)
	wantEqual(t, len(NeedsRestart(running, reloadable)), 0)
}
