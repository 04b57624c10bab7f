//go:build clients

// Package importer_test holds `trestle import` against a real Mosquitto, which runs the same files and writes the databases.
package importer_test

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestMain(m *testing.M) {
	defer gatewaytest.RemoveBinary()
	m.Run()
}

const password = "only-for-tests"

// A site is a folder with Mosquitto's files.
type site struct {
	t   *testing.T
	dir string
}

func newSite(t *testing.T) *site { return &site{t, t.TempDir()} }

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, text string) {
	s.t.Helper()
	if err := os.WriteFile(s.path(name), []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) read(name string) string {
	text, _ := os.ReadFile(s.path(name)) // A file that is not there yet is empty.
	return string(text)
}

// addUsers writes the file passwords, in which all users have one password.
func (s *site) addUsers(users ...string) {
	s.t.Helper()
	s.write("passwords", strings.Join(users, ":"+password+"\n")+":"+password+"\n")
	if output, err := exec.Command("mosquitto_passwd", "-U", s.path("passwords")).CombinedOutput(); err != nil {
		s.t.Fatalf("mosquitto_passwd: %v\n%s", err, output)
	}
}

// A broker is a running Mosquitto or gateway, with the addresses of its MQTT listeners.
type broker struct {
	t         *testing.T
	addresses []string
	// stop ends the broker in good order.
	stop func()
}

func (b *broker) connect(listener int, version gatewaytest.MQTTVersion, hello gatewaytest.Hello) *gatewaytest.MQTT {
	b.t.Helper()
	if hello.User != "" {
		hello.Password = password
	}
	return b.dial(listener, version).Connect(hello)
}

func (b *broker) dial(listener int, version gatewaytest.MQTTVersion) *gatewaytest.MQTT {
	b.t.Helper()
	conn, err := net.DialTimeout("tcp", b.addresses[listener], gatewaytest.Timeout)
	if err != nil {
		b.t.Fatal(err)
	}
	return gatewaytest.NewMQTT(b.t, conn, version)
}

// startMosquitto runs a configuration in which each LISTENER stands for a listener on a free port of loopback.
func (s *site) startMosquitto(conf string) *broker {
	s.t.Helper()
	// Another process may take a port between our look and Mosquitto's start.
	for range 3 {
		b := s.tryMosquitto(conf)
		if b != nil {
			return b
		}
	}
	s.t.Fatalf("Mosquitto does not start:\n%s", s.read("log"))
	return nil
}

func (s *site) tryMosquitto(conf string) *broker {
	b := &broker{t: s.t}
	me, err := user.Current()
	if err != nil {
		s.t.Fatal(err)
	}
	for strings.Contains(conf, "LISTENER") {
		b.addresses = append(b.addresses, gatewaytest.UnassignedAddress(s.t))
		host, port, _ := net.SplitHostPort(b.addresses[len(b.addresses)-1])
		conf = strings.Replace(conf, "LISTENER", fmt.Sprintf("listener %s %s", port, host), 1)
	}
	s.write("mosquitto.conf", "user "+me.Username+"\n"+strings.ReplaceAll(conf, "\t", "")+"\n")
	log, err := os.Create(s.path("log"))
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	program, _ := exec.LookPath("mosquitto") // Debian keeps it outside a user's PATH.
	cmd := gatewaytest.Child(s.t.Context(), cmp.Or(program, "/usr/sbin/mosquitto"), "-c", "mosquitto.conf")
	cmd.Dir, cmd.Stderr = s.dir, log
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The log says why it has ended.
	}()
	s.t.Cleanup(func() { <-exited })
	b.stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // It may have ended by itself.
		<-exited
	}
	gatewaytest.Until(s.t, "Mosquitto to start or fail", func() bool {
		select {
		case <-exited:
			b = nil
			return true
		default:
			return strings.Contains(s.read("log"), " running\n")
		}
	})
	return b
}

// trestle runs a command in the site's folder.
func (s *site) trestle(args ...string) (output, notes string, err error) {
	var stdout, stderr strings.Builder
	cmd := gatewaytest.Command(s.t, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, &stdout, &stderr
	err = cmd.Run()
	return stdout.String(), stderr.String(), err
}

func (s *site) mustRun(args ...string) (output, notes string) {
	s.t.Helper()
	output, notes, err := s.trestle(args...)
	if err != nil {
		s.t.Fatalf("trestle %s: %v\n%s", args, err, notes)
	}
	return output, notes
}

var (
	unresolvedList = regexp.MustCompile(`(?ms)^unresolved = \[.*?^\]`)
	listenList     = regexp.MustCompile(`(?ms)^listen = \[.*?\]$`)
	port           = regexp.MustCompile(`:\d+`)
)

// importConfiguration writes trestle.toml, as an owner would who accepts all that is unresolved. It returns the notes.
func (s *site) importConfiguration() string {
	s.t.Helper()
	toml, notes := s.mustRun("import", "mosquitto.conf")
	s.write("trestle.toml", unresolvedList.ReplaceAllString(toml, ""))
	return notes
}

// startGateway serves trestle.toml on free ports.
func (s *site) startGateway() *broker {
	s.t.Helper()
	s.write("serve.toml", listenList.ReplaceAllStringFunc(s.read("trestle.toml"), func(list string) string { return port.ReplaceAllString(list, ":0") }))
	cmd := gatewaytest.Command(s.t, "serve", "--config", "serve.toml")
	cmd.Dir = s.dir
	p := gatewaytest.Launch(s.t, cmd)
	b := &broker{t: s.t, stop: p.Stop}
	for _, url := range p.Logged("listening", "address") {
		address, isMQTT := strings.CutPrefix(url, "mqtt://")
		if isMQTT {
			b.addresses = append(b.addresses, strings.Split(address, "?")[0])
		}
	}
	if len(b.addresses) == 0 {
		s.t.Fatal("the gateway has no MQTT listener")
	}
	return b
}
