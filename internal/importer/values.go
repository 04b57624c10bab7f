package importer

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/config"
)

// parse parses a configuration as if every ${VARIABLE} were set, because a note asks the user to set it.
func parse(path, toml string) (config.Config, error) {
	return config.ParseExpanding(path, []byte(toml), func(string) string { return "secret" })
}

// Try parses a few lines of TOML and returns the first error, without its location.
// The importers use it so that only package config decides what is valid.
func Try(toml string) (config.Config, error) {
	c, err := parse("", toml)
	if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		_, cause, _ := strings.Cut(first, ": ")
		return c, errors.New(cause)
	}
	return c, nil
}

var notInNames = regexp.MustCompile(`[^\w.-]+`)

// LegalName turns text into a valid gateway or bridge name, by replacing characters and shortening it.
func LegalName(text string, longest int) string {
	text = strings.Trim(notInNames.ReplaceAllString(text, "-"), "-")
	return text[:min(len(text), longest)]
}

// AppendNew appends those of more that items does not hold yet.
func AppendNew(items []string, more ...string) []string {
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}
