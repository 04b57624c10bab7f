// Package brokertest runs other makers' brokers for tests: ActiveMQ and RabbitMQ, from Debian's packages.
// Each has a temporary folder and free ports of loopback, and can be killed and started again on its data.
package brokertest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/internal/testkit/porttest"
)

// Every broker has two users, with one Password. Admin may do anything. Limited may use only the queues whose first level is Permitted.
const (
	Admin     = "admin"
	Limited   = "limited"
	Password  = "only-for-tests"
	Permitted = "permitted"
)

const (
	host         = "127.0.0.1"
	startTimeout = 2 * time.Minute
	pollInterval = 50 * time.Millisecond
)

// A Broker is a running broker, which several tests may share. Addr may be called from any goroutine.
type Broker struct {
	product, dir string
	// portNames has the schemes of its listeners, and a name for each other port that it needs.
	portNames []string
	// launch writes the broker's files, starts its processes and waits until they serve.
	launch    func(*Broker) error
	processes []*process

	mu    sync.Mutex
	ports map[string]string
}

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func start(b *Broker) (_ *Broker, err error) {
	b.dir, err = os.MkdirTemp("", "trestle-broker-")
	if err != nil {
		return nil, err
	}
	if err := b.Start(); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Start runs a killed broker again, on the same data and on new ports.
func (b *Broker) Start() (err error) {
	// Another process may take a port between our look and the broker's start.
	for range 3 {
		err = b.choosePorts()
		if err == nil {
			err = b.launch(b)
		}
		if err == nil {
			return nil
		}
		b.Kill()
	}
	return fmt.Errorf("cannot start %s: %w\n%s", b.product, err, b.Log())
}

func (b *Broker) choosePorts() error {
	ports := map[string]string{}
	for _, name := range b.portNames {
		port, err := porttest.Reserve()
		if err != nil {
			return err
		}
		ports[name] = port
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ports = ports
	return nil
}

func (b *Broker) port(name string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ports[name]
}

// Addr returns the host and port of the listener with a scheme, such as stomp. It returns "" while the broker is killed.
func (b *Broker) Addr(scheme string) string {
	port := b.port(scheme)
	if port == "" {
		return ""
	}
	return net.JoinHostPort(host, port)
}

// Log returns what the latest run has written.
func (b *Broker) Log() string {
	text, _ := os.ReadFile(b.path("log")) // A broker that has not run has no log.
	return string(text)
}

// Kill ends the broker with SIGKILL.
func (b *Broker) Kill() {
	b.mu.Lock()
	b.ports = nil
	b.mu.Unlock()
	for _, p := range b.processes {
		_ = p.cmd.Process.Kill() // It may have ended by itself.
		<-p.exited
	}
	b.processes = nil
}

// Close kills the broker and deletes its data.
func (b *Broker) Close() {
	b.Kill()
	_ = os.RemoveAll(b.dir)
}

func (b *Broker) path(name string) string { return filepath.Join(b.dir, name) }

func (b *Broker) writeFiles(textByName map[string]string) error {
	for name, text := range textByName {
		if err := os.WriteFile(b.path(name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// run starts one of the broker's processes, and waits until it is ready.
func (b *Broker) run(environment []string, isReady func() bool, program string, args ...string) error {
	log, err := os.Create(b.path("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	p := &process{gatewaytest.Child(context.Background(), program, args...), make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = b.dir, append(os.Environ(), environment...), log, log
	if err := p.cmd.Start(); err != nil {
		return err
	}
	b.processes = append(b.processes, p)
	go func() {
		_ = p.cmd.Wait() // It ends only by a signal, or with a log that says why.
		close(p.exited)
	}()
	deadline := time.After(startTimeout)
	for !isReady() {
		select {
		case <-p.exited:
			return fmt.Errorf("%s has ended: %s", program, p.cmd.ProcessState)
		case <-deadline:
			return errors.New("it is not ready after " + startTimeout.String())
		case <-time.After(pollInterval):
		}
	}
	return nil
}
