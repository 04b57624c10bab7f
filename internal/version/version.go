// Package version reports which build of Trestle is running.
package version

import (
	"runtime/debug"
	"strings"
)

// stamped is set through the linker by `make dist` and the Dockerfile.
var stamped string

// Number returns the version without a "v", or "devel" for a build that has no tag or commit to go by.
func Number() string {
	// The Go toolchain records the module's version, or one that it derives from the checkout.
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return choose(stamped, recorded)
}

func choose(stamped, recorded string) string {
	if stamped != "" {
		return strings.TrimPrefix(stamped, "v")
	}
	if number, ok := strings.CutPrefix(recorded, "v"); ok {
		return number
	}
	return "devel"
}
