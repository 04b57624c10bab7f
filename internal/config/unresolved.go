package config

import "strings"

// unresolvedKey has no variable, since that could empty the list without anybody's having read it.
func unresolvedKey(texts *[]string) key {
	k := multiline(verbatim(list("unresolved", texts, text(anyText))))
	k.whole, k.fileOnly = true, true
	return k
}

// refuseUnresolved reports each item of unresolved as an error.
func (d *decoder) refuseUnresolved() {
	for i, item := range d.config.Unresolved {
		d.errors.add(d.given["unresolved"].child(i), `unresolved: "%.2000s"; decide what to do about it, and then remove it from the list`, oneLine(item))
	}
}

// oneLine keeps an error on one line, and escapes no quotes, so that the text can be found in the file.
func oneLine(text string) string {
	return unprintable.ReplaceAllString(strings.Join(strings.Fields(text), " "), "?")
}
