package gatewaytest

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/porttest"
)

// UnassignedPort returns a free port of loopback for a test that must name it beforehand. No other test is given it meanwhile.
func UnassignedPort(t testing.TB) string {
	t.Helper()
	port, err := porttest.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	return port
}

// UnassignedAddress is UnassignedPort with its host.
func UnassignedAddress(t testing.TB) string {
	t.Helper()
	return "127.0.0.1:" + UnassignedPort(t)
}
