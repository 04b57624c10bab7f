//go:build browser

package console_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// eachWayToClose opens a dialog once for each way of closing it, and calls closed after each.
func (b *tab) eachWayToClose(open, closed func()) {
	b.t.Helper()
	for _, way := range []string{"Escape", "Close", "Cancel"} {
		open()
		if way != "Escape" {
			b.focus("dialog button", way)
			b.keys(kb.Enter)
		} else {
			b.keys(kb.Escape)
		}
		b.counts("dialog", 0)
		closed()
	}
}

func (b *tab) beginSending(destination string) {
	b.t.Helper()
	b.press("Send a message")
	b.fill("destination", destination)
	b.press("Send")
}

func TestDialogClosesWhileItsRequestHangs(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	g.STOMP().Send("/queue/jobs", "first")
	b := open(t, g, "")
	b.eachWayToClose(func() {
		b.until(`(document.getElementById('toasts').replaceChildren(), true)`)
		g.Disk.Hold()
		b.beginSending("$queue/jobs")
		gatewaytest.Until(t, "the commit to wait", g.Disk.Holding)
	}, func() {
		b.sees("#toasts p", "The outcome will show here")
		g.Disk.Release()
		b.sees("#toasts p", "Sent to $queue/jobs")
	})
	wantDepth(t, g, "/queue/jobs", 4)

	g.Disk.Hold()
	b.beginSending("jobs")
	gatewaytest.Until(t, "the commit to wait", g.Disk.Holding)
	b.keys(kb.Escape)
	b.counts("dialog", 0)
	g.Kill()
	b.sees("#toasts p", "Send a message:")
}

func TestDialogClosesAfterAFailureInASmallWindow(t *testing.T) {
	t.Parallel()
	b := open(t, gatewaytest.Start(t, ""), "")
	b.do(chromedp.EmulateViewport(320, 240))
	b.eachWayToClose(func() {
		b.beginSending("/topic/plant/#")
		b.sees("dialog [role=alert]", `"/topic/plant.>" or "plant/#"`)
		b.until(`(({ x, y }) => document.elementFromPoint(x + 16, y + 16)?.closest('.close'))(document.querySelector('.close').getBoundingClientRect())`)
	}, func() {})
}

func TestDialogClosesAfterItsUserHasBecomeAMonitor(t *testing.T) {
	t.Parallel()
	g := gatewaytest.StartIn(t, t.TempDir(), withAdmin)
	b := open(t, g, "")
	b.logIn("boss", "first")
	become := func(role string) {
		if err := g.Reload(strings.Replace(withAdmin, "admin", role, 1)); err != nil {
			t.Fatal(err)
		}
	}
	b.eachWayToClose(func() {
		b.press("Send a message")
		b.counts("dialog", 1)
		become("monitor")
		b.sees("aside footer", "Monitor")
	}, func() { become("admin") })
}

func TestGeneratedPasswordsOutlastAnEscape(t *testing.T) {
	t.Parallel()
	b := open(t, gatewaytest.StartIn(t, t.TempDir(), withAdmin), "users")
	b.logIn("boss", "first")
	b.press("Add users")
	b.fill("names", "pump-7")
	b.press("Add")
	b.sees("dialog", "Save 1 password")
	b.keys(kb.Escape)
	b.counts("dialog", 0)
	b.press("Show again")
	b.until(`/pump-7,.{20}/.test(document.querySelector('[name=passwords]')?.value)`)
	b.press("Done")
	b.until(`!document.body.innerText.includes('Show again')`)
}
