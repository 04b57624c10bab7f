package record

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/storage"
)

// unfinishedFormat is all that the meta record holds while a restore or a salvage runs.
const unfinishedFormat = 0

var (
	// MetaKey is the key of a store's one Meta.
	MetaKey = storage.Key{Space: SpaceMeta}
	// UnfinishedMeta is the meta record of a store that is still being restored or salvaged.
	UnfinishedMeta = field.Writer{}.Uint(unfinishedFormat)
	// ErrUnfinishedRestore is the error for a store that has UnfinishedMeta.
	ErrUnfinishedRestore = errors.New("a restore or salvage into this store did not finish; run trestle restore again, or salvage into a new folder")
)

// A Meta describes a whole store.
type Meta struct {
	Format uint64
	// Identity tells the store from any other, so that a bridge's peer notices when it has been replaced.
	Identity uint64
	// Runs counts the starts of a gateway on this store.
	Runs uint64
}

// A NewerFormatError says that a later release has written the store.
type NewerFormatError struct{ Format uint64 }

func (e NewerFormatError) Error() string {
	return fmt.Sprintf("its records have format %d, and this release reads up to %d; use the release that wrote them, or a later one", e.Format, Format)
}

// Append appends the record.
func (m *Meta) Append(w field.Writer) field.Writer {
	return w.Uint(m.Format).Uint(m.Identity).Uint(m.Runs)
}

// Decode reads the record. It fails for a store that this release must not open.
func (m *Meta) Decode(value []byte) error {
	r := field.Read(value)
	m.Format = r.Uint()
	if m.Format == unfinishedFormat && r.Err() == nil {
		return ErrUnfinishedRestore
	}
	if m.Format > Format {
		return NewerFormatError{m.Format}
	}
	m.Identity, m.Runs = r.Uint(), r.Uint()
	return Damaged(MetaKey, r.Err())
}

// Renew gives the store a new identity, and counts a run.
func (m *Meta) Renew() {
	var identity [8]byte
	rand.Read(identity[:])
	m.Identity = binary.LittleEndian.Uint64(identity[:])
	m.Runs++
}
