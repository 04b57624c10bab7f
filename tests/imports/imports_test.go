// Package imports_test checks the rules about imports that the compiler does not know.
package imports_test

import (
	"go/build"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/trestle-mq/trestle/"

// dependencies returns the packages of this module that a package's product code imports, directly or not.
// It reads the source itself, so that Go's cache of test results notices a change.
func dependencies(t *testing.T, pkg string) []string {
	t.Helper()
	found := []string{pkg}
	for i := 0; i < len(found); i++ {
		source, err := build.ImportDir(filepath.Join("..", "..", found[i]), 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range source.Imports {
			imported, isOurs := strings.CutPrefix(path, module)
			if isOurs && !slices.Contains(found, imported) {
				found = append(found, imported)
			}
		}
	}
	return found[1:]
}

// Routing and the wire format can be understood and tested without a broker only as long as they import none of it.
func TestRoutingAndWireImportOnlyValues(t *testing.T) {
	allowed := []string{"bridge/routing", "core/demand", "core/field", "core/match", "core/message", "core/name", "core/policy", "core/selector"}
	for _, pkg := range []string{"bridge/routing", "bridge/wire"} {
		imported := dependencies(t, pkg)
		if len(imported) == 0 {
			t.Errorf("no import of %s was found; is the module still %s?", pkg, module)
		}
		for _, other := range imported {
			if !slices.Contains(allowed, other) {
				t.Errorf("%s depends on %s, and may depend only on %v", pkg, other, allowed)
			}
		}
	}
}
