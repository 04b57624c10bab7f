package activemq

import "testing"

const (
	deadLetterKeys  = "dead_letter = 'ActiveMQ.DLQ'\ndead_letter_expired = true\ndead_letter_messages = 'persistent'\n"
	topicPolicy     = "[[policy]]\nmatch = '/topic/>'\n" + deadLetterKeys
	defaultPolicies = "[[policy]]\nmatch = '>'\n" + deadLetterKeys + topicPolicy
)

func policy(match, keys string) string { return "[[policy]]\nmatch = '" + match + "'\n" + keys + "\n" }

func TestPolicies(t *testing.T) {
	t.Parallel()
	entry := func(attributes, strategy string) string {
		return "<policyEntry " + attributes + "><deadLetterStrategy>" + strategy + "</deadLetterStrategy></policyEntry>"
	}
	const individual, usualPrefix = "<individualDeadLetterStrategy/>", `<individualDeadLetterStrategy queuePrefix="DLQ." expiration="1000"/>`
	shared := func(attributes, queue string) string {
		return `<sharedDeadLetterStrategy ` + attributes + `><deadLetterQueue><queue physicalName="` + queue + `"/></deadLetterQueue></sharedDeadLetterStrategy>`
	}
	const prioritized = ` prioritizedMessages="true"/>`
	wantTranslations(t, []translation{
		{"one entry decides", `<policyEntry queue="a.>"` + prioritized + `<policyEntry queue="a.b,c"/>`,
			defaultPolicies + policy("a.>", "prioritized = true") + policy("a.b", "prioritized = false"), ""},
		{"a repeat", entry(`queue="a"`, "") + entry(`queue="a"`, individual), defaultPolicies, "!has two entries"},
		{"an overlap", `<policyEntry queue="*.b"` + prioritized + `<policyEntry queue="a.*"/>`,
			defaultPolicies + policy("*.b", "prioritized = true") + policy("a.*", "prioritized = false"), `!"/queue/a.b" now follows`},
		{"shared", entry(`queue="a"`, shared(`processNonPersistent="true" expiration="60000"`, "dead")),
			defaultPolicies + policy("a", "dead_letter = 'dead'\ndead_letter_messages = 'all'") + policy("dead", "default_ttl = '1m'"), ""},
		{"two lifetimes in one queue", entry(`queue="a"`, shared(`expiration="1"`, "ActiveMQ.DLQ")), defaultPolicies, "!never expire"},
		{"bad dead-letter queue", entry(`queue="a"`, shared("", "b.*")), defaultPolicies, "!not a single queue"},
		{"individual", entry(`topic="a"`, individual), defaultPolicies + policy("/topic/a", "dead_letter = 'ActiveMQ.DLQ.Topic.a'"), ""},
		{"Trestle's own names", entry(`queue=">"`, usualPrefix),
			topicPolicy + policy(">", "dead_letter_expired = true\ndead_letter_messages = 'persistent'") + policy("DLQ.>", "default_ttl = '1s'"), ""},
		{"other names", entry(`queue=">"`, individual),
			topicPolicy + policy(">", "dead_letter_expired = true\ndead_letter_messages = 'persistent'"), "!no longer to ActiveMQ.DLQ.Queue.<queue>"},
		{"individual under shared", entry(`queue="a.>"`, `<individualDeadLetterStrategy queuePrefix="DLQ."/>`), defaultPolicies, "!cannot unset it"},
		{"a plain bean", entry(`queue="a"`, plainBean("broker.region.policy.IndividualDeadLetterStrategy", "queuePrefix", "x.", "processExpired", "false")),
			defaultPolicies + policy("a", "dead_letter = 'x.a'\ndead_letter_expired = false"), ""},
		{"a bean by reference", `<policyEntry queue="a" deadLetterStrategy="#s"/><bean id="s" class="org.apache.activemq.broker.region.policy.DiscardingDeadLetterStrategy"/>`,
			defaultPolicies + policy("a", "dead_letter_messages = 'none'"), ""},
		{"unknown strategy", entry(`queue="a"`, `<bean class="my.DiscardingDeadLetterStrategy"/>`), defaultPolicies, "!my.Discarding"},
		{"some discarded", `<discardingDLQBrokerPlugin dropAll="false" dropOnly="a"/>`, defaultPolicies, "!dropOnly"},
		{"no period for collecting", `<policyEntry queue="a" gcInactiveDestinations="true"/>`, defaultPolicies, ""},
		{"temporary", entry(`tempQueue="true"`, individual), defaultPolicies, "!for temporary destinations"},
	})
	wantEqual(t, *mustImport(t, "<discardingDLQBrokerPlugin/>").Policies[0].DeadLetterMessages, "none")
}

