package gatewaytest

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/config"
)

// StartIn is Start for TOML that lists its own listeners, and whose relative paths begin at dir.
func StartIn(t testing.TB, dir, toml string) *Gateway {
	t.Helper()
	cfg, err := config.Parse(filepath.Join(dir, "trestle.toml"), []byte(toml))
	if err != nil {
		t.Fatal(err)
	}
	g := &Gateway{Config: cfg, t: t}
	t.Cleanup(func() {
		if g.Stop(); t.Failed() {
			t.Logf("the log of gateway %s:\n%.20000s", g.Config.Name, g.Log())
		}
	})
	g.Start()
	return g
}

// Reload is what SIGHUP does, for a gateway from StartIn.
func (g *Gateway) Reload(toml string) error {
	cfg, err := config.Parse(filepath.Join(filepath.Dir(g.Config.Storage.Dir), "trestle.toml"), []byte(toml))
	if err == nil {
		err = g.running.Reload(cfg)
	}
	if err == nil {
		g.Config = cfg
	}
	return err
}

// AddrOf is Addr for a scheme as a URL spells it, such as wss.
func (g *Gateway) AddrOf(scheme string) string {
	g.t.Helper()
	for _, l := range g.running.Listeners() {
		if strings.HasPrefix(l.String(), scheme+"://") {
			return l.Address
		}
	}
	g.t.Fatalf("the gateway has no %s listener", scheme)
	return ""
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }
