package frame

import (
	"bytes"
	"cmp"
	"fmt"
	"math"

	"github.com/trestle-mq/trestle/core/limit"
)

// Limits bound one frame. A field left at zero takes its default.
type Limits struct {
	// MaxBody is the size of the longest body. The default is 16 MiB.
	MaxBody int
	// MaxHeaders counts header lines, repeats included. The default is 1,000.
	MaxHeaders int
	// MaxHeaderBytes covers the command line and all header lines with their
	// line ends, but not the blank line after them. The default is 64 KiB.
	MaxHeaderBytes int
}

func (l Limits) body() int        { return cmp.Or(l.MaxBody, 16<<20) }
func (l Limits) headers() int     { return cmp.Or(l.MaxHeaders, 1000) }
func (l Limits) headerBytes() int { return cmp.Or(l.MaxHeaderBytes, 64<<10) }

// A Parser keeps no more working memory than this after Release.
const (
	maxKeptHeaders      = 128
	maxKeptScratchBytes = 4 << 10
)

// A Parser reads the frames of one connection. The zero value is ready for use.
// Version and Limits may change between calls.
type Parser struct {
	Version Version
	Limits  Limits

	frame   Frame
	scratch []byte // holds the unescaped text of frame
	at      progress
	// failedAt is how far the parser had come with the last frame that it refused.
	failedAt progress
}

// progress is what is known of an unfinished frame. It holds offsets from the
// frame's first byte, because the caller may move the bytes between calls.
type progress struct {
	searched  int // is where the search for the next LF or NUL goes on
	line      int // is where the accepted lines end, or 0 until the command is whole
	headers   int // counts the header lines that were accepted
	body      int // is where the body starts, or 0 until the head is whole
	length    int // is the content-length, if hasLength
	hasLength bool
}

// Parse reads the first frame of buf and returns it with the number of bytes
// used up. It never modifies buf. The Frame belongs to p, points into buf, and
// is valid until the next call of Parse or Release.
//
// If buf holds no whole frame, f and err are nil and consumed counts only
// leading heart-beats. Call again with the rest of buf, at any address, and more.
//
// An error ends the stream. With it, f holds the headers read so far, so that a
// receipt can be answered, or is nil if there are none.
func (p *Parser) Parse(buf []byte) (f *Frame, consumed int, err error) {
	beats := heartBeatBytes(buf)
	buf = buf[beats:]
	if isBlank(buf) {
		return nil, beats, nil
	}
	size, err := p.advance(buf)
	switch {
	case err != nil:
		p.failedAt = p.at
		f = p.partialFrame(buf)
	case size == 0:
		return nil, beats, nil
	default:
		f = &p.frame
	}
	p.at = progress{}
	return f, beats + size, err
}

// Release drops p's references to the buffers it was given, and any memory that
// an unusually large frame made it take. An unfinished frame can still be resumed.
func (p *Parser) Release() {
	headers := p.frame.Headers[:0]
	if cap(headers) > maxKeptHeaders {
		headers = nil
	}
	clear(headers[:cap(headers)])
	p.frame = Frame{Headers: headers}
	if cap(p.scratch) > maxKeptScratchBytes {
		p.scratch = nil
	}
}

// advance returns the size of the frame that starts buf, or 0 if it is unfinished.
// The head is read as it arrives. Where that took an earlier call, it is read
// once more when it ends and once more when the body does.
func (p *Parser) advance(buf []byte) (int, error) {
	headWasRead := p.at.body > 0
	if !headWasRead {
		err := p.readHead(buf)
		if err != nil || p.at.body == 0 {
			return 0, err
		}
	}
	end, err := p.findBodyEnd(buf)
	if err != nil || end == 0 {
		return 0, err
	}
	if headWasRead {
		if err := p.rereadLines(buf); err != nil {
			return 0, err
		}
	}
	p.frame.Body = buf[p.at.body:end:end]
	p.frame.HasLength = p.at.hasLength
	return end + 1, nil
}

