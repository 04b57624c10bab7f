package databasetest

import (
	"os"
	"syscall"
)

// The servers refuse to run as root, so root runs them as nobody.
const nobody = 65534

func processAttributes() *syscall.SysProcAttr {
	// A test binary that panics or times out must not leave its servers behind.
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attributes
}

// handOver gives a file to the user that the servers run as.
func handOver(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}
