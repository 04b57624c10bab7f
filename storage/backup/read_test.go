package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

// fixture returns a backup of format 1, which every release must go on reading.
func fixture(t testing.TB) []byte {
	t.Helper()
	file, err := os.ReadFile("testdata/version1.backup")
	must(t, err)
	return file
}

// sealed returns a file with good checksums, whatever its blocks hold.
func sealed(version uint16, blocks ...[]byte) []byte {
	var file bytes.Buffer
	e := &encoder{w: &file}
	e.writeChecked(binary.BigEndian.AppendUint16([]byte(magic), version))
	for _, block := range blocks {
		e.block = append(make([]byte, blockHeaderSize), block[1:]...)
		e.endBlock(block[0])
	}
	return file.Bytes()
}

func trailer(entries uint64) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{blockTrailer}, entries), make([]byte, 8)...)
}

func oneEntry(kind byte, key storage.Key, size uint32, value string) []byte {
	return append(binary.BigEndian.AppendUint32(key.Append([]byte{blockEntries, kind}), size), value...)
}

func wantRefused(t *testing.T, file []byte, want error) {
	t.Helper()
	_, err := Verify(bytes.NewReader(file))
	wantError(t, err, want)
	store := memory.New()
	wantError(t, Restore(opener(file), store, nil, keepMeta), want)
	storagetest.Expect(t, store, nil)
}

func TestVersion1(t *testing.T) {
	t.Parallel()
	file := fixture(t)
	got, err := Verify(iotest.OneByteReader(bytes.NewReader(file)))
	must(t, err)
	want := Summary{1, time.UnixMilli(1_700_000_000_000).UTC(), 6, int64(len(file)), binary.BigEndian.Uint32(file[len(file)-4:])}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	storagetest.Expect(t, restored(t, file), storagetest.Model{
		metaKey: []byte("meta"), {Space: 2, ID: 3, Lane: 4, Seq: 5}: []byte("new"), lastKey: nil,
	})
}

func TestEveryCutIsNoticed(t *testing.T) {
	t.Parallel()
	file := fixture(t)
	for size := range file {
		wantRefused(t, file[:size], ErrDamaged)
	}
	wantRefused(t, append(file, 0), ErrDamaged)
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	t.Parallel()
	file := fixture(t)
	for bit := range 8 * len(file) {
		flipped, want := bytes.Clone(file), ErrDamaged
		flipped[bit/8] ^= 1 << (bit % 8)
		if bit/8 < len(magic) {
			want = ErrNotBackup
		}
		wantRefused(t, flipped, want)
	}
}

func TestMisplacedBlocksAreNoticed(t *testing.T) {
	t.Parallel()
	a, b := oneEntry(entryPut, metaKey, 1, "a"), oneEntry(entryPut, metaKey, 1, "b")
	file := sealed(1, a, b, trailer(2))
	restored(t, file)
	first, second, end := len(sealed(1)), len(sealed(1, a)), len(sealed(1, a, b))
	wantRefused(t, slices.Concat(file[:first], file[second:end], file[first:second], file[end:]), ErrDamaged)
	wantRefused(t, slices.Concat(file[:second], file[first:second], file[end:]), ErrDamaged)
}

func TestMalformedContentIsRefused(t *testing.T) {
	t.Parallel()
	const tooLong = storage.MaxValueSize + 1
	for _, block := range [][]byte{
		{9}, {blockTrailer}, {blockEntries}, {blockEntries, entryPut},
		oneEntry(9, metaKey, 0, ""),
		oneEntry(entryPut, storage.Key{}, 0, ""),
		oneEntry(entryPut, metaKey, 2, "a"),
		oneEntry(entryDelete, metaKey, 1, "a"),
		oneEntry(entryPut, metaKey, tooLong, string(make([]byte, tooLong))),
	} {
		wantRefused(t, sealed(1, block, trailer(1)), ErrDamaged)
	}
	wantRefused(t, sealed(0, trailer(0)), ErrDamaged)
	wantRefused(t, sealed(version+1, trailer(0)), ErrNewer)
	wantRefused(t, []byte("{}"), ErrNotBackup)
}

func TestAFailedReadIsNotCalledDamage(t *testing.T) {
	t.Parallel()
	file := fixture(t)
	for size := range len(file) + 1 {
		_, err := Verify(io.MultiReader(bytes.NewReader(file[:size]), iotest.ErrReader(errOutside)))
		wantError(t, err, errOutside)
	}
}

func FuzzRestore(f *testing.F) {
	f.Add(fixture(f))
	f.Add(oneEntry(entryPut, numbered(1), 1, "a")[1:])
	f.Fuzz(func(t *testing.T, input []byte) {
		// Sealing the input takes it past the checksums, to the entries.
		for _, file := range [][]byte{input, sealed(1, append([]byte{blockEntries}, input...), trailer(1))} {
			if _, err := Verify(bytes.NewReader(file)); err == nil {
				restored(t, file)
			} else if errors.Is(err, ErrNotBackup) || errors.Is(err, ErrNewer) {
				wantRefused(t, file, errors.Unwrap(err))
			} else {
				wantRefused(t, file, ErrDamaged)
			}
		}
	})
}
