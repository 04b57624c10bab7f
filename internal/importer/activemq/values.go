package activemq

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/importer"
)

// longestMilliseconds is the longest duration that the configuration takes.
const longestMilliseconds = 36500 * 24 * 3600 * 1000

// verbatim returns a property's text with those placeholders filled that can be, and with its spaces.
func (im *conversion) verbatim(b *bean, property string) string {
	var texts []string
	for _, v := range b.values(property) {
		if v.bean == nil {
			texts = append(texts, im.fill(b, v.text))
		}
	}
	return strings.Join(texts, ",")
}

// filled is verbatim without the surrounding spaces.
func (im *conversion) filled(b *bean, property string) string {
	return strings.TrimSpace(im.verbatim(b, property))
}

var placeholderName = regexp.MustCompile(`\$\{[\w.-]{1,80}\}`)

// text is filled for a property whose value must be known. If a placeholder is left in it, that is unresolved, and known is false.
func (im *conversion) text(b *bean, property string) (text string, known bool) {
	text = im.filled(b, property)
	if !hasPlaceholder(text) {
		return text, true
	}
	im.noteUnfilled(b, property, text)
	return text, false
}

func (im *conversion) noteUnfilled(b *bean, property, text string) {
	what := "a placeholder or an expression"
	if names := placeholderName.FindAllString(text, 5); names != nil {
		what = strings.Join(names, " and ")
	}
	im.unresolved(b, "%.80s of %s has %s, which no properties file defines; write its value in the XML and import again", property, b, what)
}

// list returns the known items of a comma-separated property.
func (im *conversion) list(b *bean, property string) []string {
	text, _ := im.text(b, property)
	return slices.DeleteFunc(splitList(text), hasPlaceholder)
}

func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// booleans has the spellings that Spring accepts.
var booleans = map[string]bool{"true": true, "on": true, "yes": true, "1": true, "false": false, "off": false, "no": false, "0": false}

func (im *conversion) boolean(b *bean, property string, fallback bool) bool {
	text, known := im.text(b, property)
	if value, ok := booleans[strings.ToLower(text)]; ok {
		return value
	}
	if known && text != "" {
		im.unresolved(b, "%s=%.80q is neither true nor false, so %t is used; correct it and import again", property, text, fallback)
	}
	return fallback
}

