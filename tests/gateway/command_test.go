package gateway_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const onePort = "stomp://127.0.0.1:0"

// finish runs a command to its end, and requires this exit code.
func finish(t *testing.T, cmd *exec.Cmd, code int) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer time.AfterFunc(gatewaytest.Timeout, func() { _ = cmd.Process.Kill() }).Stop()
	err := cmd.Wait()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%s ended with %v, want the code %d\n%s%s", cmd.Args[1:], err, code, &out, &errs)
	}
	return out.String(), errs.String()
}

// refused requires a command to exit 1, having said one line with all of the parts.
func refused(t *testing.T, cmd *exec.Cmd, parts ...string) {
	t.Helper()
	stdout, stderr := finish(t, cmd, 1)
	if stdout != "" || strings.Count(stderr, "\n") != 1 {
		t.Errorf("%s printed %q and %q, want one line on standard error", cmd.Args[1:], stdout, stderr)
	}
	contains(t, stderr, parts...)
}

func TestVersion(t *testing.T) {
	t.Parallel()
	stdout, _ := finish(t, gatewaytest.Command(t, "version"), 0)
	if !regexp.MustCompile(`^trestle \S+ \(go.+\)\n$`).MatchString(stdout) {
		t.Errorf("version printed %q", stdout)
	}
}

func TestUsage(t *testing.T) {
	t.Parallel()
	stdout, _ := finish(t, gatewaytest.Command(t), 0)
	contains(t, stdout, "serve", "check", "version")
	refused(t, gatewaytest.Command(t, "check", "--confg", "x"), "--confg", "trestle check --help")
	refused(t, gatewaytest.Command(t, "check"), "--config FILE")
	refused(t, gatewaytest.Command(t, "check", "trestle.toml"), "--config trestle.toml")
	refused(t, gatewaytest.Command(t, "serve", "--listen", onePort, "trestle.toml"), "--config trestle.toml")
	_, stderr := finish(t, gatewaytest.Command(t, "serv"), 1)
	contains(t, stderr, "unknown command", "serve")
}

func TestCheckAcceptsAndStartsNothing(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "name = 'dc1'\n")
	stdout, _ := finish(t, gatewaytest.Command(t, "check", "--config", file), 0)
	equal(t, "the verdict", stdout, file+" is valid\n")
	entries, _ := os.ReadDir(filepath.Dir(file))
	equal(t, "the number of files", len(entries), 1)
}

func TestBadConfigurationNamesFileLineAndFix(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "[limits]\n\nmax_mesage_size = '1MiB'\n")
	refused(t, gatewaytest.Command(t, "check", "--config", file), file+":3:", "max_message_size")
	refused(t, gatewaytest.Command(t, "serve", "--config", file, "--listen", onePort), file+":3:", "max_message_size")
	refused(t, gatewaytest.Command(t, "check", "--config", "absent.toml"), "absent.toml")

	cmd := gatewaytest.Command(t, "check", "--config", writeFile(t, ""))
	cmd.Env = append(cmd.Env, "TRESTLE_LOG_LEVEL=loud")
	refused(t, cmd, "TRESTLE_LOG_LEVEL", "loud")
}

func TestListenerOffLoopbackNeedsConsent(t *testing.T) {
	t.Parallel()
	const listen = "listen = ['mqtt://0.0.0.0:1883']\n"
	refused(t, gatewaytest.Command(t, "check", "--config", writeFile(t, listen)), ":1:", "allow_anonymous")
	finish(t, gatewaytest.Command(t, "check", "--config", writeFile(t, listen+"allow_anonymous = true\n")), 0)
}

func TestServeWithNoArguments(t *testing.T) {
	t.Parallel()
	cmd := gatewaytest.Command(t, "serve")
	cmd.Env = append(cmd.Env, "TRESTLE_LISTEN="+gatewaytest.FreePorts) // the usual ports may be another gateway's
	p := gatewaytest.Launch(t, cmd)
	equal(t, "the number of lines", strings.Count(p.Log(), "\n"), 5)
	for _, scheme := range []string{"stomp", "mqtt", "ws", "http"} {
		if !regexp.MustCompile(`^127\.0\.0\.1:[1-9]\d*$`).MatchString(p.Addr(scheme)) {
			t.Errorf("%s is said to be at %q", scheme, p.Addr(scheme))
		}
	}
	equal(t, "the name", p.Logged("ready", "name")[0], "trestle")
	p.STOMP().Send("/queue/a", "stored")
	if entries, err := os.ReadDir(filepath.Join(p.Dir, "data")); len(entries) == 0 {
		t.Errorf("./data holds nothing: %v", err)
	}
}

func TestLogAsText(t *testing.T) {
	t.Parallel()
	contains(t, gatewaytest.Serve(t, "[log]\nformat = 'text'").Log(), "INF listening address=mqtt://127.0.0.1:")
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	t.Parallel()
	variables := []string{"TRESTLE_NAME=variable", "TRESTLE_DATA=variable", "TRESTLE_LISTEN=mqtt://127.0.0.1:0"}
	flags := []string{"--name", "flag", "--data", "flag", "--listen", "ws://127.0.0.1:0", "--listen", "http://127.0.0.1:0"}
	for _, tc := range []struct {
		winner, schemes  string
		variables, flags []string
	}{
		{"file", "stomp", nil, nil},
		{"variable", "mqtt", variables, nil},
		{"flag", "ws http", variables, flags},
	} {
		t.Run(tc.winner, func(t *testing.T) {
			t.Parallel()
			file := writeFile(t, "name = 'file'\nlisten = ['"+onePort+"']\nstorage.dir = 'file'\n")
			cmd := gatewaytest.Command(t, append([]string{"serve", "--config", file}, tc.flags...)...)
			cmd.Env = append(cmd.Env, tc.variables...)
			p := gatewaytest.Launch(t, cmd)

			equal(t, "the name", p.Logged("ready", "name")[0], tc.winner)
			var schemes []string
			for _, address := range p.Logged("listening", "address") {
				schemes = append(schemes, strings.Split(address, ":")[0])
			}
			equal(t, "the list of listeners", strings.Join(schemes, " "), tc.schemes)
			base := cmp.Or(map[string]string{"file": filepath.Dir(file)}[tc.winner], p.Dir)
			if _, err := os.Stat(filepath.Join(base, tc.winner)); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestWhatIsTakenIsSaidInOneLine(t *testing.T) {
	t.Parallel()
	first := gatewaytest.Serve(t, "")
	taken, data := "mqtt://"+first.Addr("mqtt"), filepath.Join(first.Dir, "data")
	client := first.STOMP()
	client.Send("/queue/a", "before")

	refused(t, gatewaytest.Command(t, "serve", "--listen", onePort, "--listen", taken), taken, "in use", "--listen")
	refused(t, gatewaytest.Command(t, "serve", "--listen", onePort, "--data", data), data, "locked", "--data")

	client.Send("/queue/a", "after")
	first.Crash()
	first.STOMP().Subscribe("1", "/queue/a").ExpectAll("before", "after")
}

func TestDataFolderThatIsAFile(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "")
	refused(t, gatewaytest.Command(t, "serve", "--listen", onePort, "--data", file), file, "writable folder", "--data")
}