// partialFrame returns the headers that were accepted before an error, if any were.
func (p *Parser) partialFrame(buf []byte) *Frame {
	if p.at.line == 0 {
		return nil
	}
	_ = p.rereadLines(buf) // The first error is the one to report.
	if len(p.frame.Headers) == 0 {
		return nil
	}
	p.frame.Body, p.frame.HasLength = nil, false
	return &p.frame
}

// heartBeatBytes measures the line ends at the start of buf.
func heartBeatBytes(buf []byte) int {
	n := 0
	for n < len(buf) {
		switch {
		case buf[n] == '\n':
			n++
		case buf[n] == '\r' && n+1 < len(buf) && buf[n+1] == '\n':
			n += 2
		default:
			return n
		}
	}
	return n
}

// maxCommandBytes leaves room for mistaken commands, which the caller can
// refuse by name and with a receipt id.
const maxCommandBytes = 32

// readHead goes on through the command and headers. Once it has met the blank
// line, p.at.body is set and p.frame holds them.
func (p *Parser) readHead(buf []byte) error {
	resumed := p.at.line > 0
	err := p.readLines(buf)
	if err != nil || p.at.body == 0 {
		return err
	}
	if resumed {
		err = p.rereadLines(buf)
	} else {
		err = p.unescapeHeaders(buf[:p.at.line])
	}
	if err != nil {
		return err
	}
	return p.readLength()
}

// rereadLines points p.frame at the lines accepted so far, where they are now.
func (p *Parser) rereadLines(buf []byte) error {
	saved, lines := p.at, buf[:p.at.line]
	p.at = progress{}
	lineErr := p.readLines(lines)
	escapeErr := p.unescapeHeaders(lines)
	p.at = saved
	if lineErr != nil {
		return lineErr
	}
	return escapeErr
}

// readLines puts the lines that are new in buf into p.frame, still escaped.
func (p *Parser) readLines(buf []byte) error {
	p.frame.Headers = p.frame.Headers[:0]
	if p.at.line == 0 {
		command, next, err := readCommand(buf)
		if next == 0 {
			return err
		}
		p.frame.Command = command
		p.at.line, p.at.searched = next, next
	}
	from := p.at.searched
	err := p.readHeaders(buf)
	// A NUL is reported ahead of any later fault, so that the error does not depend on how the input was cut.
	to := min(p.at.searched, p.Limits.headerBytes())
	if from < to {
		if nul := bytes.IndexByte(buf[from:to], 0); nul >= 0 {
			p.at.line = bytes.LastIndexByte(buf[:from+nul], '\n') + 1
			return fmt.Errorf("a NUL follows %s in the headers; end them with a blank line, and keep NULs out of them",
				excerpt(buf[p.at.line:from+nul]))
		}
	}
	return err
}

// readCommand returns the first line and where the next starts, or 0 if it is unfinished.
func readCommand(buf []byte) (command []byte, next int, err error) {
	n := 0
	for n < len(buf) && n < maxCommandBytes && isCommandByte(buf[n], n == 0) {
		n++
	}
	rest := buf[n:]
	switch {
	case isBlank(rest):
		return nil, 0, nil
	case rest[0] == '\n':
		return buf[:n:n], n + 1, nil
	case rest[0] == '\r' && rest[1] == '\n':
		return buf[:n:n], n + 2, nil
	}
	return nil, 0, fmt.Errorf("expected a STOMP command, got %s; check the client's protocol, port and TLS setting, "+
		"and the content-length of any frame before", excerpt(buf))
}

func isCommandByte(c byte, first bool) bool {
	return 'A' <= c && c <= 'Z' || 'a' <= c && c <= 'z' ||
		!first && ('0' <= c && c <= '9' || c == '_' || c == '-')
}

