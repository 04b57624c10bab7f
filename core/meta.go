package core

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/storage"
)

// unfinishedFormat is all that the meta record holds while a restore or salvage runs.
const unfinishedFormat = 0

var (
	metaKey        = storage.Key{Space: spaceMeta}
	unfinishedMeta = field.Writer{}.Uint(unfinishedFormat)

	// ErrUnfinishedRestore is why Open refuses a store that holds part of a backup.
	ErrUnfinishedRestore = errors.New("a restore or salvage into this store did not finish; run trestle restore again, or salvage into a new folder")
)

// meta is the record that describes a whole store.
type meta struct{ format, identity, runs uint64 }

type newerRecordsError struct{ format uint64 }

func (e newerRecordsError) Error() string {
	return fmt.Sprintf("its records have format %d, and this release reads up to %d; use the release that wrote them, or a later one", e.format, recordFormat)
}

func decodeMeta(record []byte) (meta, error) {
	r := field.Read(record)
	m := meta{format: r.Uint()}
	switch {
	case m.format == unfinishedFormat && r.Err() == nil:
		return m, ErrUnfinishedRestore
	case m.format > recordFormat:
		return m, newerRecordsError{m.format}
	}
	if m.identity, m.runs = r.Uint(), r.Uint(); r.Err() != nil {
		return m, damaged(metaKey, r.Err())
	}
	return m, nil
}

func (m meta) encode() field.Writer {
	return field.Writer{}.Uint(m.format).Uint(m.identity).Uint(m.runs)
}

// renewed has a new identity, and counts a run.
func (m meta) renewed() meta {
	var identity [8]byte
	rand.Read(identity[:])
	return meta{m.format, binary.LittleEndian.Uint64(identity[:]), m.runs + 1}
}