func (im *conversion) number(b *bean, property string, fallback float64) float64 {
	text, known := im.text(b, property)
	if !known || text == "" {
		return fallback
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(n) {
		im.unresolved(b, "%s=%.80q is not a number, so %v is used; correct it and import again", property, text, fallback)
		return fallback
	}
	return n
}

// count reads a number within a range. ActiveMQ's -1, for no limit, becomes the maximum.
func (im *conversion) count(b *bean, property string, fallback, minimum, maximum int) int {
	n := im.number(b, property, float64(fallback))
	switch {
	case n == -1 || n > float64(maximum):
		im.warn(b, "%s=%v became %d, which is the maximum in Trestle", property, n, maximum)
		return maximum
	case n < float64(minimum):
		im.warn(b, "%s=%v became %d, which is the minimum in Trestle", property, n, minimum)
		return minimum
	}
	return int(n)
}

// milliseconds reads a duration. A negative one, which turns a feature off, becomes 0.
func (im *conversion) milliseconds(b *bean, property string, fallback float64) int64 {
	return int64(min(max(im.number(b, property, fallback), 0), longestMilliseconds))
}

// duration writes milliseconds in the largest unit that is exact.
func duration(milliseconds int64) string {
	for _, unit := range []struct {
		name string
		size int64
	}{{"d", 86_400_000}, {"h", 3_600_000}, {"m", 60_000}, {"s", 1000}} {
		if milliseconds >= unit.size && milliseconds%unit.size == 0 {
			return fmt.Sprint(milliseconds/unit.size, unit.name)
		}
	}
	return fmt.Sprint(milliseconds, "ms")
}

var (
	wholePlaceholder = regexp.MustCompile(`^\$\{([A-Za-z_][\w.-]{0,100})\}$`)
	toVariable       = strings.NewReplacer(".", "_", "-", "_")
)

func isSecretUnknown(password string) bool {
	return hasPlaceholder(password) || strings.HasPrefix(password, "ENC(")
}

// secret returns a password, or a ${VARIABLE} in place of one that is encrypted or a placeholder.
// It notes the variable at a key of a table.
func (im *conversion) secret(t *importer.Table, key string, at importer.Position, password string) string {
	if !isSecretUnknown(password) {
		return password
	}
	if im.variables[password] == "" {
		variable := ""
		if match := wholePlaceholder.FindStringSubmatch(password); match != nil {
			variable = strings.ToUpper(toVariable.Replace(match[1]))
		}
		// Each password gets its own variable, or one user could log in as another.
		for n := len(im.variables) + 1; variable == "" || im.takenVariables[variable]; n++ {
			variable = "PASSWORD_" + strconv.Itoa(n)
		}
		im.variables[password] = variable
		im.takenVariables[variable] = true
	}
	t.NoteKey(key, importer.Warning, at, "the password is encrypted or has a placeholder; set the variable %s to it", im.variables[password])
	return "${" + im.variables[password] + "}"
}

// destinations translates a comma-separated list of names, which are of a kind unless they say otherwise.
// Those that it leaves out are unresolved, and then complete is false.
func (im *conversion) destinations(b *bean, property, kind string) (names []string, complete bool) {
	text, complete := im.text(b, property)
	for _, item := range slices.DeleteFunc(splitList(text), hasPlaceholder) {
		translated, valid := im.destination(b, item, kind)
		if valid {
			names = append(names, translated)
		}
		complete = complete && valid
	}
	return names, complete
}

func (im *conversion) destination(b *bean, item, kind string) (text string, valid bool) {
	if prefix, rest, ok := strings.Cut(item, "://"); ok {
		kind, item = prefix, rest
	}
	item, options, _ := strings.Cut(item, "?")
	if options != "" {
		im.unresolved(b, "the options of destination %.80q are not carried over; check that its messages do not depend on them", item)
	}
	text = "/" + kind + "/" + item
	if kind != "queue" && kind != "topic" {
		im.unresolved(b, "destination %.80q is left out, because it is neither a queue nor a topic", text)
		return text, false
	}
	c, err := importer.Try("[[policy]]\nmatch = " + importer.Quote(text))
	if err != nil {
		im.unresolved(b, "destination %.80q is left out: %s", text, strings.Replace(err.Error(), "policy.match "+importer.Quote(text), "it", 1))
		return text, false
	}
	return c.Policies[0].Match.String(), true
}

// destinationsIn returns the destinations that a property holds, as <queue> and <topic> beans or as text.
func (im *conversion) destinationsIn(b *bean, property string) (names []string, complete bool) {
	names, complete = im.destinations(b, property, "queue")
	for _, v := range b.values(property) {
		if v.bean != nil {
			more, ok := im.destinationBean(v.bean)
			names = importer.AppendNew(names, more...)
			complete = complete && ok
		}
	}
	return names, complete
}

// destinationBean leaves a bean that is no named <queue> or <topic> to the audit.
func (im *conversion) destinationBean(b *bean) (names []string, complete bool) {
	property := "physicalName"
	if !b.has(property) {
		property = "name"
	}
	if b.kind != "queue" && b.kind != "topic" || !b.has(property) {
		return nil, false
	}
	b.used = true
	names, complete = im.destinations(b, property, b.kind)
	if complete && len(names) == 0 {
		im.unresolved(b, "%s is left out, because it has no name", b)
	}
	return names, complete && len(names) > 0
}

// entryDestinations returns what an entry of a map applies to. An entry has one destination, so the last property that sets it wins.
func (im *conversion) entryDestinations(entry *bean) (names []string) {
	var set []string
	for _, p := range entry.properties {
		if slices.Contains([]string{"destination", "queue", "tempQueue", "tempTopic", "topic"}, p.name) {
			p.read = true
			set = append(set, p.name)
		}
	}
	if len(set) == 0 {
		im.unresolved(entry, "%s is left out, because it names no queue or topic", entry)
		return nil
	}
	last := set[len(set)-1]
	if len(set) > 1 {
		im.warn(entry, "%s has %s, of which ActiveMQ and the result use only %s", entry, strings.Join(set, " and "), last)
	}
	switch last {
	case "queue", "topic":
		names, _ = im.destinations(entry, last, last)
	case "destination":
		names, _ = im.destinationsIn(entry, last)
	}
	return names
}

func isForTemporaries(entry *bean) bool { return entry.has("tempQueue") || entry.has("tempTopic") }

// intersect returns the filter that matches what both a and b do, which must overlap.
func intersect(a, b name.Name) name.Name {
	left, right := strings.Split(a.Path, name.Separator), strings.Split(b.Path, name.Separator)
	var levels []string
	for i := 0; i < len(left) && i < len(right); i++ {
		switch {
		case left[i] == name.AnyLevels:
			return name.Name{Kind: a.Kind, Path: strings.Join(append(levels, right[i:]...), name.Separator)}
		case right[i] == name.AnyLevels:
			return name.Name{Kind: a.Kind, Path: strings.Join(append(levels, left[i:]...), name.Separator)}
		case left[i] == name.AnyLevel:
			levels = append(levels, right[i])
		default:
			levels = append(levels, left[i])
		}
	}
	return name.Name{Kind: a.Kind, Path: strings.Join(levels, name.Separator)}
}
