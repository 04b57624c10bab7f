package core

import (
	"runtime"
	"sync"
	"unsafe"
	"weak"

	"github.com/trestle-mq/trestle/storage"
)

// shortestTrackedBody is the length from which a body that is read back is looked for in memory first.
const shortestTrackedBody = 64 << 10

// loadedBodies finds the long shared bodies that have been read from the store and are still in use, so that
// a thousand sessions which come back for one message hold it once. It keeps none of them alive.
type loadedBodies struct {
	byID sync.Map // of weak.Pointer[byte], to a body's first byte
}

// read returns the body that has an id and a size. Its bytes must never change.
func (l *loadedBodies) read(store storage.Store, id uint64, size int) ([]byte, error) {
	if known, ok := l.byID.Load(id); ok {
		if first := known.(weak.Pointer[byte]).Value(); first != nil {
			return unsafe.Slice(first, size), nil
		}
	}
	body, err := readLong(store, storage.Key{Space: spaceBody, ID: id}, nil)
	if err == nil && len(body) == size && size >= shortestTrackedBody {
		pointer := weak.Make(&body[0])
		l.byID.Store(id, pointer)
		runtime.AddCleanup(&body[0], func(id uint64) { l.byID.CompareAndDelete(id, pointer) }, id)
	}
	return body, err
}
