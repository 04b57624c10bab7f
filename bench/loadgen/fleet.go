//go:build linux

package main

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

const fleetRegions = 4

// measureFleet measures -count devices that have a topic each, and publish to one wildcard subscriber for each region.
func measureFleet(qos int) func(*options, report) error {
	return func(o *options, r report) error {
		w := workload{pub: mqtt{}, sub: mqtt{}, dealt: true, asFleet: true, window: qos}
		for id := range cmp.Or(o.count, 10_000) {
			w.dests = append(w.dests, fmt.Sprintf("bench/fleet/%d/%d/telemetry", id%fleetRegions, id))
		}
		for region := range fleetRegions {
			w.groups = append(w.groups, groupSpec{dest: fmt.Sprintf("bench/fleet/%d/+/telemetry", region), consumers: 1})
		}
		r["devices"] = len(w.dests)
		return w.measure(o, r)
	}
}

// A fleet runs all its devices in one goroutine, in turn. A device writes one message once its previous one is
// delivered and confirmed. Only then does it read that PUBACK, so a message costs one or two system calls and no
// wake-up.
type fleet struct {
	devices  []device
	inflight int
	wake     chan struct{}
	finished chan struct{}
	puback   [4]byte
}

type device struct {
	*publisher
	socket *os.File
}

func (s *session) startFleet() error {
	if s.transport != "tcp" {
		return errors.New("a fleet needs -transport tcp")
	}
	f := &fleet{
		devices:  make([]device, len(s.pubs)),
		inflight: min(s.inflight, len(s.pubs)),
		wake:     make(chan struct{}, 1),
		finished: make(chan struct{}),
	}
	s.devices = f
	err := inParallel(len(s.pubs), dialers, func(_, id int) error {
		c, err := s.dial(s.pub, s.pubAddr, fmt.Sprint("device", id), false, 64)
		if err != nil {
			return err
		}
		defer c.Close()
		s.pubs[id].wake = f.wake
		f.devices[id].publisher = s.pubs[id]
		f.devices[id].socket, err = unpolled(c.socket, time.Until(s.deadline))
		return err
	})
	if err != nil {
		return err
	}
	go func() {
		defer close(f.finished)
		if err := f.run(); err != nil {
			s.fail(err)
		}
	}()
	return nil
}

// unpolled returns a blocking copy of s. Once s is closed, arriving bytes no longer wake Go's poller.
func unpolled(s *socket, timeout time.Duration) (*os.File, error) {
	raw, err := s.Conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	if failed := raw.Control(func(polled uintptr) { fd, err = syscall.Dup(int(polled)) }); failed != nil || err != nil {
		return nil, cmp.Or(failed, err)
	}
	limit := syscall.NsecToTimeval(int64(timeout))
	err = errors.Join(
		syscall.SetNonblock(fd, false),
		syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &limit))
	return os.NewFile(uintptr(fd), "socket"), err
}

func (f *fleet) run() error {
	n := len(f.devices)
	for id := 0; f.awaitDelivery(f.devices[(id+n-f.inflight)%n]); id = (id + 1) % n {
		if err := f.takeTurn(f.devices[id]); err != nil {
			return fmt.Errorf("device %d: %w", id, err)
		}
	}
	for id, d := range f.devices {
		if err := f.awaitPuback(d); err != nil {
			return fmt.Errorf("device %d: %w", id, err)
		}
	}
	return nil
}

// awaitDelivery waits for d's last message, and reports whether the load goes on.
func (f *fleet) awaitDelivery(d device) bool {
	for !d.stopped.Load() {
		if d.flows[0].progress.Load() >= d.sent.Load() {
			return true
		}
		<-f.wake
	}
	return false
}

func (f *fleet) takeTurn(d device) error {
	if err := f.awaitPuback(d); err != nil {
		return err
	}
	seq := d.sent.Add(1) - 1
	le.PutUint64(d.frame[d.bodyAt+seqAt:], seq)
	if d.patch != nil {
		d.patch(d.frame, seq)
	}
	_, err := d.socket.Write(d.frame)
	return err
}

func (f *fleet) awaitPuback(d device) error {
	seq := d.confirmed.Load()
	if d.window == 0 || seq == d.sent.Load() {
		return nil
	}
	if _, err := io.ReadFull(d.socket, f.puback[:]); err != nil {
		return fmt.Errorf("no PUBACK: %w", err)
	}
	if f.puback[0] != mqttPuback || binary.BigEndian.Uint16(f.puback[2:]) != mqttPacketID(seq) {
		return fmt.Errorf("got % x, want the PUBACK of packet %d", f.puback, mqttPacketID(seq))
	}
	d.confirmed.Add(1)
	return nil
}

func (f *fleet) close() {
	for _, d := range f.devices {
		if d.socket != nil {
			_, _ = d.socket.Write([]byte{mqttDisconnect, 0}) // the broker may be gone
			d.socket.Close()
		}
	}
}
