package sql

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"
)

// A Leadership is what a member knows of who is active.
type Leadership struct {
	State State
	// Member is the name of the active member, and Console the URL of its console. Either may be empty.
	Member, Console string
	// Err says why the database is Unreachable.
	Err error
}

// A State is a kind of Leadership.
type State uint8

// These are the states.
const (
	// Unknown says that this member has yet to ask the database.
	Unknown State = iota
	// Unreachable says that the database fails, or does not answer.
	Unreachable
	// Vacant says that no member has a lease.
	Vacant
	// Other says that another member is active.
	Other
	// Self says that this member has the lease.
	Self
)

// An observation is a Leadership, and what keeps it true: the lease of a store, or else how recent it is.
type observation struct {
	Leadership
	store *Store
	at    time.Time
}

func (g *Group) observe(s Leadership) { g.latest.Store(&observation{Leadership: s, at: time.Now()}) }

// Leadership returns who is active according to the database. It never waits for the database.
func (g *Group) Leadership() Leadership {
	f := g.latest.Load()
	switch {
	case f == nil || f.store != nil && !f.store.Held():
		return Leadership{State: Unknown}
	case f.store == nil && f.Err == nil && time.Since(f.at) > minAttemptTime:
		// An attempt may wait for a whole lease, which can be long.
		return Leadership{State: Unreachable, Err: fmt.Errorf("it has not answered for %s", time.Since(f.at).Round(time.Second))}
	default:
		return f.Leadership
	}
}

// CanTakeOver reports whether this member is in touch with the database.
func (g *Group) CanTakeOver() bool {
	state := g.Leadership().State
	return state != Unknown && state != Unreachable
}

// SetConsole gives the URL of this member's console, for the standbys to show. Call it before Acquire.
func (g *Group) SetConsole(address string) { g.console = address }

// consoleSeparator comes between a member's name and its console's URL in the lease row.
const consoleSeparator = " at "

// holderText returns what stands for this member in the lease row.
func (g *Group) holderText() string {
	if g.console == "" {
		return g.options.Member
	}
	return g.options.Member + consoleSeparator + g.console
}

// leadershipOf takes apart what holderText has made. It leaves out a console that only another machine can reach.
func leadershipOf(holder string, state State) Leadership {
	member, console, _ := strings.Cut(holder, consoleSeparator)
	address, err := url.Parse(console)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return Leadership{State: state, Member: holder}
	}
	isLoopback := address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback()
	if isLoopback && !strings.HasPrefix(member, localMemberPrefix()) {
		console = ""
	}
	return Leadership{State: state, Member: member, Console: console}
}

// localMemberPrefix returns how the default names of the members on this machine begin.
func localMemberPrefix() string {
	host, _ := os.Hostname() // Without a host name, the process id still helps.
	return host + " (process "
}
