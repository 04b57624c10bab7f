// Package architecture_test checks that the packages import each other only in the directions that docs/architecture.md allows.
package architecture_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/trestle-mq/trestle/"
	root   = "../.."
)

// layers lists the folders from the top down. A package may depend on its own layer and on those below it.
// The rest of internal/ lies between the HTTP API and the bridges, so nothing from bridge/ down may use it.
var layers = []string{"cmd", "internal/gateway", "internal/admin", "internal", "bridge", "protocols", "core", "storage"}

// inside reports whether a package is a folder's own, or lies below it.
func inside(pkg, folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

// layer returns a package's index in layers, or -1 if it is in none.
func layer(pkg string) int {
	return slices.IndexFunc(layers, func(folder string) bool { return inside(pkg, folder) })
}

// adapter returns the name of the protocol adapter that a package belongs to, or "".
func adapter(pkg string) string {
	rest, ok := strings.CutPrefix(pkg, "protocols/")
	if !ok || inside(rest, "transport") {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// brokenRule returns the rule that forbids one package to depend on another, or "" if none does.
func brokenRule(from, to string) string {
	switch {
	case inside(to, "internal/testkit") || layer(to) < 0:
		return "no product package imports test code"
	case layer(to) < layer(from):
		return "imports point one way: " + strings.Join(layers, " -> ")
	case inside(from, "protocols") && adapter(to) != "" && adapter(to) != adapter(from):
		return "no adapter imports another, and the code that they share imports none"
	case inside(from, "core") && to == "core":
		return "nothing under core/ imports core"
	case (inside(from, "bridge/routing") || inside(from, "bridge/wire")) && (to == "core" || inside(to, "core/queue")):
		return "bridge/routing and bridge/wire import values only, never the broker or its queues"
	}
	return ""
}

// productPackages returns the packages in the layers, each with all that it depends on in this module, directly or not.
// The imports of tests are not included.
func productPackages(t *testing.T) map[string][]string {
	t.Helper()
	// Go's test cache cannot see what go list reads. Reading the same folders here makes a changed file discard a cached result.
	for _, folder := range layers {
		err := fs.WalkDir(os.DirFS(filepath.Join(root, folder)), ".", func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			t.Fatal(err)
		}
	}
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	list.Dir, list.Stderr = root, os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		var paths []string
		for path := range strings.FieldsSeq(line) {
			if relative, ok := strings.CutPrefix(path, module); ok {
				paths = append(paths, relative)
			}
		}
		if len(paths) > 0 && layer(paths[0]) >= 0 && !inside(paths[0], "internal/testkit") {
			packages[paths[0]] = paths[1:]
		}
	}
	return packages
}

func TestImportsFollowTheRules(t *testing.T) {
	t.Parallel()
	packages := productPackages(t)
	// A rule about a package that has been renamed would check nothing.
	for _, named := range []string{"internal/gateway", "internal/admin", "bridge/routing", "bridge/wire", "protocols/transport", "core", "core/queue"} {
		if !slices.Contains(packages["cmd/trestle"], named) {
			t.Errorf("the rules name %s, which is not a part of cmd/trestle", named)
		}
	}
	for from, dependencies := range packages {
		for _, to := range dependencies {
			if rule := brokenRule(from, to); rule != "" {
				t.Errorf("%s depends on %s, but %s", from, to, rule)
			}
		}
	}
}

func TestEachRuleCatchesItsMistake(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ from, to, rule string }{
		{"storage/badger", "core/name", "one way"},
		{"core", "protocols/transport", "one way"},
		{"protocols/mqtt", "bridge", "one way"},
		{"bridge", "internal/config", "one way"},
		{"internal/admin/metrics", "internal/gateway", "one way"},
		{"protocols/mqtt", "protocols/stomp/frame", "no adapter"},
		{"protocols/transport", "protocols/mqtt", "no adapter"},
		{"core/queue", "core", "under core/"},
		{"bridge/routing", "core", "values only"},
		{"bridge/wire", "core/queue", "values only"},
		{"cmd/trestle", "internal/testkit/certtest", "test code"},
		{"core", "tests/torture/disk", "test code"},
	} {
		if got := brokenRule(tc.from, tc.to); !strings.Contains(got, tc.rule) {
			t.Errorf("%s importing %s breaks the rule %q, want the one with %q", tc.from, tc.to, got, tc.rule)
		}
	}
}
