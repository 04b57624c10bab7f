// Package activemq translates an ActiveMQ Classic activemq.xml into a Trestle
// configuration. It reads only what it is given, and follows no reference out of it.
//
// Where the XML is silent, the result has ActiveMQ's default. What cannot be
// carried over gets a note, and never leaves a gateway more open than the broker was.
package activemq

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// An importer holds one translation. Its import methods each add their tables.
type importer struct {
	root   *element
	broker *element // nil for a fragment
	top    table
	tables []*table
	notes  []note

	tls tlsUse
	// unknownPasswords counts those that got a numbered variable.
	unknownPasswords int
}

type note struct {
	line int
	text string
}

// Import returns a configuration that is valid once its variables and PEM files exist, and a
// note for each thing that is left out or left to decide. A note starts with "line N: ", as does an error with a place.
func Import(xml io.Reader) (toml string, notes []string, err error) {
	root, err := readElements(xml)
	if err != nil {
		return "", nil, err
	}
	im := &importer{root: root}
	if brokers := root.find("broker"); len(brokers) > 1 {
		return "", nil, fmt.Errorf("line %d: this is a second <broker>; give each a file of its own", brokers[1].line)
	} else if len(brokers) == 1 {
		im.broker = brokers[0]
	}

	im.importName()
	users := im.users()
	im.importListeners(slices.ContainsFunc(users, func(t *table) bool { return !t.disabled }))
	im.importStorage()
	im.importRedelivery()
	im.importPolicies()
	im.importVirtualTopics()
	im.importBridges()
	im.importTLS()
	im.tables = append(im.tables, users...)
	if !slices.ContainsFunc(root.children, func(e *element) bool { return e.visited }) {
		return "", nil, errors.New("there is no <broker> here, nor a part of one such as <networkConnectors>; name ActiveMQ's activemq.xml")
	}
	im.noteTheRest(root)

	toml = im.render()
	if _, err := parse("result", toml); err != nil {
		return "", nil, fmt.Errorf("the result would not be valid; remove from the XML what causes this: %w", err)
	}
	slices.SortStableFunc(im.notes, func(a, b note) int { return cmp.Compare(a.line, b.line) })
	for _, n := range im.notes {
		notes = append(notes, fmt.Sprintf("line %d: %s", n.line, n.text))
	}
	return toml, slices.Compact(notes), nil
}

func (im *importer) note(e *element, format string, args ...any) {
	im.notes = append(im.notes, note{e.line, fmt.Sprintf(format, args...)})
}

func (im *importer) add(header string) *table {
	t := &table{header: header}
	im.tables = append(im.tables, t)
	return t
}

func (im *importer) render() string {
	parts := []string{"# Imported from ActiveMQ's configuration.\n"}
	for _, t := range append([]*table{&im.top}, im.tables...) {
		if len(t.settings)+len(t.comments) > 0 {
			parts = append(parts, t.String())
		}
	}
	return strings.Join(parts, "\n")
}

var notInNames = regexp.MustCompile(`[^\w.-]+`)

// legalName fits text to the characters of a gateway's or a bridge's name.
func legalName(text string, longest int) string {
	text = strings.Trim(notInNames.ReplaceAllString(text, "-"), "-")
	return text[:min(len(text), longest)]
}

func (im *importer) importName() {
	if im.broker == nil {
		return
	}
	given := cmp.Or(im.broker.word("brokerName"), "localhost")
	name := cmp.Or(legalName(given, 64), "localhost")
	if name != given {
		im.note(im.broker, "brokerName %.80q cannot name a gateway, so it became %q; check name", given, name)
	}
	im.top.set("name", name)
}
