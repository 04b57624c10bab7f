package gatewaytest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A STOMPFrame is a frame that the gateway sent. It is read without the gateway's own codec, and strictly.
type STOMPFrame struct {
	Command string
	// Headers are name and value, unescaped, in the order of the wire.
	Headers [][2]string
	Body    string
	// Head is the command and the header lines as they came.
	Head string
}

// Values returns the values of all headers with this name.
func (f STOMPFrame) Values(name string) (values []string) {
	for _, header := range f.Headers {
		if header[0] == name {
			values = append(values, header[1])
		}
	}
	return values
}

// Has reports whether the frame has a header with this name.
func (f STOMPFrame) Has(name string) bool { return len(f.Values(name)) > 0 }

// Get returns the first value of a header, or "".
func (f STOMPFrame) Get(name string) string { return append(f.Values(name), "")[0] }

// String shows the frame, cut short, for a failure message.
func (f STOMPFrame) String() string { return fmt.Sprintf("%.600q with body %.200q", f.Head, f.Body) }

var (
	stompEscapers = map[string]*strings.Replacer{
		"1.1": strings.NewReplacer(`\`, `\\`, ":", `\c`, "\n", `\n`),
		"1.2": strings.NewReplacer(`\`, `\\`, ":", `\c`, "\n", `\n`, "\r", `\r`),
	}
	stompEscapes = map[string]map[byte]byte{
		"1.1": {'\\': '\\', 'c': ':', 'n': '\n'},
		"1.2": {'\\': '\\', 'c': ':', 'n': '\n', 'r': '\r'},
	}
)

// encodeSTOMP encodes a frame. A header is "name:value", cut at its first colon.
func encodeSTOMP(version, command, body string, headers []string) string {
	var wire strings.Builder
	wire.WriteString(command + "\n")
	for _, header := range headers {
		if escaper := stompEscapers[version]; escaper != nil {
			name, value, _ := strings.Cut(header, ":")
			header = escaper.Replace(name) + ":" + escaper.Replace(value)
		}
		wire.WriteString(header + "\n")
	}
	if body != "" {
		fmt.Fprintf(&wire, "content-length:%d\n", len(body))
	}
	wire.WriteString("\n" + body + "\x00")
	return wire.String()
}

// readSTOMP reads a frame that starts at the reader's next byte.
func readSTOMP(in *bufio.Reader, version string) (f STOMPFrame, err error) {
	for {
		line, err := in.ReadString('\n')
		f.Head += line
		if err != nil {
			return f, fmt.Errorf("the frame %q was cut short: %w", f.Head, err)
		}
		line = strings.TrimSuffix(line, "\n")
		switch {
		case f.Command == "":
			f.Command = line
		case line == "":
			f.Body, err = readSTOMPBody(in, f)
			return f, err
		default:
			header, err := decodeSTOMPHeader(line, version)
			if err != nil {
				return f, err
			}
			f.Headers = append(f.Headers, header)
		}
	}
}

func readSTOMPBody(in *bufio.Reader, f STOMPFrame) (string, error) {
	if !f.Has("content-length") {
		body, err := in.ReadString(0)
		return strings.TrimSuffix(body, "\x00"), err
	}
	length, err := strconv.ParseUint(f.Get("content-length"), 10, 30)
	if err != nil {
		return "", fmt.Errorf("the content-length of %s: %w", f, err)
	}
	body := make([]byte, length+1)
	if _, err := io.ReadFull(in, body); err != nil {
		return "", fmt.Errorf("the body of %s: %w", f, err)
	}
	body, ended := bytes.CutSuffix(body, []byte{0})
	if !ended {
		return "", fmt.Errorf("no NUL follows the body of %s", f)
	}
	return string(body), nil
}

func decodeSTOMPHeader(line, version string) (header [2]string, err error) {
	name, value, found := strings.Cut(line, ":")
	escapes := stompEscapes[version]
	switch {
	case !found || name == "" || strings.Contains(line, "\x00"):
		return header, fmt.Errorf("%q is no header", line)
	case escapes == nil:
		return [2]string{name, value}, nil
	case strings.Contains(value, ":"), version == "1.2" && strings.Contains(line, "\r"):
		return header, fmt.Errorf("the header %q lacks an escape of STOMP %s", line, version)
	}
	for i, text := range []string{name, value} {
		plain := make([]byte, 0, len(text))
		for at := 0; at < len(text); at++ {
			octet := text[at]
			if octet == '\\' {
				at++
				if at == len(text) || escapes[text[at]] == 0 {
					return header, fmt.Errorf("the header %q has an escape that STOMP %s lacks", line, version)
				}
				octet = escapes[text[at]]
			}
			plain = append(plain, octet)
		}
		header[i] = string(plain)
	}
	return header, nil
}
