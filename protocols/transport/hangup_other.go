//go:build !linux

package transport

// hasHungUp cannot tell on this system, so the peer's end shows only when a read reaches it.
func (*socket) hasHungUp() bool { return false }
