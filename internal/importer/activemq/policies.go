package activemq

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/importer"
)

const (
	sharedDeadLetters = "ActiveMQ.DLQ"
	maxRedeliveries   = 65000
)

var defaultDeadLetterPrefixes = map[string]string{"queue": "ActiveMQ.DLQ.Queue.", "topic": "ActiveMQ.DLQ.Topic."}

// A policy is one whole policyEntry. ActiveMQ applies a single entry to a destination,
// while Trestle takes each key from the most specific policy that sets it, so every key is written.
type policy struct {
	match       string
	prioritized bool
	expired     bool
	// deadLetter is empty if each destination has its own dead-letter queue.
	deadLetter string
}

func (im *conversion) importPolicies() {
	var policies []policy
	taken := map[string]bool{}
	add := func(p policy) {
		if !taken[p.match] {
			policies = append(policies, p)
			taken[p.match] = true
		}
	}
	var defaults []*element
	for _, policyMap := range im.root.find("policyMap") {
		defaults = append(defaults, policyMap.all("defaultEntry", "policyEntry")...)
	}
	for _, entry := range im.root.find("policyEntry") {
		if slices.Contains(defaults, entry) {
			continue
		}
		for _, match := range im.entryDestinations(entry) {
			if taken[match] {
				im.note(entry, "%.80q already has a policy, so this one is left out", match)
			}
			add(im.policy(entry, match))
		}
	}
	if im.broker != nil || len(defaults) > 0 {
		entry := cmp.Or(defaults...)
		add(im.policy(entry, "/queue/>"))
		add(im.policy(entry, "/topic/>"))
	}
	im.writePolicies(policies)
}

func (im *conversion) writePolicies(policies []policy) {
	anyPrioritized := slices.ContainsFunc(policies, func(p policy) bool { return p.prioritized })
	perDestination := slices.DeleteFunc(slices.Clone(policies), func(p policy) bool { return p.deadLetter != "" })
	for _, p := range policies {
		t := im.Add("[[policy]]")
		t.Set("match", p.match)
		if anyPrioritized {
			t.Set("prioritized", p.prioritized)
		}
		// A narrower policy cannot unset dead_letter, so a wider one must leave it unset.
		inside := func(other policy) bool { return name.Parse(p.match).Covers(name.Parse(other.match)) }
		if p.deadLetter != "" && slices.ContainsFunc(perDestination, inside) {
			t.Suggest("dead_letter", p.deadLetter)
		} else if p.deadLetter != "" {
			t.Set("dead_letter", p.deadLetter)
		}
		t.Set("dead_letter_expired", p.expired)
	}
}

// policy translates an entry. For a nil entry it returns ActiveMQ's defaults.
func (im *conversion) policy(entry *element, match string) policy {
	strategy := entry.first("deadLetterStrategy", "*")
	p := policy{
		match:       match,
		prioritized: im.boolean(entry, "prioritizedMessages", false),
		expired:     im.boolean(strategy, "processExpired", true),
		deadLetter:  "/queue/" + sharedDeadLetters,
	}
	if strategy == nil {
		return p
	}
	switch strategy.name {
	case "sharedDeadLetterStrategy":
		queue := strategy.first("deadLetterQueue", "queue")
		p.deadLetter = "/queue/" + cmp.Or(queue.trimmed("physicalName"), strategy.trimmed("deadLetterQueue"), sharedDeadLetters)
	case "individualDeadLetterStrategy":
		p.deadLetter = im.individualDeadLetters(strategy, match)
	case "discardingDeadLetterStrategy":
		im.note(strategy, "Trestle keeps dead letters; to limit them, give their queue a [[policy]] with max_bytes and overflow = \"drop_oldest\"")
		p.expired = false
	default:
		strategy.visited = false
	}
	if p.deadLetter == "" {
		return p
	}
	if _, err := tryText("[[policy]]\nmatch = 'a'\ndead_letter = ", p.deadLetter, ""); err != nil {
		im.note(strategy, "ActiveMQ.DLQ is used as the dead-letter queue instead: %v", err)
		p.deadLetter = "/queue/" + sharedDeadLetters
	}
	return p
}

