package badger

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/rs/zerolog"
)

// badgerLog passes on what Badger has to say. It is also the only place to learn of some failures,
// and of the steps of a compaction.
type badgerLog struct {
	store *Store
	rare  zerolog.Logger // for what Badger tries again twenty times a second
}

func newBadgerLog(s *Store) badgerLog {
	return badgerLog{s, s.log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})}
}

func (l badgerLog) Errorf(format string, args ...any) {
	text := firstLine(fmt.Sprintf(format, args...))
	if strings.Contains(format, "Cleaning up") { // Open returns that error too
		l.store.compactions.openFailed(errors.New(strings.TrimSuffix(strings.TrimPrefix(text, "Received err: "), ". Cleaning up...")))
		return
	}
	// Badger reports the write as done although this sync failed.
	if strings.Contains(format, "curlf sync") {
		err := l.store.fail(errors.New(text))
		// Only an exit keeps Badger from pointing their keys at the values that it has just lost.
		if l.store.moving.Load() {
			l.store.log.Fatal().Err(err).Msg("stopping at once, so that nothing stored is lost; check the disk")
		}
	}
	l.watchManifest(text)
	l.store.log.Error().Str("from", "badger").Msg(text)
}

func (l badgerLog) Warningf(format string, args ...any) {
	text := firstLine(fmt.Sprintf(format, args...))
	l.watchManifest(text)
	if strings.Contains(format, "LOG Compact FAILED") {
		l.store.compactions.ended(argument[int](args, 0), causeIn(fmt.Sprint(argument[error](args, 1))))
	}
	event := l.store.log.Debug()
	if strings.Contains(format, "While running doCompact:") {
		event = l.rare.Warn()
	}
	event.Str("from", "badger").Msg(text)
}

// watchManifest ends all writing if text tells of a failed edit of the manifest.
func (l badgerLog) watchManifest(text string) {
	if strings.Contains(text, filepath.Join(l.store.badgerDir(), badgerdb.ManifestFilename)+":") {
		_ = l.store.fail(errors.Join(causeIn(text), l.store.noteFailedEdit()))
	}
}

var compactionDump = regexp.MustCompile(`: \{compactorId.*\}`)

func causeIn(text string) error {
	return errors.New(compactionDump.ReplaceAllString(firstLine(text), ""))
}

func (l badgerLog) Infof(format string, _ ...any) {
	if format == "DropPrefix done" {
		l.store.compactions.endSharing(true)
	}
}

func (l badgerLog) Debugf(format string, args ...any) {
	switch c := l.store.compactions; {
	case strings.HasPrefix(format, "[%d] LOG Compact. Added %d keys."):
		c.building(argument[int](args, 0), argument[uint64](args, 1))
	case strings.HasPrefix(format, "Discard stats:"):
		c.finishing()
	case strings.HasSuffix(format, "Compaction for level: %d DONE"):
		c.ended(argument[int](args, 0), nil)
	case format == "Waiting for closer": // the tables are closed, and the folder is still locked
		c.endSharing(false)
	}
}

func argument[T any](args []any, at int) T {
	value, _ := args[at].(T)
	return value
}
