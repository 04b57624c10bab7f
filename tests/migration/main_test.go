// Package migration_test runs what docs/migrating.md and docs/recipes.md tell their reader to do.
// It takes the commands, files and figures from those pages. The cut-overs need the old brokers, and so the tag clients.
package migration_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestMain(m *testing.M) {
	defer gatewaytest.RemoveBinary()
	m.Run()
}

const password = "only-for-tests"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A block is a fenced block of a page.
type block struct{ language, text string }

var (
	heading     = regexp.MustCompile(`(?m)^##+ `)
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
)

// blocksUnder returns the blocks between a heading and the next.
func blocksUnder(t *testing.T, page, title string) (blocks []block) {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	check(t, err)
	for _, section := range heading.Split(string(text), -1) {
		if !strings.HasPrefix(section, title+"\n") {
			continue
		}
		for _, match := range fencedBlock.FindAllStringSubmatch(section, -1) {
			blocks = append(blocks, block{match[1], match[2]})
		}
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no blocks under %q", page, title)
	}
	return blocks
}
