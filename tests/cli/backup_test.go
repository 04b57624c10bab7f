package cli_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// backedUp returns a gateway with a queue, a session and a retained value, and a backup of it.
func backedUp(t *testing.T) (g gateway, file string) {
	t.Helper()
	g, file = start(t, ""), filepath.Join(t.TempDir(), "good.backup")
	g.MQTTSession(gatewaytest.MQTT5, "sensor").Subscribe("commands", 1).Disconnect()
	c := g.STOMP()
	c.SendAll("/queue/jobs", gatewaytest.Numbers(0, 100))
	c.Send("/topic/commands", "reboot", "retain:true")
	g.trestle("backup", file).ok("Saved")
	return g, file
}

func requireRestored(c *gatewaytest.STOMP, session *gatewaytest.MQTT) {
	c.Subscribe("0", "/queue/jobs").ExpectAll(gatewaytest.Numbers(0, 100)...)
	c.Subscribe("1", "/topic/commands", "activemq.retroactive:true").Expect("reboot")
	session.Take("reboot")
}

func read(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	check(t, err)
	return string(content)
}

func write(t *testing.T, content string) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

func entries(t *testing.T, dir string) int {
	t.Helper()
	found, err := os.ReadDir(dir)
	check(t, err)
	return len(found)
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	g, file := backedUp(t)
	g.STOMP().Send("/queue/later", "kept")
	trestle(t, "restore", file, "--data", g.Config.Storage.Dir).fails("locked by")
	g.Stop()
	trestle(t, "restore", file, "--data", g.Config.Storage.Dir).fails("not empty")
	g.Start()
	g.holds("/queue/later", "kept")
	g.Stop()

	config := write(t, "storage.dir = 'new/data'")
	trestle(t, "restore", file, "--config", config).ok("Restored")
	g.Config.Storage.Dir = filepath.Join(filepath.Dir(config), "new", "data")
	g.Start()
	requireRestored(g.STOMP(), g.MQTTSession(gatewaytest.MQTT5, "sensor"))
}

func TestBadBackupsChangeNothing(t *testing.T) {
	t.Parallel()
	g, file := backedUp(t)
	good, parent := read(t, file), t.TempDir()
	half := len(good) / 2
	for bad, cause := range map[string]string{good[:half]: "damaged", good[:half] + "?!" + good[half+2:]: "damaged", "<html>a login page</html>": "not a Trestle backup"} {
		api := g.proxy(func(w http.ResponseWriter, _ *http.Request) bool {
			_, _ = w.Write([]byte(bad))
			return false
		})
		trestle(t, "backup", file, "--api", api).fails("no backup was saved", cause)
		trestle(t, "restore", write(t, bad), "--data", filepath.Join(parent, "new", "data")).fails(cause)
		trestle(t, "restore", write(t, bad), "--data", parent).fails(cause)
	}
	stalled := g.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		_, _ = w.Write([]byte(good[:half]))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return false
	})
	trestle(t, "backup", file, "--api", stalled, "--timeout", "100ms").fails("did not answer")
	waiting := trestle(t, "backup", file, "--api", stalled).start()
	gatewaytest.Until(t, "a temporary file", func() bool { return entries(t, filepath.Dir(file)) == 2 })
	waiting.interrupt()
	waiting.exits(130)
	g.trestle("backup", parent).fails("not a regular file")
	g.trestle("backup", filepath.Join(parent, "absent", "x")).fails("writable folder")
	trestle(t, "restore", file).fails("--data DIR")
	trestle(t, "restore", file+"x", "--data", filepath.Join(parent, "data")).fails("no such file")
	lacks(t, trestle(t, "restore", file, "--store", "postgres://u:"+secret+"@"+vacantAddress(t)+"/db").fails("that the database is running"), secret)

	equal(t, "the good file being as it was", read(t, file) == good, true)
	equal(t, "the files beside it", entries(t, filepath.Dir(file)), 1)
	equal(t, "the files at the target", entries(t, parent), 0)
}
