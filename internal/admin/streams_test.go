package admin_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/salvage"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/storage/badger"
)

func TestBackupUnderLoadIsOneMoment(t *testing.T) {
	g, o := start(t, "")
	client := g.STOMP()
	client.SendAll("/queue/q", padded(0, 1100))
	client.Send("/topic/state", "kept", "retain:true")
	g.MQTTSession(mqtt5, "away").Subscribe("news", 1).Disconnect()
	client.Send("/topic/news", "for the session")

	// Messages change queues all through the backup, and each must be in just one.
	stop, move := make(chan struct{}), object{"queue": "q", "to": "r", "limit": 3}
	var moving sync.WaitGroup
	moving.Go(func() {
		for range 500 {
			select {
			case <-stop:
				return
			case <-o.begin(t.Context(), http.MethodPost, "move", move):
			}
		}
	})
	until(t, "the load to begin", func() bool { return g.Destination("r").Depth > 0 })
	before := g.Destination("r").Depth
	code, file := o.do(http.MethodGet, "backup", nil)
	close(stop)
	moving.Wait()
	same(t, "the status", code, http.StatusOK)

	g.Stop()
	g.Config.Storage.Dir = t.TempDir()
	store := must(badger.Open(g.Config.Storage.Dir, zerolog.Nop()))
	if err := salvage.Restore(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(file)), nil }, store, func(int64) {}); err != nil {
		t.Fatal(err)
	} else if err := store.Close(); err != nil {
		t.Fatal(err)
	}
	g.Start()
	moved := g.Destination("r").Depth
	if moved < before || moved+g.Destination("q").Depth != 1100 {
		t.Errorf("the copy has %d moved messages and %d others, want at least %d and 1100 in all", moved, g.Destination("q").Depth, before)
	}
	g.STOMP().Subscribe("1", "/queue/r").ExpectAll(padded(0, moved)...)
	g.STOMP().Subscribe("1", "/queue/q").ExpectAll(padded(moved, 1100)...)
	g.MQTTSession(mqtt5, "away").Take("for the session")
	has(t, get[object](o, "retained/value", "topic", "/topic/state"), object{"body": "kept"})
}

// stall sends a request, and reads no more of its answer than the first line, which must have this status.
func stall(t *testing.T, g *gatewaytest.Gateway, status, line, headers string) {
	t.Helper()
	conn := must(net.Dial("tcp", g.Addr("http")))
	t.Cleanup(func() { conn.Close() })
	_ = conn.(*net.TCPConn).SetReadBuffer(4096) // or the test only needs more data
	_ = conn.SetDeadline(time.Now().Add(gatewaytest.Timeout))
	must(fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\n%s\r\n", line, headers))
	if first := must(bufio.NewReader(conn).ReadString('\n')); !strings.Contains(first, status) {
		t.Fatalf("%s answered %s", line, first)
	}
}

func TestStalledRequestsHoldUpNeitherClientsNorAStop(t *testing.T) {
	g, o := start(t, "limits.connect_timeout = '5m'")
	client, large := g.STOMP(), strings.Repeat("x", 1<<20)
	for range 8 {
		client.Send("/queue/q", large)
	}
	stall(t, g, "200", "GET /api/v1/watch?topic=/topic/t&body_bytes=1048576", "")
	stall(t, g, "200", "GET /api/v1/messages?queue=q&body_bytes=1048576", "")
	stall(t, g, "200", "GET /api/v1/backup", "")
	stall(t, g, "100", "POST /api/v1/purge", "Content-Type: application/json\r\nContent-Length: 100\r\nExpect: 100-continue\r\n")
	o.refused("backup", nil, 409, "another backup")

	reader := g.STOMP().Subscribe("1", "/topic/t")
	for range 8 {
		client.Send("/topic/t", large)
		reader.Message()
	}
	has(t, o.post("delete", object{"queue": "q"}), object{"count": 8})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		g.Stop()
	}()
	select {
	case <-stopped:
	case <-time.After(gatewaytest.Timeout / 2): // the gateway would give up on the readers by itself after Timeout
		t.Error("the stop waits for a request")
		<-stopped
	}
}

func TestHeadOfAStreamEnds(t *testing.T) {
	g, _ := start(t, "")
	conn := must(net.Dial("tcp", g.Addr("http")))
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(gatewaytest.Timeout))
	const rest = " HTTP/1.1\r\nHost: localhost\r\n"
	must(io.WriteString(conn, "HEAD /api/v1/watch?topic=/topic/t"+rest+"\r\nHEAD /api/v1/backup"+rest+"Connection: close\r\n\r\n"))
	same(t, "the answers", bytes.Count(must(io.ReadAll(conn)), []byte("200 OK")), 2)
}
