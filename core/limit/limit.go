// Package limit names the reasons for which a gateway refuses a client, so that each can be counted.
//
// It enforces no limit itself. Whoever refuses marks the error with a Key, and that mark survives any wrapping.
package limit

import (
	"errors"
	"fmt"
	"sync/atomic"
)

var (
	// ErrFull is wrapped by every refusal for lack of room: in a queue, on the disk, or under one of the gateway's limits.
	ErrFull = errors.New("no room")
	// ErrWait means that nothing was done, and that the same call is to be made again later.
	ErrWait = errors.New("the message has to wait for room or for its turn")
)

// Exceeds reports whether a count is above a limit. A limit of 0 means none.
func Exceeds[N int | int64](count, limit N) bool { return limit > 0 && count > limit }

// A Key is a reason for a refusal. Most are keys of the configuration.
type Key uint8

// These are the keys. Count is none itself, and is their number.
const (
	MessageSize Key = iota
	Headers
	HeaderSize
	NameLength
	NameDepth
	ConnectSize
	ConnectTimeout
	IncompleteBytes
	Connections
	Descriptors
	Subscriptions
	Transactions
	TransactionMessages
	TransactionBytes
	Destinations
	Sessions
	Retained
	RetainedMemory
	DelayedBytes
	PublishRate
	QueueBytes
	SubscriberBytes
	SpillBytes
	DiskReserve
	ReceiveMaximum
	TopicAliases
	Login
	Grant
	StoredBytes
	Count
)

var names = [Count]string{
	MessageSize: "max_message_size", Headers: "max_headers", HeaderSize: "max_header_size",
	NameLength: "max_name_length", NameDepth: "max_name_depth", ConnectSize: "max_connect_size", ConnectTimeout: "connect_timeout",
	IncompleteBytes: "max_incomplete_bytes", Connections: "max_connections", Descriptors: "file_descriptors",
	Subscriptions: "max_subscriptions", Transactions: "max_transactions",
	TransactionMessages: "max_transaction_messages", TransactionBytes: "max_transaction_bytes",
	Destinations: "max_destinations", Sessions: "max_sessions", Retained: "max_retained",
	RetainedMemory: "max_retained_memory", SpillBytes: "max_spill_bytes", DelayedBytes: "max_delayed_bytes", PublishRate: "publish_rate",
	QueueBytes: "max_bytes", SubscriberBytes: "max_subscriber_bytes", DiskReserve: "disk_reserve",
	ReceiveMaximum: "receive_maximum", TopicAliases: "max_topic_aliases", Login: "login", Grant: "grant",
	StoredBytes: "max_stored_bytes",
}

// String returns the key's name, as the configuration and the metrics spell it.
func (k Key) String() string { return names[k] }

// A refusal is an error that has been marked with a Key.
type refusal struct {
	key Key
	error
}

func (r *refusal) Unwrap() error { return r.error }

// Mark returns err as a refusal for this reason.
func (k Key) Mark(err error) error { return &refusal{k, err} }

// Errorf is Mark with a new error, whose text should name the key and the fix.
func (k Key) Errorf(format string, args ...any) error { return k.Mark(fmt.Errorf(format, args...)) }

// Of returns the reason that err was marked with, and whether it was marked at all.
func Of(err error) (Key, bool) {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.key, true
	}
	return 0, false
}

// Counters count refusals by their reasons. The zero value is ready for use.
type Counters [Count]atomic.Int64

// Note counts err if it is a refusal.
func (c *Counters) Note(err error) {
	if key, ok := Of(err); ok {
		c[key].Add(1)
	}
}
