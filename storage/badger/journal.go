package badger

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"time"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/storage"
)

const (
	// segmentSize is the size at which a segment is sealed.
	segmentSize = 16 << 20
	// A segment whose changes average largeChange bytes is sealed at largeSegmentSize instead. Otherwise a few
	// hundred large messages would fill it before their consumers had answered, and would all be written twice.
	largeChange      = 16 << 10
	largeSegmentSize = 64 << 20
	// segmentRecords bounds the index's memory when records are tiny.
	segmentRecords = 100_000
	// growthStep is how far a new file grows ahead of its commits.
	// A sync that only overwrites is about twice as quick as one that also grows the file.
	growthStep = 512 << 10

	// A commit's header is its number, the length of its batch, and a checksum of those two and the batch.
	commitHeaderSize = 8 + 8 + 4
	// maxJoinedWrite is the largest batch that is copied behind its header, to save a system call.
	maxJoinedWrite = 256 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	// A file grows by writes of zeros. Small writes keep the page cache's units small, and a sync scans whole units.
	zeros [32 << 10]byte
)

// A segment is one journal file, and an index of the last change that it holds for each key.
type segment struct {
	file    *os.File
	size    int64     // size is the length of the file.
	end     int64     // end is where the commits end. What follows is left from an earlier turn.
	changes int64     // changes counts those in its commits.
	last    uint64    // last is the number of the newest commit.
	started time.Time // started is the time of the first commit.
	index   *btree.BTreeG[location]
	buffer  []byte // buffer is reused for each write.
}

// A location says where in a segment a key's sealed value is.
type location struct {
	key    storage.Key
	offset int64
	size   uint32 // size is 0 for a deletion.
	isNew  bool   // isNew means that neither Badger nor an older segment holds the key.
}

func (l location) deleted() bool { return l.size == 0 }

// openSegment opens or creates a journal file, and returns the number of its first commit, or 0.
func openSegment(path string, salt uint32) (g *segment, firstCommit uint64, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	less := func(a, b location) bool { return a.key.Compare(b.key) < 0 }
	index := btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: 16})
	g = &segment{file: file, size: info.Size(), index: index}
	firstCommit, _, err = g.commitAt(0, salt)
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	return g, firstCommit, nil
}

// liveBytes returns the size of the values that a checkpoint of the segment would write.
func (g *segment) liveBytes() (size int64) {
	g.index.Scan(func(at location) bool {
		size += int64(at.size)
		return true
	})
	return size
}

func (g *segment) full() bool { return g.hasFilled(1) }

// hasFilled reports whether the segment has used up one nth of its room.
func (g *segment) hasFilled(nth int) bool {
	size := segmentSize
	if g.end >= g.changes*largeChange {
		size = largeSegmentSize
	}
	return g.end >= int64(size/nth) || g.index.Len() >= segmentRecords/nth
}

// commitChecksum returns the checksum of a commit. The salt is the store's secret,
// so that no message body left from an earlier turn can pass for a commit.
func commitChecksum(salt uint32, header, batch []byte) uint32 {
	return crc32.Update(crc32.Update(salt, castagnoli, header[:16]), castagnoli, batch)
}

// append writes and syncs one commit, and returns where its batch starts.
func (g *segment) append(number uint64, salt uint32, batch []byte) (int64, error) {
	head := binary.LittleEndian.AppendUint64(g.buffer[:0], number)
	head = binary.LittleEndian.AppendUint64(head, uint64(len(batch)))
	head = binary.LittleEndian.AppendUint32(head, commitChecksum(salt, head, batch))
	start := g.end + commitHeaderSize
	end := start + int64(len(batch))
	if len(batch) <= maxJoinedWrite {
		head = append(head, batch...)
	} else if _, err := g.file.WriteAt(batch, start); err != nil {
		return 0, err
	}
	g.buffer = head
	if _, err := g.file.WriteAt(head, g.end); err != nil {
		return 0, err
	}
	if end > g.size {
		g.growPast(end)
	}
	if err := syncData(g.file); err != nil {
		return 0, fmt.Errorf("sync %s: %w", g.file.Name(), err)
	}
	g.advance(number, end)
	return start, nil
}

// growPast extends the file with zeros. That is only for speed, so it ignores errors such as a full disk.
func (g *segment) growPast(end int64) {
	g.size = end
	for g.size < end+growthStep {
		n, err := g.file.WriteAt(zeros[g.size%int64(len(zeros)):], g.size)
		g.size += int64(n)
		if err != nil {
			return
		}
	}
}

func (g *segment) advance(number uint64, end int64) {
	if g.end == 0 {
		g.started = time.Now()
	}
	g.last, g.end = number, end
}

