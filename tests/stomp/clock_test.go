package stomp_test

import (
	"errors"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/protocols/stomp"
	"github.com/trestle-mq/trestle/protocols/transport"
	"github.com/trestle-mq/trestle/storage/badger"
)

// onFakeClock runs a test in which waiting takes no time. A socket would stop that clock, so its clients come through pipes.
func onFakeClock(t *testing.T, test func(t *testing.T, dial func() *client)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store, err := badger.Open(t.TempDir(), zerolog.Nop())
		if err != nil {
			t.Fatal(err)
		}
		broker, err := core.Open(store, core.Options{Log: zerolog.Nop()}, core.Settings{MaxSubscriberBytes: 256 << 10, IdleQueueTimeout: time.Hour})
		if err != nil {
			t.Fatal(errors.Join(err, store.Close()))
		}
		server := &stomp.Server{Broker: broker, Log: zerolog.Nop(), Product: "Trestle/0"}
		server.Limits.Store(&stomp.Limits{MaxConnectSize: 64 << 10, ConnectTimeout: 10 * time.Second})
		var serving sync.WaitGroup
		t.Cleanup(func() {
			serving.Wait()
			if err := errors.Join(broker.Close(), store.Close()); err != nil {
				t.Error(err)
			}
		})
		test(t, func() *client {
			ours, theirs := net.Pipe()
			serving.Go(func() { server.Serve(transport.NewConn(theirs)) })
			return gatewaytest.NewSTOMP(t, ours)
		})
	})
}

// wantSilence lets time pass, in which no frame may come and the connection may not end.
func wantSilence(t *testing.T, c *client, wait time.Duration) {
	t.Helper()
	f, err := c.Poll(wait)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %s and error %v, want no frame for %s", f, err, wait)
	}
}

// 1.2 "Heart-beating". A client that wants beats is never told 0, and none is asked for more than it offered.
func TestHeartBeatNegotiation(t *testing.T) {
	g := start(t)
	for offer, want := range map[string]string{
		"0,0": "0,0", "10000,10000": "10000,10000", "60000,0": "0,60000", "0,5000": "5000,0", "4000, 9000": "9000,4000", "1,1": "100,100",
	} {
		wantHeaders(t, g.STOMP("heart-beat:"+offer).Connected, "heart-beat:"+want)
	}
	wantNoHeaders(t, g.STOMP().Connected, "heart-beat")
	for _, offer := range []string{"", "1000", "1,2,3", "-1,0", "soon,0", "0,99999999999999999999"} {
		c := g.DialSTOMP()
		c.Post("CONNECT", "", "accept-version:1.2", "heart-beat:"+offer)
		wantError(t, c, "heart-beat")
	}
}

// 1.2 "Heart-beating". stompit allows 100 ms of lateness, and stomp.py knows a beat only as a read of one LF.
func TestBeatsAreLoneLineFeedsAtHalfTheInterval(t *testing.T) {
	onFakeClock(t, func(t *testing.T, dial func() *client) {
		c := dial().Connect("heart-beat:0,2000")
		for range 5 {
			buf, last := make([]byte, 16), time.Now()
			n, err := c.Conn.Read(buf)
			if string(buf[:n]) != "\n" || time.Since(last) != time.Second {
				t.Fatalf("read %q and error %v after %s, want one LF after 1s", buf[:n], err, time.Since(last))
			}
		}
	})
}

// 1.2 "Heart-beating": any data is a sign of life, and there is a margin.
func TestClientIsDroppedOnlyAfterThreeSilentIntervals(t *testing.T) {
	onFakeClock(t, func(t *testing.T, dial func() *client) {
		c := dial().Connect("heart-beat:1000,0")
		for _, life := range []string{"\n", "\r\n", "SE", "ND\ndestination:/topic/a\n", "\nbo", "dy\x00"} {
			wantSilence(t, c, 2900*time.Millisecond)
			c.Write(life)
		}
		last := time.Now()
		wantError(t, c, "heart-beat")
		if time.Since(last).Round(time.Millisecond) != 3*time.Second || c.Beats > 0 {
			t.Errorf("dropped after %s and %d beats, want 3s and none", time.Since(last), c.Beats)
		}
	})
}

// 1.2 "Heart-beating": no header is the same as 0,0.
func TestIdleClientWithoutBeatsStays(t *testing.T) {
	onFakeClock(t, func(t *testing.T, dial func() *client) {
		clients := []*client{dial().Connect(), dial().Connect("heart-beat:0,0"), dial().Connect("accept-version:1.0")}
		wantSilence(t, clients[0], 5*time.Minute)
		for _, c := range clients {
			c.Sync()
			if c.Beats > 0 {
				t.Errorf("got %d beats, want none", c.Beats)
			}
		}
	})
}

func TestConnectMustComeInTime(t *testing.T) {
	onFakeClock(t, func(t *testing.T, dial func() *client) {
		c := dial()
		wantSilence(t, c, 9*time.Second)
		c.Write("CONNECT\n")
		wantError(t, c, "connect_timeout")
	})
}

func TestSubscriberThatHasStoppedReadingIsClosed(t *testing.T) {
	onFakeClock(t, func(t *testing.T, dial func() *client) {
		stuck, producer := dial().Connect().Subscribe("0", "/topic/a"), dial().Connect()
		for range 20 {
			producer.Send("/topic/a", ballast)
		}
		wantSilence(t, producer, 15*time.Second)
		stuck.AwaitClose()
	})
}
