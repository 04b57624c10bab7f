package gateway

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/config"
)

// This file decides when the gateway reloads, and remembers how that went. settings.go applies a reload.

const (
	// pollInterval is how often the files are looked at. Polling sees a swapped symbolic link anywhere in a path, and
	// works on network file systems, where notifications do neither.
	pollInterval = time.Second
	// patience is how long changed files may be unusable before that counts as a failure, since a certificate and
	// its key are often written a moment apart.
	patience = 5 * time.Second
	// retryInterval is for the repairs that leave no mark on a file, such as a change of its owner.
	retryInterval = time.Minute
)

// A Source is where a gateway's configuration comes from. The zero value is for one that has no file.
type Source struct {
	// Path is the configuration file, if there is one.
	Path string
	// Load reads the configuration.
	Load func() (config.Config, error)
}

// A reloader runs a gateway's reloads, one at a time.
type reloader struct {
	gateway *Gateway
	source  Source
	// mu is taken before Gateway.changing.
	mu sync.Mutex
	// whole is the reload of the configuration, and files that of the files which the running configuration names.
	// They fail separately, so that a fault in the configuration does not keep a renewed certificate out.
	whole, files watch
	// applied is how the configuration file was when the running configuration was read from it.
	applied snapshot
	// state is what the HTTP API reads, without waiting for a reload.
	state atomic.Pointer[admin.Reloads]
}

// A watch follows the files of one kind of reload.
type watch struct {
	// read is how the files were just before the last attempt, and polled how they were at the last poll.
	read, polled snapshot
	// retry is when to repeat a failed attempt although nothing has changed, or zero.
	retry time.Time
	// failure is the reason that has been reported, or empty.
	failure string
}

// A snapshot has what identifies the content of each of some files. The value is nil for a file that cannot be found.
type snapshot map[string]os.FileInfo

func snapshotOf(paths ...string) snapshot {
	s := snapshot{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			s[path] = nil
		} else if info.Mode().IsRegular() { // A pipe cannot be read twice.
			s[path] = info
		}
	}
	return s
}

func (s snapshot) equal(other snapshot) bool {
	return maps.EqualFunc(s, other, func(a, b os.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}

// poll reports whether an attempt is due, and whether it only repeats the last one. Files that have changed must stay
// the same for one interval, so that a file is not read while it is being written.
func (w *watch) poll() (isDue, isRetry bool) {
	before := w.polled
	w.polled = snapshotOf(slices.Collect(maps.Keys(w.read))...)
	if !w.polled.equal(w.read) {
		return w.polled.equal(before), false
	}
	return !w.retry.IsZero() && !time.Now().Before(w.retry), true
}

// newReloader must be called before the files that cfg names are read, or a change in between would be missed.
func newReloader(source Source, cfg config.Config) *reloader {
	r := &reloader{source: source}
	r.files.read = snapshotOf(cfg.NamedFiles()...)
	r.applied = r.snapshotOfSource()
	r.whole.read = maps.Clone(r.applied)
	r.state.Store(&admin.Reloads{})
	return r
}

func (r *reloader) snapshotOfSource() snapshot {
	if r.source.Path == "" {
		return snapshot{}
	}
	return snapshotOf(r.source.Path)
}

// Reread reads the configuration again from its source, and applies it as Reload does. It returns the keys that have
// changed and need a restart. A failure is logged, and is an alert until a reload succeeds.
func (g *Gateway) Reread() (needRestart []string, err error) {
	return g.reloader.onRequest(g.reloader.source.Load)
}

// Reload applies a new configuration, and disconnects only the clients and links that it must. If it returns an error,
// nothing has changed.
func (g *Gateway) Reload(cfg config.Config) error {
	_, err := g.reloader.onRequest(func() (config.Config, error) { return cfg, nil })
	return err
}

func (r *reloader) onRequest(load func() (config.Config, error)) (needRestart []string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	needRestart, err = r.reloadWhole(load)
	if err != nil {
		r.report(&r.whole, err)
	}
	return needRestart, err
}

// reloadWhole applies the configuration that load returns, or the running one if load is nil.
func (r *reloader) reloadWhole(load func() (config.Config, error)) (needRestart []string, err error) {
	g := r.gateway
	r.whole.read = r.snapshotOfSource()
	cfg := g.settings.Load().Config
	if load != nil {
		cfg, err = load()
		if err != nil {
			return nil, err
		}
	}
	named := snapshotOf(cfg.NamedFiles()...)
	needRestart, err = g.apply(cfg)
	if err != nil {
		maps.Copy(r.whole.read, named) // The repair may be to one of these.
		return nil, err
	}
	r.applied = maps.Clone(r.whole.read)
	r.whole = watch{read: r.whole.read}
	r.files = watch{read: named}
	r.publish(0)
	if len(needRestart) > 0 {
		g.log.Warn().Strs("keys", needRestart).Msg("these keys have changed, and need a restart to take effect")
	}
	g.log.Info().Msg("reloaded the configuration")
	return needRestart, nil
}

// reloadFiles reads the files that the running configuration names, and leaves the configuration file alone.
func (r *reloader) reloadFiles() error {
	cfg := r.gateway.settings.Load().Config
	r.files.read = snapshotOf(cfg.NamedFiles()...)
	if _, err := r.gateway.apply(cfg); err != nil {
		return err
	}
	r.files = watch{read: r.files.read}
	if len(r.applied) > 0 && r.applied.equal(r.snapshotOfSource()) {
		// The configuration file has nothing new, so only the files that have just been read can have failed its reload.
		r.whole = watch{read: maps.Clone(r.applied)}
	}
	r.publish(0)
	r.gateway.log.Info().Msg("reloaded the files that the configuration names, because one has changed")
	return nil
}

func (r *reloader) report(w *watch, err error) {
	w.failure = err.Error()
	r.publish(1)
	r.gateway.log.Error().Err(err).Msg("cannot reload the configuration, so nothing has changed")
}

func (r *reloader) publish(newFailures int64) {
	r.state.Store(&admin.Reloads{Failure: cmp.Or(r.files.failure, r.whole.failure), Failures: r.state.Load().Failures + newFailures})
}

// follow reloads what auto_reload asks for, until the gateway stops.
func (r *reloader) follow() {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-r.gateway.running.Done():
			return
		case <-ticker.C:
			r.poll()
		}
	}
}

func (r *reloader) poll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	mode := r.gateway.settings.Load().AutoReload
	if mode == config.ReloadAll {
		r.attemptIfDue(&r.whole, func() error {
			_, err := r.reloadWhole(r.source.Load)
			return err
		})
	}
	if mode != config.ReloadNone {
		r.attemptIfDue(&r.files, r.reloadFiles)
	}
}

func (r *reloader) attemptIfDue(w *watch, reload func() error) {
	isDue, isRetry := w.poll()
	if !isDue {
		return
	}
	err := reload()
	switch {
	case err == nil:
	case !isRetry:
		w.retry = time.Now().Add(patience)
	default:
		w.retry = time.Now().Add(retryInterval)
		if err.Error() != w.failure {
			r.report(w, err)
		}
	}
}

// upkeep implements admin.API.Upkeep.
func (g *Gateway) upkeep() admin.Upkeep {
	return admin.Upkeep{Reloads: *g.reloader.state.Load(), Certificates: g.settings.Load().certificates}
}
