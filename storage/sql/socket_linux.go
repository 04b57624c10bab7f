package sql

import (
	"errors"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// withUserTimeout returns a net.Dialer's Control that limits how long sent data may go unacknowledged.
func withUserTimeout(milliseconds int) func(network, address string, conn syscall.RawConn) error {
	return func(network, _ string, conn syscall.RawConn) error {
		if milliseconds == 0 || !strings.HasPrefix(network, "tcp") {
			return nil
		}
		var optionErr error
		err := conn.Control(func(fd uintptr) {
			optionErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds)
		})
		return errors.Join(err, optionErr)
	}
}
