package stage

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/internal/testkit/porttest"
)

// A Gateway is a `trestle serve` process that plays the part of one machine.
type Gateway struct {
	Host string

	stage     *Stage
	dir       string
	variables []string
	process   *exec.Cmd
}

// address returns the loopback address that replaces one of a machine's ports. A standby leaves its ports unbound, so
// they are reserved.
func (s *Stage) address(scheme, host string) string {
	key := scheme + "://" + host
	if s.addresses[key] == "" {
		port, err := porttest.Reserve()
		must(err)
		s.addresses[key] = "127.0.0.1:" + port
	}
	return s.addresses[key]
}

var (
	peerList = regexp.MustCompile(`(?m)^peers = \[[^\]]*`)
	peerURL  = regexp.MustCompile(`[a-z+]+://[^"]+`)
)

func (s *Stage) movePeer(peer []byte) []byte {
	u, err := url.Parse(string(peer))
	must(err)
	return []byte(u.Scheme + "://" + s.address(strings.TrimSuffix(u.Scheme, "+tls"), u.Hostname()))
}

// Start runs a gateway with one of the example's files, and with NAME=VALUE variables.
// Its listeners, its peers and its data are moved to this machine's loopback and a temporary folder.
func (s *Stage) Start(host, file string, variables ...string) *Gateway {
	toml, err := fs.ReadFile(s.files, file)
	must(err)
	toml = peerList.ReplaceAllFunc(toml, func(list []byte) []byte { return peerURL.ReplaceAllFunc(list, s.movePeer) })
	dir, err := os.MkdirTemp("", "trestle-example-")
	must(err)
	g := &Gateway{Host: host, stage: s, dir: dir, variables: variables}
	s.atEnd(func() {
		g.Kill()
		os.RemoveAll(dir)
	})
	must(os.WriteFile(filepath.Join(dir, "trestle.toml"), toml, 0o600))
	g.certify()
	g.Start()
	return g
}

// Start runs a killed gateway again, and waits until it is active or a standby.
func (g *Gateway) Start() {
	binary, err := gatewaytest.Binary()
	must(err)
	process := gatewaytest.Child(context.Background(), binary, "serve", "--config", "trestle.toml")
	for _, scheme := range []string{"stomp", "openwire", "http", "bridge"} {
		address := g.stage.address(scheme, g.Host)
		if g.stage.authority != nil && scheme != "http" {
			scheme += "+tls"
		}
		process.Args = append(process.Args, "--listen", scheme+"://"+address)
	}
	log, err := os.Create(filepath.Join(g.dir, "log"))
	must(err)
	defer log.Close()
	process.Dir, process.Stderr, process.Env = g.dir, log, append([]string{"TMPDIR=" + g.dir}, g.variables...)
	must(process.Start())
	g.process = process
	await(g.Host+" to start", func() bool {
		said, err := os.ReadFile(log.Name())
		must(err)
		if len(said) > 0 && said[0] != '{' {
			must(fmt.Errorf("%s says: %s", g.Host, said))
		}
		return strings.Contains(string(said), `"ready"`) || strings.Contains(string(said), `"standing by"`)
	})
}

// OpenWireAddress returns the host and port at which JMS clients reach the gateway.
func (g *Gateway) OpenWireAddress() string { return g.stage.address("openwire", g.Host) }

// Kill ends the process with SIGKILL.
func (g *Gateway) Kill() {
	if g.process != nil {
		_ = g.process.Process.Kill() // It may have ended already.
		_ = g.process.Wait()
		g.process = nil
	}
}

func (g *Gateway) get(path string, answer any) {
	client := http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + g.stage.address("http", g.Host) + path)
	must(err)
	defer response.Body.Close()
	must(json.NewDecoder(response.Body).Decode(answer))
}

// Post sends JSON to the API as a user, and decodes the answer.
func (g *Gateway) Post(user *url.Userinfo, path, body string, answer any) {
	client := http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	target := url.URL{Scheme: "http", User: user, Host: g.stage.address("http", g.Host), Path: path}
	response, err := client.Post(target.String(), "application/json", strings.NewReader(body))
	must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		must(fmt.Errorf("%s answers %s with %s", g.Host, path, response.Status))
	}
	must(json.NewDecoder(response.Body).Decode(answer))
}

// Role returns the role that /readyz reports: active or standby.
func (g *Gateway) Role() string {
	var answer struct{ Status string }
	g.get("/readyz", &answer)
	return answer.Status
}

// Destination returns what /api/v1/destinations reports about one destination.
func (g *Gateway) Destination(name string) gatewaytest.Destination {
	var page struct{ Items []gatewaytest.Destination }
	g.get("/api/v1/destinations?name="+url.QueryEscape(name), &page)
	return append(page.Items, gatewaytest.Destination{})[0]
}

// AwaitConsumers waits until a queue has count consumers, including those on other gateways.
func (g *Gateway) AwaitConsumers(queue string, count int) {
	await(fmt.Sprintf("%d consumers of %s at %s", count, queue, g.Host), func() bool {
		d := g.Destination(queue)
		return d.Name == queue && d.Consumers == count
	})
}

// Sent waits until a peer has confirmed every message that was sent to it, and returns their number.
func (g *Gateway) Sent(peer string) (count int) {
	await("the link to "+peer, func() bool {
		var page struct{ Items []gatewaytest.Link }
		g.get("/api/v1/bridges", &page)
		return slices.ContainsFunc(page.Items, func(l gatewaytest.Link) bool {
			count = l.MessagesOut
			return l.Peer == peer && l.State == "up" && l.Backlog == 0
		})
	})
	return count
}

// AwaitSent waits until the gateway's peers together have confirmed at least count messages.
func (g *Gateway) AwaitSent(count int) {
	await(fmt.Sprintf("%d messages to leave %s", count, g.Host), func() bool {
		var page struct{ Items []gatewaytest.Link }
		g.get("/api/v1/bridges", &page)
		total := 0
		for _, l := range page.Items {
			total += l.MessagesOut
		}
		return total >= count
	})
}
