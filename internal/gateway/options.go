package gateway

import (
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols/mqtt"
	"github.com/trestle-mq/trestle/protocols/stomp"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

var overflows = map[string]policy.Overflow{"block": policy.Block, "reject": policy.Reject, "drop_oldest": policy.DropOldest}

func virtualTopics(cfg config.Config) (list []policy.VirtualTopic) {
	for _, v := range cfg.VirtualTopics {
		list = append(list, policy.VirtualTopic(v))
	}
	return list
}

func coreSettings(cfg config.Config) core.Settings {
	limits, delivery := cfg.Limits, cfg.Delivery
	settings := core.Settings{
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
	for _, configured := range cfg.Policies {
		p := policy.Policy{
			Match: configured.Match, MaxBytes: configured.MaxBytes, Prioritized: configured.Prioritized,
			DeadLetter: configured.DeadLetter, DeadLetterExpired: configured.DeadLetterExpired, MaxRedeliveries: configured.MaxRedeliveries,
		}
		if configured.Overflow != nil {
			p.Overflow = new(overflows[*configured.Overflow])
		}
		settings.Policies = append(settings.Policies, p)
	}
	return settings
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
