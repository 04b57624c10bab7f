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

const databaseForm = `"postgres://user:password@host/database"`

var databaseSchemes = []string{"postgres", "postgresql", "mysql", "mariadb"}

// Storage says where messages and sessions are kept. Exactly one of Dir and URL is set.
type Storage struct {
	// Dir is absolute, or relative to the working directory.
	Dir string
	// URL names a failover group's database. It may hold a password: log String instead.
	URL string
	// Lease is how long a silent active member keeps its place.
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

// chooseStorage keeps the folder or the URL, whichever has the higher source.
// Only then is the URL read, so one that is not used needs none of its variables.
func (d *decoder) chooseStorage() {
	storage := &d.config.Storage
	dirAt, hasDir := d.given["storage.dir"]
	urlAt, hasURL := d.given["storage.url"]
	switch {
	case !hasURL:
	case hasDir && dirAt.precedence() > urlAt.precedence():
		storage.URL = ""
	case hasDir && dirAt.precedence() == urlAt.precedence():
		d.errors.add(urlAt, "storage.url is set, and so is storage.dir (%s); keep the URL for a failover group, or the folder for a gateway on its own", dirAt)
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

// expandURL percent-encodes the variables that stand in the password, so that they may hold any character.
func expandURL(s string, getenv func(string) string) (string, error) {
	parts := []string{s}
	if match := urlPassword.FindStringSubmatch(s); match != nil {
		parts = match[1:]
	}
	for i, part := range parts {
		lookup := func(name string) string { return strings.TrimSpace(getenv(name)) }
		if i == 1 {
			lookup = func(name string) string { return url.User(getenv(name)).String() }
		}
		var err error
		if parts[i], err = expand(part, lookup); err != nil {
			return "", err
		}
	}
	return strings.Join(parts, ""), nil
}

// parseDatabaseURL quotes no part of s, since in a malformed URL any part may be the password.
func parseDatabaseURL(s string) (*url.URL, error) {
	scheme, rest, isURL := strings.Cut(s, "://")
	switch scheme = strings.ToLower(scheme); {
	case strings.HasPrefix(scheme, "jdbc:"):
		return nil, errors.New("is a JDBC address; remove jdbc: and put the login before the host, as in " + databaseForm)
	case !isURL:
		return nil, errors.New("is not a URL; write " + databaseForm + ", or name a folder with storage.dir or --data")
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
		return nil, errors.New("is malformed; write " + databaseForm + ", and percent-encode any of @ / ? # % and space in the password, such as %2F for /")
	case u.Hostname() == "" && !u.Query().Has("host"):
		return nil, errors.New("has no host; write " + databaseForm)
	case len(u.Path) < 2 || strings.Contains(u.Path[1:], "/"):
		return nil, errors.New("needs one database's name after the host; write " + databaseForm)
	}
	return u, nil
}
