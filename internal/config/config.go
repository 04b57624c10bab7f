// Package config reads a gateway's settings from a TOML file, TRESTLE_*
// variables and flags. It owns the name, default and valid range of every
// setting, and reads the files that they name. It starts nothing.
//
// Loading has three steps. The file is parsed as TOML (file.go). Each value is
// checked and stored (decode.go), following the list of keys in schema.go. Then
// the rules that involve several keys are checked (validate.go). A step runs only
// if the one before it found no error.
//
// A Config that is returned without an error is valid as a whole. An error has
// one line for each problem, which says where it is, what is wrong and how to
// fix it. Passwords and private keys are redacted from errors.
package config

import (
	"regexp"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/auth"
)

// Config holds every setting of a gateway. Each is described in docs/configuration.md.
type Config struct {
	Name           string
	AllowAnonymous bool
	// AllowedOrigins holds "*" or [scheme://][*.]host[:port], in lower case.
	// As in a browser's Origin header, http omits port 80 and https port 443.
	AllowedOrigins []string
	Profiling      bool
	// AutoReload is ReloadFiles, ReloadAll or ReloadNone.
	AutoReload string
	// SysInterval is how often the values under $SYS/broker are refreshed. Zero turns them off.
	SysInterval time.Duration
	Listen      []Listener
	// Unresolved lists what an import could not carry over. Load refuses a file that has any, and Parse does not.
	Unresolved    []string
	TLS           TLS
	Storage       Storage
	Delivery      Delivery
	Limits        Limits
	Log           Log
	Queues        []Queue
	Forwards      []Forward
	Policies      []Policy
	VirtualTopics []VirtualTopic
	Bridges       []Bridge
	Access        access.Options
	JWT           JWT
	Roles         []auth.Role
	Users         []User
}

// These values of auto_reload say which changes a gateway applies without being asked.
const (
	ReloadFiles = "files" // those to the files that the configuration names
	ReloadAll   = "all"   // also those to the configuration
	ReloadNone  = "none"
)

// Delivery controls redelivery after a NACK or the loss of a consumer.
type Delivery struct {
	MaxRedeliveries int
	// RedeliveryDelay doubles with each redelivery, up to MaxRedeliveryDelay.
	RedeliveryDelay    time.Duration
	MaxRedeliveryDelay time.Duration
	// MaxLostDeliveries is how many connections may be lost while holding one
	// message, before it is dead-lettered. Zero means no limit.
	MaxLostDeliveries int
}

// Limits bounds what clients can make a gateway hold or wait for. Sizes are in bytes.
type Limits struct {
	// MaxMessageSize limits the body alone.
	MaxMessageSize int64
	MaxHeaders     int
	// MaxHeaderSize limits all headers of a frame together.
	MaxHeaderSize int64

	// MaxKeepalive is in seconds. Zero accepts what the client asks for.
	MaxKeepalive   int
	SessionExpiry  time.Duration
	DiskReserve    int64
	ConnectTimeout time.Duration

	// ReceiveMaximum limits the unfinished publishes from one MQTT 5 client.
	ReceiveMaximum int
	// MaxInflight limits the unacknowledged deliveries to one MQTT client.
	MaxInflight     int
	MaxTopicAliases int

	// MaxSubscriberBytes limits the backlog of a non-durable subscriber in memory.
	MaxSubscriberBytes int64
	// MaxSpillBytes limits the backlog of a non-durable subscriber on disk.
	MaxSpillBytes int64
	// MaxSessionBytes limits the backlog of a session or durable subscription. Zero means no limit.
	MaxSessionBytes int64

	// MaxTransactionMessages and MaxTransactionBytes count all open transactions of a connection together.
	MaxTransactionMessages int
	MaxTransactionBytes    int64

	IdleQueueTimeout time.Duration
	FullQueueTimeout time.Duration

	MaxNameLength int
	// MaxNameDepth counts the levels of a name.
	MaxNameDepth int
	// MaxConnectSize limits a frame before login.
	MaxConnectSize int64

	MaxConnections int
	// MaxSubscriptions applies to each connection or session.
	MaxSubscriptions int
	// MaxTransactions limits the open transactions of one connection.
	MaxTransactions int
	// MaxDestinations counts named queues.
	MaxDestinations int
	// MaxSessions counts persistent MQTT sessions and durable subscriptions.
	MaxSessions int
	MaxRetained int

	// MaxRetainedMemory limits the index of all retained messages.
	MaxRetainedMemory int64
	// MaxDelayedBytes limits all delayed messages together.
	MaxDelayedBytes int64
	// MaxIncompleteBytes limits all large frames that are still arriving.
	MaxIncompleteBytes int64
}

// Log selects the level and the format of the log.
type Log struct {
	// Level is debug, info, warn or error.
	Level string
	// Format is auto, text or json.
	Format string
}

