package gatewaytest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

var binaryFolder string

var buildBinary = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env: %w", err)
	}
	source := filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "cmd", "trestle")
	// No test imports the command, so only this read makes a change to it end a cached result.
	if _, err := os.ReadDir(source); err != nil {
		return "", err
	}
	if binaryFolder, err = os.MkdirTemp("", "trestle-binary-"); err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-trimpath", "-o", binaryFolder, source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return filepath.Join(binaryFolder, "trestle"), nil
})

// RemoveBinary deletes the binary that Command builds on first use. A package's TestMain defers it.
func RemoveBinary() { _ = os.RemoveAll(binaryFolder) }

// Command returns the real binary with these arguments, ready to run in
// an empty folder and with no TRESTLE_* variable. It is killed when the test ends.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	binary, err := buildBinary()
	if err != nil {
		t.Fatal(err)
	}
	cmd := Child(t.Context(), binary, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TRESTLE_") })
	return cmd
}

// Child is exec.CommandContext for a program that, where the system allows, also dies with a test that times out.
func Child(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = dieWithParent()
	return cmd
}
