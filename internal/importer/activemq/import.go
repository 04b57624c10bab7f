// Package activemq translates an ActiveMQ Classic activemq.xml, with the properties and JAAS
// files that it names, into a Trestle configuration. It owns the mapping from ActiveMQ's settings
// to Trestle's keys, and asks package config whether each translated value is valid.
// It reads no other file, expands no XML entity and opens no connection.
//
// Where the files do not set something, the result uses ActiveMQ's default. A setting that is
// neither translated nor known to be harmless is unresolved, so nothing changes its meaning in
// silence. If that setting may have kept clients out, the result lets none in. No note shows a password.
package activemq

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/trestle-mq/trestle/internal/importer"
)

// A conversion holds the state of one import. Each of its import methods adds tables to the result.
type conversion struct {
	importer.Result
	// folder holds activemq.xml, and is what ActiveMQ calls ${activemq.conf}.
	folder string
	broker *bean
	// fragment means that the file has only parts of a broker, so ActiveMQ's defaults for the other parts are left out.
	fragment bool
	notes    []note

	placeholders placeholders
	// variables holds the environment variable that stands for each password that the files do not give.
	variables      map[string]string
	takenVariables map[string]bool
	// policies holds each [[policy]] by its match, since several of ActiveMQ's maps may name one destination.
	policies map[string]*importer.Table
	// serves holds the schemes of the imported listeners.
	serves map[string]bool
	tls    tlsUse
}

// A note waits until the import ends, when it is known which table its bean has become.
type note struct {
	importer.Note
	about *bean
}

// Import translates text, which is the content of file. The files that it names are looked for from that file's folder.
// The result is valid once its unresolved list is removed, and its variables and PEM files exist.
func Import(file string, text importer.Text) (*importer.Result, error) {
	im := &conversion{
		folder:         filepath.Dir(file),
		variables:      map[string]string{},
		takenVariables: map[string]bool{},
		policies:       map[string]*importer.Table{},
		serves:         map[string]bool{},
	}
	im.Title = "Imported from ActiveMQ's configuration."
	beans, err := im.readBeans(file, text)
	if err != nil {
		return nil, err
	}
	im.readPlaceholders(beans)

	im.importName()
	logins := im.readLogins()
	im.importListeners(logins)
	im.importStorage()
	im.importPolicies()
	im.importRedelivery()
	im.importLifetimes()
	im.importQueues()
	virtualTopics := im.importVirtualDestinations()
	im.importBridges()
	im.importTLS()
	im.importUsers(logins, virtualTopics)

	im.audit(im.broker)
	im.auditOutside(beans)
	im.noteLackingProperties()
	for _, n := range im.notes {
		table, key := n.about.place()
		cmp.Or(table, &im.Top).NoteKey(key, n.Rank, n.Position, "%s", n.Text)
	}
	if err := im.Check(); err != nil {
		return nil, importer.Position{File: file}.Errorf("the result would not be valid; remove the cause of this error from the XML: %w", err)
	}
	return &im.Result, nil
}

func (im *conversion) noteAt(rank importer.Rank, about *bean, at importer.Position, format string, args ...any) {
	im.notes = append(im.notes, note{importer.Note{Position: at, Rank: rank, Text: fmt.Sprintf(format, args...)}, about})
}

func (im *conversion) unresolved(b *bean, format string, args ...any) {
	im.noteAt(importer.Unresolved, b, b.at, format, args...)
}

func (im *conversion) warn(b *bean, format string, args ...any) {
	im.noteAt(importer.Warning, b, b.at, format, args...)
}

func (im *conversion) importName() {
	if im.fragment {
		return
	}
	given := cmp.Or(im.filled(im.broker, "brokerName"), "localhost")
	name := cmp.Or(importer.LegalName(given, 64), "localhost")
	if name != given {
		im.Top.NoteKey("name", importer.Warning, im.broker.at, "brokerName %.80q is not a valid gateway name; choose one that no other gateway has", given)
	}
	im.Top.Set("name", name)
}
