package gateway

import (
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/internal/config"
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
