package databasetest

import (
	"math"
	"net"
	"sync"
	"testing"
)

const unlimited = math.MaxInt64

// These are the directions of traffic.
const (
	requests = iota
	replies
)

// A Proxy passes TCP connections on to a target, until it is told to fail.
type Proxy struct {
	listener net.Listener
	target   string
	workers  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	// allowance is how many bytes may still pass in each direction.
	allowance [2]int64
	// holding counts the directions of connections in which something is held up.
	holding  int
	cut      bool
	accepted int
	open     map[net.Conn]bool
	// sent counts the bytes that each client has passed to the target.
	sent map[net.Conn]int64
	// quota is the maximum that one client may pass.
	quota int64
}

// NewProxy starts a proxy on loopback, which ends with the test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{listener: listener, target: target, allowance: [2]int64{unlimited, unlimited}, quota: unlimited}
	p.open, p.sent = map[net.Conn]bool{}, map[net.Conn]int64{}
	p.changed = sync.NewCond(&p.mu)
	p.workers.Go(p.accept)
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
		p.workers.Wait()
	})
	return p
}

// Address returns the proxy's host and port.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

func (p *Proxy) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

// Cut closes every connection, and new ones as they come, until Restore. What was held up is lost.
func (p *Proxy) Cut() {
	p.locked(func() {
		p.cut = true
		for conn := range p.open {
			conn.Close()
		}
		clear(p.open)
	})
}

// Blackhole holds up all bytes and all closing, so that each end sees only silence, until Restore.
func (p *Proxy) Blackhole() { p.locked(func() { p.allowance = [2]int64{} }) }

// BlackholeAfter lets that many more bytes reach the target, as from a client that freezes while it sends.
func (p *Proxy) BlackholeAfter(bytes int64) { p.locked(func() { p.allowance[requests] = bytes }) }

// BlackholeConnectionAfter holds up the requests of any connection that has sent that many bytes in all.
// The other connections go on, as when a firewall forgets a single flow.
func (p *Proxy) BlackholeConnectionAfter(bytes int64) { p.locked(func() { p.quota = bytes }) }

// HoldReplies lets requests through and holds up what the target answers, until Restore.
func (p *Proxy) HoldReplies() { p.locked(func() { p.allowance[replies] = 0 }) }

// Restore ends every fault, and delivers what was held up.
func (p *Proxy) Restore() {
	p.locked(func() { p.cut, p.allowance, p.quota = false, [2]int64{unlimited, unlimited}, unlimited })
}

// Holding reports whether anything is held up.
func (p *Proxy) Holding() (holding bool) {
	p.locked(func() { holding = p.holding > 0 })
	return holding
}

// Accepted counts the connections so far, those closed at once included.
func (p *Proxy) Accepted() (count int) {
	p.locked(func() { count = p.accepted })
	return count
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.workers.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.locked(func() { p.accepted++ })
	if !p.track(client) {
		return
	}
	defer p.locked(func() { delete(p.open, client) })
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	if !p.track(server) {
		return
	}
	defer p.locked(func() { delete(p.open, server) })
	var back sync.WaitGroup
	back.Go(func() { p.pass(server, client, replies) })
	p.pass(client, server, requests)
	back.Wait()
}

func (p *Proxy) track(conn net.Conn) (ok bool) {
	p.locked(func() {
		ok = !p.cut
		if ok {
			p.open[conn] = true
		}
	})
	return ok
}

func (p *Proxy) pass(from, to net.Conn, direction int) {
	defer to.Close()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			p.admit(from, direction, 0)
			return
		}
		for rest := buf[:n]; len(rest) > 0; rest = rest[n:] {
			n = p.admit(from, direction, len(rest))
			if n == 0 {
				return
			}
			if _, err := to.Write(rest[:n]); err != nil {
				// The closing of that end is held up like any other data.
				p.admit(from, 1-direction, 0)
				return
			}
		}
	}
}

// admit waits until the direction is open, and returns how many of the bytes may pass: none after a Cut.
func (p *Proxy) admit(from net.Conn, direction, bytes int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.open[from] && (p.allowance[direction] == 0 || p.sent[from] >= p.quota) {
		p.holding++
		p.changed.Wait()
		p.holding--
	}
	if !p.open[from] {
		return 0
	}
	allowed := min(int64(bytes), p.allowance[direction])
	p.allowance[direction] -= allowed
	if direction == requests {
		p.sent[from] += allowed
	}
	return int(allowed)
}
