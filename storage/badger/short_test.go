//go:build !long

package badger

// Small memtables make a store quick to open, and bring a flush and a compaction after little data.
// With the tag long, the same tests run with the size that a gateway uses.
func init() { memtableSize = 512 << 10 }
