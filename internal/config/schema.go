package config

import (
	"math"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/storage/sql"
)

// These maximums apply to keys that have no natural one. They are low enough that adding or doubling cannot overflow.
const (
	maxCount    = math.MaxInt32
	maxSize     = 1024 * tib
	maxDuration = 36500 * day
)

// maxRedeliveries keeps a delivery count inside 16 bits.
const maxRedeliveries = 65000

// maxMultiplier is so high that any first delay reaches the longest within a few redeliveries.
const maxMultiplier = 1000

// schema lists every table and key, each bound to its field of d.config.
// The top of the file comes first, as the table with no name.
func (d *decoder) schema() []table {
	c := &d.config
	delivery, limits := &c.Delivery, &c.Limits
	timeout := duration(time.Millisecond, maxDuration)
	return []table{
		{keys: []key{
			scalar("name", &c.Name, text(nameParser("gateway"))),
			scalar("allow_anonymous", &c.AllowAnonymous, boolean),
			list("allowed_origins", &c.AllowedOrigins, text(parseOrigin)),
			scalar("profiling", &c.Profiling, boolean),
			scalar("auto_reload", &c.AutoReload, oneOf(ReloadFiles, ReloadAll, ReloadNone)),
			scalar("sys_interval", &c.SysInterval, duration(0, maxDuration)),
			list("listen", &c.Listen, text(parseListener)),
			unresolvedKey(&c.Unresolved),
		}},
		{name: "tls", keys: []key{
			scalar("cert", &c.TLS.Cert, text(parsePEMPath)),
			scalar("key", &c.TLS.Key, text(parsePEMPath)),
			scalar("ca", &c.TLS.CA, text(parsePEMPath)),
			scalar("crl", &c.TLS.CRL, text(parsePEMPath)),
			scalar("require_client_cert", &c.TLS.RequireClientCert, boolean),
		}},
		{name: "access", keys: []key{
			scalar("wide_subscriptions", &c.Access.FiltersWide, either("refuse", "filter")),
			scalar("denied_publish", &c.Access.DropsDenied, either("refuse", "drop")),
		}},
		{name: "jwt", keys: jwtKeys(&c.JWT)},
		{name: "storage", keys: []key{
			scalar("dir", &c.Storage.Dir, text(parseDir)),
			secret(scalar("url", &c.Storage.URL, text(anyText))),
			scalar("lease", &c.Storage.Lease, duration(sql.MinLease, sql.MaxLease)),
			scalar("allow_unsynced", &c.Storage.AllowUnsynced, boolean),
		}},
		{name: "delivery", keys: []key{
			scalar("max_redeliveries", &delivery.MaxRedeliveries, integer(0, maxRedeliveries)),
			scalar("max_lost_deliveries", &delivery.MaxLostDeliveries, integer(0, maxRedeliveries)),
			scalar("redelivery_delay", &delivery.RedeliveryDelay, duration(0, maxDuration)),
			scalar("max_redelivery_delay", &delivery.MaxRedeliveryDelay, duration(0, maxDuration)),
		}},
		{name: "limits", keys: []key{
			scalar("max_message_size", &limits.MaxMessageSize, size(1, 255*mib)),
			scalar("max_headers", &limits.MaxHeaders, integer(1, maxCount)),
			scalar("max_header_size", &limits.MaxHeaderSize, size(1, mib)),
			scalar("max_keepalive", &limits.MaxKeepalive, seconds(math.MaxUint16)),
			scalar("session_expiry", &limits.SessionExpiry, duration(time.Second, maxDuration)),
			scalar("disk_reserve", &limits.DiskReserve, size(0, maxSize)),
			scalar("connect_timeout", &limits.ConnectTimeout, timeout),
			scalar("receive_maximum", &limits.ReceiveMaximum, integer(1, math.MaxUint16)),
			scalar("max_inflight", &limits.MaxInflight, integer(1, 16000)),
			scalar("max_topic_aliases", &limits.MaxTopicAliases, integer(0, math.MaxUint16)),
			scalar("max_subscriber_bytes", &limits.MaxSubscriberBytes, size(1, maxSize)),
			scalar("max_spill_bytes", &limits.MaxSpillBytes, size(0, maxSize)),
			scalar("max_session_bytes", &limits.MaxSessionBytes, size(0, maxSize)),
			scalar("max_transaction_messages", &limits.MaxTransactionMessages, integer(1, maxCount)),
			scalar("max_transaction_bytes", &limits.MaxTransactionBytes, size(1, maxSize)),
			scalar("idle_queue_timeout", &limits.IdleQueueTimeout, timeout),
			scalar("full_queue_timeout", &limits.FullQueueTimeout, timeout),
			scalar("max_name_length", &limits.MaxNameLength, integer(1, math.MaxUint16)),
			scalar("max_name_depth", &limits.MaxNameDepth, integer(1, maxCount)),
			scalar("max_connect_size", &limits.MaxConnectSize, size(1, 255*mib)),
			scalar("max_connections", &limits.MaxConnections, integer(1, maxCount)),
			scalar("max_subscriptions", &limits.MaxSubscriptions, integer(1, maxCount)),
			scalar("max_transactions", &limits.MaxTransactions, integer(1, maxCount)),
			scalar("max_destinations", &limits.MaxDestinations, integer(1, maxCount)),
			scalar("max_sessions", &limits.MaxSessions, integer(1, maxCount)),
			scalar("max_retained", &limits.MaxRetained, integer(1, maxCount)),
			scalar("max_retained_memory", &limits.MaxRetainedMemory, size(1, maxSize)),
			scalar("max_delayed_bytes", &limits.MaxDelayedBytes, size(1, maxSize)),
			scalar("max_incomplete_bytes", &limits.MaxIncompleteBytes, size(1, maxSize)),
		}},
		{name: "log", keys: []key{
			scalar("level", &c.Log.Level, oneOf("debug", "info", "warn", "error")),
			scalar("format", &c.Log.Format, oneOf("auto", "text", "json")),
		}},
		repeated("queue", &c.Queues, Queue{}, queueKeys),
		repeated("forward", &c.Forwards, Forward{}, forwardKeys),
		repeated("policy", &c.Policies, Policy{}, policyKeys),
		repeated("virtual_topic", &c.VirtualTopics, defaultVirtualTopic(), virtualTopicKeys),
		repeated("bridge", &c.Bridges, DefaultBridge(), d.bridgeKeys),
		d.routeTable(),
		repeated("role", &c.Roles, auth.Role{}, roleKeys),
		repeated("user", &c.Users, User{}, d.userKeys),
	}
}

