package stage

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const installJava = "apt-get install default-jdk-headless libactivemq-java"

// jmsJars are ActiveMQ's client and its dependencies, as Debian names them.
var jmsJars = []string{
	"activemq-client", "geronimo-jms_1.1_spec", "geronimo-j2ee-management-1.1-spec", "hawtbuf", "slf4j-api", "slf4j-nop",
}

// A Program is a running Java program.
type Program struct {
	process *exec.Cmd
	stdin   io.Writer
	stdout  io.Reader
	stderr  strings.Builder
}

// Java runs one of the example's Java files, with ActiveMQ's JMS client on the class path.
func (s *Stage) Java(file string, args ...string) *Program {
	source, err := fs.ReadFile(s.files, file)
	must(err)
	dir, err := os.MkdirTemp("", "trestle-example-")
	must(err)
	s.atEnd(func() { os.RemoveAll(dir) })
	path := filepath.Join(dir, file)
	must(os.WriteFile(path, source, 0o600))

	// The failover transport would wait for ever for a gateway that does not come back.
	ctx, cancel := context.WithTimeout(context.Background(), 4*timeout)
	p := &Program{process: gatewaytest.Child(ctx, "java", append([]string{"-cp", classPath(), path}, args...)...)}
	s.atEnd(func() {
		cancel()
		_ = p.process.Wait() // Lines may have waited already.
	})
	p.process.Stderr = &p.stderr
	p.stdin, err = p.process.StdinPipe()
	must(err)
	p.stdout, err = p.process.StdoutPipe()
	must(err)
	if err := p.process.Start(); err != nil {
		must(fmt.Errorf("%w; run %s", err, installJava))
	}
	return p
}

func classPath() string {
	var paths []string
	for _, jar := range jmsJars {
		path := "/usr/share/java/" + jar + ".jar"
		if _, err := os.Stat(path); err != nil {
			must(fmt.Errorf("%w; run %s", err, installJava))
		}
		paths = append(paths, path)
	}
	return strings.Join(paths, ":")
}

// Lines yields what the program prints until it ends. If the program fails, so does the example.
func (p *Program) Lines() iter.Seq[string] {
	return func(yield func(string) bool) {
		lines := bufio.NewScanner(p.stdout)
		for lines.Scan() {
			if !yield(lines.Text()) {
				return
			}
		}
		must(lines.Err())
		if err := p.process.Wait(); err != nil {
			must(fmt.Errorf("the Java program failed: %w\n%s", err, &p.stderr))
		}
	}
}

// PressEnter writes an empty line to the program's standard input.
func (p *Program) PressEnter() {
	_, err := io.WriteString(p.stdin, "\n")
	must(err)
}
