//go:build unix

package gatewaytest

import "syscall"

// Freeze is SIGSTOP.
func (p *Process) Freeze() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
}

// Thaw is SIGCONT.
func (p *Process) Thaw() {
	p.t.Helper()
	p.Signal(syscall.SIGCONT)
}
