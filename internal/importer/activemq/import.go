// Package activemq translates an ActiveMQ Classic activemq.xml into a Trestle
// configuration. It owns the mapping from ActiveMQ's elements to Trestle's keys,
// and asks package config whether each translated value is valid. It reads only
// the XML that it is given, and opens no file or address that the XML refers to.
//
// Where the XML does not set something, the result uses ActiveMQ's default.
// Whatever cannot be translated is reported in a note, which shows no password.
// The result never gives clients more access than the broker did.
package activemq

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// A conversion holds the state of one import. Each of its import methods adds tables to the output.
type conversion struct {
	root *element
	// broker is nil if the XML is only a fragment.
	broker *element
	importer.Result
	notes []note

	tls tlsUse
	// unknownPasswords counts the passwords that were replaced by a numbered variable.
	unknownPasswords int
}

// A note tells the user about something that was left out or changed.
type note struct {
	line int
	text string
}

// Import returns a configuration that is valid once its variables and PEM files
// exist, and a note for everything that was left out or that the user must decide.
// Each note starts with "line N: ", and so does an error that has a position.
func Import(xml io.Reader) (toml string, notes []string, err error) {
	root, err := readElements(xml)
	if err != nil {
		return "", nil, err
	}
	im := &conversion{root: root}
	im.Title = "Imported from ActiveMQ's configuration."
	brokers := root.find("broker")
	if len(brokers) > 1 {
		return "", nil, fmt.Errorf("line %d: this is a second <broker>; put each broker in its own file", brokers[1].line)
	}
	if len(brokers) == 1 {
		im.broker = brokers[0]
	}

	im.importName()
	users := im.users()
	im.importListeners(slices.ContainsFunc(users, func(t *importer.Table) bool { return !t.Disabled }))
	im.importStorage()
	im.importRedelivery()
	im.importPolicies()
	im.importVirtualTopics()
	im.importBridges()
	im.importTLS()
	im.Tables = append(im.Tables, users...)
	if !slices.ContainsFunc(root.children, func(e *element) bool { return e.visited }) {
		return "", nil, errors.New("there is no <broker> in this file, and no part of one such as <networkConnectors>; import ActiveMQ's activemq.xml")
	}
	im.noteUnused(root)

	toml = im.String()
	if err := im.Check(); err != nil {
		return "", nil, fmt.Errorf("the result would not be valid; remove the cause of this error from the XML: %w", err)
	}
	slices.SortStableFunc(im.notes, func(a, b note) int { return cmp.Compare(a.line, b.line) })
	for _, n := range im.notes {
		notes = append(notes, fmt.Sprintf("line %d: %s", n.line, n.text))
	}
	return toml, slices.Compact(notes), nil
}

func (im *conversion) note(e *element, format string, args ...any) {
	im.notes = append(im.notes, note{e.line, fmt.Sprintf(format, args...)})
}

func (im *conversion) importName() {
	if im.broker == nil {
		return
	}
	given := cmp.Or(im.broker.trimmed("brokerName"), "localhost")
	name := cmp.Or(importer.LegalName(given, 64), "localhost")
	if name != given {
		im.note(im.broker, "brokerName %.80q is not a valid gateway name, so it was changed to %q; check name in the result", given, name)
	}
	im.Top.Set("name", name)
}

// advice says what to use in place of an unsupported element or attribute, by its name.
var advice = map[string]string{
	"managementContext":           "use the HTTP API and the metrics",
	"useJmx":                      "use the HTTP API and the metrics",
	"advisorySupport":             "use the HTTP API and the metrics",
	"dataDirectory":               "set the gateway's data folder with storage.dir",
	"systemUsage":                 "limit queues with max_bytes in a [[policy]], and the disk with limits.disk_reserve",
	"memoryLimit":                 "backlogs are kept on disk, and max_bytes in a [[policy]] limits them",
	"producerFlowControl":         "max_bytes and overflow decide what a full queue does",
	"pendingMessageLimitStrategy": "limits.max_subscriber_bytes and limits.max_spill_bytes limit a slow subscriber's backlog",
	"networkBridgeFilterFactory":  "a bridge always sends messages back if their consumer has gone",
	"gcInactiveDestinations":      "an empty queue is deleted after limits.idle_queue_timeout",
	"destinations":                "a destination is created when it is first used",
	"compositeQueue":              "use a virtual topic, or send to a list of destinations",
	"compositeTopic":              "use a virtual topic, or send to a list of destinations",
	"redeliveryPolicyEntries":     "set max_redeliveries in a [[policy]]",
	"sslContext":                  "none of the imported connectors uses it",
	"anonymousAccessAllowed":      "with a [[user]] listed, every client must log in",
	"discoveryUri":                "list each peer in a [[bridge]]",
	"import":                      "the file that it refers to was not read",
	"jaasAuthenticationPlugin":    "its users are not in this file",
}

// noteUnused adds a note for every element and attribute that the importer has not read.
// It shows no attribute value except a class name, because any other may be a password.
func (im *conversion) noteUnused(e *element) {
	var plain []string
	for _, a := range e.attributes {
		hint, advised := advice[a.name]
		if advised && !a.read {
			im.note(e, "Trestle has no counterpart for %s of <%s>; %s", a.name, e.name, hint)
		} else if !a.read {
			plain = append(plain, a.name)
		}
	}
	if len(plain) > 0 {
		im.note(e, "Trestle has no counterpart for %s of <%s>", strings.Join(plain, ", "), e.name)
	}
	for _, child := range e.children {
		hint, advised := advice[child.name]
		switch {
		case child.handled:
		case child.visited, !advised && isWrapper(child):
			im.noteUnused(child)
		case advised:
			im.note(child, "Trestle has no counterpart for <%s>; %s", child.name, hint)
		case child.name == "bean":
			im.note(child, "Trestle has no counterpart for the bean of class %.200q", child.trimmed("class"))
		default:
			im.note(child, "Trestle has no counterpart for <%s>", child.name)
		}
	}
}

// isWrapper reports whether e only groups other elements, in which case the notes name those instead.
func isWrapper(e *element) bool { return len(e.attributes) == 0 && len(e.children) > 0 }
