package activemq

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/importer"
)

const (
	allQueues         = "/queue/>"
	allTopics         = "/topic/>"
	sharedDeadLetters = "/queue/ActiveMQ.DLQ"
	maxRedeliveries   = 65000
	maxMultiplier     = 1000
)

// An entry is what one of ActiveMQ's maps holds for a destination or a filter.
type entry struct {
	match name.Name
	// bean is nil for the default entry of a map that has none.
	bean *bean
}

// entries returns the entries of a map, with its default entry for all queues and all topics unless others cover those.
func (im *conversion) entries(m *bean, list, kind string) (entries []entry) {
	taken := map[string]bool{}
	for _, b := range append(m.children(list, kind), m.children("entries", kind)...) {
		matches := im.entryDestinations(b)
		if len(matches) == 0 && isForTemporaries(b) {
			if slices.ContainsFunc([]string{"deadLetterStrategy", "maximumRedeliveries"}, b.has) {
				im.unresolved(b, "%s for temporary destinations is not carried over; they follow the [[policy]] for all queues or topics", b)
			}
			b.dismiss()
		}
		for _, match := range matches {
			if taken[match] {
				im.unresolved(b, "%.80q has two entries, of which ActiveMQ used either; the first is imported, so check that it is the right one", match)
				b.dismiss()
				continue
			}
			taken[match] = true
			entries = append(entries, entry{name.Parse(match), b})
		}
	}
	fallback := m.child("defaultEntry", kind)
	// ActiveMQ ignores the destination of a default entry.
	fallback.values("queue")
	fallback.values("topic")
	var defaults []entry
	for _, match := range []string{allQueues, allTopics} {
		if !taken[match] {
			defaults = append(defaults, entry{name.Parse(match), fallback})
		}
	}
	if len(defaults) == 0 {
		fallback.dismiss()
	}
	return append(defaults, entries...)
}

func (im *conversion) policy(match string) *importer.Table {
	if im.policies[match] == nil {
		im.policies[match] = im.Add("[[policy]]")
		im.policies[match].Set("match", match)
	}
	return im.policies[match]
}

// settings are keys of a [[policy]] that only make sense together. They are empty if nothing can or need be written.
type settings []importer.Setting

func setting(key string, value any) settings {
	return settings{{Key: key, Value: importer.FormatValue(value)}}
}

// writePolicies writes what translate returns for each entry. ActiveMQ applies a single entry to a destination, while Trestle takes each
// key from the most specific policy that sets it. So an entry's settings are left out only if all wider entries, and usual, agree with them.
func (im *conversion) writePolicies(entries []entry, usual settings, translate func(entry) settings) {
	translated := make([]settings, len(entries))
	var filters []int
	for i, e := range entries {
		translated[i] = translate(e)
		if e.match.IsFilter() {
			filters = append(filters, i)
		}
	}
	for i, e := range entries {
		isNeeded := e.match.Path == name.AnyLevels && !slices.Equal(translated[i], usual)
		for _, j := range filters {
			other := entries[j]
			if name.CompareSpecificity(other.match, e.match) >= 0 || !other.match.Overlaps(e.match) || slices.Equal(translated[i], translated[j]) {
				continue
			}
			isNeeded = true
			im.checkPrecedence(e, other)
			if len(translated[i]) == 0 && e.bean != nil {
				im.unresolved(e.bean, "%.80q takes %s from the policy for %.80q, because a narrower policy cannot unset it", e.match, translated[j][0].Key, other.match)
			}
		}
		if isNeeded && len(translated[i]) > 0 {
			t := im.policy(e.match.String())
			t.Settings = append(t.Settings, translated[i]...)
			e.bean.standsAt(t, "")
		}
	}
}

// checkPrecedence is for two entries that overlap. Unless one covers the other, ActiveMQ chooses between them by the alphabet.
func (im *conversion) checkPrecedence(winner, other entry) {
	if !other.match.Covers(winner.match) && other.match.String() < winner.match.String() && winner.bean != nil {
		im.unresolved(winner.bean, "%.80q now follows the entry for %.80q, and not that for %.80q; give it a [[policy]] of its own",
			intersect(winner.match, other.match), winner.match, other.match)
	}
}

var deadLetterStrategies = []string{"sharedDeadLetterStrategy", "individualDeadLetterStrategy", "discarding"}

