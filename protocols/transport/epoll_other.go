//go:build !linux

package transport

import "errors"

const canPark = false

// An epoll does not exist on this system, so each connection keeps its goroutine.
type epoll struct{}

func newEpoll() (*epoll, error) { return nil, errors.ErrUnsupported }

func (*epoll) add(int32) error               { return errors.ErrUnsupported }
func (*epoll) remove(int32)                  {}
func (*epoll) wait([]event) ([]event, error) { return nil, errors.ErrUnsupported }
func (*epoll) stop()                         {}
