package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
	"github.com/trestle-mq/trestle/protocols/transport"
)

const (
	minBeatInterval = 100 * time.Millisecond
	// A client is dropped after maxMissedBeats of its intervals without a byte.
	maxMissedBeats = 3
	// A browser lets a background tab's timers fire only once a minute. So a WebSocket client
	// that beats every browserBeatInterval or slower may be silent for at least browserIdleTimeout.
	browserBeatInterval = 5 * time.Second
	browserIdleTimeout  = 90 * time.Second
)

var errNoCommonVersion = errors.New("accept-version names none of the versions that this gateway speaks; offer 1.0, 1.1 or 1.2")

// minSerial is large, so that an id of a client's own making, such as 1_2, is not taken for a stale ack id.
const minSerial = 1 << 32

// serials numbers connections and subscriptions. It starts at random, so that an
// ack id from an earlier connection or run never names a delivery of this one.
var serials = func() *atomic.Uint64 {
	n := new(atomic.Uint64)
	n.Store(minSerial + rand.Uint64()>>20)
	return n
}()

// connect handles CONNECT. It negotiates the version and the heart-beats, logs the client in and sends CONNECTED.
func (c *connection) connect(f *frame.Frame) error {
	version, err := negotiate(f.Get("accept-version"))
	if err != nil {
		return err
	}
	c.version, c.parser.Version = version, version
	clientInterval, serverInterval, err := beatIntervals(f.Get("heart-beat"))
	if err != nil {
		return err
	}
	if err := c.login(f); err != nil {
		return err
	}
	c.conn.LoggedIn()
	c.connected = true
	c.client.Welcome()
	c.conn.OnRoom(c.senders.Resume)

	// stomp-php offers durable subscriptions only if it finds the word ActiveMQ in the server header.
	out := fmt.Appendf(nil, "CONNECTED\nversion:%s\nsession:%x\nserver:%s (ActiveMQ dialect)\n", version, serials.Add(1), c.server.Product)
	// This header is sent only in answer to the client's. One client library hangs up on a silent broker that has sent it at all.
	if f.Get("heart-beat") != nil {
		out = fmt.Appendf(out, "heart-beat:%d,%d\n", serverInterval.Milliseconds(), clientInterval.Milliseconds())
	}
	c.conn.Reply(append(out, "\n\x00"...))
	c.sendReceipt(f)

	idleTimeout := maxMissedBeats * clientInterval
	if c.conn.IsWebSocket() && clientInterval >= browserBeatInterval {
		idleTimeout = max(idleTimeout, browserIdleTimeout)
	}
	if idleTimeout > 0 {
		c.conn.SetIdleTimeout(idleTimeout)
	}
	if serverInterval > 0 {
		c.beats = startHeartBeats(c.conn, serverInterval/2)
	}
	return nil
}

func (c *connection) login(f *frame.Frame) error {
	id, passcode := string(f.Get("client-id")), f.Get("passcode")
	if len(passcode) == 0 { // Browsers cannot add a header to a WebSocket's request, so their programs put it here.
		passcode = transport.BearerToken(string(f.Get("Authorization")))
	}
	credentials := c.conn.Credentials(string(f.Get("login")), passcode)
	// STOMP says that CONNECT is not escaped, and some clients escape it all the same.
	unescaped, err := frame.Unescape(frame.V12, passcode)
	if err == nil && len(unescaped) != len(passcode) {
		credentials.Passwords = append(credentials.Passwords, unescaped)
	}
	who := core.Identity{Protocol: protocols.STOMP.Name, Version: c.version.String(), ID: id, Address: c.conn.RemoteAddr().String()}
	if err := c.client.Login(who, credentials); err != nil {
		return err
	}
	if id == "" {
		return nil
	}
	c.clientID = id
	return c.client.ClaimID(id)
}

// negotiate returns the highest version that the client offers.
func negotiate(offer []byte) (frame.Version, error) {
	if offer == nil {
		return frame.V10, nil
	}
	for _, version := range []frame.Version{frame.V12, frame.V11, frame.V10} {
		for offered := range bytes.SplitSeq(offer, []byte(",")) {
			if string(bytes.TrimSpace(offered)) == version.String() {
				return version, nil
			}
		}
	}
	return 0, errNoCommonVersion
}

// beatIntervals reads a heart-beat header: how often the client beats, and how often it wants beats.
func beatIntervals(header []byte) (clientInterval, serverInterval time.Duration, err error) {
	if header == nil {
		return 0, 0, nil
	}
	var intervals [2]time.Duration
	first, second, _ := bytes.Cut(header, []byte(","))
	for i, text := range [][]byte{first, second} {
		ms, err := strconv.ParseUint(string(bytes.TrimSpace(text)), 10, 40)
		if err != nil {
			return 0, 0, fmt.Errorf("header heart-beat is %.40q; it must be two numbers of milliseconds, such as 10000,10000", header)
		}
		if ms > 0 {
			intervals[i] = max(time.Duration(ms)*time.Millisecond, minBeatInterval)
		}
	}
	return intervals[0], intervals[1], nil
}

// heartBeats sends the gateway's heart-beats from a timer, so that they go on while the reader is held up.
type heartBeats struct {
	mu    sync.Mutex
	timer *time.Timer // is nil once it is stopped
}

func startHeartBeats(conn *transport.Conn, every time.Duration) *heartBeats {
	h := new(heartBeats)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(every, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.timer != nil {
			h.timer.Reset(every)
			conn.Beat([]byte{'\n'})
		}
	})
	return h
}

// stop returns once no further heart-beat can be sent. It does nothing if h is nil.
func (h *heartBeats) stop() {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer.Stop()
	h.timer = nil
}
