package workaround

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

// These are the format strings of the log calls that the logger acts on.
// A test looks each one up in Badger's source, with its level and its arguments.
const (
	logOpenFailed       = "Received err: %v. Cleaning up..."
	logValueSyncFailed  = "Error while curlf sync: %v\n"
	logFlushFailed      = "error flushing memtable to disk: %v, retrying"
	logTableBuilt       = "[%d] LOG Compact. Added %d keys. Skipped %d keys. Iteration took: %v"
	logRangeDone        = "Discard stats: %v"
	logCompactionDone   = "[Compactor: %d] Compaction for level: %d DONE"
	logCompactionFailed = "[Compactor: %d] LOG Compact FAILED with error: %+v: %+v"
	logCompactionRetry  = "While running doCompact: %v\n"
	logDropPrefixDone   = "DropPrefix done"
	logTablesClosed     = "Waiting for closer"
)

const (
	// Badger retries a failed flush every second for ever, while commits and Close wait for it.
	// The database halts after maxFlushFailures failures in a row.
	maxFlushFailures = 30
	// A failure that comes flushFailureGap after the one before starts a new count.
	flushFailureGap = time.Minute
)

// A logger passes Badger's messages on to the gateway's log. Those messages are also the only sign
// of some failures, and of the steps of a compaction. Badger waits for each call to return.
type logger struct {
	monitor *monitor
	log     zerolog.Logger
	sampled zerolog.Logger // sampled is for failures that Badger retries twenty times a second.

	// Only Badger's one flushing goroutine uses these fields.
	flushFailures    int
	lastFlushFailure time.Time
}

func newLogger(m *monitor, log zerolog.Logger) *logger {
	log = log.With().Str("from", "badger").Logger()
	sampled := log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})
	return &logger{monitor: m, log: log, sampled: sampled}
}

// Errorf implements Badger's Logger.
func (l *logger) Errorf(format string, args ...any) {
	if format == logOpenFailed {
		l.monitor.openFailed(errorArgument(args, 0)) // Open returns the error, so it is not logged.
		return
	}
	text := firstLine(fmt.Sprintf(format, args...))
	l.log.Error().Msg(text)
	l.checkForManifestFailure(text)
	switch format {
	case logValueSyncFailed:
		// If this call returned, Badger would point keys at the values that it has just lost, and report success.
		l.monitor.halt(fmt.Errorf("a value log could not be synced: %w; check the disk", errorArgument(args, 0)))
	case logFlushFailed:
		l.countFlushFailure(errorArgument(args, 0))
	}
}

// Warningf implements Badger's Logger.
func (l *logger) Warningf(format string, args ...any) {
	text := firstLine(fmt.Sprintf(format, args...))
	l.checkForManifestFailure(text)
	switch format {
	case logCompactionRetry:
		l.sampled.Warn().Msg(text)
		return
	case logCompactionFailed:
		l.monitor.compactionEnded(argument[int](args, 0), errorArgument(args, 1))
	}
	l.log.Debug().Msg(text)
}

// Infof implements Badger's Logger.
func (l *logger) Infof(format string, _ ...any) {
	if format == logDropPrefixDone {
		l.monitor.endSharedPoint(true)
	}
}

// Debugf implements Badger's Logger.
func (l *logger) Debugf(format string, args ...any) {
	switch format {
	case logTableBuilt:
		isEmpty := argument[uint64](args, 1) == 0
		l.monitor.beforeTableWrite(argument[int](args, 0), isEmpty)
	case logRangeDone:
		l.monitor.rangeDone()
	case logCompactionDone:
		l.monitor.compactionEnded(argument[int](args, 0), nil)
	case logTablesClosed:
		l.monitor.endSharedPoint(false) // Badger still holds the folder's lock here.
	}
}

func (l *logger) countFlushFailure(cause error) {
	if time.Since(l.lastFlushFailure) >= flushFailureGap {
		l.flushFailures = 0
	}
	l.flushFailures++
	l.lastFlushFailure = time.Now()
	if l.flushFailures >= maxFlushFailures {
		l.monitor.halt(fmt.Errorf("a table could not be written in %d attempts: %w; check the disk and the limit on open files",
			l.flushFailures, cause))
	}
}

// checkForManifestFailure stops the caller's writes if text reports an error of the manifest's file.
func (l *logger) checkForManifestFailure(text string) {
	dir := l.monitor.dir
	if strings.Contains(text, filepath.Join(dir, badgerdb.ManifestFilename)+":") {
		l.monitor.onFailure(errors.Join(shortError(text), recordFailedEdit(dir)))
	}
}

// compactionDump matches the long description of a compaction that Badger adds to its errors.
var compactionDump = regexp.MustCompile(`: \{compactorId.*\}`)

func shortError(text string) error {
	return errors.New(compactionDump.ReplaceAllString(firstLine(text), ""))
}

func errorArgument(args []any, index int) error {
	return shortError(fmt.Sprint(argument[error](args, index)))
}

func argument[T any](args []any, index int) T {
	value, _ := args[index].(T)
	return value
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}
