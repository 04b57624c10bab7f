package config

import (
	"fmt"
	"math"
	"time"
)

// Ceilings for what has no natural one. They leave room to add or double a value.
const (
	maxCount    = math.MaxInt32
	maxSize     = 1024 * tib
	maxDuration = 36500 * day
)

// maxRedeliveries keeps a delivery count inside 16 bits.
const maxRedeliveries = 65000

// schema lists every table and key, each bound to its field of d.config.
// The top of the file comes first, as the table with no name.
func (d *decoder) schema() []table {
	c := &d.config
	delivery, limits := &c.Delivery, &c.Limits
	timeout := duration(time.Millisecond, maxDuration)
	return []table{
		{keys: []key{
			scalar("name", &c.Name, text(nameOf("gateway"))),
			scalar("allow_anonymous", &c.AllowAnonymous, boolean),
			list("allowed_origins", &c.AllowedOrigins, text(parseOrigin)),
			scalar("profiling", &c.Profiling, boolean),
			list("listen", &c.Listen, text(parseListener)),
		}},
		{name: "tls", keys: []key{
			scalar("cert", &c.TLS.Cert, text(parsePEMPath)),
			scalar("key", &c.TLS.Key, text(parsePEMPath)),
			scalar("ca", &c.TLS.CA, text(parsePEMPath)),
			scalar("require_client_cert", &c.TLS.RequireClientCert, boolean),
		}},
		{name: "storage", keys: []key{
			scalar("dir", &c.Storage.Dir, text(parseDir)),
			secret(scalar("url", &c.Storage.URL, text(anyText))),
			scalar("lease", &c.Storage.Lease, duration(500*time.Millisecond, maxDuration)),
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
		repeated("policy", &c.Policies, Policy{}, policyKeys, func(p Policy) string {
			return fmt.Sprintf("match %q", p.Match)
		}),
		repeated("virtual_topic", &c.VirtualTopics, defaultVirtualTopic(), virtualTopicKeys, func(v VirtualTopic) string {
			return fmt.Sprintf("topic %q with prefix %q", v.Topic, v.Prefix.String()+".")
		}),
		repeated("bridge", &c.Bridges, DefaultBridge(), d.bridgeKeys, func(b Bridge) string {
			return fmt.Sprintf("name %q", b.Name)
		}),
		repeated("user", &c.Users, User{}, d.userKeys, func(u User) string {
			return fmt.Sprintf("name %q", u.Name)
		}),
	}
}

func policyKeys(p *Policy) []key {
	return []key{
		required(identifying(scalar("match", &p.Match, text(parseFilter)))),
		scalar("max_bytes", &p.MaxBytes, optional(size(1, maxSize))),
		scalar("overflow", &p.Overflow, optional(oneOf("block", "reject", "drop_oldest"))),
		scalar("prioritized", &p.Prioritized, optional(boolean)),
		scalar("dead_letter", &p.DeadLetter, optional(text(parseQueue))),
		scalar("dead_letter_expired", &p.DeadLetterExpired, optional(boolean)),
		scalar("max_redeliveries", &p.MaxRedeliveries, optional(integer(0, maxRedeliveries))),
	}
}

func virtualTopicKeys(v *VirtualTopic) []key {
	return []key{
		identifying(scalar("topic", &v.Topic, text(parseTopicFilter))),
		identifying(scalar("prefix", &v.Prefix, text(parseConsumerPrefix))),
		scalar("selector_aware", &v.SelectorAware, boolean),
	}
}
