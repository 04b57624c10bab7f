package gatewaytest

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/storage"
)

// A Disk is a real store whose commits a test can hold up or fail.
type Disk struct {
	storage.Store
	// BytesRead adds up the records that the gateway has read.
	BytesRead atomic.Int64

	mu      sync.Mutex
	changed *sync.Cond
	held    bool
	broken  bool
	waiting bool
	free    int64
}

func newDisk(store storage.Store) *Disk {
	d := &Disk{Store: store, free: storage.Unlimited}
	d.changed = sync.NewCond(&d.mu)
	return d
}

func (d *Disk) set(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	d.changed.Broadcast()
}

// Hold makes commits wait, unwritten, until Release.
func (d *Disk) Hold() { d.set(func() { d.held = true }) }

// Release ends Hold.
func (d *Disk) Release() { d.set(func() { d.held = false }) }

// Fail makes every commit fail from now on, a held one too.
func (d *Disk) Fail() { d.set(func() { d.broken = true }) }

// SetFree sets the free space that the gateway is told of.
func (d *Disk) SetFree(bytes int64) { d.set(func() { d.free = bytes }) }

// Holding reports whether a commit is waiting for Release.
func (d *Disk) Holding() (waiting bool) {
	d.set(func() { waiting = d.waiting })
	return waiting
}

func (d *Disk) failed() (broken bool) {
	d.set(func() { broken = d.broken })
	return broken
}

// Free implements storage.Store.
func (d *Disk) Free() (free int64) {
	d.set(func() { free = d.free })
	return free
}

// Commit implements storage.Store.
func (d *Disk) Commit(batch *storage.Batch) error {
	d.mu.Lock()
	for d.waiting = true; d.held && !d.broken; {
		d.changed.Wait()
	}
	d.waiting = false
	broken := d.broken
	d.mu.Unlock()
	if broken {
		return errors.New("the test's disk has failed")
	}
	return d.Store.Commit(batch)
}

// Read implements storage.Store.
func (d *Disk) Read(first, last storage.Key, size int) ([]storage.Record, error) {
	records, err := d.Store.Read(first, last, size)
	for _, r := range records {
		d.BytesRead.Add(int64(r.Size()))
	}
	return records, err
}
