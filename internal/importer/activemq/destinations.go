package activemq

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/importer"
)

// importQueues leaves out the declared topics, since a topic has no state of its own.
func (im *conversion) importQueues() {
	names, _ := im.destinationsIn(im.broker, "destinations")
	for _, queue := range names {
		if !strings.HasPrefix(queue, "/queue/") {
			continue
		}
		t := im.Add("[[queue]]")
		t.Set("name", queue)
		if _, err := importer.Try(t.String()); err != nil {
			t.Note(importer.Unresolved, im.broker.at, "this queue is commented out: %v", err)
			t.Disabled = true
		}
	}
}

// importVirtualDestinations returns the virtual topics that the gateway will have.
// As in ActiveMQ, listing any interceptor replaces the default virtual topic.
func (im *conversion) importVirtualDestinations() []config.VirtualTopic {
	interceptors := im.broker.children("destinationInterceptors", "virtualDestinationInterceptor")
	if !im.broker.has("destinationInterceptors") && im.boolean(im.broker, "useVirtualTopics", true) {
		defaults, _ := importer.Try("")
		return defaults.VirtualTopics
	}
	var topics []config.VirtualTopic
	var forwards []*importer.Table
	for _, interceptor := range interceptors {
		for _, b := range interceptor.children("virtualDestinations", "virtualTopic") {
			topics = im.addVirtualTopics(topics, b)
		}
		for _, b := range interceptor.children("virtualDestinations", "compositeQueue", "compositeTopic") {
			forwards = append(forwards, im.importComposite(b)...)
		}
	}
	im.checkLoops(forwards)
	if len(topics) == 0 {
		im.Top.Set("virtual_topic", []string{})
	}
	return topics
}

func (im *conversion) addVirtualTopics(topics []config.VirtualTopic, b *bean) []config.VirtualTopic {
	names, namesKnown := im.text(b, "name")
	prefix, prefixKnown := im.text(b, "prefix")
	if !b.has("prefix") {
		prefix = "Consumer.*."
	}
	for _, topic := range strings.Split(cmp.Or(names, ">"), ",") {
		t := im.Add("[[virtual_topic]]")
		b.standsAt(t, "")
		t.Set("topic", "/topic/"+strings.TrimSpace(topic))
		t.Set("prefix", "/queue/"+prefix)
		t.Set("selector_aware", im.boolean(b, "selectorAware", false))
		c, err := importer.Try(t.String())
		t.Disabled = true // The table is enabled below, once it has passed every check.
		isSame := func(other config.VirtualTopic) bool {
			return other.Topic == c.VirtualTopics[0].Topic && other.Prefix == c.VirtualTopics[0].Prefix
		}
		switch {
		case im.filled(b, "postfix") != "":
			im.unresolved(b, "this virtual topic is commented out, because a postfix has no counterpart; rename its consumer queues")
		case !namesKnown || !prefixKnown:
		case !strings.HasSuffix(prefix, "."):
			im.unresolved(b, "this virtual topic is commented out, because a prefix must be whole levels; end it with a dot")
		case err != nil:
			im.unresolved(b, "this virtual topic is commented out: %v", err)
		case slices.ContainsFunc(topics, isSame):
			im.unresolved(b, "this virtual topic is commented out, because it repeats an earlier one; its consumer queues now get each message once")
		default:
			t.Disabled = false
			topics = append(topics, c.VirtualTopics[0])
		}
	}
	return topics
}

// A branch is those targets of a composite destination that share a selector.
type branch struct {
	selector string
	to       []string
}

// importComposite adds a [[forward]] for each source and selector, and returns those that are valid by themselves.
func (im *conversion) importComposite(b *bean) (valid []*importer.Table) {
	sources, _ := im.destinations(b, "name", strings.ToLower(strings.TrimPrefix(b.kind, "composite")))
	branches := im.branches(b)
	keep := !im.boolean(b, "forwardOnly", true)
	if im.boolean(b, "sendWhenNotMatched", false) {
		keep = !slices.ContainsFunc(branches, func(br branch) bool { return br.selector == "" })
		if keep {
			im.unresolved(b, "sendWhenNotMatched is not carried over; with keep = true every message stays at the source too, and not only those that no selector matches")
		}
	}
	if len(sources) == 0 || len(branches) == 0 && !keep {
		im.unresolved(b, "%s is left out, because it lacks a name or a target; its messages now stay where they are sent", b)
	}
	for _, from := range sources {
		for _, br := range branches {
			t := im.Add("[[forward]]")
			b.standsAt(t, "")
			t.Set("from", from)
			t.Set("to", br.to)
			if br.selector != "" {
				t.Set("selector", br.selector)
			}
			t.Set("keep", keep)
			if _, err := importer.Try(t.String()); err != nil {
				im.unresolved(b, "this [[forward]] is commented out: %v", err)
				t.Disabled = true
				continue
			}
			valid = append(valid, t)
		}
	}
	return valid
}

func (im *conversion) branches(composite *bean) (branches []branch) {
	add := func(selector string, to []string) {
		for _, target := range to {
			// A target that is listed twice gets two copies, so it needs a second table.
			i := slices.IndexFunc(branches, func(br branch) bool { return br.selector == selector && !slices.Contains(br.to, target) })
			if i < 0 {
				i = len(branches)
				branches = append(branches, branch{selector: selector})
			}
			branches[i].to = append(branches[i].to, target)
		}
	}
	for _, v := range composite.values("forwardTo") {
		switch {
		case v.bean == nil:
			im.unresolved(composite, "a target of %s is left out, because it is not a <queue> or <topic>", composite)
		case v.bean.kind == "filteredDestination":
			v.bean.used = true
			selector, known := im.text(v.bean, "selector")
			to := im.entryDestinations(v.bean)
			if known {
				add(selector, to)
			}
		default:
			to, _ := im.destinationBean(v.bean)
			add("", to)
		}
	}
	return branches
}

// checkLoops comments out all forwards if they are not valid together, since only their owner knows which one is wrong.
func (im *conversion) checkLoops(forwards []*importer.Table) {
	var toml strings.Builder
	for _, t := range forwards {
		toml.WriteString(t.String())
	}
	_, err := importer.Try(toml.String())
	if err == nil {
		return
	}
	forwards[0].Note(importer.Unresolved, im.broker.at, "every [[forward]] is commented out: %v", err)
	for _, t := range forwards {
		t.Disabled = true
	}
}
