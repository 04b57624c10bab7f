//go:build !linux

package sql

import "syscall"

// withUserTimeout does nothing on a system without TCP_USER_TIMEOUT, where libpq ignores it too.
func withUserTimeout(int) func(network, address string, conn syscall.RawConn) error { return nil }