// addToIndex indexes a batch that starts at offset in the file.
func (g *segment) addToIndex(batch []byte, offset int64) {
	// A batch's keys mostly rise within each space, so each search starts where the last in that space has ended.
	var hints [8]btree.PathHint
	for change := range storage.Changes(batch) {
		g.changes++
		hint := &hints[int(change.Key.Space)%len(hints)]
		now := location{change.Key, offset + int64(change.Offset), uint32(len(change.Sealed)), change.Op == storage.OpInsert}
		if change.Op == storage.OpDelete {
			// A record that only this segment has held needs no tombstone.
			before, found := g.index.DeleteHint(now, hint)
			if !found || !before.isNew {
				g.index.SetHint(now, hint)
			}
			continue
		}
		before, found := g.index.SetHint(now, hint)
		if found && before.isNew != now.isNew {
			now.isNew = before.isNew
			g.index.SetHint(now, hint)
		}
	}
}

// commitAt reads the commit at offset. If there is no valid one it returns number 0,
// and as the batch whatever the header there claims, provided that it fits the file.
func (g *segment) commitAt(offset int64, salt uint32) (number uint64, batch []byte, err error) {
	var header [commitHeaderSize]byte
	room := g.size - offset - commitHeaderSize
	if room < 0 {
		return 0, nil, nil
	}
	if _, err := g.file.ReadAt(header[:], offset); err != nil {
		return 0, nil, err
	}
	length := binary.LittleEndian.Uint64(header[8:])
	if length > uint64(room) {
		return 0, nil, nil
	}
	batch = make([]byte, length)
	if _, err := g.file.ReadAt(batch, offset+commitHeaderSize); err != nil {
		return 0, nil, err
	}
	if commitChecksum(salt, header[:], batch) != binary.LittleEndian.Uint32(header[16:]) {
		return 0, batch, nil
	}
	return binary.LittleEndian.Uint64(header[:]), batch, nil
}

// commitAfterBroken returns the number of the valid commit, if any, behind the one that ended a replay.
// A crash tears only the last commit, so a newer one there shows damage that the mark is too old to show.
func (g *segment) commitAfterBroken(salt uint32) (uint64, error) {
	_, broken, err := g.commitAt(g.end, salt)
	if err != nil {
		return 0, err
	}
	number, _, err := g.commitAt(g.end+commitHeaderSize+int64(len(broken)), salt)
	return number, err
}

// replay indexes the commits that follow number after, and returns the last one's number.
func (g *segment) replay(after uint64, salt uint32) (uint64, error) {
	newestOffset := g.end
	for {
		number, batch, err := g.commitAt(g.end, salt)
		if err != nil {
			return after, err
		}
		if number != after+1 {
			return after, g.rewriteAndSync(newestOffset)
		}
		newestOffset = g.end
		// A checkpoint that was cut short has put some of these keys into Badger, so none counts as new.
		start := g.end + commitHeaderSize
		for change := range storage.Changes(batch) {
			g.changes++
			g.index.Set(location{key: change.Key, offset: start + int64(change.Offset), size: uint32(len(change.Sealed))})
		}
		g.advance(number, start+int64(len(batch)))
		after = number
	}
}

// rewriteAndSync makes the newest replayed commit, which starts at offset, durable. A killed process may have left
// it readable but unsynced. So may a failed sync, after which Linux writes its pages only if they change again.
func (g *segment) rewriteAndSync(offset int64) error {
	commit := io.NewSectionReader(g.file, offset, g.end-offset)
	if _, err := io.Copy(io.NewOffsetWriter(g.file, offset), commit); err != nil {
		return err
	}
	return g.file.Sync()
}

// sealedValue reads the bytes that a location points to.
func (g *segment) sealedValue(at location) ([]byte, error) {
	sealed := make([]byte, at.size)
	if _, err := g.file.ReadAt(sealed, at.offset); err != nil {
		return nil, fmt.Errorf("read %s: %w", g.file.Name(), err)
	}
	return sealed, nil
}

// segmentValues reads all the values of a sealed segment.
type segmentValues struct {
	in       *segment
	contents []byte // contents is the whole segment, or nil if each value is read by itself.
}

// values reads the segment in one go if that is cheaper than a system call for each value.
func (g *segment) values() (segmentValues, error) {
	const bytesPerCall = 4 << 10 // A call costs about as much as a copy of so many bytes.
	v := segmentValues{in: g}
	if g.end > 2*segmentSize || g.end > int64(g.index.Len())*bytesPerCall {
		return v, nil
	}
	var err error
	v.contents, err = g.sealedValue(location{size: uint32(g.end)})
	return v, err
}

func (v segmentValues) sealed(at location) ([]byte, error) {
	if v.contents == nil {
		return v.in.sealedValue(at)
	}
	return v.contents[at.offset:][:at.size], nil
}

// reset empties the segment for another turn. It keeps the room that this turn has needed.
func (g *segment) reset() error {
	used := min(g.end, largeSegmentSize)
	g.index.Clear()
	g.end, g.changes = 0, 0
	return g.shrink(max(used, segmentSize))
}

// shrink cuts the file of an empty segment back to a size, if it has grown far past that.
func (g *segment) shrink(size int64) error {
	if g.size <= 2*size {
		return nil
	}
	g.size = size
	return g.file.Truncate(g.size)
}
