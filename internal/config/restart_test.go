package config

import (
	"slices"
	"testing"
)

func TestNeedsRestart(t *testing.T) {
	t.Parallel()
	wantEqual(t, NeedsRestart(Default(), mustParse(t, everyKey(t))),
		[]string{"name", "listen", "storage.dir", "storage.lease", "storage.allow_unsynced", "virtual_topic", "log.level", "log.format"})
	wantEqual(t, NeedsRestart(mustParse(t, "storage.url = 'mysql://a/b'"), mustParse(t, "storage.url = 'mysql://a/c'")), []string{"storage.url"})

	running, reloadable := Default(), mustParse(t, everyKey(t))
	reloadable.Name, reloadable.Storage, reloadable.Log = running.Name, running.Storage, running.Log
	reloadable.Listen, reloadable.VirtualTopics = Default().Listen, running.VirtualTopics
	slices.Reverse(reloadable.Listen)
	wantEqual(t, len(NeedsRestart(running, reloadable)), 0)
}
