package transport

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// maxPongBytes bounds the pongs that wait to be sent. RFC 6455 lets the answer to the latest ping stand for the earlier ones.
const maxPongBytes = 1 << 10

// encode returns a batch in which each of the protocol's frames is a message of its own. It frees the batch that it is given.
func (w *webSocket) encode(batch *buffer) *buffer {
	defer batch.free()
	pongs := w.takePongs()
	out := newBuffer(len(pongs) + len(batch.b) + ws.MaxHeaderSize)
	out.b = append(out.b, pongs...)
	for rest := batch.b; len(rest) > 0; {
		payload := rest[:w.framing.Split(rest)]
		if len(out.b)+ws.MaxHeaderSize+len(payload) > cap(out.b) {
			out = out.resized(0, len(out.b)+2*len(rest)+ws.MaxHeaderSize)
		}
		opCode := ws.OpBinary
		if w.framing.Text && utf8.Valid(payload) {
			opCode = ws.OpText
		}
		out.b = appendFrame(out.b, opCode, payload)
		rest = rest[len(payload):]
	}
	return out
}

// appendFrame appends a frame that is a whole message. Unlike ws.WriteFrame, it does not allocate.
func appendFrame(out []byte, opCode ws.OpCode, payload []byte) []byte {
	out = append(out, finalBit|byte(opCode))
	switch {
	case len(payload) < lengthIn2:
		out = append(out, byte(len(payload)))
	case len(payload) <= math.MaxUint16:
		out = binary.BigEndian.AppendUint16(append(out, lengthIn2), uint16(len(payload)))
	default:
		out = binary.BigEndian.AppendUint64(append(out, lengthIn8), uint64(len(payload)))
	}
	return append(out, payload...)
}

// sendPong answers a ping. It does not block, so the reader goes on while the output is blocked.
func (w *webSocket) sendPong(payload []byte) {
	w.pongMu.Lock()
	if len(w.pongs) > maxPongBytes {
		w.pongs = w.pongs[:0]
	}
	w.pongs = appendFrame(w.pongs, ws.OpPong, payload)
	w.pongMu.Unlock()
	w.conn.Reply(nil) // This begins a batch, if there is none for the pong to go with.
	w.conn.Flush()
}

func (w *webSocket) takePongs() (frames []byte) {
	w.pongMu.Lock()
	defer w.pongMu.Unlock()
	frames, w.pongs = w.pongs, nil
	return frames
}

// sendClose writes the close frame, once all other output has ended.
func (w *webSocket) sendClose() {
	frame := appendFrame(nil, ws.OpClose, ws.NewCloseFrameBody(w.closeStatus, ""))
	_, _ = w.conn.socket.Write(frame) // The peer may have gone already.
}
