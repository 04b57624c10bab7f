//go:build clients

package migration_test

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// A machine is a folder that stands for the reader's machine. It plays systemd, and gives all other commands to a shell.
type machine struct {
	t    *testing.T
	root string
	// words has pairs of a text of the page and what stands for it here.
	words []string
	// listeners has such pairs for the gateway's imported listen.
	listeners []string
	// prelude has the lines that each shell runs first.
	prelude       string
	gateway       *gatewaytest.Process
	stopMosquitto func()
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, root: t.TempDir()}
	for _, dir := range []string{"/etc/trestle", "/etc/mosquitto", "/var/lib/trestle", "/var/lib/mosquitto", "/opt/activemq/conf"} {
		check(t, os.MkdirAll(m.root+dir, 0o700))
		m.words = append(m.words, dir, m.root+dir)
	}
	api := gatewaytest.UnassignedAddress(t)
	m.listeners = []string{"127.0.0.1:8161", api}
	m.prelude = fmt.Sprintf("PATH=%q:$PATH\nexport TRESTLE_API=http://%s\nchown() { :; }\n", filepath.Dir(gatewaytest.Command(t).Path), api)
	hash := strings.TrimSpace(m.shell("echo " + password + " | trestle passwd"))
	m.words = append(m.words, "OPERATOR_HASH", hash, "OPERATOR_PASSWORD", password)
	return m
}

func (m *machine) dial(address string) net.Conn {
	m.t.Helper()
	conn, err := net.DialTimeout("tcp", address, gatewaytest.Timeout)
	check(m.t, err)
	return conn
}

func (m *machine) localise(text string) string { return strings.NewReplacer(m.words...).Replace(text) }

func (m *machine) read(path string) string {
	text, _ := os.ReadFile(m.root + path) // A file that is not there yet is empty.
	return string(text)
}

func (m *machine) write(path, text string) {
	m.t.Helper()
	check(m.t, os.WriteFile(m.root+path, []byte(text), 0o600))
}

// fileEdit is the first line of a block that goes into a file.
var fileEdit = regexp.MustCompile(`^# (Add to|Save as|In) (/[^,\n]+).*\n`)

// follow does what a section of the page says. If a block shows what commands print, those are repeated until they print it.
func (m *machine) follow(title string) {
	m.t.Helper()
	blocks := blocksUnder(m.t, "migrating.md", title)
	for len(blocks) > 0 {
		b := blocks[0]
		blocks = blocks[1:]
		switch {
		case fileEdit.MatchString(b.text):
			m.edit(b.text)
		case b.language != "sh":
			m.t.Fatalf("this test does not know what to do with:\n%s", b.text)
		case len(blocks) > 0 && blocks[0].language == "text" && !fileEdit.MatchString(blocks[0].text):
			m.awaitOutput(b.text, blocks[0].text)
			blocks = blocks[1:]
		default:
			m.run(b.text)
		}
	}
}

func (m *machine) edit(text string) {
	m.t.Helper()
	match := fileEdit.FindStringSubmatch(text)
	verb, path := match[1], match[2]
	var kept string
	switch verb {
	case "Add to":
		kept = m.read(path)
	case "In":
		kept, _, _ = strings.Cut(m.read(path), "[[bridge]]\nname = \"old\"")
	}
	m.write(path, kept+"\n"+m.localise(text))
}

// awaitOutput has a longer limit than other waits, since one try may start a JVM.
func (m *machine) awaitOutput(commands, want string) {
	m.t.Helper()
	deadline := time.Now().Add(4 * gatewaytest.Timeout)
	for {
		got := m.run(commands)
		if slices.Equal(strings.Fields(got), strings.Fields(want)) {
			return
		}
		if time.Now().After(deadline) {
			m.t.Fatalf("%sprints\n%sbut the page has\n%s", commands, got, want)
		}
	}
}

func (m *machine) run(commands string) (output string) {
	m.t.Helper()
	for line := range strings.Lines(m.localise(commands)) {
		program, arguments, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch program {
		case "export":
			m.prelude += line
		case "systemctl":
			m.systemctl(arguments)
		default:
			output += m.shell(line)
		}
	}
	return output
}

func (m *machine) shell(line string) string {
	m.t.Helper()
	var complaints strings.Builder
	cmd := gatewaytest.Child(m.t.Context(), "sh", "-c", m.prelude+line)
	cmd.Dir, cmd.Env, cmd.Stderr = m.root, gatewaytest.Command(m.t).Env, &complaints
	output, err := cmd.Output()
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", line, err, &complaints)
	}
	return string(output)
}

func (m *machine) systemctl(arguments string) {
	m.t.Helper()
	switch arguments {
	case "start trestle":
		m.startGateway()
	case "reload trestle":
		m.run("trestle check --config /etc/trestle/trestle.toml")
		m.gateway.Signal(syscall.SIGHUP)
	case "stop trestle":
		m.gateway.Stop()
	case "start mosquitto":
		m.startMosquitto()
	case "stop mosquitto":
		m.stopMosquitto()
	case "restart mosquitto":
		m.stopMosquitto()
		m.startMosquitto()
	default:
		m.t.Fatalf("this test does not run systemctl %s", arguments)
	}
}

var listenLine = regexp.MustCompile(`(?ms)^listen = \[.*?\]$`)

// startGateway does as the package's unit does, on the test's own ports.
func (m *machine) startGateway() {
	m.t.Helper()
	const config = "/etc/trestle/trestle.toml"
	m.write(config, listenLine.ReplaceAllStringFunc(m.read(config), strings.NewReplacer(m.listeners...).Replace))
	cmd := gatewaytest.Command(m.t, "serve", "--config", m.root+config)
	cmd.Dir = m.root + "/var/lib/trestle"
	cmd.Env = append(cmd.Env, strings.Fields(m.read("/etc/trestle/environment"))...)
	m.gateway = gatewaytest.Launch(m.t, cmd)
}

func (m *machine) startMosquitto() {
	m.t.Helper()
	// A Mosquitto that root starts would change to a user who cannot enter the test's folder.
	me, err := user.Current()
	check(m.t, err)
	m.write("/running.conf", "user "+me.Username+"\n"+m.read("/etc/mosquitto/mosquitto.conf"))
	log, err := os.Create(m.root + "/mosquitto.log")
	check(m.t, err)
	defer log.Close()
	program, _ := exec.LookPath("mosquitto") // Debian keeps it outside a user's PATH.
	cmd := gatewaytest.Child(m.t.Context(), cmp.Or(program, "/usr/sbin/mosquitto"), "-c", m.root+"/running.conf")
	cmd.Stderr = log
	check(m.t, cmd.Start())
	m.stopMosquitto = func() {
		check(m.t, cmd.Process.Signal(syscall.SIGTERM))
		check(m.t, cmd.Wait())
	}
	m.t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it, unless it was stopped before.
	gatewaytest.Until(m.t, "Mosquitto to start", func() bool {
		text := m.read("/mosquitto.log")
		if strings.Contains(text, "Error") {
			m.t.Fatalf("Mosquitto does not start:\n%s", text)
		}
		return strings.Contains(text, " running\n")
	})
}
