//go:build clients

// Package jms_test runs ActiveMQ's Java client, and Spring on top of it, against real gateways. .ci/run lists the Debian packages.
//
// The tests are the public methods of the classes in testdata. One JVM runs them all, each on a thread and with a gateway
// of its own. A Java test calls back into its Go test for what only that can do, such as crashing the gateway.
package jms_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const jars = `activemq-client geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec hawtbuf slf4j-api slf4j-nop commons-logging
	spring3-jms spring3-core spring3-beans spring3-context spring3-aop spring3-transaction`

// quickStart has a JVM spend little on compiling and on collecting garbage.
var quickStart = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto"}

// java is the JVM that all tests share.
var java struct {
	mu     sync.Mutex
	input  io.Writer
	byTest map[string]chan string // has the lines that the JVM has written for each running test
	ended  chan struct{}
}

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // The tests mostly wait for the JVM.
	gatewaytest.UseMemoryStoreUnlessLong()
	stop, err := startJava()
	if err != nil {
		fmt.Fprintln(os.Stderr, err, "\nThese tests need Debian's default-jdk-headless, activemq and libspring-jms-java.")
		os.Exit(1)
	}
	defer stop()
	m.Run()
}

// startJava compiles the Java tests, and starts the JVM that runs them.
func startJava() (stop func(), err error) {
	var classPath []string
	for jar := range strings.FieldsSeq(jars) {
		path := "/usr/share/java/" + jar + ".jar"
		if _, err := os.Stat(path); err != nil {
			return nil, err
		}
		classPath = append(classPath, path)
	}
	classes, err := os.MkdirTemp("", "trestle-jms-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(classes)
		}
	}()
	path := strings.Join(append(classPath, classes), ":")
	sources, _ := filepath.Glob("testdata/*.java") // The pattern is valid.
	args := []string{"-proc:none", "-encoding", "UTF-8", "-cp", path, "-d", classes}
	for _, option := range quickStart {
		args = append(args, "-J"+option)
	}
	if output, err := gatewaytest.Child(context.Background(), "javac", append(args, sources...)...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("javac: %w\n%s", err, output)
	}

	jvm := gatewaytest.Child(context.Background(), "java", append(quickStart, "-Xmx512m", "-cp", path, "Runner")...)
	jvm.Stderr = os.Stderr
	input, err := jvm.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := jvm.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := jvm.Start(); err != nil {
		return nil, err
	}
	java.input, java.byTest, java.ended = input, map[string]chan string{}, make(chan struct{})
	go readJava(output)
	return func() {
		_ = input.Close() // The JVM exits at the end of its input.
		<-java.ended
		_ = jvm.Wait()
		_ = os.RemoveAll(classes)
	}, nil
}

func readJava(output io.Reader) {
	defer close(java.ended)
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		id, line, _ := strings.Cut(lines.Text(), " ")
		java.mu.Lock()
		if test := java.byTest[id]; test != nil {
			test <- line
		}
		java.mu.Unlock()
	}
}

// eachMethod runs a parallel subtest for each public method of a Java class.
func eachMethod(t *testing.T, class string, test func(t *testing.T, method string)) {
	t.Parallel()
	// Reading the files also makes a change to them end a cached result.
	var source []byte
	for _, file := range []string{"Runner", "JmsTest", class} {
		text, err := os.ReadFile("testdata/" + file + ".java")
		if err != nil {
			t.Fatal(err)
		}
		source = text
	}
	methods := regexp.MustCompile(`(?m)^    public void (\w+)\(\)`).FindAllSubmatch(source, -1)
	if len(methods) == 0 {
		t.Fatalf("%s has no tests", class)
	}
	for _, match := range methods {
		t.Run(string(match[1]), func(t *testing.T) {
			t.Parallel()
			test(t, class+"."+string(match[1]))
		})
	}
}

// runJava runs a Java test against a broker's URL. It calls answer with the words of each request that the test makes.
func runJava(t *testing.T, method, url string, answer func(request []string) string) {
	t.Helper()
	lines := make(chan string, 16)
	java.mu.Lock()
	id := strconv.Itoa(len(java.byTest))
	java.byTest[id] = lines
	java.mu.Unlock()
	tell := func(line string) {
		if _, err := fmt.Fprintln(java.input, id, line); err != nil {
			t.Fatal(err)
		}
	}
	tell("run " + method + " " + url)
	isLate := false
	for {
		select {
		case line := <-lines:
			kind, text, _ := strings.Cut(line, " ")
			switch kind {
			case "passed":
				return
			case "failed":
				t.Fatal(strings.ReplaceAll(text, "\t", "\n"))
			default:
				tell("answer " + answer(strings.Fields(text)))
			}
		case <-time.After(gatewaytest.Timeout + 5*time.Second):
			if isLate {
				t.Fatal("the JVM does not answer")
			}
			isLate = true
			tell("abandon") // The JVM then fails the test, and says where that is stuck.
		case <-java.ended:
			t.Fatal("the JVM has ended")
		}
	}
}
