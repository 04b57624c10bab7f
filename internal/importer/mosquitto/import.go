// Package mosquitto translates a mosquitto.conf into a Trestle configuration, and a mosquitto.db into a store.
// It knows the options of Mosquitto 1.6, 2.0 and 2.1, and has 2.0's default for those that a file does not set.
//
// It reads only the files that the configuration names, and opens no connection. Whatever cannot be carried over,
// and bears on who gets in, where messages go or whether they survive, is unresolved in the result. Until its owner
// decides, the result has the narrower choice. No note shows a password.
package mosquitto

import (
	"fmt"

	"github.com/trestle-mq/trestle/internal/importer"
)

// A conversion holds the state of one import. Each of its import methods adds to the result.
type conversion struct {
	*importer.Result
	conf
	// main is the configuration file as a whole.
	main importer.Position

	// These have each file that has been read, by its path.
	passwordFiles map[string]*passwordFile
	aclFiles      map[string]*aclFile
	// roles has the name of each role in the result, by its rules.
	roles map[string]string
	// rolesNamed counts the roles whose names have each base.
	rolesNamed map[string]int
	// hasClientAuthority says that the result has a tls.ca.
	hasClientAuthority bool
	// bridgedReservedTopics has a filter for each first level that starts with $ and that a bridge carries.
	bridgedReservedTopics []string
}

// Import translates the text of a mosquitto.conf, and the files that it names. path is where that text is from.
// The result is valid once its unresolved list is removed, and its PEM files exist.
func Import(path, text string) (*importer.Result, error) {
	c := &conversion{
		Result: &importer.Result{Title: "Imported from Mosquitto's configuration."}, main: importer.Position{File: path},
		passwordFiles: map[string]*passwordFile{}, aclFiles: map[string]*aclFile{},
		roles: map[string]string{}, rolesNamed: map[string]int{},
	}
	if err := c.readConf(text); err != nil {
		return nil, err
	}
	listeners, err := c.readListeners()
	if err != nil {
		return nil, err
	}
	listeners = c.importTLS(listeners)
	c.importLimits(listeners)
	if err := c.importBridges(); err != nil {
		return nil, err
	}
	isOpen := c.importAccess(listeners)
	c.importListeners(listeners, isOpen)
	if err := c.Check(); err != nil {
		return nil, fmt.Errorf("%s: the result would not be valid; remove the cause of this error from the file: %w", path, err)
	}
	return c.Result, nil
}
