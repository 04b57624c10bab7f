//go:build linux

package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// socketsPerAddress stays well within the ports that one source address has.
const socketsPerAddress = 10_000

// transports put a layer, or none, between a socket and a protocol.
var transports = map[string]func(*options, *socket) (net.Conn, error){
	"tcp": func(_ *options, s *socket) (net.Conn, error) { return s, nil },
	"tls": overTLS,
	"ws":  overWebSocket,
}

// A socket is a TCP connection that says when its reader is about to wait.
type socket struct {
	net.Conn
	beforeRead func()
	lastRead   int // bytes
	bufSize    int // of the protocol's input, and so of any layer's below it
}

func (s *socket) Read(b []byte) (n int, err error) {
	if s.beforeRead != nil {
		s.beforeRead()
	}
	s.lastRead, err = s.Conn.Read(b)
	return s.lastRead, err
}

func (o *options) openSocket(addr string) (*socket, error) {
	dialer := net.Dialer{Deadline: o.deadline, KeepAlive: -1}
	if turn := o.dialed.Add(1) / socketsPerAddress; turn > 0 && strings.HasPrefix(addr, "127.") {
		dialer.LocalAddr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(1+turn%250))}
		dialer.Control = choosePortAtConnect
	}
	c, err := dialer.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	if err := c.SetDeadline(o.deadline); err != nil {
		c.Close()
		return nil, err
	}
	return &socket{Conn: c}, nil
}

// choosePortAtConnect delays the choice of a source port until connect, because bind searches slowly for a port that
// is free for every destination.
func choosePortAtConnect(_, _ string, raw syscall.RawConn) error {
	var err error
	if failed := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	}); failed != nil {
		return failed
	}
	return err
}

// batched is a buffer below TLS or WebSocket. Those read and write in small pieces, and the buffer keeps the system
// calls as few as they are on plain TCP.
type batched struct {
	net.Conn
	input *bufio.Reader

	mu      sync.Mutex
	holding bool
	held    []byte
}

func newBatched(s *socket) *batched {
	return &batched{Conn: s, input: bufio.NewReaderSize(s, s.bufSize)}
}

func (c *batched) Read(b []byte) (int, error) { return c.input.Read(b) }

func (c *batched) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.holding {
		return c.Conn.Write(b)
	}
	c.held = append(c.held, b...)
	return len(b), nil
}

func (c *batched) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding = true
}

func (c *batched) release() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.Conn.Write(c.held)
	c.holding, c.held = false, c.held[:0]
	return err
}

// layered is a stream of TLS records or WebSocket messages. Its deadlines and Close are the socket's.
type layered struct {
	*batched
	stream io.ReadWriter
}

func (c layered) Read(b []byte) (int, error) { return c.stream.Read(b) }

func (c layered) Write(b []byte) (int, error) {
	c.hold()
	n, err := c.stream.Write(b)
	failed := c.release()
	if err == nil {
		err = failed
	}
	return n, err
}

func overTLS(o *options, s *socket) (net.Conn, error) {
	pem, err := os.ReadFile(o.ca)
	if err != nil {
		return nil, fmt.Errorf("-ca: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	host, _, _ := net.SplitHostPort(s.RemoteAddr().String())
	under := newBatched(s)
	stream := tls.Client(under, &tls.Config{RootCAs: roots, ServerName: host})
	return layered{under, stream}, stream.Handshake()
}
