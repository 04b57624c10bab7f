package files

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/dgraph-io/badger/v4/fb"
)

// longestBlock is generous: Badger ends a block at 4 KiB, and a table holds no long value.
const longestBlock = 16 << 10

// cutChecksum splits off what ends each block and the index: a protobuf with a CRC, and its length.
func cutChecksum(b []byte) (rest []byte, sum uint32, ok bool) {
	if len(b) < 4 {
		return nil, 0, false
	}
	end := len(b) - 4
	size := binary.BigEndian.Uint32(b[end:])
	if size == 0 { // protobuf leaves a zero out
		return b[:end], 0, true
	}
	if size < 2 || size > 6 || int(size) > end || b[end-int(size)] != 0x10 {
		return nil, 0, false
	}
	number, n := binary.Uvarint(b[end-int(size)+1 : end])
	return b[:end-int(size)], uint32(number), n == int(size)-1
}

// checkedBlock returns a block without its checksum, or nil.
func checkedBlock(b []byte) []byte {
	if block, sum, ok := cutChecksum(b); ok && len(block) > 8 && crc32.Checksum(block, castagnoli) == sum {
		return block
	}
	return nil
}

// tableIndex returns a table's index and where it starts, or nil if it is damaged.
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

// checkTable returns the newest version in a table, and whether all of it passes its checksums.
func checkTable(content []byte) (newest uint64, whole bool) {
	index, _ := tableIndex(content)
	if index == nil {
		return 0, false
	}
	var block fb.BlockOffset
	for i := range index.OffsetsLength() {
		index.Offsets(&block, i)
		if end := int(block.Offset() + block.Len()); end > len(content) || checkedBlock(content[block.Offset():end]) == nil {
			return 0, false
		}
	}
	return index.MaxVersion(), true
}

// scanTable finds the blocks by their checksums where it must, since a table that was cut short has lost its index.
func scanTable(content []byte, visit func(Entry)) (gaps []Gap) {
	index, end := tableIndex(content)
	sizes := blockSizes(index)
	var last Entry
	readUpTo := 0
	for start := 0; start < end; {
		size := min(sizes[start], end-start)
		block := checkedBlock(content[start : start+size])
		if block == nil {
			block, size = blockAt(content[start:end])
		}
		if entries := blockEntries(block); len(entries) > 0 {
			if readUpTo < start {
				gaps = append(gaps, Gap{readUpTo, start, last, entries[0]})
			}
			for _, last = range entries {
				visit(last)
			}
			readUpTo = start + size
		}
		start += size
	}
	if readUpTo < end || index == nil {
		gaps = append(gaps, Gap{From: readUpTo, To: end, Before: last})
	}
	return gaps
}

// blockSizes returns them by offset.
func blockSizes(index *fb.TableIndex) map[int]int {
	sizes := map[int]int{}
	var block fb.BlockOffset
	for i := 0; index != nil && i < index.OffsetsLength(); i++ {
		index.Offsets(&block, i)
		sizes[int(block.Offset())] = int(block.Len())
	}
	return sizes
}

// blockAt returns the block at the start of b. If there is none, size is the distance to where the next may start.
func blockAt(b []byte) (block []byte, size int) {
	for end := 1; end <= len(b) && (end <= longestBlock || size == 0); end++ {
		if _, sum, ok := cutChecksum(b[:end]); !ok {
			continue
		} else if block = checkedBlock(b[:end]); block != nil {
			return block, end
		} else if size == 0 && sum != 0 {
			size = end
		}
	}
	if size == 0 {
		size = len(b)
	}
	return nil, size
}

// blockEntries reads the entries, their offsets and their number. An entry is how much of the block's
// first key it shares, the length of the rest, that rest, its flags, two zeros and the value.
func blockEntries(block []byte) (entries []Entry) {
	if block == nil {
		return nil
	}
	count := int64(binary.BigEndian.Uint32(block[len(block)-4:]))
	if count >= int64(len(block)/4) {
		return nil
	}
	offsets := len(block) - 4 - 4*int(count)
	var firstKey []byte
	entries, keys := make([]Entry, 0, count), make([]byte, 0, len(block))
	for i, start := 1, int64(0); i <= int(count); i++ {
		end := int64(offsets)
		if i < int(count) {
			end = int64(binary.NativeEndian.Uint32(block[offsets+4*i:]))
		}
		if end < start+4 || end > int64(offsets) {
			return nil
		}
		b := block[start:end]
		shared, own := int(binary.NativeEndian.Uint16(b)), int(binary.NativeEndian.Uint16(b[2:]))
		if shared > len(firstKey) || shared+own <= versionSize || 4+own+3 > len(b) {
			return nil
		}
		keys = append(append(keys, firstKey[:shared]...), b[4:4+own]...)
		key := slices.Clip(keys[len(keys)-shared-own:])
		if start = end; i == 1 {
			firstKey = key
		}
		entries = append(entries, newEntry(key, b[4+own+3:], b[4+own]))
	}
	return entries
}
