package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gobwas/ws"
)

// These describe a frame's header. RFC 6455, section 5.2, has the layout.
const (
	finalBit     = 0x80
	maskedBit    = 0x80
	lengthIn2    = 126 // says that the length is in the next two bytes
	lengthIn8    = 127 // says that the length is in the next eight bytes
	maskSize     = 4
	minHeaderLen = 2
)

// errWebSocket marks a fault of the peer's in the WebSocket protocol.
var errWebSocket = errors.New("a WebSocket frame is not valid")

var errTextMessage = fmt.Errorf("%w: a message came as text, which this protocol does not allow; send binary messages", errWebSocket)

var errNotUTF8 = fmt.Errorf("%w: a text message is not UTF-8; send such data in a binary message", errWebSocket)

// An incomingFrame is the frame that is being read.
type incomingFrame struct {
	// partial is a header or a control frame's payload, as far as it has arrived.
	partial  []byte
	left     int64 // is how much of the payload has yet to come
	mask     [maskSize]byte
	maskedTo uint8 // is the place in mask of the payload's next byte
	opCode   ws.OpCode
}

// Read reads the socket once, and returns the payloads of the data frames in what came. There may be none.
func (w *webSocket) Read(p []byte) (n int, err error) {
	switch {
	case w.err != nil:
		return 0, w.err
	case w.early != nil:
		n = copy(p, w.early)
		w.early = w.early[n:]
		if len(w.early) == 0 {
			w.early = nil
		}
	default:
		n, err = w.conn.socket.Read(p)
	}
	n, w.err = w.decode(p[:n])
	if w.err != nil {
		return n, w.err
	}
	return n, err
}

// decode moves the payloads of the data frames in b to its start, unmasked, and returns their length.
func (w *webSocket) decode(b []byte) (n int, err error) {
	f := &w.frame
	for rest := b; len(rest) > 0 && err == nil; {
		if f.left == 0 {
			rest, err = w.takeHeader(rest)
			continue
		}
		payload := rest[:min(int64(len(rest)), f.left)]
		rest = rest[len(payload):]
		ws.Cipher(payload, f.mask, int(f.maskedTo))
		f.maskedTo = uint8((int(f.maskedTo) + len(payload)) % maskSize)
		f.left -= int64(len(payload))
		if !f.opCode.IsControl() {
			if w.isText {
				payload, err = w.checkText(payload)
			}
			n += copy(b[n:], payload)
			continue
		}
		f.partial = append(f.partial, payload...)
		if f.left == 0 {
			err = w.endControlFrame()
		}
	}
	return n, err
}

// checkText takes the next piece of a text message, and returns as much of it as is UTF-8. RFC 6455, section 8.1, requires the check.
func (w *webSocket) checkText(piece []byte) ([]byte, error) {
	valid := w.text.check(piece)
	isLast := w.frame.left == 0 && !w.isFragmented
	if valid < len(piece) || isLast && w.text.isWithinCharacter() {
		w.closeStatus = ws.StatusInvalidFramePayloadData
		return piece[:valid], errNotUTF8
	}
	return piece, nil
}

// takeHeader takes as much of a header as b has, and begins its frame if it is whole. It returns the rest of b.
func (w *webSocket) takeHeader(b []byte) (rest []byte, err error) {
	f := &w.frame
	held, start := len(f.partial), b
	if held > 0 {
		start = slices.Concat(f.partial, b[:min(len(b), ws.MaxHeaderSize)])
	}
	header, size := parseHeader(start)
	if size == 0 {
		f.partial = append(f.partial, b...)
		return nil, nil
	}
	f.partial = nil
	return b[size-held:], w.beginFrame(header)
}

// parseHeader returns a size of 0 if b does not hold the whole header. Unlike ws.ReadHeader, it never waits or allocates.
func parseHeader(b []byte) (h ws.Header, size int) {
	if len(b) < minHeaderLen {
		return h, 0
	}
	h = ws.Header{
		Fin: b[0]&finalBit != 0, Rsv: b[0] >> 4 & 0x7, OpCode: ws.OpCode(b[0] & 0xf),
		Masked: b[1]&maskedBit != 0, Length: int64(b[1] &^ maskedBit),
	}
	maskAt := minHeaderLen
	switch h.Length {
	case lengthIn2:
		maskAt += 2
	case lengthIn8:
		maskAt += 8
	}
	size = maskAt
	if h.Masked {
		size += maskSize
	}
	if len(b) < size {
		return h, 0
	}
	switch h.Length {
	case lengthIn2:
		h.Length = int64(binary.BigEndian.Uint16(b[minHeaderLen:]))
	case lengthIn8:
		h.Length = int64(binary.BigEndian.Uint64(b[minHeaderLen:]))
	}
	copy(h.Mask[:], b[maskAt:size])
	return h, size
}

func (w *webSocket) beginFrame(h ws.Header) error {
	state := ws.StateServerSide
	if w.isFragmented {
		state |= ws.StateFragmented
	}
	if err := ws.CheckHeader(h, state); err != nil {
		return w.refuse(err)
	}
	if h.Length < 0 {
		return w.refuse(ws.ErrHeaderLengthMSB)
	}
	// Until SetFraming, the protocol is not known, and may be one that allows text.
	if h.OpCode == ws.OpText && w.framing.Split != nil && !w.framing.Text {
		w.closeStatus = ws.StatusUnsupportedData
		return errTextMessage
	}
	w.frame = incomingFrame{left: h.Length, mask: h.Mask, opCode: h.OpCode}
	if !h.OpCode.IsControl() {
		return w.beginDataFrame(h)
	}
	if h.Length == 0 {
		return w.endControlFrame()
	}
	return nil
}

func (w *webSocket) beginDataFrame(h ws.Header) (err error) {
	w.isFragmented = !h.Fin
	if h.OpCode != ws.OpContinuation {
		w.isText = h.OpCode == ws.OpText
	}
	if w.isText && h.Length == 0 {
		_, err = w.checkText(nil) // An empty frame may end its message within a character.
	}
	return err
}

func (w *webSocket) refuse(cause error) error {
	w.closeStatus = ws.StatusProtocolError
	if errors.Is(cause, ws.ErrProtocolInvalidUTF8) {
		w.closeStatus = ws.StatusInvalidFramePayloadData
	}
	return fmt.Errorf("%w: %w; check the client's WebSocket library, and any proxy before the gateway", errWebSocket, cause)
}

// endControlFrame acts on a ping, a pong or a close frame that has arrived whole.
func (w *webSocket) endControlFrame() error {
	payload := w.frame.partial
	w.frame.partial = nil
	switch w.frame.opCode {
	case ws.OpPing:
		w.sendPong(payload)
	case ws.OpClose:
		return w.acceptClose(payload)
	}
	return nil
}

// acceptClose returns io.EOF for a valid close frame, whose status the gateway's own will repeat.
func (w *webSocket) acceptClose(payload []byte) error {
	if len(payload) == 0 {
		return io.EOF
	}
	status, reason := ws.ParseCloseFrameData(payload)
	if err := ws.CheckCloseFrameData(status, reason); err != nil {
		return w.refuse(err)
	}
	w.closeStatus = status
	return io.EOF
}
