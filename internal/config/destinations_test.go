package config

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/name"
)

func TestPolicyMatch(t *testing.T) {
	c := mustParse(t, "policy = [{match = 'jobs.*'}, {match = '/topic/jobs.*'}, {match = '>'}]")
	wantEqual(t, c.Policies, []Policy{
		{Match: name.Name{Kind: name.Queue, Path: "jobs/+"}},
		{Match: name.Name{Kind: name.Topic, Path: "jobs/+"}},
		{Match: name.Name{Kind: name.Queue, Path: "#"}},
	})
}

func TestEveryKeyWithANameTakesBothSpellings(t *testing.T) {
	const file = oneBridge + `include = [TOPIC]
exclude = [TOPIC]
static = [QUEUE]
[[policy]]
match = TOPIC
dead_letter = QUEUE
[[virtual_topic]]
topic = TOPIC
[[role]]
name = "r"
publish = [TOPIC]
subscribe = [QUEUE]
deny = [TOPIC, QUEUE]`
	stomp := strings.NewReplacer("TOPIC", "'/topic/spBv1/0.*.n-%u.>'", "QUEUE", "'a.b'").Replace(file)
	mqtt := strings.NewReplacer("TOPIC", "' spBv1.0/+/n-%u/#'", "QUEUE", "'$queue/a/b '").Replace(file)
	wantEqual(t, mustParse(t, mqtt), mustParse(t, stomp))
}

func TestBadPolicies(t *testing.T) {
	match := func(text string) string { return "[[policy]]\nmatch = '" + text + "'\n" }
	wantRejections(t, []rejection{
		{"same match", match("a.>") + match("/queue/a.>"), `3: …"/queue/a.>" is already on line 1`},
		{"bad matches are not the same match", match("") + match("/queue/"), "2: …name is empty\n4: …name is empty"},
		{"misspelt prefix", match("/topics/a"), "2: …unknown prefix"},
		{"URL prefix", match("queue://a"), "2: …unknown prefix"},
		{"MQTT wildcard", match("/topic/a/#"), `2: …write "/topic/a.>" or "a/#"`},
		{"same match in the other spelling", match("/topic/a.>") + match(" a/# "), "3: …already on line 1"},
		{"MQTT glob", match("plant/temp*"), "2: …inside a level; make + or #"},
		{"levels after #", match("a/#/b"), "2: …put # last"},
		{"dead letters to an MQTT topic", match("a") + "dead_letter = 'dead/a'", "3: …not a single queue"},
		{"glob", match("jobs*"), "2: …inside a level"},
		{"levels after >", match("a.>.b"), "2: …put > last"},
		{"list", match("/queue/a,/queue/b"), "2: …is a list"},
		{"too long", match(strings.Repeat("a", 70000)), "2: …shorten it"},
		{"dead letters to a topic", match("a") + "dead_letter = '/topic/a'", "3: …not a single queue"},
		{"dead letters to a filter", match("a") + "dead_letter = 'DLQ.*'", "3: …not a single queue"},
	})
}

func TestVirtualTopics(t *testing.T) {
	one := func(topic, prefix string) []VirtualTopic {
		return []VirtualTopic{{Topic: name.Name{Kind: name.Topic, Path: topic}, Prefix: name.Name{Kind: name.Queue, Path: prefix}}}
	}
	for _, tc := range []struct {
		rule, text string
		want       []VirtualTopic
	}{
		{"default", "", one("VirtualTopic/#", "Consumer/+")},
		{"off", "virtual_topic = []", nil},
		{"listed replaces the default", "[[virtual_topic]]\ntopic = 'a.*'", one("a/+", "Consumer/+")},
		{"MQTT's spelling", "[[virtual_topic]]\ntopic = 'a/+'\nprefix = '$queue/G/+/'", one("a/+", "G/+")},
		{"no trailing dot", "[[virtual_topic]]\nprefix = 'G.*'", one("VirtualTopic/#", "G/+")},
		{"prefixes", "[[virtual_topic]]\ntopic = '/topic/>'\nprefix = '/queue/G.*.*.'", one("#", "G/+/+")},
	} {
		t.Run(tc.rule, func(t *testing.T) { wantEqual(t, mustParse(t, tc.text).VirtualTopics, tc.want) })
	}
	wantRejections(t, []rejection{
		{"queue for a topic", "[[virtual_topic]]\ntopic = '/queue/a'", "2: …is a queue"},
		{"topic for a prefix", "[[virtual_topic]]\nprefix = '/topic/a.'", "2: …not the start of a queue name"},
		{"empty level", "[[virtual_topic]]\nprefix = 'a..'", "2: …not the start of a queue name"},
		{"empty prefix", "[[virtual_topic]]\nprefix = ''", "2: …name is empty"},
		{"> in a prefix", "[[virtual_topic]]\nprefix = 'a.>.'", "2: …contains >"},
		{"twice", "[[virtual_topic]]\n[[virtual_topic]]\nprefix = 'Consumer.*'", "2: …already on line 1"},
	})
}
