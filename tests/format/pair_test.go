package format_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	individual = "ack:client-individual"
	marker     = "marker"
	mqtt5      = gatewaytest.MQTT5

	// Whatever has a time is due either within seconds, and is waited for, or in a century.
	soon    = 3
	century = 100 * 365 * 24 * 3600

	settings = `
[limits]
session_expiry = "876000h"
[delivery]
max_redeliveries = 2
[[policy]]
match = "/queue/urgent"
prioritized = true
`
)

var (
	largeBody  = numbered("large", 5<<20)
	sharedBody = numbered("shared", 40<<10)
	longValue  = numbered("value", 8<<10)
)

// numbered returns text that packs well, and in which a misplaced piece shows.
func numbered(label string, size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "%-4000s", fmt.Sprint(label, " ", i))
	}
	return text.String()
}

// gatewaysIn returns the names of the gateways whose stores are in an unpacked archive.
func gatewaysIn(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name())))
	}
	return names
}

// A storeFlag gives the flag that tells a gateway where its store is.
type storeFlag func(gateway string) string

func foldersIn(dir string) storeFlag {
	return func(gateway string) string { return "--data=" + filepath.Join(dir, gateway) }
}

// A pair is two gateways, of which near dials far through a cable.
type pair struct {
	t         *testing.T
	near, far *gatewaytest.Process
	cable     *gatewaytest.Cable
}

// startPair runs the gateways with the cable barred.
func startPair(t *testing.T, store storeFlag) *pair {
	p := &pair{t: t, cable: gatewaytest.NewCable(t)}
	p.cable.Bar()
	p.far = serve(t, store, "far", "")
	p.near = serve(t, store, "near", settings+gatewaytest.Bridge("link", `static = ["/queue/static"]`+"\n"+`timeout = "1m"`, p.cable))
	address := p.far.Addr("bridge")
	p.cable.Plug(func() string { return address })
	return p
}

func serve(t *testing.T, store storeFlag, name, toml string) *gatewaytest.Process {
	cmd := gatewaytest.Command(t, "serve", "--config", "trestle.toml", "--name", name,
		store(name), "--listen", gatewaytest.FreePorts+",bridge://127.0.0.1:0,openwire://127.0.0.1:0")
	cmd.Env = append(cmd.Env, "TRESTLE_STORAGE_LEASE=1m")
	must(t, os.WriteFile(filepath.Join(cmd.Dir, "trestle.toml"), []byte(toml), 0o600))
	return gatewaytest.Launch(t, cmd)
}

// persistentSession begins or resumes a session that lasts a century.
func persistentSession(id string) gatewaytest.Hello {
	return gatewaytest.Hello{ID: id, Resume: true, Properties: gatewaytest.Properties{gatewaytest.SessionExpiry.Number(century)}}
}

// session connects to a persistent session at near.
func (p *pair) session(id string, will *gatewaytest.Packet) *gatewaytest.MQTT {
	hello := persistentSession(id)
	hello.Will = will
	return p.near.MQTT(mqtt5, hello)
}

func (p *pair) device() *gatewaytest.MQTT { return p.near.MQTT(mqtt5, gatewaytest.Hello{}) }

func (p *pair) durableAtNear() *gatewaytest.STOMP {
	return p.near.STOMP("client-id:service").Subscribe("s", "/topic/news.>", individual, "activemq.subscriptionName:red", "selector:colour = 'red'")
}

func (p *pair) durableAtFar() *gatewaytest.STOMP {
	return p.far.STOMP("client-id:remote").Subscribe("s", "/topic/bridged", individual, "activemq.subscriptionName:all")
}

// trestle runs a command that must succeed.
func trestle(t *testing.T, args ...string) {
	t.Helper()
	if output, err := gatewaytest.Command(t, args...).CombinedOutput(); err != nil {
		t.Fatalf("trestle %s: %v\n%s", args, err, output)
	}
}

func operate(t *testing.T, g *gatewaytest.Process, args ...string) {
	t.Helper()
	trestle(t, append(args, "--api", "http://"+g.Addr("http"))...)
}
