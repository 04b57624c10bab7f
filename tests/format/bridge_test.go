package format_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// keptFrames reads a version's fixtures, in which each line is a name and bytes in hexadecimal.
// What was added to a version is in files with a letter after its number.
func keptFrames(t *testing.T, version int) map[string][]byte {
	paths, _ := filepath.Glob(fmt.Sprintf("testdata/bridge/version-%d[.a-z]*", version))
	kept := map[string][]byte{}
	for _, path := range paths {
		for line := range strings.Lines(string(read(t, path))) {
			label, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
			if kept[label] != nil {
				t.Fatalf("%s has %s, which an earlier fixture has too", path, label)
			}
			frame, err := hex.DecodeString(digits)
			must(t, err)
			kept[label] = frame
		}
	}
	return kept
}

// keepNewFrames writes those that no other fixture of the newest version has.
func keepNewFrames(t *testing.T, path string) {
	if *overwrite {
		must(t, os.RemoveAll(path))
	}
	var text []byte
	kept := keptFrames(t, wire.NewestVersion)
	for _, label := range slices.Sorted(maps.Keys(frames)) {
		if kept[label] == nil {
			text = fmt.Appendf(text, "%s %x\n", label, encode(frames[label]))
		}
	}
	keep(t, path, text)
}

func TestBridgeFramesKeepTheirBytes(t *testing.T) {
	t.Parallel()
	if *write != "" {
		keepNewFrames(t, filepath.Join("testdata", "bridge", *write+".txt"))
	}
	kept := keptFrames(t, wire.NewestVersion)
	equal(t, "the count of kept frames", len(kept), len(frames))
	for label, value := range frames {
		if got := encode(value); !bytes.Equal(got, kept[label]) {
			t.Errorf("%s is encoded as %x, want %x", label, got, kept[label])
		}
		if got := decode(t, kept[label]); !reflect.DeepEqual(got, value) {
			t.Errorf("%s is decoded as %+v, want %+v", label, got, value)
		}
	}
}

func TestEveryTypeOfFrameIsKept(t *testing.T) {
	t.Parallel()
	var kept, declared []int
	for _, b := range keptFrames(t, wire.NewestVersion) {
		if frame, _, length, _ := wire.Read(b, wire.FrameLimit); length > 0 && !slices.Contains(kept, int(frame)) {
			kept = append(kept, int(frame))
		}
	}
	for _, found := range regexp.MustCompile(` Type = (\d+)`).FindAllSubmatch(read(t, "../../bridge/wire/frame.go"), -1) {
		frame, _ := strconv.Atoi(string(found[1]))
		declared = append(declared, frame)
	}
	slices.Sort(kept)
	if !slices.Equal(kept, declared) {
		t.Errorf("the fixture has the types %v, and wire declares %v", kept, declared)
	}
}

// What the numbers in Start, Resume and Ack mean is decided outside wire, so it takes a gateway to check them.
func TestAGatewayTakesAKeptExchange(t *testing.T) {
	t.Parallel()
	for version := wire.OldestVersion; version <= wire.NewestVersion; version++ {
		kept, west := keptFrames(t, version), gatewaytest.StartNode(t, "west", "")
		worker, watcher := west.STOMP().Subscribe("s", "/queue/jobs", individual), west.STOMP().Subscribe("s", "/topic/plant.7")

		exchange(t, west, kept, "ack", "preamble", "hello", "start", "numbered", "transient")
		job := worker.Expect("a job")
		for header, want := range map[string]string{"colour": "red", "correlation-id": "7", "priority": "7", "delivery-count": "3"} {
			equal(t, header, job.Get(header), want)
		}
		watcher.Expect("21.5")

		east := exchange(t, west, kept, "resume", "preamble", "hello")
		for _, label := range []string{"resume", "update", "update-in-two-frames", "synced", "window", "window-revoked", "pause", "beat", "optional", "retire", "refusal"} {
			_, err := east.Write(kept[label])
			must(t, err)
		}
		west.AwaitLog("a link is down", "the fixture has ended") // any frame that it did not take would be the reason instead
	}
}

func TestAGatewayAnswersKeptProbes(t *testing.T) {
	t.Parallel()
	kept := keptFrames(t, wire.NewestVersion)
	for _, answer := range []string{"heard", "fetched"} {
		exchange(t, gatewaytest.StartNode(t, "west", ""), kept, answer, "preamble", "hello", "resume", "probe", "update")
	}
	exchange(t, gatewaytest.StartNode(t, "west", ""), kept, "fetched", "preamble", "hello", "start", "barrier")
}

// exchange dials a gateway, says the frames with these labels, and reads until it has answered with the awaited one.
func exchange(t *testing.T, g *gatewaytest.Node, kept map[string][]byte, awaited string, labels ...string) net.Conn {
	conn, err := net.DialTimeout("tcp", g.BridgeAddr(), gatewaytest.Timeout)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(gatewaytest.Timeout)))
	for _, label := range labels {
		_, err := conn.Write(kept[label])
		must(t, err)
	}
	for answer, buffer := []byte(nil), make([]byte, 4096); !bytes.Contains(answer, kept[awaited]); {
		n, err := conn.Read(buffer)
		answer = append(answer, buffer[:n]...)
		if err != nil {
			t.Fatalf("the gateway's answer has no %s: %q, then %v", awaited, answer, err)
		}
	}
	return conn
}
