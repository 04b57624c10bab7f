package config

import "slices"

// NeedsRestart returns the keys that differ and that a running gateway cannot take up.
func NeedsRestart(running, wanted Config) (keys []string) {
	for _, k := range []struct {
		path string
		same bool
	}{
		{"name", running.Name == wanted.Name},
		{"listen", slices.Equal(sortedURLs(running.Listen), sortedURLs(wanted.Listen))},
		{"storage.dir", running.Storage.Dir == wanted.Storage.Dir},
		{"storage.url", running.Storage.URL == wanted.Storage.URL},
		{"storage.lease", running.Storage.Lease == wanted.Storage.Lease},
		{"storage.allow_unsynced", running.Storage.AllowUnsynced == wanted.Storage.AllowUnsynced},
		{"virtual_topic", slices.Equal(running.VirtualTopics, wanted.VirtualTopics)},
		{"log.level", running.Log.Level == wanted.Log.Level},
		{"log.format", running.Log.Format == wanted.Log.Format},
	} {
		if !k.same {
			keys = append(keys, k.path)
		}
	}
	return keys
}

func sortedURLs(listeners []Listener) (urls []string) {
	for _, l := range listeners {
		urls = append(urls, l.String())
	}
	slices.Sort(urls)
	return urls
}
