//go:build torture && linux

package disk

import (
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	pageSize   = 4096
	sectorSize = 512
)

var zeroPage = make([]byte, pageSize)

// An image is a file's content. Badger's files are large and mostly holes, so a page of zeros is nil.
type image struct {
	size  int64
	pages [][]byte
}

func pagesIn(size int64) int { return int((size + pageSize - 1) / pageSize) }

// page returns a whole page, which the caller must not change.
func (m *image) page(index int) []byte {
	if index >= len(m.pages) || m.pages[index] == nil {
		return zeroPage
	}
	return m.pages[index]
}

func (m *image) resize(size int64) {
	count := pagesIn(size)
	m.pages = append(m.pages, make([][]byte, max(0, count-len(m.pages)))...)[:count]
	tail := size % pageSize
	if size < m.size && tail > 0 {
		m.pages[count-1] = append(bytes.Clone(m.page(count - 1)[:tail]), zeroPage[tail:]...)
	}
	m.size = size
}

// A span is the bytes of a file from one offset up to, and without, another.
type span struct{ from, to int64 }

// load takes over a file's size, and the pages that the spans touch.
func (m *image) load(file *os.File, spans ...span) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	m.resize(info.Size())
	for _, s := range spans {
		for next, end := int(s.from/pageSize), pagesIn(min(s.to, m.size)); next < end; {
			data, hole, err := nextData(file, next, end)
			if err == nil {
				clear(m.pages[next:data])
				err = m.read(file, data, hole)
			}
			if err != nil {
				return err
			}
			next = hole
		}
	}
	return nil
}

// nextData returns the first run of pages, between two, that is not a hole. If there is none it is empty, and at the end.
func nextData(file *os.File, from, end int) (data, hole int, err error) {
	first, err := file.Seek(int64(from)*pageSize, unix.SEEK_DATA)
	var last int64
	if err == nil {
		last, err = file.Seek(first, unix.SEEK_HOLE)
	}
	if errors.Is(err, unix.ENXIO) {
		return end, end, nil
	}
	return min(int(first/pageSize), end), min(pagesIn(last), end), err
}

func (m *image) read(file *os.File, from, end int) error {
	const pagesPerRead = 64
	buffer := make([]byte, min(end-from, pagesPerRead)*pageSize)
	for index := from; index < end; index++ {
		at := (index - from) % pagesPerRead * pageSize
		if at == 0 {
			n, err := file.ReadAt(buffer, int64(index)*pageSize)
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			clear(buffer[n:])
		}
		if page := buffer[at : at+pageSize]; !bytes.Equal(page, m.page(index)) {
			m.pages[index] = bytes.Clone(page)
		}
	}
	return nil
}

// store makes a file that holds another image hold this one.
func (m *image) store(file *os.File, holds *image) error {
	for index := range m.pages {
		if page := m.page(index); !bytes.Equal(page, holds.page(index)) {
			if _, err := file.WriteAt(page, int64(index)*pageSize); err != nil {
				return err
			}
		}
	}
	return file.Truncate(m.size)
}
