package cli_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// A terminal is a pseudo-terminal with a command on it.
type terminal struct {
	*run
	keyboard, device *os.File
	screen           output
}

func onTerminal(r *run) *terminal {
	t := r.t
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	check(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	check(t, err)
	device, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { _, _ = device.Close(), keyboard.Close() })
	r.Stdin, r.Stdout, r.Stderr = device, device, device
	term := &terminal{run: r.start(), keyboard: keyboard, device: device}
	go func() { _, _ = io.Copy(&term.screen, keyboard) }()
	return term
}

func (term *terminal) shows(text string) *terminal {
	term.t.Helper()
	gatewaytest.Until(term.t, "the screen to show "+text, func() bool { return strings.Contains(term.screen.String(), text) })
	return term
}

func (term *terminal) types(line string) *terminal {
	term.t.Helper()
	_, err := term.keyboard.WriteString(line + "\n")
	check(term.t, err)
	return term
}

func (term *terminal) echoes() bool {
	term.t.Helper()
	state, err := unix.IoctlGetTermios(int(term.device.Fd()), unix.TCGETS)
	check(term.t, err)
	return state.Lflag&unix.ECHO != 0
}

func (term *terminal) asksInSecret(prompt string) *terminal {
	term.t.Helper()
	term.shows(prompt)
	gatewaytest.Until(term.t, "the echo to be off", func() bool { return !term.echoes() })
	return term
}

func TestPasswdOnATerminal(t *testing.T) {
	t.Parallel()
	term := onTerminal(trestle(t, "passwd"))
	term.asksInSecret("Password:").types(secret).asksInSecret("Again:").types(secret).shows("$argon2id$").exits(0)
	lacks(t, term.screen.String(), secret)

	onTerminal(trestle(t, "passwd")).asksInSecret("Password:").types("a").asksInSecret("Again:").types("b").shows("differ").exits(1)

	term = onTerminal(trestle(t, "passwd")).asksInSecret("Password:")
	term.interrupt()
	term.exits(130)
	equal(t, "the echo after Ctrl-C", term.echoes(), true)
}

func TestCommandsOnATerminal(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	g.STOMP().SendAll("/queue/jobs", []string{hostile, "a", "b"})
	sub := onTerminal(trestle(t, "sub", g.url("stomp"), "jobs", "-n1"))
	sub.shows(spelled).exits(0)
	inert(t, sub.screen.String())

	onTerminal(g.trestle("delete", "jobs")).shows("[y/N]").types("").shows("nothing has changed").exits(1)
	asking := onTerminal(g.trestle("purge", "jobs")).shows("[y/N]")
	asking.interrupt()
	asking.exits(130)
	onTerminal(g.trestle("purge", "jobs")).shows("remove 2 messages from /queue/jobs").types("y").shows("0%").shows("Purged 2 messages").exits(0)

	file := filepath.Join(t.TempDir(), "backup")
	onTerminal(g.trestle("backup", file)).shows("verify").shows("Saved").exits(0)
	onTerminal(trestle(t, "restore", file, "--data", t.TempDir())).shows("0%").shows("Restored").exits(0)
}

func TestScheduledCancelSparesWhatWasNotCounted(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	c := g.STOMP()
	queue := "/queue/" + strings.Repeat("j&", 200) // The list of these is too long for one request.
	c.SendAll(queue, gatewaytest.Numbers(0, 1500), "AMQ_SCHEDULED_PERIOD:200", "AMQ_SCHEDULED_REPEAT:1000")
	asking := onTerminal(g.trestle("scheduled", "cancel", "--destination", "/queue/>")).shows("cancel 1500 messages").shows("[y/N]")
	c.Send(queue, "late", inAnHour)
	asking.types("y").shows("Cancelled 1500 messages").exits(0)
	equal(t, "the messages that are left", len(g.scheduledIDs()), 1)
}
