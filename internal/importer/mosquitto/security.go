package mosquitto

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// security says whom a listener admits, and with which rights.
type security struct {
	// passwords is nil if the listener checks no password, and acl is nil if it allows everything.
	passwords       *passwordFile
	acl             *aclFile
	allowsAnonymous bool
	// usesIdentity says that a certificate's common name is the user's name, and that no password is checked.
	usesIdentity bool
	// isLocalOnly marks the listener of a configuration that names none.
	isLocalOnly bool
}

// admitsAnyName reports whether Mosquitto lets a client claim any name, without a password.
func (s *security) admitsAnyName() bool {
	return s.allowsAnonymous && s.passwords == nil && !s.usesIdentity
}

var securityGaps = []gap{
	{"allow_zero_length_clientid", (*option).isFalse, importer.Unresolved, "a client that sends no id gets one from the gateway"},
}

// readSecurity reads the files of a listener, whether its own options, the broker's or a plugin's name them.
func (c *conversion) readSecurity(l *listener) (err error) {
	noteGaps(&c.Top, "", c.broker, securityGaps)
	noteGaps(&c.Top, "", l.options, securityGaps)
	setting := func(name string) *option { return cmp.Or(l.options.get(name), c.broker.get(name)) }
	files := map[string]*option{"password_file": setting("password_file"), "acl_file": setting("acl_file")}
	hasUnknownPlugin := false
	for _, plugin := range c.pluginsOf(l) {
		if !c.applyPlugin(plugin, files) {
			hasUnknownPlugin = true
		}
	}
	l.usesIdentity = l.options.get("use_identity_as_username").isTrue() && l.options.get("certfile") != nil // Mosquitto ignores it without TLS.
	if !l.usesIdentity {
		l.passwords = c.readPasswords(files["password_file"])
	}
	l.acl, err = c.readACL(files["acl_file"])
	anonymous := cmp.Or(l.options.get("listener_allow_anonymous"), setting("allow_anonymous"))
	l.allowsAnonymous = anonymous.isTrue() || anonymous == nil && l.isLocalOnly
	switch {
	case hasUnknownPlugin: // The plugin may have refused anything, so nothing is granted that no file grants.
		l.passwords, l.acl = cmp.Or(l.passwords, new(passwordFile)), cmp.Or(l.acl, new(aclFile))
	case l.passwords != nil || l.usesIdentity || l.allowsAnonymous || l.options.get("psk_hint") != nil || l.options.get("protocol").word() == "http_api":
	case anonymous == nil:
		c.noteListener(importer.Unresolved, l.at, "listener %s has neither a password_file nor allow_anonymous, so Mosquitto 2 admits nobody there, and 1.6 anybody; "+
			"set one of the two and import again", l.Address)
	default:
		c.noteListener(importer.Warning, l.at, "listener %s has no password_file and refuses anonymous clients, so Mosquitto admits nobody there", l.Address)
	}
	return err
}

// pluginsOf returns the lines that load the plugins of a listener.
func (c *conversion) pluginsOf(l *listener) []*option {
	plugins := slices.Concat(c.broker["global_plugin"], c.broker["plugin"], l.options["plugin"])
	for _, use := range l.options["plugin_use"] {
		i := slices.IndexFunc(c.broker["plugin_load"], func(load *option) bool { return load.word() == use.value })
		if i >= 0 {
			use = c.broker["plugin_load"][i]
		}
		plugins = append(plugins, use)
	}
	return plugins
}

// applyPlugin adds the file of a plugin that only reads one to files. It reports false for a plugin that may decide who gets in.
func (c *conversion) applyPlugin(plugin *option, files map[string]*option) bool {
	library := pluginName(plugin)
	key := strings.TrimPrefix(library, "mosquitto_")
	file := c.plugins[plugin].get(key)
	_, readsFile := files[key]
	switch {
	case readsFile && file != nil && files[key] == nil:
		files[key] = file
		return true
	case library == "mosquitto_persist_sqlite":
		return true
	}
	c.Top.Note(importer.Unresolved, plugin.at, "Trestle cannot run the plugin %.100q, which may decide who gets in and where messages go; "+
		"write its users and rules as [[user]] and [[role]], or use [jwt]", library)
	return false
}

// pluginName returns the name of a plugin's library, without its folder and extension.
func pluginName(plugin *option) string {
	file := path.Base(strings.NewReplacer(`\`, "/", " ", "/").Replace(plugin.value))
	return strings.TrimSuffix(file, path.Ext(file))
}
