package gateway

import (
	"net"
	"sync"

	"github.com/trestle-mq/trestle/protocols/transport"
)

// httpReserve is how many sockets the HTTP listeners may open beyond the limit of the others,
// so that an operator can still reach a gateway that is full.
const httpReserve = 16

// maxSockets returns how many connections the gateway may accept.
// It reserves some of the process's file descriptors for the store, which fails if it cannot open a file.
func maxSockets() int64 {
	all := descriptorLimit()
	return all - min(max(128, all/10), all/2) - httpReserve
}

// A socketCounter counts the open connections of all of a gateway's listeners.
type socketCounter struct {
	mu   sync.Mutex
	open int64
	// changed is broadcast when a connection or a listener closes.
	changed sync.Cond
}

func newSocketCounter() *socketCounter {
	c := new(socketCounter)
	c.changed.L = &c.mu
	return c
}

func (c *socketCounter) count() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open
}

func (c *socketCounter) acquire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open++
}

func (c *socketCounter) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	c.changed.Broadcast()
}

// A limitedListener leaves new connections in the kernel's queue while the gateway has maxSockets of them open.
type limitedListener struct {
	*net.TCPListener
	sockets    *socketCounter
	maxSockets int64
	// onFull is called each time that Accept has to wait.
	onFull func()
	// closed is guarded by sockets.mu.
	closed bool
}

func (l *limitedListener) Accept() (net.Conn, error) {
	if l.sockets.count() >= l.maxSockets {
		l.onFull()
		l.awaitRoom()
	}
	tcp, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	l.sockets.acquire()
	return transport.NewTCPConn(tcp, l.sockets.release), nil
}

// awaitRoom returns once the gateway is below the limit, or the listener is closed.
func (l *limitedListener) awaitRoom() {
	l.sockets.mu.Lock()
	defer l.sockets.mu.Unlock()
	for l.sockets.open >= l.maxSockets && !l.closed {
		l.sockets.changed.Wait()
	}
}

// Close closes the socket before it wakes Accept, which therefore fails instead of going past the limit.
func (l *limitedListener) Close() error {
	err := l.TCPListener.Close()
	l.sockets.mu.Lock()
	defer l.sockets.mu.Unlock()
	l.closed = true
	l.sockets.changed.Broadcast()
	return err
}
