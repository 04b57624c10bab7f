package security_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/auth"
	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// These run the real binary, and each once: go test ./tests/security -run '^$' -bench . -benchtime 1x

// A bench is a gateway with its addresses.
type bench struct {
	*gt.Process
	b              *testing.B
	plain, overTLS string
}

func startBench(b *testing.B, toml string) bench {
	cmd := gt.Command(b, "serve", "--config", "trestle.toml", "--listen", gt.FreePorts+",mqtt+tls://127.0.0.1:0")
	write(b, certify(b, cmd.Dir, authority, authority.Issue("gateway")), "trestle.toml", []byte(tlsTable+toml))
	p := gt.Launch(b, cmd)
	return bench{p, b, p.Addr("mqtt"), p.Addr("mqtt+tls")}
}

func (g bench) proc(file, after string, field int) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", g.PID(), file))
	check(g.b, err)
	_, rest, _ := strings.Cut(string(text), after)
	n, err := strconv.ParseFloat(strings.Fields(rest)[field], 64)
	check(g.b, err)
	return n
}

func (g bench) cpuSeconds() float64 { return (g.proc("stat", ")", 11) + g.proc("stat", ")", 12)) / 100 }

func (g bench) peakMiB() float64 { return g.proc("status", "VmHWM:", 0) / 1024 }

func (g bench) connect(id string, secure bool) *gt.MQTT {
	if secure {
		return gt.NewMQTT(g.b, tls.Client(dial(g.b, g.overTLS), authority.Client()), gt.MQTT311).Connect(hello("device", id))
	}
	return gt.NewMQTT(g.b, dial(g.b, g.plain), gt.MQTT311).Connect(hello("device", id))
}

