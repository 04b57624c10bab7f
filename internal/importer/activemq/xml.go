package activemq

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/trestle-mq/trestle/internal/importer"
)

// maxDepth bounds every recursion over the elements.
const maxDepth = 64

// maxXMLSize is in bytes, and far above the size of any activemq.xml.
const maxXMLSize = 4 << 20

// An element is an XML element. Its names have no namespace, since files use any prefix or none.
type element struct {
	name string
	at   importer.Position
	// attributes are sorted by name, which is the order in which Spring applies them.
	attributes []attribute
	children   []*element
	text       []byte
}

type attribute struct{ name, value string }

func (e *element) lookup(name string) (value string, found bool) {
	for _, a := range e.attributes {
		if a.name == name {
			return a.value, true
		}
	}
	return "", false
}

func (e *element) get(name string) string {
	value, _ := e.lookup(name)
	return value
}

// readElements returns the top-level elements. A fragment may have several.
func readElements(file string, text importer.Text) ([]*element, error) {
	if len(text.Content) > maxXMLSize {
		return nil, importer.Position{File: file}.Errorf("the file is larger than 4MiB; check that it is activemq.xml")
	}
	decoder := newDecoder(text)
	position := func() importer.Position {
		line, _ := decoder.InputPos()
		return importer.Position{File: file, Line: line}
	}
	open := []*element{{}}
	for {
		at := position()
		token, err := decoder.Token()
		parent := open[len(open)-1]
		if errors.Is(err, io.EOF) {
			return parent.children, nil
		}
		if err != nil {
			return nil, syntaxError(err, position(), parent)
		}
		switch token := token.(type) {
		case xml.StartElement:
			e, err := newElement(token, at)
			if err != nil {
				return nil, err
			}
			if len(open) > maxDepth {
				return nil, at.Errorf("elements are nested more than %d deep; check that each is closed", maxDepth)
			}
			parent.children = append(parent.children, e)
			open = append(open, e)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			parent.text = append(parent.text, token...)
		case xml.Directive:
			// A DTD can give attributes values that no element shows.
			if strings.Contains(string(token), "<!ATTLIST") {
				return nil, at.Errorf("the DOCTYPE declares attributes, which are not read; write their values on the elements, and remove it")
			}
		}
	}
}

// newDecoder lets the file's first bytes decide the encoding if they show it, and otherwise the XML declaration.
func newDecoder(text importer.Text) *xml.Decoder {
	decoder := xml.NewDecoder(strings.NewReader(text.Content))
	decoder.CharsetReader = func(label string, rest io.Reader) (io.Reader, error) {
		// A declaration that could be read as single bytes is not in UTF-16, whatever it says.
		if text.Unicode || strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return rest, nil
		}
		encoding, err := htmlindex.Get(label)
		if err != nil {
			return nil, err
		}
		return encoding.NewDecoder().Reader(rest), nil
	}
	return decoder
}

// spacesInAttributes does what XML asks of a parser, and Go's leaves out.
var spacesInAttributes = strings.NewReplacer("\n", " ", "\t", " ")

func newElement(start xml.StartElement, at importer.Position) (*element, error) {
	e := &element{name: start.Name.Local, at: at}
	seen := map[xml.Name]bool{}
	for _, a := range start.Attr {
		switch {
		case seen[a.Name]:
			return nil, at.Errorf("<%s> has the attribute %s twice; remove one", e.name, a.Name.Local)
		case a.Name.Space != "xmlns" && a.Name.Local != "xmlns" && a.Name.Local != "schemaLocation":
			e.attributes = append(e.attributes, attribute{a.Name.Local, spacesInAttributes.Replace(a.Value)})
		}
		seen[a.Name] = true
	}
	slices.SortStableFunc(e.attributes, func(a, b attribute) int { return strings.Compare(a.name, b.name) })
	return e, nil
}

// syntaxError adds the position and general advice to an error from the XML decoder.
func syntaxError(err error, at importer.Position, parent *element) error {
	reason := err.Error()
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		reason = syntax.Msg
	}
	// The decoder quotes the text after a stray &, which may be part of a password.
	reason, _, _ = strings.Cut(reason, " &")
	where := ""
	if parent.name != "" {
		where = fmt.Sprintf(" inside the <%s> of line %d", parent.name, parent.at.Line)
	}
	return at.Errorf("invalid XML%s (%.200q); use straight quotes, close every tag, write & as &amp;, "+
		"write out any entity of your own, and save the file in the encoding that it declares", where, reason)
}
