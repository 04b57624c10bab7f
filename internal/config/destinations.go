package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

var destinationList = regexp.MustCompile(`,\s*/(queue|topic)/`)

// parseFilter parses a destination or a filter in either spelling. It also rejects legal
// names that are surely mistakes, such as "jobs*", because they would silently match nothing.
func parseFilter(s string) (name.Name, error) {
	n, err := name.ParseTyped(s)
	levels := strings.Split(n.Path, name.Separator)
	one, many, example := "*", ">", "jobs.>"
	if name.IsTypedAsMQTT(s) {
		one, many, example = name.AnyLevel, name.AnyLevels, "plant/#"
	}
	hasGlob := strings.Contains(s, "*") && name.IsTypedAsMQTT(s) && !strings.HasPrefix(s, name.MQTTPrefix)
	switch {
	case destinationList.MatchString(s):
		return n, errors.New("is a list; write one destination here, and put each other one in its own table or list item")
	case err != nil:
		return n, err
	case hasGlob || slices.ContainsFunc(levels, hasPartialWildcard):
		return n, fmt.Errorf("has a wildcard inside a level; make %s or %s a whole level, as in %q", one, many, example)
	case slices.Contains(levels[:len(levels)-1], name.AnyLevels):
		return n, fmt.Errorf("has levels after %s; put %[1]s last, or use %s for one level", many, one)
	case n.CheckFilter() != nil:
		return n, errors.New("is longer than any destination can be; shorten it")
	}
	return n, nil
}

// parseRule parses a grant or a deny rule.
func parseRule(s string) (name.Name, error) {
	n, err := parseFilter(s)
	if err == nil && n.IsShare() && name.IsTypedAsMQTT(s) {
		err = errors.New("is a shared subscription, which the rules for its topics cover; leave out $share and the group")
	}
	return n, err
}

func hasPartialWildcard(level string) bool {
	return len(level) > 1 && strings.ContainsAny(level, name.AnyLevel+name.AnyLevels)
}

func parseQueue(s string) (name.Name, error) {
	n, err := parseFilter(s)
	if err == nil && (n.Kind != name.Queue || n.IsFilter()) {
		err = errors.New(`is not a single queue; write one without wildcards, such as "/queue/DLQ.jobs"`)
	}
	return n, err
}

func parseRegex(s string) (*regexp.Regexp, error) {
	if s == "" {
		return nil, errors.New("is empty; write a regular expression, or remove the line")
	}
	compiled, err := regexp.Compile(s)
	if err != nil {
		return nil, fmt.Errorf("is not a regular expression (%w); write one in Go's syntax and in single quotes, such as '^/queue/errors-user'", err)
	}
	return compiled, nil
}

// parseDeclaredQueue allows wildcards, which a consumer queue may have. The validator knows which queues those are.
func parseDeclaredQueue(s string) (name.Name, error) {
	n, err := parseFilter(s)
	switch {
	case err != nil:
		return n, err
	case n.Kind != name.Queue:
		return n, errors.New(`is a topic, and topics need no declaration; remove it, or write a queue, such as "/queue/jobs"`)
	}
	return n, checkUnreserved(n)
}

// checkUnreserved refuses the names that only the gateway gives out.
func checkUnreserved(n name.Name) error {
	first, _, _ := strings.Cut(n.Path, name.Separator)
	isReservedTopic := n.Kind == name.Topic && (first == "$queue" || first == "$share")
	if n.IsTemporary() || n.IsShare() || n.IsBridge() || isReservedTopic {
		return fmt.Errorf("starts with %s, which the gateway reserves; choose another first level", first)
	}
	return nil
}

// parseTopicFilter parses a key that only takes topics, so a name in STOMP's spelling needs no prefix.
func parseTopicFilter(s string) (name.Name, error) {
	if !name.HasPrefix(s) && !name.IsTypedAsMQTT(s) {
		s = "/topic/" + s
	}
	n, err := parseFilter(s)
	if err == nil && n.Kind != name.Topic {
		err = errors.New(`is a queue; write a topic filter, such as "VirtualTopic.>"`)
	}
	return n, err
}

func parseConsumerPrefix(s string) (name.Name, error) {
	separator := "."
	if name.IsTypedAsMQTT(s) {
		separator = name.Separator
	}
	n, err := parseFilter(strings.TrimSuffix(s, separator))
	levels := strings.Split(n.Path, name.Separator)
	switch {
	case slices.Contains(levels, name.AnyLevels):
		err = errors.New(`contains >, which leaves no room for the topic; use * for the name of the consumer group, as in "Consumer.*."`)
	case err == nil && (n.Kind != name.Queue || slices.Contains(levels, "")):
		err = errors.New(`is not the start of a queue name; write the first levels of one, such as "Consumer.*." or "$queue/Consumer/+/"`)
	}
	return n, err
}
