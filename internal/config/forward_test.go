package config

import (
	"testing"

	"github.com/trestle-mq/trestle/core/name"
)

const oneForward = "[[forward]]\nfrom = 'a'\nto = 'b'\n"

// forwardOf returns the first three lines of a forward.
func forwardOf(from, to string) string {
	return "[[forward]]\nfrom = '" + from + "'\nto = '" + to + "'\n"
}

func TestForwards(t *testing.T) {
	t.Parallel()
	const selector = "\"my-region\" = 'eu'\n\tAND n > 1"
	c := mustParse(t, forwardOf("plant/#", "left, right")+"keep = true\nselector = '''\n"+selector+"\n'''\n"+forwardOf("left", "end")+forwardOf("right", "end"))
	wantEqual(t, c.Forwards[0], Forward{From: name.OfTopic("plant/#"), To: []name.Name{name.OfQueue("left"), name.OfQueue("right")}, Selector: selector, Keep: true})
}

func TestBadForwards(t *testing.T) {
	t.Parallel()
	wantRejections(t, []rejection{
		{"empty", "[[forward]]", "1: …has no from\n1: …has no to"},
		{"no target", "[[forward]]\nfrom = 'a'\nto = []", "3: forward.to is empty"},
		{"same target", forwardOf("a", "b /queue/b"), "3: …/queue/b twice"},
		{"wildcard", forwardOf("a", "/topic/b.>"), "3: forward.to…has a wildcard"},
		{"reserved target", forwardOf("a", "$share/g/b"), "3: forward.to…reserves"},
		{"reserved source", forwardOf("/queue/$bridge.>", "b"), "2: forward.from…reserves"},
		{"to the figures", forwardOf("a", "$SYS/broker/uptime"), "3: forward.to…own topics"},
		{"to an advisory", forwardOf("a", "/topic/ActiveMQ.Advisory.Queue"), "3: forward.to…own topics"},
		{"to the scheduler", forwardOf("a", "/topic/ActiveMQ.Scheduler.Management"), "3: forward.to…own topics"},
		{"to a mount's events", "listen = 'mqtt://127.0.0.1?mount=site/'\n" + forwardOf("a", "site/$SYS/x"), "4: forward.to…own topics"},
		{"from events", forwardOf("$SYS/clients/#", "b"), "2: forward.from…own topics"},
		{"from advisories", forwardOf("/topic/ActiveMQ.Advisory.>", "b"), "2: forward.from…own topics"},
		{"selector", oneForward + "selector = 'a ='", "4: forward.selector…not a valid selector"},
		{"itself", forwardOf("a", "b a"), "1: …loop, from /queue/a to /queue/a;"},
		{"through a wildcard", forwardOf("plant/#", "plant/all"), "1: …loop"},
		{"chain", forwardOf("start", "a") + forwardOf("a", "end /topic/b.1") + forwardOf("b/+", "c") + "selector = 'x = 1'\n" + forwardOf("c", "a"),
			"4: …from /queue/a to /topic/b.1 to /queue/c to /queue/a;"},
	})
}

func TestBadQueuesAndPolicies(t *testing.T) {
	t.Parallel()
	const queues, topics = "[[policy]]\nmatch = '/queue/>'\n", "[[policy]]\nmatch = '#'\n"
	mustParse(t, "[[queue]]\nname = 'Consumer.A.VirtualTopic.>'\n"+queues+queues+"regex = 'a'\ndefault_ttl = '1h'\nmax_ttl = 0\nredelivery_multiplier = 1.5")
	wantRejections(t, []rejection{
		{"topic", "[[queue]]\nname = 'a/b'", "2: …is a topic"},
		{"wildcard", "[[queue]]\nname = 'a.>'", "2: …not a consumer queue"},
		{"reserved", "[[queue]]\nname = '$share/g/a'", "2: …reserves"},
		{"twice", "[[queue]]\nname = 'a'\n[[queue]]\nname = '$queue/a'", "3: …already on line 1"},
		{"too deep", "[[queue]]\nname = 'a.b.c'\n[limits]\nmax_name_depth = 2", "2: …max_name_depth"},
		{"lifetimes", queues + "default_ttl = '2h'\nmax_ttl = '1h'", "3: policy.default_ttl (2h) is longer"},
		{"less than an expiry can hold", queues + "max_ttl = '5us'", "3: …too short"},
		{"delays", queues + "redelivery_delay = '2s'\nmax_redelivery_delay = '1s'", "3: policy.redelivery_delay (2s) is longer"},
		{"multiplier", queues + "redelivery_multiplier = nan", "3: …not a number from 1"},
		{"regex", queues + "regex = '*-user*'", "3: …not a regular expression"},
		{"idle topics", topics + "idle_timeout = '1h'", "3: policy.idle_timeout is only for queues"},
		{"discarding alone", queues + "discard_when_idle = true", "3: …idle_timeout"},
	})
}

func TestUnresolvedStopsLoadingAlone(t *testing.T) {
	t.Parallel()
	const text = "unresolved = [\n'\"crlPath\" is dropped, so revoked clients get in',\n'''two\nlines''',\n]"
	wantEqual(t, len(mustParse(t, text).Unresolved), 2)
	wantEqual(t, mustParse(t, "unresolved = 'one, whole text'").Unresolved, []string{"one, whole text"})
	path := writeFile(t, text)
	_, err := Load(Flags{Config: path}, environment{"TRESTLE_UNRESOLVED": ","}.get)
	wantErrors(t, err, path+`:2: unresolved: ""crlPath" is dropped, so revoked clients get in"`, path+`:3: unresolved: "two lines"`)
	mustLoad(t, Flags{Config: writeFile(t, "unresolved = []")}, nil)
}
