//go:build torture && linux

package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// An Op is a kind of call.
type Op string

// The calls that are stopped.
const (
	Write        Op = "write"
	WriteThrough Op = "synchronous write" // to a file opened with O_DSYNC or O_SYNC
	WriteAt      Op = "pwrite"
	Sync         Op = "sync" // fsync or fdatasync, of a file or a directory
	SyncMapped   Op = "msync"
	Truncate     Op = "truncate"
	Remove       Op = "unlink"
)

// A Call is a system call that is about to be made.
type Call struct {
	Op   Op
	Path string
	// Offset and Length are the part of the file for WriteAt and SyncMapped. For Truncate, Length is the new size.
	Offset, Length int64

	thread uint32
	buffer uint64
}

func (c Call) String() string { return fmt.Sprintf("%s of %s", c.Op, filepath.Base(c.Path)) }

// Writes reports whether the call is a WriteAt whose bytes hold the text. It works only while the call is being decided.
func (c Call) Writes(text string) bool {
	return c.Op == WriteAt && bytes.Contains(peek(c.thread, c.buffer, c.Length), []byte(text))
}

// call describes a notification, and reports whether it is about the folder or something that has a name in it.
// What cannot be read from /proc is of a process that has just been killed, and so of no interest.
func (n *notification) call(folder string) (c Call, inside bool) {
	c.thread = n.thread
	switch n.number {
	case unix.SYS_MSYNC:
		c.Op, c.Length = SyncMapped, int64(n.args[1])
		if n.args[2]&unix.MS_SYNC != 0 {
			c.Path, c.Offset = mappedAt(n.thread, n.args[0])
		}
	case unix.SYS_UNLINKAT:
		path, _, _ := bytes.Cut(peek(n.thread, n.args[1], unix.PathMax), []byte{0})
		c.Op, c.Path = Remove, string(path)
	default:
		c.Path, _ = os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", n.thread, n.args[0]))
	}
	if !strings.HasPrefix(c.Path+"/", folder+"/") || strings.HasSuffix(c.Path, " (deleted)") {
		return c, false
	}
	switch n.number {
	case unix.SYS_WRITE:
		c.Op = Write
		if openFlags(n.thread, n.args[0])&unix.O_DSYNC != 0 {
			c.Op = WriteThrough
		}
	case unix.SYS_PWRITE64:
		c.Op, c.buffer, c.Length, c.Offset = WriteAt, n.args[1], int64(n.args[2]), int64(n.args[3])
	case unix.SYS_FSYNC, unix.SYS_FDATASYNC:
		c.Op = Sync
	case unix.SYS_FTRUNCATE:
		c.Op, c.Length = Truncate, int64(n.args[1])
	}
	return c, true
}

// peek returns as much of a process's memory at an address as is there.
func peek(thread uint32, address uint64, length int64) []byte {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", thread))
	if err != nil {
		return nil
	}
	defer memory.Close()
	data := make([]byte, length)
	n, _ := memory.ReadAt(data, int64(address))
	return data[:n]
}

// mappedAt returns the file, and the place in it, that an address shows.
func mappedAt(thread uint32, address uint64) (path string, offset int64) {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", thread))
	for line := range strings.Lines(string(maps)) {
		var from, to uint64
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %s %x", &from, &to, &rights, &offset); err != nil || address < from || address >= to {
			continue
		}
		if at := strings.IndexByte(line, '/'); at >= 0 {
			return strings.TrimSpace(line[at:]), offset + int64(address-from)
		}
	}
	return "", 0
}

func openFlags(thread uint32, fd uint64) (flags int) {
	info, _ := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%d", thread, fd))
	_, rest, _ := strings.Cut(string(info), "flags:")
	_, _ = fmt.Sscanf(rest, "%o", &flags)
	return flags
}
