package format_test

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/trestle-mq/trestle/core/salvage"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
)

// kinds are the spaces in which a store has records.
type kinds []uint8

var spaceDeclaration = regexp.MustCompile(`(?m)^\t(Space\w+) += (\d+)`)

// declaredKinds reads the core's source, so that a kind that is added there needs a fixture at once.
func declaredKinds(t *testing.T) map[string]uint8 {
	declared := map[string]uint8{}
	for _, found := range spaceDeclaration.FindAllSubmatch(read(t, "../../core/record/record.go"), -1) {
		space, err := strconv.ParseUint(string(found[2]), 10, 8)
		must(t, err)
		declared[string(found[1])] = uint8(space)
	}
	if len(declared) == 0 {
		t.Fatal("core/record/record.go declares no space")
	}
	return declared
}

func (k kinds) has(t *testing.T, name string) bool {
	space, ok := declaredKinds(t)[name]
	if !ok {
		t.Fatalf("core/record/record.go does not declare %s", name)
	}
	return slices.Contains(k, space)
}

func (k kinds) requireAll(t *testing.T) {
	for name, space := range declaredKinds(t) {
		if !slices.Contains(k, space) {
			t.Errorf("no record of %s is held; have generate leave one, and run it with -write", name)
		}
	}
}

func walk(t *testing.T, store storage.Store, visit func(storage.Record)) {
	_, last := storage.SpaceRange(255)
	must(t, storage.Walk(store, storage.Key{Space: 1}, last, func(r storage.Record) error {
		visit(r)
		return nil
	}))
}

func kindsIn(t *testing.T, store storage.Store) (held kinds) {
	walk(t, store, func(r storage.Record) { held = append(held, r.Key.Space) })
	return held
}

func kindsInBackup(t *testing.T, file string) kinds {
	store := memory.New()
	must(t, salvage.Restore(func() (io.ReadCloser, error) { return os.Open(file) }, store, nil))
	return kindsIn(t, store)
}