// pair returns what moves messages of 128 bytes at QoS 0 for a time, and says how many. A bounded number are under way, so none is lost.
func (g bench) pair(id string, secure bool) func(time.Duration) int {
	const batch, ahead = 256, 4
	topic := "plant/" + id + "/temp"
	from, to := g.connect(id, secure).Conn, g.connect(id+"-reader", secure).Subscribe(topic, 0).Conn
	out := bytes.Repeat([]byte(gt.Packet{Type: gt.Publish, Topic: topic, Payload: strings.Repeat("x", 128)}.Encode(gt.MQTT311)), batch)
	in := make([]byte, len(out))
	return func(span time.Duration) (count int) {
		end := time.Now().Add(span)
		_, _ = from.SetDeadline(end.Add(gt.Timeout)), to.SetDeadline(end.Add(gt.Timeout))
		for underWay := 0; underWay > 0 || time.Now().Before(end); {
			var err error
			if underWay < ahead && time.Now().Before(end) {
				_, err = from.Write(out)
				underWay++
			} else {
				_, err = io.ReadFull(to, in)
				underWay--
				count += batch
			}
			if err != nil {
				g.b.Error(err)
				break
			}
		}
		return count
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func BenchmarkTenThousandDevicesShareALogin(b *testing.B) {
	hash, err := auth.Hash(password("device"))
	check(b, err)
	g := startBench(b, fmt.Sprintf("[[user]]\nname = 'device'\npassword_hash = %q\npublish = ['/topic/plant.%%c.>']\n", hash))
	for _, round := range []string{"s-first", "s-again"} {
		conns, began := make([]net.Conn, 10_000), time.Now()
		var all sync.WaitGroup
		for i := range conns {
			all.Go(func() {
				conn, err := net.DialTimeout("tcp", g.plain, gt.Timeout)
				if err != nil {
					b.Error(err)
					return
				}
				conns[i] = conn
				_ = conn.SetDeadline(time.Now().Add(gt.Timeout))
				_, _ = io.WriteString(conn, session("device", strconv.Itoa(i)).Encode(gt.MQTT311))
				var connack [4]byte
				if _, err := io.ReadFull(conn, connack[:]); err != nil || connack[3] != 0 {
					b.Errorf("got % x and error %v, want to be let in", connack, err)
				}
			})
		}
		all.Wait()
		if b.Failed() {
			b.FailNow()
		}
		b.ReportMetric(time.Since(began).Seconds(), round)
		for _, conn := range conns {
			conn.Close()
		}
	}
}

func BenchmarkHealthyPair(b *testing.B) {
	crowd := func(secure bool) func(bench) {
		return func(g bench) {
			flooder, blocked, body := g.connect("flooder", false), g.connect("blocked", false), strings.Repeat("x", 1024)
			for i := range 1000 {
				deaf := g.connect(fmt.Sprint("deaf", i), secure).Subscribe("flood", 0).Conn
				if secured, ok := deaf.(*tls.Conn); ok {
					deaf = secured.NetConn()
				}
				check(g.b, deaf.(*net.TCPConn).SetReadBuffer(4096))
				g.connect(fmt.Sprint("halting", i), false).Write("\x30\xff\xff\x3f" + strings.Repeat("x", 32<<10))
			}
			for range 6000 { // enough to fill the kernel's buffers
				flooder.Publish("flood", body, 0)
			}
			flooder.Ping()
			keepSending := func(c *gt.MQTT, topic string, every time.Duration) {
				_ = c.Conn.SetDeadline(time.Time{})
				packet := gt.Packet{Type: gt.Publish, Topic: topic, Payload: body}.Encode(gt.MQTT311)
				for range time.Tick(every) {
					if _, err := io.WriteString(c.Conn, packet); err != nil {
						return
					}
				}
			}
			go keepSending(flooder, "flood", 10*time.Millisecond)
			go keepSending(blocked, "$queue/full", time.Millisecond)
		}
	}
	guessers := func(g bench) {
		for i := range 200 {
			go func() {
				for try := 0; ; try++ {
					conn, err := net.Dial("tcp", g.plain)
					if err != nil || g.b.Context().Err() != nil {
						return
					}
					_, _ = io.WriteString(conn, gt.Hello{ID: "a", User: "device", Password: fmt.Sprint(i, "-", try)}.Encode(gt.MQTT311))
					_, _ = io.Copy(io.Discard, conn)
					conn.Close()
				}
			}()
		}
	}
	for _, tc := range []struct {
		name    string
		disturb func(bench)
	}{{"beside-a-crowd", crowd(false)}, {"beside-a-TLS-crowd", crowd(true)}, {"beside-wrong-logins", guessers}} {
		b.Run(tc.name, func(b *testing.B) {
			g := startBench(b, user("device", everything, everything)+"[[policy]]\nmatch = 'full'\nmax_bytes = '64KiB'\n")
			pair := g.pair("healthy", false)
			rate := func() float64 {
				var rates []float64
				for range 5 {
					rates = append(rates, 2*float64(pair(time.Second/2)))
				}
				return median(rates)
			}
			alone := rate()
			tc.disturb(g)
			b.ReportMetric(100*rate()/alone, "%-of-rate")
			b.ReportMetric(alone, "msg/s-alone")
			b.ReportMetric(g.peakMiB(), "peak-MiB")
		})
	}
}

func BenchmarkCPUPerMessage(b *testing.B) {
	granted := user("device", "/queue/jobs.> /topic/alarms.* /topic/plant.%c.>", "/topic/commands.%c /topic/plant.>")
	type variant struct {
		name, toml string
		secure     bool
		gateway    bench
		pairs      []func(time.Duration) int
		costs      []float64
	}
	variants := []*variant{{name: "open"}, {name: "grants", toml: granted}, {name: "reloaded", toml: granted}, {name: "TLS", toml: granted, secure: true}}
	for _, v := range variants {
		v.gateway = startBench(b, v.toml)
		for i := range 4 {
			v.pairs = append(v.pairs, v.gateway.pair(strconv.Itoa(i), v.secure))
		}
	}
	variants[2].gateway.Signal(syscall.SIGHUP) // from now on, each delivery is checked
	for range 7 {
		for _, v := range variants {
			before, counts := v.gateway.cpuSeconds(), make(chan int)
			for _, pair := range v.pairs {
				go func() { counts <- pair(time.Second) }()
			}
			count := <-counts + <-counts + <-counts + <-counts
			v.costs = append(v.costs, (v.gateway.cpuSeconds()-before)*1e9/float64(count))
		}
	}
	for _, v := range variants {
		b.ReportMetric(median(v.costs), "ns/msg-"+v.name)
	}
}
