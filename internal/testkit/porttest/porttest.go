// Package porttest finds ports for tests that must name one before anything listens on it.
package porttest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// The ports lie below the range from which the system assigns ports, so no listener on port 0 and no client is given one.
const (
	firstPort = 10_000
	portCount = 20_000
	maxTries  = 100
)

// reservations has a UDP socket on each port that has been given out. These stay open until
// the process ends, and so keep Reserve from giving the TCP port out again, here or in another process.
var reservations struct {
	sync.Mutex
	sockets []net.PacketConn
}

// Reserve returns a free TCP port of 127.0.0.1 that no other test gets, even while nothing listens on it.
func Reserve() (port string, err error) {
	for range maxTries {
		port = strconv.Itoa(firstPort + rand.N(portCount))
		err = reserve(net.JoinHostPort("127.0.0.1", port))
		if err == nil {
			return port, nil
		}
	}
	return "", fmt.Errorf("none of %d ports was free: %w", maxTries, err)
}

func reserve(address string) error {
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	probe, err := net.Listen("tcp", address)
	if err != nil {
		socket.Close()
		return err
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.sockets = append(reservations.sockets, socket)
	return probe.Close()
}
