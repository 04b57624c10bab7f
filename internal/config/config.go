// Package config reads a gateway's settings from a TOML file, TRESTLE_*
// variables and flags. It owns their names, defaults and ranges, and acts on none.
//
// A Config returned without an error is valid as a whole. An error has a line
// for each fault, which gives its place, its cause and its mend.
package config

import (
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

// Config is every setting of a gateway. docs/configuration.md describes each.
type Config struct {
	Name           string
	AllowAnonymous bool
	// AllowedOrigins holds "*" or [scheme://][*.]host[:port], in lower case.
	// As in a browser's Origin header, http omits port 80 and https port 443.
	AllowedOrigins []string
	Profiling      bool
	Listen         []Listener
	TLS            TLS
	Storage        Storage
	Delivery       Delivery
	Limits         Limits
	Log            Log
	Policies       []Policy
	VirtualTopics  []VirtualTopic
	Bridges        []Bridge
	Users          []User
}

// Delivery says what follows a NACK, or the loss of a consumer.
type Delivery struct {
	MaxRedeliveries int
	// RedeliveryDelay doubles with each redelivery, up to MaxRedeliveryDelay.
	RedeliveryDelay    time.Duration
	MaxRedeliveryDelay time.Duration
	// MaxLostDeliveries is how many consumers may die on one message. 0 is no limit.
	MaxLostDeliveries int
}

// Limits bounds what clients can make a gateway hold or wait for. Sizes are in bytes.
type Limits struct {
	MaxMessageSize int64 // the body alone
	MaxHeaders     int
	MaxHeaderSize  int64 // all headers of a frame together

	MaxKeepalive   int // seconds; 0 accepts what the client asks for
	SessionExpiry  time.Duration
	DiskReserve    int64
	ConnectTimeout time.Duration

	ReceiveMaximum  int // unfinished publishes from one MQTT 5 client
	MaxInflight     int // unacknowledged deliveries to one MQTT client
	MaxTopicAliases int

	MaxSubscriberBytes int64 // memory backlog of a non-durable subscriber
	MaxSpillBytes      int64 // disk backlog of a non-durable subscriber
	MaxSessionBytes    int64 // disk backlog of a session or durable subscription; 0 is no limit

	// Both count all open transactions of a connection together.
	MaxTransactionMessages int
	MaxTransactionBytes    int64

	IdleQueueTimeout time.Duration
	FullQueueTimeout time.Duration

	MaxNameLength  int
	MaxNameDepth   int   // levels
	MaxConnectSize int64 // a frame before login

	MaxConnections   int
	MaxSubscriptions int // of one connection or session
	MaxTransactions  int // open on one connection
	MaxDestinations  int // named queues
	MaxSessions      int // persistent MQTT sessions and durable subscriptions
	MaxRetained      int

	MaxRetainedMemory  int64 // the index of all retained values
	MaxDelayedBytes    int64 // all messages that wait for their time
	MaxIncompleteBytes int64 // all large frames that are still arriving
}

// Log says what is logged, and how.
type Log struct {
	Level  string // debug, info, warn or error
	Format string // auto, text or json
}

// A Policy sets limits for the destinations that Match covers. A nil field is not set.
type Policy struct {
	Match             name.Name
	MaxBytes          *int64
	Overflow          *string // block, reject or drop_oldest
	Prioritized       *bool
	DeadLetter        *name.Name // a queue without wildcards
	DeadLetterExpired *bool
	MaxRedeliveries   *int
}

// A VirtualTopic makes the topics that Topic covers fill consumer queues.
type VirtualTopic struct {
	Topic name.Name
	// Prefix is the levels of a consumer queue's name that come before the topic.
	Prefix        name.Name
	SelectorAware bool
}

// Default returns the settings of a gateway with no file, variable or flag.
func Default() Config {
	return Config{
		Name:    "trestle",
		Listen:  defaultListeners(),
		Storage: Storage{Dir: "data", Lease: 3 * time.Second},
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
