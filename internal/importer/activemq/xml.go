package activemq

import (
	"cmp"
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

// maxFileSize is in bytes, and far above the size of any activemq.xml.
const maxFileSize = 4 << 20

// newDecoder returns a decoder for input. A byte order mark decides the encoding
// if there is one, and otherwise the XML declaration does.
func newDecoder(input io.Reader) (*xml.Decoder, error) {
	text, err := importer.Read(input)
	if err != nil {
		return nil, err
	}
	if len(text.Content) > maxFileSize {
		return nil, errors.New("the file is larger than 4MiB; check that it is activemq.xml")
	}
	decoder := xml.NewDecoder(strings.NewReader(text.Content))
	decoder.CharsetReader = func(label string, rest io.Reader) (io.Reader, error) {
		if text.Unicode {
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
				return nil, fmt.Errorf("line %d: elements are nested more than %d deep; check that each is closed", line, maxDepth)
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
			return nil, fmt.Errorf("line %d: <%s> has the attribute %s twice; remove one", line, e.name, a.Name.Local)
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

// An element is an XML element that records which of its parts the importer has
// read, so that the others can be reported. A nil element has no attributes or children.
type element struct {
	name       string
	line       int
	attributes []attribute
	children   []*element
	text       []byte

	// visited means that the importer has looked at this element.
	visited bool
	// handled means that nothing inside this element needs a further note.
	handled bool
}

type attribute struct {
	name, value string
	read        bool
}

// get returns the value of an attribute, and marks it as read.
func (e *element) get(name string) string {
	if e == nil {
		return ""
	}
	i := slices.IndexFunc(e.attributes, func(a attribute) bool { return a.name == name })
	if i < 0 {
		return ""
	}
	e.attributes[i].read = true
	return e.attributes[i].value
}

// trimmed returns the value of an attribute without surrounding spaces.
func (e *element) trimmed(name string) string { return strings.TrimSpace(e.get(name)) }

// all returns the elements at the end of a path, and marks the path as visited. The step "*" matches any name.
func (e *element) all(path ...string) (found []*element) {
	if e == nil {
		return nil
	}
	if len(path) == 0 {
		return []*element{e}
	}
	for _, child := range e.children {
		if path[0] == "*" || child.name == path[0] {
			child.visited = true
			found = append(found, child.all(path[1:]...)...)
		}
	}
	return found
}

func (e *element) first(path ...string) *element {
	return cmp.Or(e.all(path...)...)
}

// find returns the outermost elements with a name, at any depth, and marks their
// ancestors as visited. Searching at any depth lets a fragment be read like a whole file.
func (e *element) find(name string) (found []*element) {
	for _, child := range e.children {
		inside := []*element{child}
		if child.name != name {
			inside = child.find(name)
		}
		child.visited = child.visited || len(inside) > 0
		found = append(found, inside...)
	}
	return found
}

// list returns the items of a comma-separated attribute.
func (e *element) list(name string) (items []string) {
	for item := range strings.SplitSeq(e.get(name), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}
