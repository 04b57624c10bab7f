package activemq

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trestle-mq/trestle/internal/config"
)

// maxDepth bounds every recursion over the elements.
const maxDepth = 64

// newDecoder returns a decoder for input. A byte order mark decides the encoding
// if there is one, and otherwise the XML declaration does.
func newDecoder(input io.Reader) (*xml.Decoder, error) {
	content, err := io.ReadAll(io.LimitReader(input, config.MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(content) > config.MaxFileSize {
		return nil, errors.New("the file is larger than 4MiB; check that it is activemq.xml")
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, err
	}
	hadByteOrderMark := !bytes.Equal(text, content)
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.CharsetReader = func(label string, rest io.Reader) (io.Reader, error) {
		if hadByteOrderMark {
			return rest, nil
		}
		encoding, err := htmlindex.Get(label)
		if err != nil {
			return nil, err
		}
		return encoding.NewDecoder().Reader(rest), nil
	}
	return decoder, nil
}

// readElements returns an unnamed root whose children are the top-level elements. A fragment may have several.
func readElements(input io.Reader) (*element, error) {
	decoder, err := newDecoder(input)
	if err != nil {
		return nil, err
	}
	open := []*element{{}}
	for {
		line, _ := decoder.InputPos()
		token, err := decoder.Token()
		parent := open[len(open)-1]
		if errors.Is(err, io.EOF) {
			return parent, nil
		}
		if err != nil {
			line, _ = decoder.InputPos()
			return nil, syntaxError(err, line, parent)
		}
		switch token := token.(type) {
		case xml.StartElement:
			e, err := newElement(token, line)
			if err != nil {
				return nil, err
			}
			if len(open) > maxDepth {
				return nil, fmt.Errorf("line %d: elements are nested over %d deep; check that each is closed", line, maxDepth)
			}
			parent.children = append(parent.children, e)
			open = append(open, e)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			parent.text = append(parent.text, token...)
		}
	}
}

func newElement(start xml.StartElement, line int) (*element, error) {
	e := &element{name: start.Name.Local, line: line}
	seen := map[xml.Name]bool{}
	for _, a := range start.Attr {
		switch {
		case seen[a.Name]:
			return nil, fmt.Errorf("line %d: <%s> has %s twice; keep one of the two", line, e.name, a.Name.Local)
		case a.Name.Space != "xmlns" && a.Name.Local != "xmlns" && a.Name.Local != "schemaLocation":
			e.attributes = append(e.attributes, attribute{name: a.Name.Local, value: a.Value})
		}
		seen[a.Name] = true
	}
	return e, nil
}

// syntaxError adds the position and general advice to an error from the XML decoder.
func syntaxError(err error, line int, parent *element) error {
	reason := err.Error()
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		reason = syntax.Msg
	}
	// The decoder quotes the text after a stray &, which may be part of a password.
	reason, _, _ = strings.Cut(reason, " &")
	where := ""
	if parent.name != "" {
		where = fmt.Sprintf(" inside the <%s> of line %d", parent.name, parent.line)
	}
	return fmt.Errorf("line %d: invalid XML%s (%.200q); use straight quotes, close every tag, write & as &amp;, and save the file in the encoding that it declares", line, where, reason)
}
