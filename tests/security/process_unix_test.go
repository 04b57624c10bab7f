//go:build unix

package security_test

import (
	"net"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestSIGHUP(t *testing.T) {
	t.Parallel()
	p := gt.Serve(t, root+user("leaving", "", ""))
	hangUp := func(toml, answer string) {
		t.Helper()
		before := lines(p.Log(), answer)
		write(t, p.Dir, "trestle.toml", []byte(toml))
		p.Signal(syscall.SIGHUP)
		gt.Until(t, "a log line with "+answer, func() bool { return lines(p.Log(), answer) > before })
	}
	bystander, leaving := p.STOMP(login("root")...).Subscribe("1", "/topic/a"), p.STOMP(login("leaving")...)

	hangUp(root+"pubilsh = []\n", "nothing has changed")
	contains(t, p.Log(), "trestle.toml:7", "did you mean publish")
	leaving.Request("BEGIN", "", "transaction:still-here")

	hangUp("name = 'renamed'\n"+root+user("new", "/topic/a", ""), "reloaded")
	contains(t, p.Log(), `"keys":["name"]`, "need a restart")
	contains(t, leaving.AwaitError().Body, "no longer in the configuration")
	p.MQTT(gt.MQTT311, hello("new", "new")).Publish("a", "undisturbed", 1)
	bystander.Expect("undisturbed")

	// No disk has this much free, so the gateway starts as it would on one that is nearly full.
	bystander.Send("/queue/a", "stored")
	write(t, p.Dir, "trestle.toml", []byte("[limits]\ndisk_reserve = '1000TiB'\n"))
	p.Crash()
	contains(t, fails(p.STOMP(), "SEND", "x", "destination:/queue/a"), "limits.disk_reserve")
	consumer := p.STOMP().Subscribe("1", "/queue/a", "ack:client")
	consumer.Ack(consumer.Expect("stored"))
}

func TestRunningOutOfFileDescriptorsOnlyDelaysConnections(t *testing.T) {
	t.Parallel()
	cmd := gt.Command(t, "serve", "--listen", gt.FreePorts)
	shell, err := exec.LookPath("sh")
	check(t, err)
	cmd.Path, cmd.Args = shell, append([]string{"sh", "-c", `ulimit -n 128 && exec "$@"`, "sh"}, cmd.Args...)
	p := gt.Launch(t, cmd)
	early, address := p.STOMP().Subscribe("1", "/queue/a"), p.Addr("mqtt")
	var crowd []net.Conn
	for range 100 {
		crowd = append(crowd, dial(t, address))
	}
	late := gt.NewMQTT(t, dial(t, address), gt.MQTT311)
	late.Write(gt.Hello{ID: "late"}.Encode(gt.MQTT311))
	gt.Until(t, "the wait to be counted", func() bool { return statusAt(t, p.Addr("http")).Refused["file_descriptors"] > 0 })
	early.Send("/queue/a", "stored meanwhile")
	early.Expect("stored meanwhile")
	for _, conn := range crowd {
		conn.Close()
	}
	late.AwaitConnack(0)
	contains(t, p.Log(), "ulimit -n")
	equal(t, "the failures for want of a descriptor", lines(p.Log(), "too many open files"), 0)
}

func TestClientTextCannotForgeALogLine(t *testing.T) {
	t.Parallel()
	const forged = "x\n12:00:00 INF forged\r\x1b[2K\"}\n{\"message\":\"forged\"}\u202e"
	for _, format := range []string{"text", "json"} {
		cmd := gt.Command(t, "serve", "--config", "trestle.toml", "--listen", gt.FreePorts)
		write(t, cmd.Dir, "trestle.toml", []byte("[log]\nformat = '"+format+"'\n"+hashed+user("u", "", "")))
		p := gt.Launch(t, cmd)
		address := func(scheme string) string {
			_, rest, _ := strings.Cut(p.Log(), scheme+"://")
			return rest[:strings.IndexAny(rest, "\"\n")]
		}
		mqtt, stomp, web := address("mqtt"), address("stomp"), address("http")

		c := gt.NewMQTT(t, dial(t, mqtt), gt.MQTT5).Connect(hello("u", forged))
		publish(c, forged)
		subscribe(c, forged)
		stranger := gt.NewMQTT(t, dial(t, mqtt), gt.MQTT5)
		stranger.Write(hello(forged, forged).Encode(gt.MQTT5))
		fails(gt.NewSTOMP(t, dial(t, stomp)).Connect(login("u")...), "SEND", "", "destination:"+forged)
		_, _, err := request(nil, http.MethodGet, "http://"+web+"/api/v1/status", forged)
		check(t, err)
		gt.Until(t, "five refusals in the log", func() bool { return lines(p.Log(), "refused a")+lines(p.Log(), "closed a") >= 5 })
		for line := range strings.Lines(p.Log()) {
			if strings.ContainsAny(line, "\r\x1b\u202e") || strings.HasPrefix(line, "12:00:00 INF forged") || strings.HasPrefix(line, `{"message"`) {
				t.Errorf("the %s log has the line %q", format, line)
			}
		}
	}
}
