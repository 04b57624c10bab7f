// Package sql is the shared store: records in PostgreSQL, MySQL or MariaDB, and
// the election that lets one member of a group use them at a time. It owns two tables
// in the database, and promises that a commit is durable once it returns, and that a member
// which has been replaced can commit nothing.
//
// The active member holds a session lock on the one connection that does all its
// writing, so its death frees the lock at once. It also renews a lease on another
// connection, so that a standby may end the session of one that is frozen or cut off.
// Each takeover raises an epoch, and the database refuses every write that names an older one.
package sql

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

// These are the bounds and the default of Options.Lease.
const (
	MinLease     = 500 * time.Millisecond
	DefaultLease = 3 * time.Second
	MaxLease     = time.Hour
)

// Options describe one member of a group.
type Options struct {
	// Name is the gateway's name. The first member stores it, and one with another name is refused.
	Name string
	// Member is what standbys call this process in their logs. The default is its host and process id.
	Member string
	// Lease is how long a silent active member keeps its place. Zero means DefaultLease.
	Lease time.Duration
	// AllowUnsynced accepts a database whose settings can lose a confirmed commit in a crash.
	AllowUnsynced bool
	Log           zerolog.Logger
}

// A Group is one member's view of the gateways that share a database. It holds
// no connection outside Acquire and the Store, so it needs no closing.
type Group struct {
	options Options
	address string
	dialect *dialect
	connect connector
	// hasJoined is set once the database has let this member in. From then on a
	// refused login is more likely a temporary state of the database than a wrong URL.
	hasJoined atomic.Bool
	// console is the URL that SetConsole was given.
	console string
	// latest is what the latest attempt to become active has found out. It is nil before the first.
	latest atomic.Pointer[observation]
}

// Open checks the URL and the options. It does not connect, and no error shows the password.
func Open(rawURL string, options Options) (*Group, error) {
	options.Lease = cmp.Or(options.Lease, DefaultLease)
	if options.Lease < MinLease || options.Lease > MaxLease {
		return nil, fmt.Errorf("a lease of %s is out of range; choose one from %s to %s", options.Lease, MinLease, MaxLease)
	}
	if options.Member == "" {
		options.Member = fmt.Sprintf("%s%d)", localMemberPrefix(), os.Getpid())
	}
	g := &Group{options: options}
	if err := g.parse(rawURL); err != nil {
		return nil, fmt.Errorf("the database URL %w", err)
	}
	g.options.Log = options.Log.With().Str("database", g.address).Logger()
	return g, nil
}

// CheckURL returns what Open would find wrong with a URL, as words that follow the URL's name in a sentence.
func CheckURL(rawURL string) error { return new(Group).parse(rawURL) }

// String returns the database's URL without its login and parameters.
func (g *Group) String() string { return g.address }

const urlForm = "postgres://user:password@host:port/database or mysql://user:password@host:port/database"

// parse checks the URL and chooses the driver. Its errors quote nothing of
// a URL that it cannot take apart, since any piece might be the password.
func (g *Group) parse(rawURL string) error {
	scheme, rest, _ := strings.Cut(rawURL, "://")
	var configure func(*url.URL) (connector, error)
	switch strings.ToLower(scheme) {
	case "postgres", "postgresql":
		g.dialect, configure = &postgresDialect, configurePostgres
	case "mysql", "mariadb":
		g.dialect, configure = &mysqlDialect, configureMySQL
	default:
		return errors.New("must look like " + urlForm)
	}
	u, err := url.Parse(rawURL)
	if err == nil {
		_, err = url.ParseQuery(u.RawQuery)
	}
	hostEnd := strings.IndexAny(rest, "/?")
	if err != nil || strings.Contains(rest, "#") || hostEnd >= 0 && strings.Contains(rest[hostEnd:], "@") {
		return errors.New("is malformed; write it as " + urlForm +
			", and percent-encode any of @ / ? # % and space in the password, such as %2F for /")
	}
	if u.Hostname() == "" && !u.Query().Has("host") {
		return errors.New("names no host; write it as " + urlForm)
	}
	if len(u.Path) < 2 || strings.Contains(u.Path[1:], "/") {
		return errors.New("must name one database after the host, as in " + urlForm)
	}
	g.address = u.Scheme + "://" + u.Host + u.Path
	g.connect, err = configure(u)
	return err
}

var parameterName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]*$`)

// describeParameters names parameters in an error, unless one may be the tail of a password with a bare &.
func describeParameters(names []string) string {
	for _, name := range names {
		if !parameterName.MatchString(name) {
			return "a parameter with a malformed name"
		}
	}
	if len(names) == 1 {
		return "the parameter " + names[0]
	}
	return "the parameters " + strings.Join(names, ", ")
}