// A Policy sets limits for the destinations that Match covers. A nil field means that this policy does not set the key.
type Policy struct {
	Match name.Name
	// Regex narrows Match to the names in whose STOMP spelling it finds a match.
	Regex    *regexp.Regexp
	MaxBytes *int64
	// Overflow is block, reject or drop_oldest.
	Overflow    *string
	Prioritized *bool
	// DeadLetter is a queue name without wildcards.
	DeadLetter        *name.Name
	DeadLetterExpired *bool
	// DeadLetterMessages is all, persistent or none.
	DeadLetterMessages *string
	MaxRedeliveries    *int
	// DefaultTTL is the lifetime of a message that has no expiry, and MaxTTL the longest of any. Zero means for ever.
	DefaultTTL, MaxTTL *time.Duration
	// IdleTimeout takes the place of Limits.IdleQueueTimeout. Zero means for ever.
	IdleTimeout     *time.Duration
	DiscardWhenIdle *bool
	// These take the place of those in Delivery, where the multiplier is 2.
	RedeliveryDelay, MaxRedeliveryDelay *time.Duration
	RedeliveryMultiplier                *float64
}

// A Queue is declared: it exists from the start, and is never removed for being idle.
type Queue struct {
	Name name.Name
}

// A VirtualTopic copies each message on the topics that Topic covers to their consumer queues.
type VirtualTopic struct {
	Topic name.Name
	// Prefix holds the levels of a consumer queue's name that come before the topic.
	Prefix        name.Name
	SelectorAware bool
}

// Default returns the settings of a gateway with no file, variable or flag.
func Default() Config {
	return Config{
		Name:        "trestle",
		Listen:      defaultListeners(),
		AutoReload:  ReloadFiles,
		SysInterval: 10 * time.Second,
		Storage:     Storage{Dir: "data", Lease: 3 * time.Second},
		Delivery: Delivery{
			MaxRedeliveries:    6,
			RedeliveryDelay:    100 * time.Millisecond,
			MaxRedeliveryDelay: 5 * time.Second,
			MaxLostDeliveries:  20,
		},
		Limits: Limits{
			MaxMessageSize:         16 * mib,
			MaxHeaders:             1000,
			MaxHeaderSize:          256 * kib,
			SessionExpiry:          30 * day,
			DiskReserve:            512 * mib,
			ConnectTimeout:         10 * time.Second,
			ReceiveMaximum:         1024,
			MaxInflight:            1000,
			MaxTopicAliases:        128,
			MaxSubscriberBytes:     32 * mib,
			MaxSpillBytes:          gib,
			MaxTransactionMessages: 100_000,
			MaxTransactionBytes:    128 * mib,
			IdleQueueTimeout:       10 * time.Minute,
			FullQueueTimeout:       30 * time.Second,
			MaxNameLength:          65535,
			MaxNameDepth:           256,
			MaxConnectSize:         256 * kib,
			MaxConnections:         1_000_000,
			MaxSubscriptions:       250_000,
			MaxTransactions:        10_000,
			MaxDestinations:        2_000_000,
			MaxSessions:            2_000_000,
			MaxRetained:            5_000_000,
			MaxRetainedMemory:      gib,
			MaxDelayedBytes:        4 * gib,
			MaxIncompleteBytes:     128 * mib,
		},
		JWT:           JWT{RolesClaim: "roles"},
		Log:           Log{Level: "info", Format: "auto"},
		VirtualTopics: []VirtualTopic{defaultVirtualTopic()},
	}
}

func defaultVirtualTopic() VirtualTopic {
	return VirtualTopic{
		Topic:  name.Name{Kind: name.Topic, Path: name.PathOf("VirtualTopic.>")},
		Prefix: name.Name{Kind: name.Queue, Path: name.PathOf("Consumer.*")},
	}
}

// NeedsLogins reports whether clients must log in. The stored users have no part in that.
func (c *Config) NeedsLogins() bool { return len(c.Users) > 0 || len(c.Roles) > 0 || c.JWT.IsSet() }

// NeedsRestart returns the keys whose values differ, among those that a reload cannot apply.
func NeedsRestart(running, wanted Config) (keys []string) {
	for _, k := range []struct {
		path string
		same bool
	}{
		{"name", running.Name == wanted.Name},
		{"listen", slices.Equal(sortedURLs(running.Listen), sortedURLs(wanted.Listen))},
		{"storage.dir", running.Storage.Dir == wanted.Storage.Dir},
		{"storage.url", running.Storage.URL == wanted.Storage.URL},
		{"storage.lease", running.Storage.Lease == wanted.Storage.Lease},
		{"storage.allow_unsynced", running.Storage.AllowUnsynced == wanted.Storage.AllowUnsynced},
		{"virtual_topic", slices.Equal(running.VirtualTopics, wanted.VirtualTopics)},
		{"log.level", running.Log.Level == wanted.Log.Level},
		{"log.format", running.Log.Format == wanted.Log.Format},
	} {
		if !k.same {
			keys = append(keys, k.path)
		}
	}
	return keys
}

func sortedURLs(listeners []Listener) (urls []string) {
	for _, l := range listeners {
		urls = append(urls, l.String())
	}
	slices.Sort(urls)
	return urls
}