func (im *conversion) importPolicies() {
	policyMap := im.broker.child("destinationPolicy", "policyMap")
	discarder := im.broker.child("plugins", "discardingDLQBrokerPlugin")
	if policyMap == nil && discarder == nil && im.fragment {
		return
	}
	discardsAll := discarder != nil && im.boolean(discarder, "dropAll", true)
	if discarder != nil && !discardsAll && discarder.has("dropOnly") {
		im.unresolved(discarder, `dropOnly is not carried over; give those destinations a [[policy]] with dead_letter_messages = "none"`)
	}
	entries := im.entries(policyMap, "policyEntries", "policyEntry")
	strategy := func(e entry) *bean { return e.bean.child("deadLetterStrategy", deadLetterStrategies...) }

	im.writePolicies(entries, nil, func(e entry) settings {
		queue := im.deadLetterQueue(strategy(e), e.match)
		if queue == "" {
			return nil
		}
		return setting("dead_letter", queue)
	})
	im.writePolicies(entries, setting("dead_letter_expired", false), func(e entry) settings {
		return setting("dead_letter_expired", im.boolean(strategy(e), "processExpired", true))
	})
	im.writePolicies(entries, setting("dead_letter_messages", "all"), func(e entry) settings {
		return setting("dead_letter_messages", im.deadLetterMessages(strategy(e), discardsAll))
	})
	im.writePolicies(entries, setting("prioritized", false), func(e entry) settings {
		return setting("prioritized", im.boolean(e.bean, "prioritizedMessages", false))
	})
	im.writePolicies(entries, setting("idle_timeout", 0), im.idleTimeout)
	im.expireDeadLetters(entries, strategy)
	for _, e := range entries {
		e.bean.standsAt(im.policies[e.match.String()], "")
		// A gateway does what these two ask for. The audit looks at what they hold.
		e.bean.child("networkBridgeFilterFactory", "conditionalNetworkBridgeFilterFactory")
		e.bean.child("subscriptionRecoveryPolicy", "retainedMessageSubscriptionRecoveryPolicy")
	}
}

// expireDeadLetters gives each dead-letter queue the lifetime that the strategies which fill it agree on.
func (im *conversion) expireDeadLetters(entries []entry, strategy func(entry) *bean) {
	lifetimes := map[string]int64{}
	expiring := map[string]*bean{}
	var queues []string
	for _, e := range entries {
		b := strategy(e)
		if b != nil && b.kind == "discarding" {
			continue
		}
		queue := cmp.Or(im.deadLetterQueue(b, e.match), "/queue/DLQ.>")
		lifetime := im.milliseconds(b, "expiration", 0)
		if lifetime > 0 && expiring[queue] == nil {
			expiring[queue] = b
			queues = append(queues, queue)
		}
		if earlier, ok := lifetimes[queue]; ok && earlier != lifetime {
			lifetime = 0
		}
		lifetimes[queue] = lifetime
	}
	for _, queue := range queues {
		if lifetimes[queue] == 0 {
			im.unresolved(expiring[queue], "the dead letters in %.80q never expire, because not all strategies that fill it, the default one included, have this expiration; "+
				"to choose one, set default_ttl in a [[policy]] for that queue", queue)
			continue
		}
		im.policy(queue).Set("default_ttl", duration(lifetimes[queue]))
	}
}

func (im *conversion) deadLetterMessages(strategy *bean, discardsAll bool) string {
	takesTransient := im.boolean(strategy, "processNonPersistent", false)
	switch {
	case discardsAll, strategy != nil && strategy.kind == "discarding":
		strategy.dismiss()
		return "none"
	case takesTransient:
		return "all"
	}
	return "persistent"
}

// deadLetterQueue returns "" if Trestle's own names are the ones to use.
func (im *conversion) deadLetterQueue(strategy *bean, match name.Name) string {
	queue := sharedDeadLetters
	switch {
	case strategy == nil, strategy.kind == "discarding":
	case strategy.kind == "individualDeadLetterStrategy":
		queue = im.individualDeadLetters(strategy, match)
	case strategy.has("deadLetterQueue"):
		names, _ := im.destinationsIn(strategy, "deadLetterQueue")
		queue = cmp.Or(strings.Join(names, ","), queue)
	}
	if queue == "" {
		return ""
	}
	if _, err := importer.Try("[[policy]]\nmatch = 'a'\ndead_letter = " + importer.Quote(queue)); err != nil {
		im.unresolved(strategy, "dead letters go to ActiveMQ.DLQ instead: %v", err)
		return sharedDeadLetters
	}
	return name.Parse(queue).String()
}

func (im *conversion) individualDeadLetters(strategy *bean, match name.Name) string {
	kind, path, _ := strings.Cut(match.String()[1:], "/")
	title := strings.ToUpper(kind[:1]) + kind[1:]
	prefix, prefixKnown := im.text(strategy, kind+"Prefix")
	suffix, suffixKnown := im.text(strategy, kind+"Suffix")
	if !strategy.has(kind + "Prefix") {
		prefix = "ActiveMQ.DLQ." + title + "."
	}
	if !im.boolean(strategy, "useQueueFor"+title+"Messages", true) {
		im.unresolved(strategy, "the dead letters of %.80q go to a queue, and no longer to a topic; change those who read them", match)
	}
	isPerSubscriber := kind == "topic" && im.boolean(strategy, "destinationPerDurableSubscriber", false)
	switch {
	case !prefixKnown || !suffixKnown:
		return sharedDeadLetters
	case !match.IsFilter() && !isPerSubscriber:
		return "/queue/" + prefix + path + suffix
	case kind == "topic":
		im.unresolved(strategy, "the dead letters of %.80q go to /queue/DLQ.<client-id>.<subscription>, and no longer to %.80s<topic>%.80s; change those who read them", match, prefix, suffix)
	case prefix != "DLQ." || suffix != "":
		im.unresolved(strategy, "the dead letters of %.80q go to /queue/DLQ.<queue>, and no longer to %.80s<queue>%.80s; "+
			"change those who read them, or give each queue a [[policy]] with its dead_letter", match, prefix, suffix)
	}
	return ""
}

