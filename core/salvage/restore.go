package salvage

import (
	"errors"
	"fmt"
	"io"

	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/backup"
)

// Restore fills an empty store from a backup of a gateway. The result has a new identity,
// so that the gateway's peers do not take its rewound sequence numbers for the original's.
func Restore(open func() (io.ReadCloser, error), into storage.Store, progress func(bytes int64)) error {
	return backup.Restore(open, into, progress, backup.Hooks{
		Key:        record.MetaKey,
		Unfinished: record.UnfinishedMeta,
		Renew:      renewMeta,
	})
}

func renewMeta(value []byte) ([]byte, error) {
	var meta record.Meta
	err := meta.Decode(value)
	if errors.As(err, new(record.NewerFormatError)) {
		return nil, fmt.Errorf("%w: %w", backup.ErrNewer, err)
	}
	if err != nil {
		return nil, errors.New("the backup holds no gateway's store; take one from a running gateway with trestle backup")
	}
	meta.Renew()
	return meta.Append(nil), nil
}
