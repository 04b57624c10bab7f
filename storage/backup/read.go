package backup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/storage"
)

// These errors say why a stream is refused.
var (
	ErrNotBackup = errors.New("this is not a Trestle backup")
	ErrNewer     = errors.New("the backup is from a newer release")
	ErrDamaged   = errors.New("the backup is damaged")
)

// A Summary describes a valid backup.
type Summary struct {
	Version int
	// Taken is the moment whose state the backup holds.
	Taken time.Time
	// Entries counts the records, and the changes made to them while they were copied.
	Entries  int64
	Size     int64
	Checksum uint32
}

// Verify reads a whole backup, and fails unless every byte is as it was written.
func Verify(r io.Reader) (Summary, error) {
	return read(r, func(entry) error { return nil }, func(int64) {})
}

// read visits the entries of each block once its checksum has passed. A value lasts until visit returns.
func read(r io.Reader, visit func(entry) error, progress func(bytes int64)) (Summary, error) {
	d := &decoder{r: r}
	if err := d.header(); err != nil {
		return Summary{}, err
	}
	for {
		kind, content, err := d.block()
		if err != nil {
			return Summary{}, err
		}
		switch kind {
		case blockEntries:
			err = d.entries(content, visit)
		case blockTrailer:
			err = d.trailer(content)
		default:
			err = d.damaged("a block has an unknown kind")
		}
		if err != nil {
			return Summary{}, err
		}
		progress(d.Size)
		if kind == blockTrailer {
			return d.Summary, nil
		}
	}
}

// A decoder reads a stream. Its Summary describes what it has read so far.
type decoder struct {
	Summary
	r   io.Reader
	buf []byte
}

func (d *decoder) header() error {
	header := make([]byte, len(magic)+2)
	err := d.readFull(header)
	got := min(int(d.Size), len(magic))
	if string(header[:got]) != magic[:got] {
		return fmt.Errorf("%w; name a file that trestle backup wrote, and unpack it first if it is compressed", ErrNotBackup)
	}
	if err == nil {
		err = d.verifyChecksum()
	}
	d.Version = int(binary.BigEndian.Uint16(header[len(magic):]))
	switch {
	case err != nil:
		return err
	case d.Version > version:
		return fmt.Errorf("%w: it has format %d, and this release reads up to %d; use the release that wrote it, or a later one", ErrNewer, d.Version, version)
	case d.Version < 1:
		return d.damaged("it has no version")
	}
	return nil
}

func (d *decoder) block() (kind byte, content []byte, err error) {
	var header [blockHeaderSize]byte
	if err := d.readFull(header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxBlockSize {
		return 0, nil, d.damaged("a block is too long")
	}
	d.buf = slices.Grow(d.buf[:0], int(size))[:size]
	if err := d.readFull(d.buf); err != nil {
		return 0, nil, err
	}
	return header[0], d.buf, d.verifyChecksum()
}

func (d *decoder) entries(content []byte, visit func(entry) error) error {
	for len(content) > 0 {
		if len(content) < entryHeaderSize {
			return d.damaged("an entry is cut short")
		}
		kind, key, size := content[0], storage.ParseKey(content[1:]), binary.BigEndian.Uint32(content[1+storage.KeySize:])
		content = content[entryHeaderSize:]
		known := kind == entryPut || kind == entryDelete && size == 0
		if !known || key.Space == 0 || size > uint32(min(len(content), storage.MaxValueSize)) {
			return d.damaged("an entry is malformed")
		}
		if err := visit(entry{storage.Record{Key: key, Value: content[:size]}, kind == entryDelete}); err != nil {
			return err
		}
		content = content[size:]
		d.Entries++
	}
	return nil
}

func (d *decoder) trailer(content []byte) error {
	if len(content) != trailerSize || binary.BigEndian.Uint64(content) != uint64(d.Entries) {
		return d.damaged("its last block does not match the number of entries")
	}
	d.Taken = time.UnixMilli(int64(binary.BigEndian.Uint64(content[8:]))).UTC()
	_, err := io.ReadFull(d.r, make([]byte, 1))
	switch {
	case err == nil:
		return d.damaged("there is extra data after its end")
	case !errors.Is(err, io.EOF):
		return fmt.Errorf("cannot read the backup: %w", err)
	}
	return nil
}

// readFull fills b with bytes that the next checksum covers.
func (d *decoder) readFull(b []byte) error {
	n, err := io.ReadFull(d.r, b)
	d.Size += int64(n)
	d.Checksum = crc32.Update(d.Checksum, castagnoli, b[:n])
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return d.damaged("it is cut short")
	case err != nil:
		return fmt.Errorf("cannot read the backup: %w", err)
	}
	return nil
}

// verifyChecksum reads and checks a checksum. Later ones do not cover it: a CRC over its own
// value is a constant, which would let whole blocks go missing unnoticed.
func (d *decoder) verifyChecksum() error {
	var stored [4]byte
	sum := d.Checksum
	err := d.readFull(stored[:])
	d.Checksum = sum
	if err == nil && binary.BigEndian.Uint32(stored[:]) != sum {
		return d.damaged("a checksum does not match")
	}
	return err
}

func (d *decoder) damaged(cause string) error {
	return fmt.Errorf("%w: %s, at byte %d; use another copy, or take a new backup", ErrDamaged, cause, d.Size)
}