func policyKeys(p *Policy) []key {
	return []key{
		required(scalar("match", &p.Match, text(parseFilter))),
		scalar("regex", &p.Regex, text(parseRegex)),
		scalar("max_bytes", &p.MaxBytes, optional(size(1, maxSize))),
		scalar("overflow", &p.Overflow, optional(oneOf("block", "reject", "drop_oldest"))),
		scalar("prioritized", &p.Prioritized, optional(boolean)),
		scalar("dead_letter", &p.DeadLetter, optional(text(parseQueue))),
		scalar("dead_letter_expired", &p.DeadLetterExpired, optional(boolean)),
		scalar("dead_letter_messages", &p.DeadLetterMessages, optional(oneOf("all", "persistent", "none"))),
		scalar("max_redeliveries", &p.MaxRedeliveries, optional(integer(0, maxRedeliveries))),
		scalar("redelivery_delay", &p.RedeliveryDelay, optional(duration(0, maxDuration))),
		scalar("max_redelivery_delay", &p.MaxRedeliveryDelay, optional(duration(0, maxDuration))),
		scalar("redelivery_multiplier", &p.RedeliveryMultiplier, optional(number(1, maxMultiplier))),
		scalar("default_ttl", &p.DefaultTTL, optional(lifetime)),
		scalar("max_ttl", &p.MaxTTL, optional(lifetime)),
		scalar("idle_timeout", &p.IdleTimeout, optional(lifetime)),
		scalar("discard_when_idle", &p.DiscardWhenIdle, optional(boolean)),
	}
}

func queueKeys(q *Queue) []key {
	return []key{required(scalar("name", &q.Name, text(parseDeclaredQueue)))}
}

func virtualTopicKeys(v *VirtualTopic) []key {
	return []key{
		scalar("topic", &v.Topic, text(parseTopicFilter)),
		scalar("prefix", &v.Prefix, text(parseConsumerPrefix)),
		scalar("selector_aware", &v.SelectorAware, boolean),
	}
}

// A parser turns a value into a setting. Its error continues a sentence that
// starts with the key and the value, as in "is out of range; write a size from 1B to 255MiB".
type parser[T any] func(value) (T, error)

// A key is one setting, bound to the Config field that it fills.
type key struct {
	name string
	// store parses a value and sets the field. For a list, it appends one item.
	store func(value) error
	// reset empties a list. It is nil for any other key.
	reset func()
	// required means that every occurrence of the [[table]] must set the key.
	required bool
	// secret keeps the value out of error messages.
	secret bool
	// verbatim allows the value to start with a quote.
	verbatim bool
	// multiline allows tabs and line breaks in the value.
	multiline bool
	// redact returns the text without the parts that an error must not show. It may be nil.
	redact func(string) string
	// whole makes a string one item of a list, whatever commas and spaces it has.
	whole bool
	// fileOnly means that no variable sets the key.
	fileOnly bool
}

func scalar[T any](name string, field *T, parse parser[T]) key {
	return key{name: name, store: func(v value) (err error) {
		*field, err = parse(v)
		return err
	}}
}

func list[T any](name string, field *[]T, parse parser[T]) key {
	return key{
		name:  name,
		reset: func() { *field = nil },
		store: func(v value) error {
			item, err := parse(v)
			*field = append(*field, item)
			return err
		},
	}
}

func required(k key) key {
	k.required = true
	return k
}

func secret(k key) key {
	k.secret = true
	return k
}

func redacted(k key, redact func(string) string) key {
	k.redact = redact
	return k
}

func multiline(k key) key {
	k.multiline = true
	return k
}

func verbatim(k key) key {
	k.verbatim = true
	return k
}

// A table is a [table], a repeated [[table]], or the top of the file, which has no name.
type table struct {
	name string
	keys []key
	// add appends an item to a [[table]] and returns its keys. It is nil for any other table.
	add func() []key
	// reset removes the default items of a [[table]].
	reset func()
}

// repeated describes a [[table]], each occurrence of which starts as a copy of defaults.
func repeated[T any](name string, field *[]T, defaults T, keys func(*T) []key) table {
	return table{
		name:  name,
		keys:  keys(new(T)),
		reset: func() { *field = nil },
		add: func() []key {
			*field = append(*field, defaults)
			return keys(&(*field)[len(*field)-1])
		},
	}
}

func (t table) repeats() bool { return t.add != nil }

func (t table) header() string {
	if t.repeats() {
		return "[[" + t.name + "]]"
	}
	return "[" + t.name + "]"
}

// path returns a key's full name, such as "limits.max_headers".
func (t table) path(keyName string) string {
	if t.name == "" {
		return keyName
	}
	return t.name + "." + keyName
}

func (t table) key(name string) (key, bool) {
	i := slices.IndexFunc(t.keys, func(k key) bool { return k.name == name })
	if i < 0 {
		return key{}, false
	}
	return t.keys[i], true
}
