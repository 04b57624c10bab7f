package config

import (
	"fmt"
	"path/filepath"
	"strings"
)

// Flags holds the settings from the command line. An empty field is not set.
type Flags struct {
	Config, Name, Data, Store string
	// Listen replaces the whole list of listeners.
	Listen []string
}

// Load starts from the defaults, and applies the file that --config or
// TRESTLE_CONFIG names, then the TRESTLE_* variables, then the flags.
func Load(flags Flags, getenv func(string) string) (Config, error) {
	d := newDecoder(getenv)
	flagValues := flags.values()
	if file, ok := d.override("config", flagValues); ok {
		content, err := readFile(file.text())
		if err != nil {
			return Config{}, fmt.Errorf("%s: cannot read %q: %w; give the path of a readable TOML file", file.at, file.text(), err)
		}
		if err := d.decodeFile(file.text(), content); err != nil {
			return Config{}, err
		}
	}
	for _, t := range d.tables {
		if t.repeats() {
			continue
		}
		for _, k := range t.keys {
			if v, ok := d.override(t.path(k.name), flagValues); ok && !k.fileOnly {
				d.set(t.path(k.name), k, v)
			}
		}
	}
	d.validate()
	d.refuseUnresolved()
	return d.result()
}

// Path returns the file that Load reads, or "" if there is none.
func Path(flags Flags, getenv func(string) string) string {
	file, _ := newDecoder(getenv).override("config", flags.values())
	return file.text()
}

// Parse applies the content of one file to the defaults. It opens nothing: path
// is only used in errors and to resolve relative paths. Every ${VARIABLE} counts as unset.
// It accepts a file that lists something as unresolved, so that an importer can check the rest.
func Parse(path string, content []byte) (Config, error) {
	return ParseExpanding(path, content, func(string) string { return "" })
}

// ParseExpanding is like Parse, but expands ${VARIABLE} with getenv. It does not apply TRESTLE_* variables.
func ParseExpanding(path string, content []byte, getenv func(string) string) (Config, error) {
	d := newDecoder(getenv)
	if err := d.decodeFile(path, content); err != nil {
		return Config{}, err
	}
	d.validate()
	return d.result()
}

// decodeFile returns an error only if content is not TOML. It collects other errors in d.errors.
func (d *decoder) decodeFile(path string, content []byte) error {
	top, err := parseTOML(path, content)
	if err != nil {
		return err
	}
	d.decodeEntries(d.tables[0], top)

	// Relative paths, including the default storage.dir, start at the file's directory.
	for _, p := range append(d.config.filePaths(), &d.config.Storage.Dir) {
		if *p != "" && !filepath.IsAbs(*p) {
			*p = filepath.Join(filepath.Dir(path), *p)
		}
	}
	return nil
}

// validate completes the decoded settings, and checks them together. It does nothing if decoding
// found errors, because a rejected value would also be reported as missing.
func (d *decoder) validate() {
	if len(d.errors) == 0 {
		d.completeBridges()
	}
	if len(d.errors) == 0 {
		d.chooseStorage()
		validator{Config: d.config, given: d.given, errors: &d.errors}.validate()
	}
}

func (d *decoder) result() (Config, error) {
	if err := d.errors.err(); err != nil {
		return Config{}, err
	}
	return d.config, nil
}

// values returns each flag under the full name of the key that it sets.
func (f Flags) values() map[string]value {
	listen := ""
	if len(f.Listen) > 0 {
		// The final comma makes --listen "" count as set, so that it is reported.
		listen = strings.Join(f.Listen, ",") + ","
	}
	flag := func(name, text string) value { return value{data: text, at: location{source: name}} }
	return map[string]value{
		"config":      flag("--config", f.Config),
		"name":        flag("--name", f.Name),
		"storage.dir": flag("--data", f.Data),
		"storage.url": flag("--store", f.Store),
		"listen":      flag("--listen", listen),
	}
}

// variableAliases gives two keys a second variable, which is named after the key's flag.
var variableAliases = map[string]string{"storage.dir": "TRESTLE_DATA", "storage.url": "TRESTLE_STORE"}

// variableFor returns the name of the variable that sets the key at path.
func variableFor(path string) string {
	return "TRESTLE_" + strings.ToUpper(strings.ReplaceAll(path, ".", "_"))
}

// override returns the flag for the key at path, or else its variable, and reports whether either is set.
func (d *decoder) override(path string, flags map[string]value) (value, bool) {
	if flags[path].text() != "" {
		return flags[path], true
	}
	v := d.variable(variableFor(path))
	if name, ok := variableAliases[path]; ok {
		alias := d.variable(name)
		if v.text() == "" {
			v = alias
		} else if alias.text() != "" && alias.text() != v.text() {
			d.errors.add(alias.at, "%s sets %s to a different value; unset one of the two variables", v.at, path)
		}
	}
	return v, v.text() != ""
}

func (d *decoder) variable(name string) value {
	return value{data: strings.TrimSpace(d.getenv(name)), at: location{source: name}}
}
