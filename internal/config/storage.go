package config

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/storage/sql"
)

const databaseExample = `"postgres://user:password@host/database"`

var databaseSchemes = []string{"postgres", "postgresql", "mysql", "mariadb"}

// Storage says where messages and sessions are kept. Exactly one of Dir and URL is set.
type Storage struct {
	// Dir is absolute, or relative to the working directory.
	Dir string
	// URL is the database of a failover group. It may contain a password, so log the result of String instead.
	URL string
	// Lease is how long the active member may be silent before a standby takes over.
	Lease time.Duration
	// AllowUnsynced accepts a database whose settings can lose confirmed messages in a crash.
	AllowUnsynced bool
}

// String returns the folder, or the URL without its login and options.
func (s Storage) String() string {
	if s.URL == "" {
		return s.Dir
	}
	u, err := parseDatabaseURL(s.URL)
	if err != nil {
		return "a malformed URL"
	}
	return u.Scheme + "://" + u.Host + u.Path
}

// chooseStorage keeps the folder or the URL, whichever comes from the source with
// higher precedence. It expands and checks the URL only if that is kept, so the
// variables of an unused URL need not be set.
func (d *decoder) chooseStorage() {
	storage := &d.config.Storage
	dirAt, hasDir := d.given["storage.dir"]
	urlAt, hasURL := d.given["storage.url"]
	switch {
	case !hasURL:
	case hasDir && dirAt.precedence() > urlAt.precedence():
		storage.URL = ""
	case hasDir && dirAt.precedence() == urlAt.precedence():
		d.errors.add(urlAt, "storage.url is set, and so is storage.dir (%s); keep the URL for a failover group, or the folder for a single gateway", dirAt)
	default:
		expanded, err := expandURL(storage.URL, d.getenv)
		if err == nil {
			_, err = parseDatabaseURL(expanded)
		}
		if err == nil {
			err = sql.CheckURL(expanded)
		}
		if err != nil {
			d.errors.add(urlAt, "storage.url %v", err)
		}
		storage.Dir, storage.URL = "", expanded
	}
}

var urlPassword = regexp.MustCompile(`^([^:]*://[^:]*:)(.*)(@.*)$`)

// expandURL expands the variables in s. It percent-encodes those in the password, so that they may contain any character.
func expandURL(s string, getenv func(string) string) (string, error) {
	parts := []string{s}
	match := urlPassword.FindStringSubmatch(s)
	if match != nil {
		parts = match[1:]
	}
	for i, part := range parts {
		lookup := func(name string) string { return strings.TrimSpace(getenv(name)) }
		if i == 1 {
			lookup = func(name string) string { return url.User(getenv(name)).String() }
		}
		expanded, err := expand(part, lookup)
		if err != nil {
			return "", err
		}
		parts[i] = expanded
	}
	return strings.Join(parts, ""), nil
}

// parseDatabaseURL quotes no part of s in its errors, because any part of a malformed URL may be the password.
func parseDatabaseURL(s string) (*url.URL, error) {
	scheme, rest, isURL := strings.Cut(s, "://")
	scheme = strings.ToLower(scheme)
	switch {
	case strings.HasPrefix(scheme, "jdbc:"):
		return nil, errors.New("is a JDBC address; remove jdbc: and put the login before the host, as in " + databaseExample)
	case !isURL:
		return nil, errors.New("is not a URL; write " + databaseExample + ", or set a folder with storage.dir or --data")
	case !slices.Contains(databaseSchemes, scheme):
		return nil, errors.New("has an unknown scheme; use " + alternatives(databaseSchemes))
	}
	u, err := url.Parse(s)
	if err == nil {
		_, err = url.ParseQuery(u.RawQuery)
	}
	hostEnd := strings.IndexAny(rest, "/?")
	switch {
	case err != nil, strings.Contains(rest, "#"), hostEnd >= 0 && strings.Contains(rest[hostEnd:], "@"):
		return nil, errors.New("is malformed; write " + databaseExample + ", and percent-encode any of @ / ? # % and space in the password, such as %2F for /")
	case u.Hostname() == "" && !u.Query().Has("host"):
		return nil, errors.New("has no host; write " + databaseExample)
	case len(u.Path) < 2 || strings.Contains(u.Path[1:], "/"):
		return nil, errors.New("needs one database name after the host; write " + databaseExample)
	}
	return u, nil
}
