package activemq

import (
	"maps"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// These bound the work for one value, whose placeholders may refer to each other in a loop.
const (
	maxLookups   = 100
	maxValueSize = 64 << 10
)

// placeholders holds what the properties files define. The broker's environment and system properties are not known.
type placeholders struct {
	values map[string]string
	// lacking has a note for each properties file that could not be read.
	lacking []importer.Note
	// needed means that an imported setting has a placeholder, which a lacking file may have defined.
	needed bool
}

func hasPlaceholder(text string) bool {
	return strings.Contains(text, "${") || strings.Contains(text, "#{")
}

func isConfigurer(b *bean) bool {
	isClass := strings.HasPrefix(b.class, "org.springframework.") || strings.HasPrefix(b.class, "org.jasypt.")
	return isClass && strings.HasSuffix(b.class, "PlaceholderConfigurer") || b.kind == "property-placeholder" || b.kind == "encryptable-property-placeholder"
}

// readPlaceholders follows Spring, where the first configurer that knows a name wins, and within it the last file.
func (im *conversion) readPlaceholders(beans []*bean) {
	values := map[string]string{}
	for _, b := range beans {
		if isConfigurer(b) {
			own := im.readConfigurer(b)
			maps.Copy(own, values)
			values = own
		}
	}
	im.placeholders.values = values
}

func (im *conversion) readConfigurer(b *bean) map[string]string {
	b.kind, b.used = "property-placeholder", true
	inline := map[string]string{}
	for _, v := range b.values("properties") {
		if v.bean == nil {
			pairs, err := parseProperties(b.at.File, v.text)
			im.addProperties(inline, b, pairs, err)
		}
	}
	for _, properties := range b.children("properties", kindMap) {
		for _, p := range properties.properties {
			inline[p.name] = im.filled(properties, p.name)
		}
	}
	values := maps.Clone(inline)
	for _, v := range append(b.values("location"), b.values("locations")...) {
		for _, location := range splitList(v.text) {
			pairs, err := im.readProperties(location, im.folder)
			im.addProperties(values, b, pairs, err)
		}
	}
	if im.boolean(b, "localOverride", false) || im.boolean(b, "local-override", false) {
		maps.Copy(values, inline)
	}
	im.audit(b)
	return values
}

func (im *conversion) addProperties(values map[string]string, configurer *bean, pairs []pair, err error) {
	if err != nil {
		im.placeholders.lacking = append(im.placeholders.lacking, importer.Note{Position: configurer.at, Text: err.Error()})
	}
	for _, p := range pairs {
		values[p.key] = p.value
	}
}

// noteLackingProperties is silent if no setting has a placeholder, as in a stock file, since the files then change nothing.
func (im *conversion) noteLackingProperties() {
	if !im.placeholders.needed {
		return
	}
	for _, n := range im.placeholders.lacking {
		im.noteAt(importer.Unresolved, nil, n.Position, "a file with the values of placeholders was not read: %s", n.Text)
	}
}

// An expansion is the filling of one value's placeholders.
type expansion struct {
	values  map[string]string
	lookups int
	// names has every placeholder that was met, and defaulted those that took the default after their colon.
	names, defaulted []string
}

// fill leaves a placeholder as it is if nothing defines it.
func (x *expansion) fill(text string) string {
	var filled strings.Builder
	for x.lookups < maxLookups {
		start := strings.Index(text, "${")
		if start < 0 {
			break
		}
		length := closingBrace(text[start:])
		if length < 0 {
			break
		}
		x.lookups++
		filled.WriteString(text[:start])
		filled.WriteString(x.valueOf(text[start+2 : start+length]))
		text = text[start+length+1:]
	}
	return filled.String() + text
}

func (x *expansion) valueOf(inside string) string {
	inside = x.fill(inside)
	name, fallback, hasDefault := strings.Cut(inside, ":")
	x.names = append(x.names, name)
	if value, ok := x.values[name]; ok && len(value) <= maxValueSize {
		return x.fill(value)
	}
	if !hasDefault {
		return "${" + inside + "}"
	}
	x.defaulted = append(x.defaulted, name)
	return fallback
}

// closingBrace returns the index of the } that ends the placeholder at the start of text, or -1.
func closingBrace(text string) int {
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

// fill fills the placeholders in a value of a bean.
func (im *conversion) fill(b *bean, text string) string {
	x := expansion{values: im.placeholders.values}
	text = x.fill(text)
	for _, name := range x.names {
		im.placeholders.needed = im.placeholders.needed || !ownFolder.MatchString("${"+name+"}")
	}
	for _, name := range x.defaulted {
		im.warn(b, "no properties file defines ${%.80s}, so its default is used; check that the broker's environment did not set it", name)
	}
	return text
}
