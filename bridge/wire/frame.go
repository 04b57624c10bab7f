// Package wire is the bridge protocol's encoding. docs/bridge-protocol.md describes the exchange.
//
// A reader ignores fields after those that it knows, and frames of unknown
// types from Optional on, so a later release can add either without a new version.
package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/trestle-mq/trestle/core/field"
)

// The versions of the protocol that this release speaks.
const (
	OldestVersion = 1
	NewestVersion = 1
)

// A Type is a kind of frame.
type Type uint8

// The values never change.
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
	Optional      Type = 128
	TypeProbe     Type = 129
	TypeHeard     Type = 130
	TypeFetched   Type = 131
	TypeBarrier   Type = 132
)

const (
	// HelloLimit bounds a frame before the peer has said who it is.
	HelloLimit = 1 << 20
	// FrameLimit has room for the largest message of any gateway.
	FrameLimit = 260 << 20

	headerSize  = 6
	trailerSize = 4
	// Overhead is what a frame adds to its payload.
	Overhead = headerSize + trailerSize
)

// The preamble is text that ends like a STOMP frame, so that a server of another protocol answers it at once.
const (
	magic       = "TRESTLE-BRIDGE "
	preambleEnd = "\n\n\x00"
)

// AppendPreamble appends what each side sends first.
func AppendPreamble(dst []byte) []byte {
	return fmt.Appendf(dst, "%s%d %d%s", magic, OldestVersion, NewestVersion, preambleEnd)
}

// ReadPreamble returns the length of the preamble at the start of b, or 0 if more is to come.
func ReadPreamble(b []byte) (int, error) {
	end := bytes.Index(b, []byte(preambleEnd))
	isBridge := bytes.HasPrefix(b, []byte(magic[:min(len(magic), len(b))]))
	switch {
	case !isBridge && bytes.Contains(b, []byte("ActiveMQ")):
		return 0, errors.New("the peer speaks ActiveMQ's OpenWire, and a bridge joins only Trestle gateways; name one's bridge:// listener")
	case !isBridge, end < 0 && len(b) > 64:
		first, _, _ := bytes.Cut(b, []byte("\n"))
		return 0, fmt.Errorf("the peer is no bridge: it began with %.20q; both ends must use a gateway's bridge:// listener", first)
	case end < 0:
		return 0, nil
	}
	var oldest, newest int
	if _, err := fmt.Sscanf(string(b[len(magic):end]), "%d %d", &oldest, &newest); err != nil || oldest > NewestVersion || newest < OldestVersion {
		return 0, fmt.Errorf("the peer speaks bridge protocol versions %.20q, and this gateway %d to %d; upgrade the older of the two",
			b[len(magic):end], OldestVersion, NewestVersion)
	}
	return end + len(preambleEnd), nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// headerCheck lets a damaged length be seen before the bytes that it asks for have come.
func headerCheck(h []byte) byte { return 0xA5 ^ h[0] ^ h[1] ^ h[2] ^ h[3] ^ h[4] }

// Begin opens a frame at the end of dst. The caller appends the payload, then calls End with dst's length before.
func Begin(dst []byte, t Type) field.Writer { return append(dst, 0, 0, 0, 0, byte(t), 0) }

// End closes the frame that begins at start.
func End(dst []byte, start int) []byte {
	frame := dst[start:]
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-headerSize))
	frame[5] = headerCheck(frame)
	return binary.LittleEndian.AppendUint32(dst, crc32.Checksum(frame, castagnoli))
}

// Append appends a frame whose payload is numbers.
func Append(dst []byte, t Type, numbers ...uint64) []byte {
	w := Begin(dst, t)
	for _, n := range numbers {
		w = w.Uint(n)
	}
	return End(w, len(dst))
}

// ErrDamaged means that bytes changed on their way.
var ErrDamaged = errors.New("a frame was damaged on its way; it is sent again, but check the network if this repeats")

// Read returns the frame at the start of b and its length, which is 0 if more is to come. The payload aliases b.
func Read(b []byte, limit int) (t Type, payload []byte, length int, err error) {
	if len(b) < headerSize {
		return 0, nil, 0, nil
	}
	size := uint64(binary.LittleEndian.Uint32(b))
	switch {
	case b[5] != headerCheck(b):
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
	return Type(b[4]), b[headerSize:end], end + trailerSize, nil
}
