package cli_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)\n```")
	shellWord  = regexp.MustCompile(`'[^']*'|#.*|\S+`)
)

// readmeCommands returns the words of each command in the README.
func readmeCommands(t *testing.T) (commands [][]string) {
	readme, err := os.ReadFile("../../README.md")
	check(t, err)
	for _, block := range shellBlock.FindAllStringSubmatch(string(readme), -1) {
		for line := range strings.Lines(block[1]) {
			var words []string
			for _, word := range shellWord.FindAllString(line, -1) {
				if word[0] != '#' {
					words = append(words, strings.Trim(word, "'"))
				}
			}
			commands = append(commands, words)
		}
	}
	return commands
}

// lastStepOf asks make what it would run, since a test cannot run `make test`, or take the usual ports.
func lastStepOf(t *testing.T, target string) []string {
	out, err := exec.Command("make", "--no-print-directory", "-n", "-C", "../..", target).Output()
	check(t, err)
	steps := strings.Split(strings.TrimSpace(string(out)), "\n")
	return strings.Fields(steps[len(steps)-1])
}

func TestTheReadmesCommandsCarryAMessageFromADeviceToAWorker(t *testing.T) {
	t.Parallel()
	var served *gatewaytest.Process
	var worker *run
	var body string
	for _, words := range readmeCommands(t) {
		switch strings.Join(words[:2], " ") {
		case "make run":
			step := lastStepOf(t, "run")
			equal(t, "the program of make run", step[0], "bin/trestle")
			served = gatewaytest.Launch(t, gatewaytest.Command(t, append(step[1:], "--data", t.TempDir(), "--listen", gatewaytest.FreePorts)...))
			served.Addr("http")
		case "make test":
			contains(t, strings.Join(lastStepOf(t, "test"), " "), "go test", "./...")
		case "bin/trestle sub":
			worker = trestle(t, aimedAt(served, words)...).start()
			gatewaytest.Until(t, "the worker's queue", func() bool {
				return strings.Contains(trestle(t, "destinations", "--api", "http://"+served.Addr("http")).ok(), words[3])
			})
		case "bin/trestle pub":
			trestle(t, aimedAt(served, words)...).ok()
			body = words[4]
		default:
			t.Fatalf("this test does not run the README's %q", words)
		}
	}
	gatewaytest.Until(t, "the worker to print "+body, func() bool { return worker.out.String() == body+"\n" })
	worker.interrupt()
	_ = worker.Wait() // an interrupt has an exit status of its own
}

// aimedAt returns the arguments of a pub or sub, with the gateway's port in its URL.
func aimedAt(served *gatewaytest.Process, words []string) []string {
	scheme, _, _ := strings.Cut(words[2], "://")
	return append([]string{words[1], scheme + "://" + served.Addr(scheme)}, words[3:]...)
}
