// Package wire encodes and decodes the frames of the bridge protocol. docs/bridge-protocol.md describes the exchange.
//
// It has no socket and no state of a connection, and imports only values. It promises that a damaged frame is
// refused before its payload is used, and that a message's frame is written and read without allocating.
//
// A reader ignores the fields after those that it knows, and the frames of unknown
// types from Optional on. So a later release can add either without a new version of the protocol.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/trestle-mq/trestle/core/field"
)

// A Type is a kind of frame.
type Type uint8

// These are the types of frame. The values never change.
const (
	TypeHello     Type = 1
	TypeRefusal   Type = 2
	TypeResume    Type = 3
	TypeUpdate    Type = 4
	TypeSynced    Type = 5
	TypeStart     Type = 6
	TypeNumbered  Type = 7
	TypeTransient Type = 8
	TypeAck       Type = 9
	TypeWindow    Type = 10
	TypePause     Type = 11
	TypeBeat      Type = 12

	// Optional is the first of the types that a peer need not know.
	Optional    Type = 128
	TypeProbe   Type = 129
	TypeHeard   Type = 130
	TypeFetched Type = 131
	TypeBarrier Type = 132
	TypeRetire  Type = 133
)

const (
	// HelloLimit bounds the payload of a frame until the peer has said who it is.
	HelloLimit = 1 << 20
	// FrameLimit bounds the payload of any later frame. It has room for the largest message of any gateway.
	FrameLimit = 260 << 20

	// A frame's header is the payload's length in four bytes, the type, and a check byte. Its trailer is a CRC-32C of all before that.
	typeOffset  = 4
	checkOffset = 5
	headerSize  = 6
	trailerSize = 4
	// Overhead is the bytes that a frame adds to its payload.
	Overhead = headerSize + trailerSize
)

// ErrDamaged means that the bytes of a frame have changed on their way.
var ErrDamaged = errors.New("a frame was damaged on its way; it is sent again, but check the network if this repeats")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checkByte lets a reader see that a length is damaged, without waiting for the bytes that the length asks for.
func checkByte(header []byte) byte {
	return 0xA5 ^ header[0] ^ header[1] ^ header[2] ^ header[3] ^ header[typeOffset]
}

// Begin opens a frame at the end of dst. The caller appends the payload, and then calls End with the length that dst had.
func Begin(dst []byte, t Type) field.Writer { return append(dst, 0, 0, 0, 0, byte(t), 0) }

// End closes the frame that begins at dst[start]. It fills in the header, and appends the trailer.
func End(dst []byte, start int) []byte {
	frame := dst[start:]
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-headerSize))
	frame[checkOffset] = checkByte(frame)
	return binary.LittleEndian.AppendUint32(dst, crc32.Checksum(frame, castagnoli))
}

// Append appends a frame whose payload is only numbers.
func Append(dst []byte, t Type, numbers ...uint64) []byte {
	w := Begin(dst, t)
	for _, n := range numbers {
		w = w.Uint(n)
	}
	return End(w, len(dst))
}

// Read returns the frame at the start of b, and that frame's length, which is 0 if more bytes are needed. The payload aliases b.
// A payload that is longer than limit is refused as soon as its header has come.
func Read(b []byte, limit int) (t Type, payload []byte, length int, err error) {
	if len(b) < headerSize {
		return 0, nil, 0, nil
	}
	size := uint64(binary.LittleEndian.Uint32(b))
	switch {
	case b[checkOffset] != checkByte(b):
		return 0, nil, 0, ErrDamaged
	case size > uint64(limit):
		return 0, nil, 0, fmt.Errorf("a frame declares %d bytes, and may have %d", size, limit)
	case uint64(len(b)) < size+Overhead:
		return 0, nil, 0, nil
	}
	end := headerSize + int(size)
	if crc32.Checksum(b[:end], castagnoli) != binary.LittleEndian.Uint32(b[end:]) {
		return 0, nil, 0, ErrDamaged
	}
	return Type(b[typeOffset]), b[headerSize:end], end + trailerSize, nil
}
