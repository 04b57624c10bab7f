package core

import (
	"errors"
	"fmt"
	"io"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/backup"
)

// Restore is backup.Restore for a gateway's store. The result has a new identity,
// so that peers do not take its rewound sequence numbers for the original's.
func Restore(open func() (io.ReadCloser, error), into storage.Store, progress func(bytes int64)) error {
	return backup.Restore(open, into, progress, backup.Hooks{
		Key:        metaKey,
		Unfinished: unfinishedMeta,
		Renew:      renewMeta,
	})
}

func renewMeta(record []byte) ([]byte, error) {
	m, err := decodeMeta(record)
	if errors.As(err, new(newerRecordsError)) {
		return nil, fmt.Errorf("%w: %w", backup.ErrNewer, err)
	} else if err != nil {
		return nil, errors.New("the backup holds no gateway's store; take one from a running gateway with trestle backup")
	}
	return m.renewed().encode(), nil
}
