package gatewaytest

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	root := filepath.Dir(strings.TrimSpace(string(module)))
	source := filepath.Join(root, "cmd", "trestle")
	// No test imports the command, so this read is what makes go test discard a cached result when the command
	// changes.
	if _, err := os.ReadDir(source); err != nil {
		return "", err
	}
	binaryFolder, err = os.MkdirTemp("", "trestle-binary-")
	if err != nil {
		return "", err
	}
	// Linking takes seconds, and go build skips it if its output is up to date. So start from the last test's binary.
	// Each test process builds in a folder of its own, since several run at once.
	binary := filepath.Join(binaryFolder, "trestle")
	cached := filepath.Join(root, "bin", "trestle-for-tests")
	_ = copyBinary(cached, binary) // Without it, the build only takes longer.
	build := exec.Command("go", "build", "-trimpath", "-o", binaryFolder, source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	_ = copyBinary(binary, cached) // The checkout may be read-only.
	return binary, nil
})

// copyBinary replaces the file to atomically, so that no other process sees a part of it.
func copyBinary(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(to), ".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = io.Copy(partial, source)
	if err := errors.Join(err, partial.Chmod(0o755), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), to)
}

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
