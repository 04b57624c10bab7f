package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// text turns a function that parses a string into a parser that rejects any other type of value.
func text[T any](parse func(string) (T, error)) parser[T] {
	return func(v value) (none T, _ error) {
		switch {
		case v.isString():
			return parse(strings.TrimSpace(v.text()))
		case v.isList(), v.isTable():
			return none, errors.New("is not a string; write one value, in double quotes")
		}
		return none, errors.New("is not a string; put it in double quotes")
	}
}

func optional[T any](parse parser[T]) parser[*T] {
	return func(v value) (*T, error) {
		setting, err := parse(v)
		return &setting, err
	}
}

var truths = map[string]string{
	"true": "true", "yes": "true", "on": "true", "1": "true",
	"false": "false", "no": "false", "off": "false", "0": "false",
}

func boolean(v value) (bool, error) {
	truth, ok := truths[v.normalized()]
	if !ok {
		return false, errors.New("is neither true nor false; write one of the two")
	}
	return truth == "true", nil
}

func integer(least, most int) parser[int] {
	return func(v value) (int, error) {
		n, err := strconv.Atoi(strings.ReplaceAll(v.normalized(), "_", ""))
		switch {
		case errors.Is(err, strconv.ErrSyntax):
			return 0, fmt.Errorf("is not a whole number; write one from %d to %d", least, most)
		case err != nil || n < least || n > most:
			return 0, fmt.Errorf("is out of range; write a number from %d to %d", least, most)
		}
		return n, nil
	}
}

func oneOf(choices ...string) parser[string] {
	return func(v value) (string, error) {
		for _, choice := range choices {
			if fold(v.normalized()) == fold(choice) {
				return choice, nil
			}
		}
		if strings.ContainsFunc(v.text(), func(r rune) bool { return r > unicode.MaxASCII }) {
			return "", fmt.Errorf("has characters outside ASCII; retype it as %s", alternatives(choices))
		}
		return "", fmt.Errorf("is not one of the choices; write %s", alternatives(choices))
	}
}

var gatewayName = regexp.MustCompile(`^[\w.-]{1,64}$`)

func nameOf(thing string) func(string) (string, error) {
	return func(s string) (string, error) {
		if !gatewayName.MatchString(s) {
			return "", fmt.Errorf("cannot name a %s; use 1 to 64 of A-Z, a-z, 0-9, hyphen, underscore and dot", thing)
		}
		return s, nil
	}
}

func anyText(s string) (string, error) { return s, nil }

var (
	windowsRoot = regexp.MustCompile(`^([A-Za-z]:[\\/]|\\\\)`)
	shellSyntax = regexp.MustCompile(`^~($|[\\/])|^\$\w|\$\{|%\w+%`)
)

func parseDir(s string) (string, error) {
	switch {
	case s == "":
		return "", errors.New(`is empty; name a folder, such as "data"`)
	case strings.Contains(s, "://"):
		return "", errors.New(`is a URL; name a folder, such as "data", or give a database to storage.url or --store`)
	}
	return parsePath(s)
}

func parsePEMPath(s string) (string, error) {
	if s == "" || strings.Contains(s, "://") {
		return "", errors.New(`is not a path; name a PEM file, such as "tls/gateway.pem"`)
	}
	return parsePath(s)
}

// parsePath refuses what would quietly become an odd name in the wrong place.
func parsePath(s string) (string, error) {
	switch {
	case shellSyntax.MatchString(s):
		return "", errors.New("holds a ~ or a variable, which only a shell expands; write the path in full")
	case windowsRoot.MatchString(s) && filepath.VolumeName(s) == "":
		return "", errors.New(`is a Windows path, and this is not Windows; write one such as "/var/lib/trestle"`)
	}
	return filepath.Clean(s), nil
}
