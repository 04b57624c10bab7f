//go:build unix

package gatewaytest

import "syscall"

// Freeze suspends the process with SIGSTOP.
func (p *Process) Freeze() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
}

// Thaw resumes the process with SIGCONT.
func (p *Process) Thaw() {
	p.t.Helper()
	p.Signal(syscall.SIGCONT)
}