// idleTimeout follows ActiveMQ, which removes inactive destinations only if the broker also has a period for doing so.
func (im *conversion) idleTimeout(e entry) settings {
	timeout := im.milliseconds(e.bean, "inactiveTimeoutBeforeGC", float64(im.milliseconds(e.bean, "inactiveTimoutBeforeGC", 60_000)))
	collects := im.boolean(e.bean, "gcInactiveDestinations", false) && im.milliseconds(im.broker, "schedulePeriodForDestinationPurge", 0) > 0
	if !collects || e.match.Kind != name.Queue {
		return setting("idle_timeout", 0)
	}
	return setting("idle_timeout", duration(max(timeout, 1)))
}

// importRedelivery follows ActiveMQ, which retries a NACK only under its redelivery plugin, and never gives up because a consumer was lost.
func (im *conversion) importRedelivery() {
	plugin := im.broker.child("plugins", "redeliveryPlugin")
	if plugin == nil && im.fragment {
		return
	}
	t := im.Table("[delivery]")
	t.Set("max_redeliveries", 0)
	t.Set("max_lost_deliveries", 0)
	if plugin == nil {
		return
	}
	plugin.standsAt(t, "")
	entries := im.entries(plugin.child("redeliveryPolicyMap", "redeliveryPolicyMap"), "redeliveryPolicyEntries", "redeliveryPolicy")
	im.writePolicies(entries, setting("max_redeliveries", 0), im.redelivery)

	const discard = `to discard them, with the expired ones, set dead_letter_messages = "none" in their [[policy]]`
	if !im.boolean(plugin, "sendToDlqIfMaxRetriesExceeded", true) {
		im.unresolved(plugin, "messages whose redeliveries run out are now dead-lettered; %s", discard)
	}
	hasGap := slices.ContainsFunc(entries, func(e entry) bool { return e.bean == nil })
	if !im.boolean(plugin, "fallbackToDeadLetter", true) && hasGap {
		im.unresolved(plugin, "refused messages of destinations without a redelivery policy are now dead-lettered; %s", discard)
	}
}

func (im *conversion) redelivery(e entry) settings {
	if e.bean == nil {
		return setting("max_redeliveries", 0)
	}
	first := im.milliseconds(e.bean, "initialRedeliveryDelay", 1000)
	last := im.milliseconds(e.bean, "redeliveryDelay", 1000)
	multiplier := min(im.number(e.bean, "backOffMultiplier", 5), maxMultiplier)
	switch {
	case im.boolean(e.bean, "useExponentialBackOff", false) && multiplier > 1:
		last = max(first, last, cmp.Or(im.milliseconds(e.bean, "maximumRedeliveryDelay", -1), longestMilliseconds))
	case first > last:
		im.warn(e.bean, "a delay cannot shrink, so every redelivery waits for initialRedeliveryDelay")
		last, multiplier = first, 1
	default:
		// The second delay reaches the longest, and stays there.
		first = min(max(first, 1), last)
		multiplier = min(max(math.Ceil(float64(last)/float64(max(first, 1))), 1), maxMultiplier)
	}
	return slices.Concat(
		setting("max_redeliveries", im.count(e.bean, "maximumRedeliveries", 6, 0, maxRedeliveries)),
		setting("redelivery_delay", duration(first)),
		setting("max_redelivery_delay", duration(last)),
		setting("redelivery_multiplier", multiplier),
	)
}

func (im *conversion) importLifetimes() {
	plugin := im.broker.child("plugins", "timeStampingBrokerPlugin")
	if plugin == nil {
		return
	}
	usual, longest := im.milliseconds(plugin, "zeroExpirationOverride", 0), im.milliseconds(plugin, "ttlCeiling", 0)
	if longest > 0 {
		usual = min(usual, longest)
	}
	// With futureOnly, ActiveMQ never moves an expiry closer.
	if im.boolean(plugin, "futureOnly", false) {
		longest = 0
	}
	for _, match := range []string{allQueues, allTopics} {
		// Without a default_ttl, even of 0, max_ttl would also end the messages that have no expiry.
		if usual > 0 || longest > 0 {
			im.policy(match).Set("default_ttl", duration(usual))
		}
		if longest > 0 {
			im.policy(match).Set("max_ttl", duration(longest))
		}
	}
	plugin.standsAt(im.policies[allQueues], "")
	im.warn(plugin, "the gateway keeps a sender's own timestamp and expiry, and does not correct them for its clock; keep the clients' clocks right")
}
