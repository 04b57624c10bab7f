//go:build clients

package mqtt_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"os/user"
	"strings"
	"sync"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func init() { brokers["mosquitto"] = startMosquitto }

// startMosquitto is a broker. It needs a build that has WebSocket, such as Debian's.
func startMosquitto(t *testing.T, o peerOptions) (forClients, forBridge string, kill func()) {
	account, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	settings := fmt.Sprintf("user %s\nallow_anonymous %v\nmax_inflight_messages %d\n", account.Username, o.password == "", cmp.Or(o.maxInFlight, 20))
	if o.maxPacketSize != 0 {
		settings += fmt.Sprintln("max_packet_size", o.maxPacketSize)
	}
	if o.deniesSecret {
		settings += fmt.Sprintln("acl_file", writeFile(t, []byte("topic readwrite +/#\ntopic deny secret\n")))
	}
	if o.password != "" {
		file := writeFile(t, nil)
		if out, err := exec.Command("mosquitto_passwd", "-b", file, "edge", o.password).CombinedOutput(); err != nil {
			t.Fatalf("mosquitto_passwd: %v\n%s", err, out)
		}
		settings += fmt.Sprintln("password_file", file)
	}
	forBridgeOnly := ""
	if o.onlyQoS0 {
		forBridgeOnly += "max_qos 0\n"
	}
	if o.webSocket {
		forBridgeOnly += "protocol websockets\n"
	}
	if o.authority != nil {
		own := o.authority.Issue("peer")
		forBridgeOnly += fmt.Sprintf("cafile %s\ncertfile %s\nkeyfile %s\nrequire_certificate true\n",
			writeFile(t, o.authority.PEM), writeFile(t, own.Cert), writeFile(t, own.Key))
	}
	// Mosquitto cannot choose a port, and another process may take one before it does.
	var log string
	for range 5 {
		forClients, forBridge = gatewaytest.UnassignedAddress(t), gatewaytest.UnassignedAddress(t)
		kill, log = runMosquitto(t, settings+listener(forClients)+listener(forBridge)+forBridgeOnly)
		if kill != nil {
			return forClients, forBridge, kill
		}
	}
	t.Fatalf("Mosquitto did not start:\n%s", log)
	return "", "", nil
}

func listener(address string) string {
	host, port, _ := net.SplitHostPort(address)
	return fmt.Sprintf("listener %s %s\nsocket_domain ipv4\n", port, host)
}

// runMosquitto waits until Mosquitto listens. If that ends instead, it returns no kill, and the log.
func runMosquitto(t *testing.T, settings string) (kill func(), log string) {
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program = "/usr/sbin/mosquitto"
	}
	ctx, cancel := context.WithCancel(context.Background())
	cmd := gatewaytest.Child(ctx, program, "-c", writeFile(t, []byte(settings)))
	output, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatalf("install Mosquitto, as CONTRIBUTING.md says: %v", err)
	}
	kill = sync.OnceFunc(func() {
		cancel()
		_ = cmd.Wait() // It has been killed.
	})
	for lines := bufio.NewScanner(output); lines.Scan(); {
		log += lines.Text() + "\n"
		if strings.HasSuffix(lines.Text(), " running") {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return kill, log
		}
	}
	kill()
	return nil, log
}
