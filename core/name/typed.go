package name

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MQTTPrefix marks typed text as MQTT's spelling, whatever follows it.
const MQTTPrefix = "mqtt:"

var (
	// misspeltPrefix matches text that was surely meant to start with /queue/ or /topic/.
	misspeltPrefix = regexp.MustCompile(`(?i)^(/(temp-)?(queue|topic)s?(/|$)|(queue|topic):/)`)
	// These match a wildcard that stands alone between separators of either spelling.
	mqttWildcard  = regexp.MustCompile(`(^|[./])[+#]($|[./])`)
	stompWildcard = regexp.MustCompile(`(^|[./])[*>]($|[./])`)
)

// ParseTyped reads a destination or a filter that a person has typed, without the spaces around it.
//
//   - Text with a prefix that Parse knows, such as "/topic/plant.>", is in STOMP's spelling.
//   - Text with MQTTPrefix, and any other text that has /, + or #, is in MQTT's.
//   - The rest, such as "jobs.>", is a queue in STOMP's spelling.
//
// It refuses text that has the wildcards of one spelling in the other, because such a filter would silently match
// nothing. A slash behind a STOMP prefix is no mixture, since that is how String spells a dot inside a level.
// Nothing behind MQTTPrefix is a mixture. The error continues a sentence whose subject is the text.
func ParseTyped(text string) (Name, error) {
	text = strings.TrimSpace(text)
	var n Name
	var err error
	switch {
	case strings.HasPrefix(text, MQTTPrefix):
		n = parseMQTTFilter(strings.TrimPrefix(text, MQTTPrefix))
	case IsTypedAsMQTT(text):
		n = parseMQTTFilter(text)
		err = checkUnmarkedMQTT(text, n)
	default:
		n = Parse(text)
		if dotted := PathOf(n.Path); mqttWildcard.MatchString(dotted) {
			err = errMixture(n.Kind, dotted)
		}
	}
	if err == nil && n.Path == "" {
		err = errors.New("names nothing, since its name is empty; write one such as /queue/jobs, /topic/plant.7 or plant/7")
	}
	if err != nil {
		return Name{}, err
	}
	return n, nil
}

// IsTypedAsMQTT reports whether ParseTyped takes text to be in MQTT's spelling.
func IsTypedAsMQTT(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, MQTTPrefix) || !HasPrefix(text) && strings.ContainsAny(text, Separator+AnyLevel+AnyLevels)
}

// parseMQTTFilter is ParseMQTT, except that a shared subscription stands for its queue.
func parseMQTTFilter(text string) Name {
	if strings.HasPrefix(text, SharePrefix) {
		return OfQueue(text)
	}
	return ParseMQTT(text)
}

// checkUnmarkedMQTT refuses text without MQTTPrefix that reads as n in MQTT's spelling, but cannot have been meant so.
func checkUnmarkedMQTT(text string, n Name) error {
	isPartialWildcard := func(level string) bool { return len(level) > 1 && strings.ContainsAny(level, AnyLevel+AnyLevels) }
	levels := strings.Split(n.Path, Separator)
	isDottedFilter := func(level string) bool { return isPartialWildcard(level) && mqttWildcard.MatchString(level) }
	switch {
	case misspeltPrefix.MatchString(text):
		return fmt.Errorf("has an unknown prefix; start it with /queue/ or /topic/, or with %s if it is an MQTT topic", MQTTPrefix)
	case stompWildcard.MatchString(n.Path) || slices.ContainsFunc(levels, isDottedFilter):
		return errMixture(n.Kind, n.Path)
	case n.Kind == Topic && slices.ContainsFunc(levels, isPartialWildcard):
		return errors.New("has a wildcard inside a level; make + or # a whole level, as in plant/#, or start with /queue/ if it is a queue")
	}
	return nil
}

// errMixture shows, in both spellings, the filter that was probably meant by levels whose separators and wildcards disagree.
func errMixture(kind Kind, levels string) error {
	isWildcard := func(level string) bool { return len(level) == 1 && strings.ContainsAny(level, "+#*>") }
	// The separator is the one beside the wildcards, so that the dot in "spBv1.0/#" stays inside its level.
	meant := Name{kind, levels}
	if !slices.ContainsFunc(strings.Split(levels, Separator), isWildcard) {
		meant.Path = PathOf(levels)
	}
	for range 2 { // Neighbouring wildcards share a separator, so one pass finds only every other one.
		meant.Path = stompWildcard.ReplaceAllStringFunc(meant.Path, strings.NewReplacer("*", AnyLevel, ">", AnyLevels).Replace)
	}
	mqtt := meant.MQTTFilter()
	if !IsTypedAsMQTT(mqtt) {
		mqtt = MQTTPrefix + mqtt
	}
	return fmt.Errorf("mixes STOMP's spelling with MQTT's; write %.200q or %.200q", meant, mqtt)
}

// MQTTFilter returns the text with which an MQTT client subscribes to n. It differs from MQTT for a shared subscription.
func (n Name) MQTTFilter() string {
	if n.IsShare() {
		return n.Path
	}
	return n.MQTT()
}

// Typed returns text that ParseTyped reads as n, unless n ends in a space. That is String, unless it looks like a mixture.
func (n Name) Typed() string {
	if mqttWildcard.MatchString(PathOf(n.Path)) {
		return MQTTPrefix + n.MQTTFilter()
	}
	return n.String()
}
