//go:build databases && unix

package failover_test

import (
	"bufio"
	"io"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// The dump is held in the middle of the records, by not reading its output, while the group stores, deletes and fails over.
func TestTheManualsMySQLDumpHoldsNothingUp(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/failover.md")
	if err != nil {
		t.Fatal(err)
	}
	command := regexp.MustCompile(`(?m)^mysqldump (.*) trestle > trestle.sql$`).FindSubmatch(manual)
	if command == nil {
		t.Fatal("the manual has no mysqldump command")
	}
	server := servers[slices.Index(databasetest.Kinds, databasetest.MariaDB)]
	p := startPair(t, server, settings("dc", longLease))
	if err := p.active.STOMP().Flood("/queue/backlog", 2000, 4096); err != nil {
		t.Fatal(err)
	}

	database, err := url.Parse(p.database.URL)
	if err != nil {
		t.Fatal(err)
	}
	login := []string{"--no-defaults", "--host", database.Hostname(), "--port", database.Port(), "--user", database.User.Username(), "--password=" + databasetest.Password}
	dump := gatewaytest.Child(t.Context(), "mysqldump", slices.Concat(login, strings.Fields(string(command[1])), []string{p.database.Name})...)
	dump.Stderr = t.Output()
	pipe, err := dump.StdoutPipe()
	if err == nil {
		err = dump.Start()
	}
	output := bufio.NewReader(pipe)
	for line := ""; err == nil && !strings.HasPrefix(line, "INSERT INTO `trestle_records`"); {
		line, err = output.ReadString('\n')
	}
	if err != nil {
		t.Fatal(err)
	}

	p.active.STOMP().SendAll("/queue/jobs", numbers(0, 1000))
	p.failOver()
	drain(p.active, "/queue/jobs", numbers(0, 1000)...)

	rest, err := io.Copy(io.Discard, output)
	if err == nil {
		err = dump.Wait()
	}
	if err != nil || rest < 1<<20 {
		t.Errorf("the dump went on for %d bytes, and ended with %v; want more than a pipe holds, and no error", rest, err)
	}
}