func TestRedelivery(t *testing.T) {
	t.Parallel()
	plugin := func(own, attributes string) string {
		return "<redeliveryPlugin " + own + "><redeliveryPolicyMap><redeliveryPolicyMap><redeliveryPolicyEntries><redeliveryPolicy queue='a' " + attributes +
			"/></redeliveryPolicyEntries></redeliveryPolicyMap></redeliveryPolicyMap></redeliveryPlugin>"
	}
	want := func(count, first, longest, multiplier string) string {
		return "delivery = {max_redeliveries = 0, max_lost_deliveries = 0}\n" + policy("a",
			"max_redeliveries = "+count+"\nredelivery_delay = '"+first+"'\nmax_redelivery_delay = '"+longest+"'\nredelivery_multiplier = "+multiplier)
	}
	wantTranslations(t, []translation{
		{"defaults", plugin("", ""), want("6", "1s", "1s", "1"), ""},
		{"a short first delay", plugin("", `redeliveryDelay="2500"`), want("6", "1s", "2500ms", "3"), ""},
		{"a long first delay", plugin("", `initialRedeliveryDelay="5000"`), want("6", "5s", "5s", "1"), "cannot shrink"},
		{"backing off for ever", plugin("", `maximumRedeliveries="-1" useExponentialBackOff="true" backOffMultiplier="1.5"`), want("65000", "1s", "36500d", "1.5"), "became 65000"},
		{"discarded at last", plugin(`sendToDlqIfMaxRetriesExceeded="false"`, ""), want("6", "1s", "1s", "1"), "!now dead-lettered"},
		{"others discarded", plugin(`fallbackToDeadLetter="false"`, ""), want("6", "1s", "1s", "1"), "!now dead-lettered"},
	})
}

func TestLifetimes(t *testing.T) {
	t.Parallel()
	plugin := func(attributes string) string { return "<timeStampingBrokerPlugin " + attributes + "/>" }
	both := func(keys string) string { return policy(">", keys) + policy("/topic/>", keys) }
	wantTranslations(t, []translation{
		{"both", plugin(`zeroExpirationOverride="9000" ttlCeiling="5000"`), both("default_ttl = '5s'\nmax_ttl = '5s'"), "clocks"},
		{"a ceiling spares messages without an expiry", plugin(`ttlCeiling="5000"`), both("default_ttl = 0\nmax_ttl = '5s'"), ""},
		{"futureOnly", plugin(`zeroExpirationOverride="1000" ttlCeiling="5000" futureOnly="true"`), both("default_ttl = '1s'"), ""},
	})
}

func TestVirtualDestinations(t *testing.T) {
	t.Parallel()
	const none = "virtual_topic = []\n"
	composite := func(attributes, targets string) string {
		return "<compositeQueue " + attributes + "><forwardTo>" + targets + "</forwardTo></compositeQueue>"
	}
	forward := func(keys string) string { return "[[forward]]\nfrom = 'a'\n" + keys + "\n" }
	const plain, filtered = `<queue physicalName="b"/>`, `<filteredDestination selector="x = 1" topic="c"/>`
	wantTranslations(t, []translation{
		{"defaults, twice", "<virtualTopic/><virtualTopic name='>'/>", "[[virtual_topic]]\ntopic = '>'", "!repeats"},
		{"other interceptors", "<destinationInterceptors><mirroredQueue/></destinationInterceptors>", none, "!<mirroredQueue>"},
		{"postfix", "<virtualTopic postfix='.a'/>", none, "!postfix"},
		{"part of a level", "<virtualTopic prefix='Consumer.*.x'/>", none, "!whole levels"},
		{"refused", "<virtualTopic prefix='a.>.'/>", none, "!contains >"},
		{"selectors", composite(`name="a" forwardOnly="false"`, plain+filtered+`<topic physicalName="d"/>`),
			none + forward("to = 'b /topic/d'\nkeep = true") + forward("to = '/topic/c'\nselector = 'x = 1'\nkeep = true"), ""},
		{"the rest stays", composite(`name="a" sendWhenNotMatched="true"`, filtered), none + forward("to = '/topic/c'\nselector = 'x = 1'\nkeep = true"), "!sendWhenNotMatched"},
		{"a loop", composite(`name="a"`, plain) + composite(`name="b"`, `<queue physicalName="a"/>`), none, "!every [[forward]] is commented out"},
		{"XPath", composite(`name="a"`, `<filteredDestination selector="XPATH '//a'" queue="b"/>`), none, "!not a valid selector"},
		{"no target", composite(`name="a"`, ""), none, "!lacks a name or a target"},
	})
}
