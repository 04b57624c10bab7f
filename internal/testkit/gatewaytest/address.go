package gatewaytest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// UnassignedAddress returns a free loopback address for a test that must name its port beforehand.
// The port is below the range from which the system assigns ports, so no other test is given it meanwhile.
func UnassignedAddress(t testing.TB) (address string) {
	t.Helper()
	Until(t, "a free port", func() bool {
		address = fmt.Sprint("127.0.0.1:", 10_000+rand.N(20_000))
		probe, err := net.Listen("tcp", address)
		return err == nil && probe.Close() == nil
	})
	return address
}
