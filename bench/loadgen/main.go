//go:build linux

// Command loadgen is a broker-neutral, verifying load generator for MQTT
// and STOMP 1.2. Each run prints one JSON line. It needs Linux.
//
//	loadgen WORKLOAD [flags]
//
// The exit status is 0 for a clean run, 1 if the run failed or a message was
// lost, duplicated, reordered or damaged, and 2 for a usage error.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

type options struct {
	pubAddr, subAddr string
	apiAddr          string
	login            login
	transport, ca    string
	pids             pidList
	size             int
	count            int
	inflight         int
	run              uint
	dir              string
	settle           time.Duration
	warmup           time.Duration
	duration         time.Duration
	quiet            time.Duration
	nap              time.Duration
	deadline         time.Time
	dialed           atomic.Int64 // sockets so far
}

// report is the JSON line of one run.
type report map[string]any

func (r report) round(key string, v float64) {
	if !math.IsNaN(v) && !math.IsInf(v, 0) {
		r[key] = math.Round(v*1000) / 1000
	}
}

var modes = map[string]func(*options, report) error{
	"mqtt-qos0":           mqttQoS0().measure,
	"mqtt-fanout":         mqttFanout().measure,
	"mqtt-qos1-durable":   mqttDurable(mqtt{}).measure,
	"mqtt-qos2":           mqttDurable(mqtt{qos2: true}).measure,
	"mqtt5":               mqtt5().measure,
	"stomp-topic":         stompTopic().measure,
	"stomp-queue-durable": stompQueue("/queue/bench.durable", 16, 16, 4).measure,
	"stomp-queue-sync1":   stompQueue("/queue/bench.sync1", 1, 1, 1).measure,
	"stomp-queues":        stompQueues().measure,
	"virtual-topic":       virtualTopic().measure,
	"selectors":           selectors().measure,
	"fleet-qos0":          measureFleet(0),
	"fleet-qos1":          measureFleet(1),
	"many-topics":         manyTopics,
	"sustained":           sustained,
	"latency":             latency().measure,
	"idle":                idle,
	"backlog":             backlog,
	"offline-fill":        offlineFill,
	"offline-drain":       offlineDrain,
	"stored-fill":         storedFill,
	"stored-check":        storedCheck,
	"sessions-fill":       sessionsFill,
	"sessions-check":      sessionsCheck,
	"retained-fill":       retainedValues.fill,
	"retained-check":      retainedValues.check,
	"queues-fill":         queues.fill,
	"queues-check":        queues.check,
	"cost-absent":         costOfAbsentSessions,
	"cost-backlogs":       costOfBacklogs,
	"cost-ack-anywhere":   costOfAckAnywhere,
	"cost-ack-newest":     costOfAckNewestFirst,
	"cost-abort":          costOfAbort,
	"cost-close":          costOfClosing,
	"broadcast-stall":     broadcastStall,
	"users-fill":          usersFill,
	"users-login":         usersLogin,
	"sync-mqtt":           offline().oneByOne,
	"sync-stomp":          stompQueue("/queue/bench.sync", 1, 1, 1).oneByOne,
	"fsync":               fsync,
}

func main() {
	var o options
	flag.StringVar(&o.pubAddr, "pub-addr", "127.0.0.1:21000", "address for publishers")
	flag.StringVar(&o.subAddr, "sub-addr", "", "address for subscribers (default -pub-addr); stomp-queues takes several, comma-separated")
	flag.StringVar(&o.apiAddr, "api-addr", "127.0.0.1:8161", "address of Trestle's HTTP API, for users-fill")
	flag.Var(&o.login, "login", "NAME:PASSWORD of every MQTT client, or of the admin in users-fill")
	flag.StringVar(&o.transport, "transport", "tcp", "tcp, tls, or ws for MQTT over WebSocket")
	flag.StringVar(&o.ca, "ca", "", "PEM file of the certificate authority to trust with -transport tls")
	flag.Var(&o.pids, "pid", "broker process ids, comma-separated; their CPU time and RSS are summed")
	flag.IntVar(&o.size, "size", 0, "body bytes (default 128; backlog and cost-backlogs 1024; fsync 4096)")
	flag.IntVar(&o.count, "count", 0, "size of the workload: the number of stored messages, connections, subscriptions, sessions, retained values, queues or users")
	flag.IntVar(&o.inflight, "inflight", 4000, "maximum number of messages published but not yet delivered, over all publishers")
	flag.UintVar(&o.run, "run", uint(rand.Uint32()), "run id; a -check or -drain workload needs the id that its -fill used")
	flag.StringVar(&o.dir, "dir", ".", "directory to test in the fsync workload, the broker's data directory in sustained, or where the users workloads keep their logins")
	flag.DurationVar(&o.settle, "settle", 100*time.Millisecond, "pause after subscribing; raise it across a bridge")
	flag.DurationVar(&o.warmup, "warmup", time.Second, "load before the measurement starts")
	flag.DurationVar(&o.duration, "duration", 5*time.Second, "length of the measurement")
	flag.DurationVar(&o.quiet, "quiet", 5*time.Second, "silence after which outstanding messages count as lost")
	flag.DurationVar(&o.nap, "nap", time.Millisecond, "pause after two small reads in a row, in unacknowledged throughput workloads")
	timeout := flag.Duration("timeout", 2*time.Minute, "limit on the whole run")
	flag.Usage = func() {
		names := strings.Join(slices.Sorted(maps.Keys(modes)), " ")
		fmt.Fprintf(os.Stderr, "usage: loadgen WORKLOAD [flags]\nworkloads: %s\n", names)
		flag.PrintDefaults()
	}
	if len(os.Args) < 2 || modes[os.Args[1]] == nil {
		flag.Usage()
		os.Exit(2)
	}
	_ = flag.CommandLine.Parse(os.Args[2:]) // it exits on an error
	if flag.NArg() > 0 || o.count < 0 || o.inflight < 1 || transports[o.transport] == nil || (o.size != 0 && o.size < stampSize) {
		fmt.Fprintf(os.Stderr, "loadgen: want only flags, a known -transport, -count >= 0, -inflight >= 1 and -size >= %d\n", stampSize)
		os.Exit(2)
	}
	if o.subAddr == "" {
		o.subAddr = o.pubAddr
	}
	o.deadline = time.Now().Add(*timeout)

	r := report{"workload": os.Args[1]}
	err := modes[os.Args[1]](&o, r)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("not finished within -timeout %v", *timeout)
	}
	if err != nil {
		r["error"] = err.Error()
	}
	if json.NewEncoder(os.Stdout).Encode(r) != nil || err != nil {
		os.Exit(1)
	}
}
