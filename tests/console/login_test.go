//go:build browser

package console_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const withAdmin = `
listen = ["http://127.0.0.1:0"]
[[user]]
name = "boss"
password = "first"
admin = true
`

// logIn fills in the login page.
func (b *tab) logIn(user, password string) {
	b.t.Helper()
	b.sees("h1", "Log in")
	b.fill("user", user)
	b.fill("password", password)
	b.keys(kb.Enter)
}

func (b *tab) pressInFooter(text string) {
	b.t.Helper()
	b.focus("aside footer button", text)
	b.keys(kb.Enter)
}

func TestLogInAndOut(t *testing.T) {
	t.Parallel()
	g, neighbour := gatewaytest.StartIn(t, t.TempDir(), withAdmin), gatewaytest.StartIn(t, t.TempDir(), withAdmin)
	b := open(t, g, "trace?destination=plant/7")
	b.sees("h1", "Log in")
	b.counts("[role=alert], aside", 0)
	b.logIn("boss", "wrong")
	b.sees("[role=alert]", "password is wrong")
	b.logIn("boss", "first")
	b.sees("main", "Nobody would get it", "/topic/plant.7")
	b.sees("aside footer", "boss", "Admin")
	b.until(`document.cookie === '' && localStorage.length + sessionStorage.length === 0`)

	other := open(t, neighbour, "")
	other.logIn("boss", "first")
	other.pressInFooter("Log out")
	other.sees("h1", "Log in")
	other.counts("[role=alert], aside", 0)
	open(t, neighbour, "queues").sees("h1", "Log in")
	open(t, g, "queues").sees("h1", "Queues")
}

func TestChangedPasswordAsksForALogin(t *testing.T) {
	t.Parallel()
	g := gatewaytest.StartIn(t, t.TempDir(), withAdmin)
	b := open(t, g, "watch?topic=plant/%23")
	b.logIn("boss", "first")
	b.sees(".toolbar", "Live")
	b.press("Send a message")
	b.counts("dialog", 1)
	if err := g.Reload(strings.Replace(withAdmin, "first", "second", 1)); err != nil {
		t.Fatal(err)
	}
	b.sees(".login [role=alert]", "password", "has changed")
	b.counts("dialog", 0)
	b.until(`!document.body.innerText.includes('Unreachable')`)
	b.logIn("boss", "second")
	b.sees(".toolbar", "Live")
}

func TestConsoleThatNeedsNoLogin(t *testing.T) {
	t.Parallel()
	b := open(t, gatewaytest.Start(t, ""), "")
	b.sees("aside footer", "Version")
	b.counts("aside button, .login", 0)
}

func TestAnonymousMonitorCanLogIn(t *testing.T) {
	t.Parallel()
	toml := strings.Replace(withAdmin, ":0", ":0?anonymous_role=public", 1) + "[[role]]\nname = 'public'\nmonitor = true\n"
	b := open(t, gatewaytest.StartIn(t, t.TempDir(), toml), "watch")
	b.sees("main", "A monitor reads no messages")
	b.pressInFooter("Log in")
	b.press("Cancel")
	b.pressInFooter("Log in")
	b.logIn("boss", "first")
	b.sees("main", "Name a topic")
	b.pressInFooter("Log out")
	b.sees("main", "A monitor reads no messages")
}
