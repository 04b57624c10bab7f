package gateway

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/internal/config"
)

const withSecret = "listen = ['http://127.0.0.1:0']\n[[user]]\nname = 'ann'\npassword_file = 'secret'\n"

// startFromFiles starts a gateway from trestle.toml and secret, and returns a function that writes such a file.
func startFromFiles(t *testing.T, toml string) (g *Gateway, write func(name, text string)) {
	t.Helper()
	dir := t.TempDir()
	write = func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("trestle.toml", toml)
	write("secret", "old")
	flags := config.Flags{Config: filepath.Join(dir, "trestle.toml"), Data: filepath.Join(dir, "data")}
	load := func() (config.Config, error) { return config.Load(flags, func(string) string { return "" }) }
	cfg, err := load()
	if err != nil {
		t.Fatal(err)
	}
	g, err = StartFrom(Source{Path: flags.Config, Load: load}, cfg, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Stop() })
	return g, write
}

func TestARepairedFileEndsTheAlertUnlessTheConfigurationIsStillToBeApplied(t *testing.T) {
	for _, hasChanged := range []bool{false, true} {
		g, write := startFromFiles(t, withSecret)
		write("secret", "")
		if hasChanged {
			write("trestle.toml", withSecret+"[[user]]\nname = 'bob'\npassword = 'b'\n")
		}
		if _, err := g.Reread(); err == nil {
			t.Fatal("an empty password file was accepted")
		}
		write("secret", "a new one")
		g.reloader.poll()
		g.reloader.poll()
		wantLogin(t, g, "ann", "a new one", true)
		if failure := g.upkeep().Failure; (failure != "") != hasChanged {
			t.Errorf("the failure is %q, and the configuration has changed: %t", failure, hasChanged)
		}
	}
}

func TestAutoReloadDecidesWhatIsPickedUp(t *testing.T) {
	for mode, want := range map[string]struct{ namedFile, configuration bool }{
		config.ReloadNone: {false, false}, config.ReloadFiles: {true, false}, config.ReloadAll: {true, true},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			toml := "auto_reload = '" + mode + "'\n" + withSecret
			g, write := startFromFiles(t, toml)
			write("secret", "a new one")
			write("trestle.toml", toml+"[[user]]\nname = 'bob'\npassword = 'b'\n")
			// The first poll sees the change, and the second sees that it has settled.
			g.reloader.poll()
			g.reloader.poll()
			wantLogin(t, g, "ann", "a new one", want.namedFile)
			wantLogin(t, g, "bob", "b", want.configuration)

			if _, err := g.Reread(); err != nil {
				t.Fatal(err)
			}
			wantLogin(t, g, "ann", "a new one", true)
			wantLogin(t, g, "bob", "b", true)
		})
	}
}

func wantLogin(t *testing.T, g *Gateway, user, password string, want bool) {
	t.Helper()
	_, err := authority{g}.Authenticate(access.Credentials{User: user, Passwords: [][]byte{[]byte(password)}})
	if (err == nil) != want {
		t.Errorf("the login of %s gave the error %v, want it accepted: %t", user, err, want)
	}
}