// readHeaders accepts lines until a blank one, a faulty one or the end of buf.
func (p *Parser) readHeaders(buf []byte) error {
	at, maxBytes, maxHeaders := &p.at, p.Limits.headerBytes(), p.Limits.headers()
	if at.line > maxBytes {
		return headTooLong(maxBytes)
	}
	for {
		n := bytes.IndexByte(buf[at.searched:], '\n')
		if n < 0 {
			at.searched = len(buf)
			if len(buf) > maxBytes && !isBlank(buf[at.line:]) {
				return headTooLong(maxBytes)
			}
			return nil
		}
		line := trimCR(buf[at.line : at.searched+n])
		at.searched += n + 1
		switch {
		case len(line) == 0:
			at.body = at.searched
			return nil
		case at.searched > maxBytes:
			return headTooLong(maxBytes)
		case at.headers >= maxHeaders:
			return limit.Headers.Errorf("the frame has more than %d headers; send fewer or raise limits.max_headers", maxHeaders)
		}
		colon := bytes.IndexByte(line, ':')
		if colon < 0 {
			return fmt.Errorf("header line %s has no colon; write name:value, and put a blank line before the body", excerpt(line))
		}
		// Capacities are clipped so that appending to a result cannot write to buf.
		key, value := line[:colon:colon], line[colon+1:len(line):len(line)]
		if p.Version == V10 {
			key, value = trimBlanks(key), trimBlanks(value)
		}
		if len(key) == 0 {
			return fmt.Errorf("header line %s has no name; write name:value", excerpt(line))
		}
		p.frame.Headers = append(p.frame.Headers, Header{key, value})
		at.headers++
		at.line = at.searched
	}
}

func headTooLong(maxBytes int) error {
	return limit.HeaderSize.Errorf("the frame's command and headers take more than %d bytes; shorten them or raise limits.max_header_size", maxBytes)
}

// isBlank reports whether unfinished input holds at most the first half of a CRLF.
func isBlank(s []byte) bool {
	return len(s) == 0 || len(s) == 1 && s[0] == '\r'
}

func trimCR(line []byte) []byte {
	if n := len(line); n > 0 && line[n-1] == '\r' {
		return line[:n-1]
	}
	return line
}

func trimBlanks(s []byte) []byte {
	for len(s) > 0 && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	n := len(s)
	for n > 0 && (s[n-1] == ' ' || s[n-1] == '\t') {
		n--
	}
	return s[:n:n]
}

// excerpt quotes the start of a client's bytes for an error message.
func excerpt(s []byte) string {
	const shown = 40
	if len(s) > shown {
		return fmt.Sprintf("%q...", s[:shown])
	}
	return fmt.Sprintf("%q", s)
}

const contentLength = "content-length"

// readLength records the first content-length of p.frame, if it has one.
func (p *Parser) readLength() error {
	text := p.frame.Get(contentLength)
	if text == nil {
		return nil
	}
	length, ok := parseLength(text)
	if !ok {
		return fmt.Errorf("content-length %s is not a number; give the body's size in bytes, in digits only", excerpt(text))
	}
	p.at.length, p.at.hasLength = length, true
	maxBody := p.Limits.body()
	if length > maxBody {
		return limit.MessageSize.Errorf("content-length %s is over the limit of %d bytes; send less or raise limits.max_message_size",
			excerpt(text), maxBody)
	}
	return nil
}

// parseLength reads decimal digits. A number that would overflow gives math.MaxInt.
func parseLength(text []byte) (length int, ok bool) {
	for _, c := range text {
		switch {
		case c < '0' || c > '9':
			return 0, false
		case length >= math.MaxInt/10:
			length = math.MaxInt
		default:
			length = length*10 + int(c-'0')
		}
	}
	return length, len(text) > 0
}

// findBodyEnd returns the offset of the frame's closing NUL, or 0 if it has not arrived.
func (p *Parser) findBodyEnd(buf []byte) (int, error) {
	at := &p.at
	if at.hasLength {
		if len(buf)-at.body <= at.length {
			return 0, nil
		}
		end := at.body + at.length
		if buf[end] != 0 {
			return 0, fmt.Errorf("no NUL follows the %d bytes that content-length announced; count the body in bytes, not characters", at.length)
		}
		return end, nil
	}
	nul := bytes.IndexByte(buf[at.searched:], 0)
	if nul < 0 {
		at.searched = len(buf)
	} else {
		at.searched += nul
	}
	maxBody := p.Limits.body()
	if at.searched-at.body > maxBody {
		return 0, limit.MessageSize.Errorf("the body is over the limit of %d bytes; send less or raise limits.max_message_size", maxBody)
	}
	if nul < 0 {
		return 0, nil
	}
	return at.searched, nil
}
