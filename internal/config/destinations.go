package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

var (
	destinationPrefix = regexp.MustCompile(`^/(queue|topic)/`)
	foreignPrefix     = regexp.MustCompile(`(?i)^(/|\$queue/|(queue|topic)(/|:/))`)
	destinationList   = regexp.MustCompile(`,\s*/(queue|topic)/`)
	mqttWildcard      = regexp.MustCompile(`(^|[./])[#+]($|[./])`)
)

// parseDestination parses a name in STOMP syntax. A name without a prefix gets
// the kind unprefixed. It also rejects legal names that are surely mistakes, such
// as "jobs/#" or "jobs*", because they would silently match nothing.
func parseDestination(s string, unprefixed name.Kind) (name.Name, error) {
	n := name.Name{Kind: unprefixed, Path: name.PathOf(s)}
	if destinationPrefix.MatchString(s) {
		n = name.Parse(s)
	} else if foreignPrefix.MatchString(s) {
		return n, errors.New("has an unknown prefix; start it with /queue/ or /topic/")
	}
	levels := strings.Split(n.Path, name.Separator)
	switch {
	case n.Path == "":
		return n, errors.New(`has no name in it; write levels separated by dots, such as "jobs.eu"`)
	case destinationList.MatchString(s):
		return n, errors.New("is a list; write one destination here, and put each other one in its own table or list item")
	case mqttWildcard.MatchString(s):
		return n, errors.New("uses MQTT syntax; write . for /, * for + and > for #")
	case slices.ContainsFunc(levels, hasPartialWildcard):
		return n, errors.New(`has a wildcard inside a level; make * or > a whole level, as in "jobs.>"`)
	case slices.Contains(levels[:len(levels)-1], name.AnyLevels):
		return n, errors.New("has levels after >; put > last, or use * for one level")
	case n.CheckFilter() != nil:
		return n, errors.New("is longer than any destination can be; shorten it")
	}
	return n, nil
}

func hasPartialWildcard(level string) bool {
	return len(level) > 1 && strings.ContainsAny(level, name.AnyLevel+name.AnyLevels)
}

func parseFilter(s string) (name.Name, error) { return parseDestination(s, name.Queue) }

func parseQueue(s string) (name.Name, error) {
	n, err := parseDestination(s, name.Queue)
	if err == nil && (n.Kind != name.Queue || n.IsFilter()) {
		err = errors.New(`is not a single queue; write one without wildcards, such as "/queue/DLQ.jobs"`)
	}
	return n, err
}

func parseTopicFilter(s string) (name.Name, error) {
	n, err := parseDestination(s, name.Topic)
	if err == nil && n.Kind != name.Topic {
		err = errors.New(`is a queue; write a topic filter, such as "VirtualTopic.>"`)
	}
	return n, err
}

func parseConsumerPrefix(s string) (name.Name, error) {
	n, err := parseDestination(strings.TrimSuffix(s, "."), name.Queue)
	levels := strings.Split(n.Path, name.Separator)
	switch {
	case slices.Contains(levels, name.AnyLevels):
		err = errors.New(`contains >, which leaves no room for the topic; use * for the name of the consumer group, as in "Consumer.*."`)
	case err == nil && (n.Kind != name.Queue || slices.Contains(levels, "")):
		err = errors.New(`is not the start of a queue name; write the first levels of one, such as "Consumer.*."`)
	}
	return n, err
}
