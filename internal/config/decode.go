package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A decoder fills a Config from the file, then from variables and flags. It
// checks each value by itself. The rules that involve several keys are in validate.
type decoder struct {
	config Config
	tables []table
	getenv func(string) string
	errors errorList

	// given records where each key got its final value, by full name. For a
	// table, it records the location of the whole under the table's name.
	given map[string]location
}

func newDecoder(getenv func(string) string) *decoder {
	d := &decoder{config: Default(), getenv: getenv, given: map[string]location{}}
	d.tables = d.schema()
	return d
}

// decodeEntries decodes the keys and tables that v holds, where v is table t of the file.
func (d *decoder) decodeEntries(t table, v value) {
	for _, name := range slices.Sorted(maps.Keys(v.entries())) {
		if d.errors.full() {
			return
		}
		entry := value{data: v.entries()[name], at: v.at.child(name)}
		k, isKey := t.key(name)
		inner := slices.IndexFunc(d.tables, func(other table) bool { return other.name == t.path(name) })
		switch {
		case isKey:
			d.set(t.path(name), k, entry)
		// Index 0 is the top of the file, which no name refers to. A quoted name with a dot is not a table inside another.
		case inner <= 0, strings.Contains(name, "."):
			d.errors.add(entry.at, "%s", explainUnknown(d.tables, t, name, entry))
		case d.tables[inner].repeats():
			d.decodeRepeated(d.tables[inner], entry)
		default:
			d.decodeTable(d.tables[inner], entry)
		}
	}
}

// decodeTable decodes a [table].
func (d *decoder) decodeTable(t table, v value) {
	switch {
	case v.isTable():
		d.given[t.name] = v.at
		d.decodeEntries(t, v)
	case v.isTableList():
		d.errors.add(v.at, "there can be only one %s table; write %s, with single brackets", t.name, t.header())
	default:
		d.errors.add(v.at, "%s is a table, not a key; write %s on its own line, and set %s under it", t.name, t.header(), alternatives(keyNames(t)))
	}
}

// decodeRepeated decodes all occurrences of a [[table]], which replace the default ones.
func (d *decoder) decodeRepeated(t table, v value) {
	items := v.items()
	if !v.isList() || slices.ContainsFunc(items, func(item value) bool { return !item.isTable() }) {
		d.errors.add(v.at, "%s is a list of tables; write %s, with double brackets, on its own line before each one", t.name, t.header())
		return
	}
	d.given[t.name] = v.at
	t.reset()
	for _, item := range items {
		t.keys = t.add()
		d.decodeEntries(t, item)
		for _, k := range t.keys {
			if k.required && item.entries()[k.name] == nil {
				d.errors.add(item.at, `this %s has no %s; add a line %[2]s = "..."`, t.header(), k.name)
			}
		}
	}
}

// set parses v and stores it in key k, whose full name is path.
func (d *decoder) set(path string, k key, v value) {
	d.given[path] = v.at
	items := []value{v}
	if k.reset != nil {
		k.reset()
	}
	if k.reset != nil && (v.isList() || !k.whole) {
		items = v.items()
	}
	for _, item := range items {
		err := checkCharacters(k, item)
		if err == nil {
			err = k.store(item)
		}
		switch {
		case err == nil:
		case k.secret:
			d.errors.add(item.at, "%s %v", path, err)
		case k.redact != nil && item.isString():
			d.errors.add(item.at, "%s %s %v", path, value{data: k.redact(item.text())}, err)
		default:
			d.errors.add(item.at, "%s %s %v", path, item, err)
		}
	}
}

// checkCharacters rejects text that is valid TOML but is almost surely not what the user meant.
func checkCharacters(k key, v value) error {
	text := v.text()
	if k.multiline {
		text = strings.Join(strings.Fields(text), " ")
	}
	inFile := v.at.file != nil
	first, _ := utf8.DecodeRuneInString(text)
	switch {
	case strings.Contains(text, pemStart):
		return errors.New("contains the text of a PEM file; save that text in a file, and write the file's path")
	case inFile && strings.ContainsRune(text, utf8.RuneError):
		return errors.New("contains bytes that are not UTF-8; save the file as UTF-8")
	case inFile && strings.ContainsFunc(text, unicode.IsControl):
		return errors.New(`contains a control character, such as \t or \n in double quotes; remove it, or put a Windows path in single quotes, as in 'C:\trestle\data'`)
	case strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("contains a control character; remove it")
	case !k.verbatim && strings.ContainsRune(`"'“”‘’„‚«»`, first):
		return errors.New("has quotes as part of the value; remove them")
	}
	return nil
}
