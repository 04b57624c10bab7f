package mosquitto

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/trestle-mq/trestle/internal/importer"
)

// A conf has the options of a configuration and its included files, sorted into sections.
type conf struct {
	broker section
	// defaultListener has the listener options that stand before the first listener line of their file.
	defaultListener    section
	listeners, bridges []section
	// plugins has the options of each plugin, by the line that loads it.
	plugins map[*option]section

	known   int
	unknown []*option
}

// A cursor says which sections the next lines of a file belong to. Each file starts with a new one.
type cursor struct {
	listener, bridge, plugin section
	isIncluded               bool
}

func (c *conversion) readConf(text string) error {
	c.conf = conf{broker: section{}, defaultListener: section{}, plugins: map[*option]section{}}
	if err := c.readOptions(c.main.File, text, false); err != nil {
		return err
	}
	if c.known == 0 && len(c.unknown) > 0 {
		return c.main.Errorf("the file has none of Mosquitto's options, and is not XML; name a mosquitto.conf or an activemq.xml")
	}
	for _, o := range c.unknown {
		c.Top.Note(importer.Unresolved, o.at, "%.60q is not an option of Mosquitto 1.6, 2.0 or 2.1; correct it and import again, or find out what it did", o.name)
	}
	return nil
}

// lines yields the lines of a file that are neither blank nor comments, without the blanks around them.
func lines(file, text string) iter.Seq2[importer.Position, string] {
	return func(yield func(importer.Position, string) bool) {
		at := importer.Position{File: file}
		for line := range strings.Lines(text) {
			at.Line++
			line = strings.Trim(line, blanks+"\n")
			if line != "" && line[0] != '#' && !yield(at, line) {
				return
			}
		}
	}
}

// cutWord parts a line into its first word and the rest.
func cutWord(line string) (word, rest string) {
	word = words(line)[0]
	return word, strings.Trim(line[len(word):], blanks)
}

func (c *conversion) readOptions(file, text string, isIncluded bool) error {
	here := &cursor{listener: c.defaultListener, isIncluded: isIncluded}
	for at, line := range lines(file, text) {
		name, value := cutWord(line)
		if err := c.addOption(here, &option{cmp.Or(aliases[name], name), value, at}); err != nil {
			return err
		}
	}
	return nil
}

func (c *conversion) addOption(here *cursor, o *option) error {
	for _, prefix := range []string{"plugin_opt_", "auth_opt_"} {
		key, isForPlugin := strings.CutPrefix(o.name, prefix)
		if isForPlugin && here.plugin != nil {
			here.plugin.add(&option{key, o.value, o.at})
			return nil
		}
		if isForPlugin {
			return o.at.Errorf("%.60q follows no plugin line in this file; move it below its plugin", o.name)
		}
	}
	defined, isKnown := definitions[o.name]
	if !isKnown {
		c.unknown = append(c.unknown, o)
		return nil
	}
	c.known++
	if defined.scope == ignored {
		return nil
	}
	if err := o.check(defined.kind); err != nil {
		return err
	}
	switch o.name {
	case "include_dir":
		return c.include(here, o)
	case "per_listener_settings":
		if o.isTrue() && !c.isPerListener() && c.hasSharedSecurity() {
			return o.at.Errorf("per_listener_settings follows a security option, which Mosquitto refuses; move it to the top of the file")
		}
	case "listener":
		here.listener = section{}
		c.listeners = append(c.listeners, here.listener)
	case "connection":
		here.bridge = section{}
		c.bridges = append(c.bridges, here.bridge)
	case "plugin", "global_plugin", "plugin_load":
		here.plugin = section{}
		c.plugins[o] = here.plugin
	}
	switch {
	case o.name == "port" || o.name == "bind_address":
		c.defaultListener.add(o)
	case defined.scope == ofListener, defined.scope == ofSecurity && c.isPerListener():
		here.listener.add(o)
	case defined.scope != ofBridge:
		c.broker.add(o)
	case here.bridge == nil:
		return o.at.Errorf("%s follows no connection line in this file; move it below its bridge's connection", o.name)
	default:
		here.bridge.add(o)
	}
	return nil
}

func (c *conf) isPerListener() bool { return c.broker.get("per_listener_settings").isTrue() }

func (c *conf) hasSharedSecurity() bool {
	for name := range c.broker {
		if definitions[name].scope == ofSecurity {
			return true
		}
	}
	return false
}

func (c *conversion) include(here *cursor, o *option) error {
	if here.isIncluded {
		c.Top.Note(importer.Warning, o.at, "this folder was not read, because Mosquitto ignores include_dir in an included file")
		return nil
	}
	dir := c.locate(o)
	entries, err := os.ReadDir(dir)
	if err != nil {
		c.noteUnreadable(o, dir, err)
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return compareFileNames(a.Name(), b.Name()) })
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".conf") || entry.Name() == ".conf" || entry.IsDir() {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if err := c.readOptions(path, c.readNamed(o, path), true); err != nil {
			return err
		}
	}
	return nil
}

// compareFileNames is Mosquitto's order, which is alphabetical with each capital letter just before its small one.
func compareFileNames(a, b string) int {
	return slices.CompareFunc([]rune(a), []rune(b), func(x, y rune) int {
		return cmp.Or(cmp.Compare(unicode.ToUpper(x), unicode.ToUpper(y)), cmp.Compare(x, y))
	})
}

// locate returns the absolute path that an option names. Mosquitto starts a relative path at its working directory.
// If the import's own has no such file and the configuration's folder does, Mosquitto has surely run there.
func (c *conversion) locate(o *option) string {
	path := o.value
	beside := filepath.Join(filepath.Dir(c.main.File), path)
	if !filepath.IsAbs(path) && !exists(path) && exists(beside) {
		path = beside
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return absolute
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readNamed returns the text of a file that an option names. One that cannot be read is unresolved, and counts as empty.
func (c *conversion) readNamed(o *option, path string) string {
	file, err := importer.ReadFile(path)
	if err != nil {
		c.noteUnreadable(o, path, err)
	}
	return file.Content
}

func (c *conversion) noteUnreadable(o *option, path string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	c.Top.Note(importer.Unresolved, o.at, "%s %.300q cannot be read (%v), so nothing in it was imported; "+
		"correct the path, or import again where Mosquitto runs, as a user who may read it", o.name, path, err)
}
