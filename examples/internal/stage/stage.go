// Package stage runs the examples' gateways and databases as real processes, on loopback and in temporary folders.
// So that an example reads like a script, a step that fails ends it, and Run returns the reason.
package stage

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const timeout = 30 * time.Second

// A Stage owns everything that one run of an example has started.
type Stage struct {
	files     fs.FS
	out       io.Writer
	addresses map[string]string
	cleanups  []func()
	authority *certtest.Authority // authority is nil if the gateways do not use TLS.
}

type failure struct{ error }

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Run plays an example whose configurations are in files, and then removes all that it started.
func Run(out io.Writer, files fs.FS, play func(*Stage)) (err error) {
	s := &Stage{files: files, out: out, addresses: map[string]string{}}
	defer gatewaytest.RemoveBinary()
	defer func() {
		s.Clear()
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	play(s)
	return nil
}

// Main is Run for a command.
func Main(files fs.FS, play func(*Stage)) {
	if err := Run(os.Stdout, files, play); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Check is Run for a test. It fails unless the README in the working directory shows the output.
func Check(files fs.FS, play func(*Stage)) error {
	var out strings.Builder
	if err := Run(&out, files, play); err != nil {
		return fmt.Errorf("%s%w", &out, err)
	}
	readme, err := os.ReadFile("README.md")
	if err == nil && !strings.Contains(string(readme), "```text\n"+out.String()+"```") {
		return fmt.Errorf("the README does not show this output:\n%s", &out)
	}
	return err
}

// Say prints a line.
func (s *Stage) Say(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

// Clear stops everything that has been started, the newest first.
func (s *Stage) Clear() {
	for _, end := range slices.Backward(s.cleanups) {
		end()
	}
	s.cleanups = nil
}

func (s *Stage) atEnd(end func()) { s.cleanups = append(s.cleanups, end) }

// Database starts a PostgreSQL server, and returns it as a variable for a gateway's environment.
func (s *Stage) Database() (variable string) {
	server, err := databasetest.Start(databasetest.PostgreSQL)
	must(err)
	s.atEnd(server.Close)
	return fmt.Sprintf("TRESTLE_STORE=postgres://admin:%s@%s/postgres", databasetest.Password, server.Address())
}

func await(what string, holds func() bool) {
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			must(fmt.Errorf("waited %s for %s", timeout, what))
		}
	}
}
