package workaround

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/dgraph-io/badger/v4/fb"
)

// This file reads Badger's tables. A table is a series of blocks of entries, followed by an index of the blocks.

// maxBlockSize is generous: Badger ends a block at 4 KiB, and a table holds no long value.
const maxBlockSize = 16 << 10

// cutChecksum splits off what ends each block and the index: a protobuf message with a CRC, and its length.
func cutChecksum(b []byte) (rest []byte, sum uint32, ok bool) {
	const sumFieldTag = 0x10
	if len(b) < 4 {
		return nil, 0, false
	}
	end := len(b) - 4
	size := binary.BigEndian.Uint32(b[end:])
	if size == 0 { // Protobuf leaves out a CRC of zero.
		return b[:end], 0, true
	}
	if size < 2 || size > 6 || int(size) > end || b[end-int(size)] != sumFieldTag {
		return nil, 0, false
	}
	number, n := binary.Uvarint(b[end-int(size)+1 : end])
	return b[:end-int(size)], uint32(number), n == int(size)-1
}

// checkedBlock returns a block without its checksum, or nil if it fails that checksum.
func checkedBlock(b []byte) []byte {
	block, sum, ok := cutChecksum(b)
	if !ok || len(block) <= 8 || crc32.Checksum(block, castagnoli) != sum {
		return nil
	}
	return block
}

// tableIndex returns a table's index and where it starts. If the index is damaged, it returns nil and the table's end.
func tableIndex(content []byte) (*fb.TableIndex, int) {
	rest, sum, ok := cutChecksum(content)
	if !ok || len(rest) < 4 {
		return nil, len(content)
	}
	end := len(rest) - 4
	size := uint64(binary.BigEndian.Uint32(rest[end:]))
	if size == 0 || size > uint64(end) || crc32.Checksum(rest[end-int(size):end], castagnoli) != sum {
		return nil, len(content)
	}
	return fb.GetRootAsTableIndex(rest[end-int(size):end], 0), end - int(size)
}

// verifyTable visits a table's entries up to the first damage. It returns the
// highest version in the table, and whether all of the table passes its checksums.
func verifyTable(content []byte, visit func(entry)) (newest uint64, valid bool) {
	index, _ := tableIndex(content)
	if index == nil {
		return 0, false
	}
	var position fb.BlockOffset
	for i := range index.OffsetsLength() {
		index.Offsets(&position, i)
		end := int(position.Offset() + position.Len())
		if end > len(content) {
			return 0, false
		}
		block := checkedBlock(content[position.Offset():end])
		if block == nil {
			return 0, false
		}
		for _, e := range blockEntries(block) {
			visit(e)
		}
	}
	return index.MaxVersion(), true
}

// scanTable visits the readable entries of a table that may be damaged, and returns the gaps between them.
// Where it must, it finds the blocks by their checksums, since a truncated table has lost its index.
func scanTable(content []byte, visit func(entry)) (gaps []gap) {
	index, end := tableIndex(content)
	sizes := blockSizes(index)
	var last entry
	readUpTo := 0
	for start := 0; start < end; {
		size := min(sizes[start], end-start)
		block := checkedBlock(content[start : start+size])
		if block == nil {
			block, size = findBlock(content[start:end])
		}
		entries := blockEntries(block)
		if len(entries) > 0 {
			if readUpTo < start {
				gaps = append(gaps, gap{from: readUpTo, to: start, before: last, after: entries[0]})
			}
			for _, e := range entries {
				visit(e)
			}
			last = entries[len(entries)-1]
			readUpTo = start + size
		}
		start += size
	}
	if readUpTo < end || index == nil {
		gaps = append(gaps, gap{from: readUpTo, to: end, before: last})
	}
	return gaps
}

// blockSizes maps the offset of each block in the index to its size. The index may be nil.
func blockSizes(index *fb.TableIndex) map[int]int {
	sizes := map[int]int{}
	if index == nil {
		return sizes
	}
	var position fb.BlockOffset
	for i := range index.OffsetsLength() {
		index.Offsets(&position, i)
		sizes[int(position.Offset())] = int(position.Len())
	}
	return sizes
}

// findBlock returns the block at the start of b. If there is none, size is the distance to where the next may start.
func findBlock(b []byte) (block []byte, size int) {
	for end := 1; end <= len(b) && (end <= maxBlockSize || size == 0); end++ {
		_, sum, ok := cutChecksum(b[:end])
		if !ok {
			continue
		}
		block = checkedBlock(b[:end])
		if block != nil {
			return block, end
		}
		if size == 0 && sum != 0 {
			size = end
		}
	}
	if size == 0 {
		size = len(b)
	}
	return nil, size
}

// blockEntries parses a block, which consists of its entries, their offsets and their number.
// An entry consists of the length of the prefix that its key has in common with the block's first key,
// the length of the rest of the key, that rest, the flags, two zeros and the value.
func blockEntries(block []byte) []entry {
	if block == nil {
		return nil
	}
	count := int64(binary.BigEndian.Uint32(block[len(block)-4:]))
	if count >= int64(len(block)/4) {
		return nil
	}
	offsetsStart := len(block) - 4 - 4*int(count)
	entries := make([]entry, 0, count)
	keys := make([]byte, 0, len(block))
	var firstKey []byte
	var start int64
	for i := 1; i <= int(count); i++ {
		end := int64(offsetsStart)
		if i < int(count) {
			end = int64(binary.NativeEndian.Uint32(block[offsetsStart+4*i:]))
		}
		if end < start+4 || end > int64(offsetsStart) {
			return nil
		}
		b := block[start:end]
		prefix, rest := int(binary.NativeEndian.Uint16(b)), int(binary.NativeEndian.Uint16(b[2:]))
		if prefix > len(firstKey) || prefix+rest <= versionSize || 4+rest+3 > len(b) {
			return nil
		}
		keys = append(keys, firstKey[:prefix]...)
		keys = append(keys, b[4:4+rest]...)
		key := slices.Clip(keys[len(keys)-prefix-rest:])
		if i == 1 {
			firstKey = key
		}
		entries = append(entries, newEntry(key, b[4+rest+3:], b[4+rest]))
		start = end
	}
	return entries
}
