package gateway

import (
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols/mqtt"
	"github.com/trestle-mq/trestle/protocols/stomp"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

var overflows = map[string]core.Overflow{"block": core.Block, "reject": core.Reject, "drop_oldest": core.DropOldest}

func coreOptions(cfg config.Config) core.Options {
	limits, delivery := cfg.Limits, cfg.Delivery
	opts := core.Options{
		Name:            cfg.Name,
		MaxRedeliveries: delivery.MaxRedeliveries, RedeliveryDelay: delivery.RedeliveryDelay, MaxRedeliveryDelay: delivery.MaxRedeliveryDelay,
		MaxTransactionMessages: limits.MaxTransactionMessages, MaxTransactionBytes: limits.MaxTransactionBytes,
		MaxSubscriberBytes: limits.MaxSubscriberBytes, MaxSessionBytes: limits.MaxSessionBytes, DiskReserve: limits.DiskReserve,
		SessionExpiry: limits.SessionExpiry, IdleQueueTimeout: limits.IdleQueueTimeout, FullQueueTimeout: limits.FullQueueTimeout,
		MaxNameLength: limits.MaxNameLength, MaxNameDepth: limits.MaxNameDepth,
		MaxConnections: limits.MaxConnections, MaxSubscriptions: limits.MaxSubscriptions, MaxTransactions: limits.MaxTransactions,
		MaxDestinations: limits.MaxDestinations, MaxSessions: limits.MaxSessions, MaxRetained: limits.MaxRetained,
		MaxDelayedBytes: limits.MaxDelayedBytes, MaxSpillBytes: limits.MaxSpillBytes, MaxRetainedMemory: limits.MaxRetainedMemory,
		MaxLostDeliveries: delivery.MaxLostDeliveries,
	}
	for _, v := range cfg.VirtualTopics {
		opts.VirtualTopics = append(opts.VirtualTopics, core.VirtualTopic(v))
	}
	for _, p := range cfg.Policies {
		policy := core.Policy{
			Match: p.Match, MaxBytes: p.MaxBytes, Prioritized: p.Prioritized,
			DeadLetter: p.DeadLetter, DeadLetterExpired: p.DeadLetterExpired, MaxRedeliveries: p.MaxRedeliveries,
		}
		if p.Overflow != nil {
			policy.Overflow = new(overflows[*p.Overflow])
		}
		opts.Policies = append(opts.Policies, policy)
	}
	return opts
}

func (t *term) setLimits(limits config.Limits) {
	t.stomp.Limits.Store(&stomp.Limits{
		Limits:         frame.Limits{MaxBody: int(limits.MaxMessageSize), MaxHeaders: limits.MaxHeaders, MaxHeaderBytes: int(limits.MaxHeaderSize)},
		MaxConnectSize: int(limits.MaxConnectSize), ConnectTimeout: limits.ConnectTimeout,
	})
	t.mqtt.Limits.Store(&mqtt.Limits{
		MaxConnectSize: int(limits.MaxConnectSize), ConnectTimeout: limits.ConnectTimeout, SessionExpiry: limits.SessionExpiry,
		MaxMessageSize: int(limits.MaxMessageSize), MaxHeaderSize: int(limits.MaxHeaderSize), MaxInflight: limits.MaxInflight,
		MaxKeepalive: limits.MaxKeepalive, ReceiveMaximum: limits.ReceiveMaximum, MaxTopicAliases: limits.MaxTopicAliases,
	})
}
