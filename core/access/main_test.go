package access

import (
	"flag"
	"os"
	"testing"
)

// TestMain fixes rapid's seed, unless RAPID_SEED or -rapid.seed gives one.
func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			panic(err)
		}
	}
	m.Run()
}
