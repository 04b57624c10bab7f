//go:build torture && linux

// Package disk keeps what a folder's syncs have covered, and at a power cut rebuilds the folder from that.
//
// It grants only what POSIX does. A file's sync covers its bytes and its size, and not its name.
// A directory's sync covers its names, and nothing of their files.
package disk

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"
)

var wholeFile = span{0, math.MaxInt64}

// A node is a file or a directory, as far as it is safe from a power cut.
type node struct {
	// The handle keeps a removed file readable, and its inode's number from being used again.
	handle *os.File
	isDir  bool
	names  map[string]*node
	synced image

	// A journal is too large to compare at each commit, so a file that is written with pwrite is synced by its spans.
	positional  bool
	written     []span
	synchronous bool
}

// A Disk follows one folder. It is for one goroutine at a time.
type Disk struct {
	folder string
	root   *node
	nodes  map[uint64]*node // by inode
}

// Open takes all that is in a folder as synced.
func Open(folder string) (*Disk, error) {
	d := &Disk{folder: folder}
	return d, d.syncAll()
}

func (d *Disk) syncAll() (err error) {
	d.Close()
	d.root, err = d.find(d.folder)
	if err != nil {
		return err
	}
	return filepath.WalkDir(d.folder, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, d.Sync(path))
	})
}

// Close lets go of the folder's files.
func (d *Disk) Close() {
	for _, n := range d.nodes {
		n.handle.Close()
	}
	d.nodes = map[uint64]*node{}
}

// WriteAt notes a pwrite.
func (d *Disk) WriteAt(path string, offset, length int64) error {
	return d.with(path, func(n *node) error {
		n.positional, n.written = true, append(n.written, span{offset, offset + length})
		return nil
	})
}

// WriteThrough notes a file whose writes are each synced.
func (d *Disk) WriteThrough(path string) error {
	return d.with(path, func(n *node) error { n.synchronous = true; return nil })
}

// Sync makes a file's content, or a directory's names, safe as they are now.
func (d *Disk) Sync(path string) error {
	return d.with(path, func(n *node) (err error) {
		if n.isDir {
			n.names, err = d.list(path)
			d.forgetRemoved()
			return err
		}
		spans := []span{wholeFile}
		if n.positional {
			spans, n.written = n.written, nil
		}
		return n.synced.load(n.handle, spans...)
	})
}

// SyncRange is Sync for a part of a file.
func (d *Disk) SyncRange(path string, offset, length int64) error {
	return d.with(path, func(n *node) error { return n.synced.load(n.handle, span{offset, offset + length}) })
}

// SyncName makes one file's name safe, and no other in its directory.
func (d *Disk) SyncName(path string) error {
	return d.with(filepath.Dir(path), func(dir *node) error {
		return d.with(path, func(n *node) error { dir.names[filepath.Base(path)] = n; return nil })
	})
}

// FailSync does what Linux does when a sync fails: the pages of earlier pwrites stay readable, and no later sync writes them.
func (d *Disk) FailSync(path string) error {
	return d.with(path, func(n *node) error { n.written = nil; return nil })
}

// with ignores a file that another thread has just removed.
func (d *Disk) with(path string, change func(*node) error) error {
	n, err := d.find(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return change(n)
}

func (d *Disk) find(path string) (*node, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	inode := info.Sys().(*syscall.Stat_t).Ino
	if d.nodes[inode] == nil {
		mode := os.O_RDWR
		if info.IsDir() {
			mode = os.O_RDONLY
		}
		handle, err := os.OpenFile(path, mode, 0)
		if err != nil {
			return nil, err
		}
		d.nodes[inode] = &node{handle: handle, isDir: info.IsDir(), names: map[string]*node{}}
	}
	return d.nodes[inode], nil
}

func (d *Disk) list(dir string) (map[string]*node, error) {
	entries, err := os.ReadDir(dir)
	names := map[string]*node{}
	for _, entry := range entries {
		err = errors.Join(err, d.with(filepath.Join(dir, entry.Name()), func(n *node) error { names[entry.Name()] = n; return nil }))
	}
	return names, err
}

// forgetRemoved drops the files that no cut can bring back.
func (d *Disk) forgetRemoved() {
	named := map[*node]bool{}
	for _, dir := range d.nodes {
		for _, n := range dir.names {
			named[n] = true
		}
	}
	for inode, n := range d.nodes {
		if named[n] {
			continue
		}
		if info, err := n.handle.Stat(); err == nil && info.Sys().(*syscall.Stat_t).Nlink == 0 {
			n.handle.Close()
			delete(d.nodes, inode)
		}
	}
}
