package activemq

import (
	"errors"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/importer"
)

var errPlaceholder = errors.New("the value of a ${placeholder} is not in this file; replace the placeholder with its value")

func hasPlaceholder(text string) bool {
	return strings.Contains(text, "${") || strings.Contains(text, "#{")
}

// tryText calls importer.Try on one quoted value, placed between the TOML fragments before and after.
func tryText(before, value, after string) (config.Config, error) {
	if hasPlaceholder(value) {
		return config.Config{}, errPlaceholder
	}
	return importer.Try(before + importer.Quote(value) + after)
}

// boolean reads an attribute, and accepts the same spellings as Spring.
func (im *conversion) boolean(e *element, attribute string, fallback bool) bool {
	text := e.trimmed(attribute)
	switch strings.ToLower(text) {
	case "true", "on", "yes", "1":
		return true
	case "false", "off", "no", "0":
		return false
	case "":
	default:
		im.note(e, "%s=%.80q is neither true nor false, so %t is used; check the result", attribute, text, fallback)
	}
	return fallback
}

// integer reads an attribute and clamps it to a range. ActiveMQ's -1, for no limit, becomes the maximum.
func (im *conversion) integer(e *element, attribute string, fallback, minimum, maximum int) int {
	text := e.trimmed(attribute)
	n, err := strconv.Atoi(text)
	switch {
	case text == "":
		return fallback
	case err != nil:
		im.note(e, "%s=%.80q is not a whole number, so %d is used; check the result", attribute, text, fallback)
		return fallback
	case n == -1 || n > maximum:
		im.note(e, "%s=%q was changed to %d, which is the maximum in Trestle", attribute, text, maximum)
		return maximum
	case n < minimum:
		im.note(e, "%s=%q was changed to %d, which is the minimum in Trestle", attribute, text, minimum)
		return minimum
	}
	return n
}

// destinations translates an attribute's list of names, where kind is "queue" or "topic".
// It returns invalid names too, and then complete is false.
func (im *conversion) destinations(e *element, attribute, kind string) (names []string, complete bool) {
	complete = true
	for _, item := range e.list(attribute) {
		text, ok := im.destination(e, item, kind)
		names = append(names, text)
		complete = complete && ok
	}
	return names, complete
}

func (im *conversion) destination(e *element, item, kind string) (text string, valid bool) {
	if prefix, rest, ok := strings.Cut(item, "://"); ok {
		kind, item = prefix, rest
	}
	item, options, _ := strings.Cut(item, "?")
	if options != "" {
		im.note(e, "the options of destination %.80q have no counterpart", item)
	}
	text = "/" + kind + "/" + item
	_, err := tryText("[[policy]]\nmatch = ", text, "")
	if err != nil {
		im.note(e, "destination %.80q must be fixed by hand: %s", text, strings.Replace(err.Error(), "policy.match "+importer.Quote(text), "it", 1))
	}
	return text, err == nil
}

// entryDestinations returns the valid destinations in an entry's queue and topic attributes.
func (im *conversion) entryDestinations(entry *element) (names []string) {
	for _, kind := range []string{"queue", "topic"} {
		for _, item := range entry.list(kind) {
			text, valid := im.destination(entry, item, kind)
			if valid {
				names = append(names, text)
			}
		}
	}
	if entry.get("queue")+entry.get("topic") == "" {
		im.note(entry, "this <%s> names no queue or topic, so it is left out", entry.name)
	}
	return names
}
