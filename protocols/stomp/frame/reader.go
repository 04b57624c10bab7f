package frame

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/trestle-mq/trestle/core/limit"
)

// ErrBodySkipped comes with a frame whose body was longer than Limits.MaxBody. The frame has only its command and its headers.
var ErrBodySkipped = errors.New("the frame's body is too long")

const (
	readSize = 64 << 10
	// maxKeptInput bounds the buffer that a Reader keeps after a long frame.
	maxKeptInput = 1 << 20
)

// A Reader reads frames from a stream that blocks, as a client does. A body that is too long costs it no memory, and does not end the stream.
type Reader struct {
	Parser
	source io.Reader
	input  []byte
	// start is where the input begins that has not been parsed.
	start int
}

// NewReader returns a Reader of STOMP 1.0, whose Version its caller changes once another is agreed.
func NewReader(source io.Reader, limits Limits) *Reader {
	return &Reader{Parser: Parser{Limits: limits}, source: source}
}

// Next returns the next frame, which is valid until the next call. Any error but ErrBodySkipped ends the stream.
func (r *Reader) Next() (*Frame, error) {
	for {
		f, consumed, err := r.Parse(r.input[r.start:])
		r.start += consumed
		key, isLimit := limit.Of(err)
		switch {
		case isLimit && key == limit.MessageSize && f != nil:
			return r.skipBody(f)
		case err != nil:
			return nil, err
		case f != nil:
			return f, nil
		}
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
}

// fill drops the input that has been parsed, and waits for more.
func (r *Reader) fill() error {
	rest := r.input[r.start:]
	switch {
	case len(rest) == 0 && cap(r.input) > maxKeptInput:
		r.input = nil
	case r.start > 0:
		r.input = append(r.input[:0], rest...)
	}
	r.start = 0
	r.input = slices.Grow(r.input, readSize)
	n, err := r.source.Read(r.input[len(r.input):cap(r.input)])
	r.input = r.input[:len(r.input)+n]
	if n > 0 {
		return nil // The source repeats its error at the next read.
	}
	return err
}

// skipBody reads past the end of the frame that the parser has refused, and returns a copy of its head.
func (r *Reader) skipBody(f *Frame) (*Frame, error) {
	head := &Frame{Command: bytes.Clone(f.Command), HasLength: r.failedAt.hasLength}
	for _, h := range f.Headers {
		head.Headers = append(head.Headers, Header{bytes.Clone(h.Key), bytes.Clone(h.Value)})
	}
	r.start += r.failedAt.body
	for left := r.failedAt.length; ; {
		skipped := min(left, len(r.input)-r.start)
		r.start += skipped
		left -= skipped
		if nul := bytes.IndexByte(r.input[r.start:], 0); nul >= 0 {
			r.start += nul + 1
			return head, ErrBodySkipped
		}
		r.start = len(r.input)
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
}
