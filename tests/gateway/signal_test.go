//go:build unix

package gateway_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestSignalStopsCleanly(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			p := gatewaytest.Serve(t, "")
			worker := p.STOMP().Subscribe("1", "/queue/jobs", "ack:client-individual")
			device := p.MQTT(gatewaytest.MQTT311, gatewaytest.Hello{ID: "device"})
			device.Publish("$queue/jobs", "done", 1)
			device.Publish("$queue/jobs", "unfinished", 1)
			worker.Ack(worker.ExpectAll("done", "unfinished")[0])

			p.Signal(signal)
			worker.AwaitError()
			device.AwaitClose()
			equal(t, "the exit code", p.Wait(), 0)

			p.Start()
			worker = p.STOMP().Subscribe("1", "/queue/jobs")
			worker.Expect("unfinished")
			worker.Quiet()
		})
	}
}

func TestClientThatReadsNothingCannotDelayAStop(t *testing.T) {
	t.Parallel()
	p := gatewaytest.Serve(t, "")
	p.STOMP().Subscribe("1", "/topic/a")
	sender := p.STOMP()
	for range 12 {
		sender.Send("/topic/a", string(make([]byte, 1<<20)))
	}
	p.Stop()
}

func TestHangUpAndFreezeDoNoHarm(t *testing.T) {
	t.Parallel()
	p := gatewaytest.Serve(t, "")
	client := p.STOMP().Subscribe("1", "/queue/a")
	p.Signal(syscall.SIGHUP)
	p.Freeze()
	client.Post("SEND", "meanwhile", "destination:/queue/a")
	p.Thaw()
	client.Expect("meanwhile")
	p.Stop()
}

func TestUnwritableDataFolder(t *testing.T) {
	t.Parallel()
	cmd := gatewaytest.Command(t, "serve", "--listen", onePort, "--data", "sealed")
	if err := os.Mkdir(filepath.Join(cmd.Dir, "sealed"), 0o555); err != nil {
		t.Fatal(err)
	}
	if os.Geteuid() == 0 { // root may write anywhere
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		for _, folder := range []string{filepath.Dir(cmd.Path), filepath.Dir(cmd.Dir)} {
			if err := os.Chmod(folder, 0o755); err != nil {
				t.Fatal(err)
			}
		}
	}
	refused(t, cmd, "sealed", "permission denied", "writable folder", "--data")
}
