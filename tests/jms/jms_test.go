//go:build clients

package jms_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const listen = `listen = "openwire://127.0.0.1:0,bridge://127.0.0.1:0,stomp://127.0.0.1:0,http://127.0.0.1:0"` + "\n"

const policies = `
[[policy]]
match = "/queue/small.>"
max_bytes = "16KiB"
[[policy]]
match = "/queue/small.rejecting"
overflow = "reject"
[[policy]]
match = "/queue/prioritized"
prioritized = true
[[policy]]
match = "/queue/patient"
redelivery_delay = "50ms"
max_redeliveries = 2
[[policy]]
match = "/queue/expiring"
dead_letter_expired = true
[[policy]]
match = "/queue/Consumer.*.VirtualTopic.Shared"
dead_letter = "/queue/DLQ.shared"
`

const users = `
[tls]
cert = "cert.pem"
key = "key.pem"
[limits]
max_message_size = "64KiB"
[[user]]
name = "app"
password = "secret"
publish = ["/queue/open.>", "/topic/open.>", "/queue/send-only"]
subscribe = ["/queue/open.>", "/topic/open.>"]
`

func TestConsumers(t *testing.T) { eachMethod(t, "Consumers", onOneGateway) }
func TestProducers(t *testing.T) { eachMethod(t, "Producers", onOneGateway) }
func TestSpring(t *testing.T)    { eachMethod(t, "Spring", onOneGateway) }
func TestEvents(t *testing.T)    { eachMethod(t, "Events", onOneGateway) }
func TestFailover(t *testing.T)  { eachMethod(t, "Failover", onOneGateway) }

func onOneGateway(t *testing.T, method string) {
	s := startSite(t, policies)
	runJava(t, method, s.url(), s.answer)
}

func TestBridged(t *testing.T) {
	eachMethod(t, "Bridged", func(t *testing.T, method string) {
		far := startSite(t, `name = "far"`)
		link := gatewaytest.NewCable(t)
		farBridge := far.AddrOf("bridge")
		link.Plug(func() string { return farBridge })
		near := startSite(t, `name = "near"`+gatewaytest.Bridge("link", `static = ["/topic/static.>"]`, link))
		runJava(t, method, near.url(), func(request []string) string {
			if request[0] == "far-url" {
				return far.url()
			}
			return near.answer(request)
		})
	})
}

func TestSecurity(t *testing.T) {
	eachMethod(t, "Security", func(t *testing.T, method string) {
		dir, authority := t.TempDir(), certtest.NewAuthority()
		pair := authority.Issue("localhost")
		for file, content := range map[string][]byte{"ca.pem": authority.PEM, "cert.pem": pair.Cert, "key.pem": pair.Key} {
			if err := os.WriteFile(filepath.Join(dir, file), content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		g := gatewaytest.StartIn(t, dir, `listen = "openwire+tls://127.0.0.1:0"`+users)
		runJava(t, method, "ssl://"+g.AddrOf("openwire+tls"), func([]string) string { return filepath.Join(dir, "ca.pem") })
	})
}

// A site is a gateway that JMS clients reach through a cable, so that its address outlasts a crash.
type site struct {
	*gatewaytest.Gateway
	t       *testing.T
	cable   *gatewaytest.Cable
	address atomic.Value
}

func startSite(t *testing.T, toml string) *site {
	s := &site{Gateway: gatewaytest.StartIn(t, t.TempDir(), listen+toml), t: t, cable: gatewaytest.NewCable(t)}
	s.address.Store(s.AddrOf("openwire"))
	s.cable.Plug(func() string { return s.address.Load().(string) })
	return s
}

func (s *site) url() string {
	return "tcp://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(gatewaytest.Bridge("", "", s.cable))
}

// answer does what a Java test has asked for.
func (s *site) answer(request []string) string {
	switch request[0] {
	case "crash":
		s.cable.Bar()
		s.Kill()
		s.cable.Cut()
		s.Start()
		s.address.Store(s.AddrOf("openwire"))
		s.cable.Restore()
	case "cut":
		s.cable.Cut()
		s.cable.Restore()
	case "half-open":
		s.cable.HalfOpen()
	case "lose-replies":
		s.cable.Mute(gatewaytest.Back)
	case "lose-requests":
		s.cable.Mute(gatewaytest.Out)
	case "depth":
		return strconv.Itoa(s.Destination(request[1]).Depth)
	case "stomp-request": // sends a request to a queue, and returns the reply
		c := s.STOMP().Subscribe("replies", "/temp-queue/replies")
		c.Send(request[1], request[2], "reply-to:/temp-queue/replies", "correlation-id:7")
		reply := c.Message()
		return fmt.Sprintf("%s %s", reply.Body, reply.Get("correlation-id"))
	case "stomp-reply": // answers the next request in a queue with its body in upper case
		c := s.STOMP().Subscribe("requests", request[1])
		m := c.Message()
		c.Send(m.Get("reply-to"), strings.ToUpper(m.Body), "correlation-id:"+m.Get("correlation-id"))
		c.Disconnect()
	default:
		s.t.Fatalf("the Java test has made an unknown request: %q", request)
	}
	return "done"
}
