//go:build browser

package console_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestUsers(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, `
[[user]]
name = "boss"
password = "for-the-boss"
admin = true
[[user]]
name = "viewer"
password = "for-the-viewer"
monitor = true
[[role]]
name = "sensor"
subscribe = ["/topic/plant.>"]
deny = ["/topic/plant.secret"]`)
	const markup = "<img src=x onerror=alert(1)>"
	b := newTab(t).load("http://boss:for-the-boss@" + g.Addr("http") + "/#/users")
	b.sees("main", "No users")
	b.press("Add users")
	b.fill("names", markup+"\nboss")
	b.tick("[name=role0]")
	b.press("Add")
	b.sees("dialog [role=alert]", "Nothing was changed", "boss")
	b.fill("names", markup+"\npump-7\n")
	b.press("Add")
	b.sees("dialog", "Save 2 passwords")
	shown, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.querySelector('[name=passwords]').value`))
	if err != nil {
		t.Fatal(err)
	}
	_, password, _ := strings.Cut(strings.TrimSpace(shown), "pump-7,")
	hello := gatewaytest.Hello{ID: "pump", Resume: true, User: "pump-7", Password: password}
	device := g.DialMQTT(gatewaytest.MQTT311).Connect(hello).Subscribe("plant/a", 1)
	b.press("Done")
	b.counts("dialog", 0)
	b.sees("tbody tr", markup, "sensor")
	b.counts("main img", 0)

	// The browser remembers a login for each host name.
	monitor := newTab(t).load("http://viewer:for-the-viewer@" + strings.Replace(g.Addr("http"), "127.0.0.1", "localhost", 1) + "/#/users")
	monitor.sees("main", "The store has 2 users", "pump-7")
	monitor.counts("main button", 0)
	monitor.press("Show those of the configuration")
	monitor.sees("tbody tr", "boss")
	monitor.visit("trace?destination=/topic/plant.secret&user=pump-7")
	monitor.sees("main li", "May not subscribe", "deny rule", "sensor")

	b = newTab(t).load("http://boss:for-the-boss@" + g.Addr("http") + "/#/users?search=pump")
	b.counts("tbody tr", 1)
	b.press("Password")
	b.fill("password", "chosen one")
	b.confirm("Set", "Changed the password of pump-7")
	b.press("Roles")
	b.tick("[name=role0]")
	b.confirm("Save", "Changed the roles of pump-7")
	b.sees("tbody tr", "pump-7 none Password 1")
	g.STOMP("login:pump-7", "passcode:chosen one")
	b.press("Delete")
	b.tick("[name=sessions]")
	b.confirm("Delete", "Deleted pump-7 and 1 session")
	device.AwaitClose()
	b.sees("main", "Nothing matches")
}