func (im *conversion) individualDeadLetters(strategy *element, match string) string {
	kind, path, _ := strings.Cut(match[1:], "/")
	prefix := cmp.Or(strategy.trimmed(kind+"Prefix"), defaultDeadLetterPrefixes[kind])
	suffix := strategy.trimmed(kind + "Suffix")
	if !im.boolean(strategy, "useQueueForQueueMessages", true) || !im.boolean(strategy, "useQueueForTopicMessages", true) {
		im.note(strategy, "dead letters always go to a queue, never to a topic")
	}
	if !name.Parse(match).IsFilter() {
		return "/queue/" + prefix + path + suffix
	}
	im.note(strategy, "dead letters of %.80q, and of any wider policy, go to /queue/DLQ.<queue> or /queue/DLQ.<client-id>.<subscription>", match)
	return ""
}

// importRedelivery follows ActiveMQ, which retries a STOMP client's NACK only under its redelivery plugin.
func (im *conversion) importRedelivery() {
	plugin := cmp.Or(im.root.find("redeliveryPlugin")...)
	if plugin == nil && im.broker == nil {
		return
	}
	t := im.Add("[delivery]")
	entry := plugin.first("redeliveryPolicyMap", "redeliveryPolicyMap", "defaultEntry", "redeliveryPolicy")
	if entry == nil {
		t.Set("max_redeliveries", 0)
		return
	}
	const longest = 1<<31 - 1
	first := im.integer(entry, "initialRedeliveryDelay", 1000, 0, longest)
	last := im.integer(entry, "redeliveryDelay", first, 0, longest)
	if im.boolean(entry, "useExponentialBackOff", false) {
		last = longest
		if entry.trimmed("maximumRedeliveryDelay") != "" {
			last = im.integer(entry, "maximumRedeliveryDelay", longest, 0, longest)
		}
	}
	t.Set("max_redeliveries", im.integer(entry, "maximumRedeliveries", 6, 0, maxRedeliveries))
	t.Set("redelivery_delay", milliseconds(min(first, last)))
	t.Set("max_redelivery_delay", milliseconds(last))
}

func milliseconds(n int) string { return importer.FormatValue(n) + "ms" }

// importVirtualTopics follows ActiveMQ, where listing any interceptor replaces the default virtual topic.
func (im *conversion) importVirtualTopics() {
	wanted := im.boolean(im.broker, "useVirtualTopics", true)
	replaced := len(im.root.find("destinationInterceptors"))+len(im.root.find("virtualDestinations")) > 0
	seen := map[[2]string]bool{}
	for _, e := range im.root.find("virtualTopic") {
		replaced = true
		topic, prefix := cmp.Or(e.trimmed("name"), ">"), cmp.Or(e.trimmed("prefix"), "Consumer.*.")
		t := im.Add("[[virtual_topic]]")
		t.Set("topic", topic)
		t.Set("prefix", prefix)
		t.Set("selector_aware", im.boolean(e, "selectorAware", false))
		c, err := importer.Try(t.String())
		if hasPlaceholder(topic + prefix) {
			err = errPlaceholder
		}
		t.Disabled = true // The table is enabled below, once it has passed every check.
		if err != nil {
			im.note(e, "this virtual topic is commented out: %v", err)
			continue
		}
		identity := [2]string{c.VirtualTopics[0].Topic.Path, c.VirtualTopics[0].Prefix.Path}
		switch {
		case e.trimmed("postfix") != "":
			im.note(e, "this virtual topic is commented out, because a postfix has no counterpart; rename its consumer queues")
		case prefix[len(prefix)-1] != '.':
			im.note(e, "this virtual topic is commented out, because a prefix must be whole levels; end it with a dot")
		case seen[identity]:
			im.note(e, "this virtual topic is commented out, because it repeats an earlier one")
		default:
			seen[identity] = true
			t.Disabled = false
		}
	}
	if len(seen) == 0 && (replaced || !wanted) {
		im.Top.Set("virtual_topic", []string{})
	}
}
