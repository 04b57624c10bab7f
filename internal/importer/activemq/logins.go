package activemq

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

const jaasPackage = "org.apache.activemq.jaas."

// logins says who the broker let in.
type logins struct {
	// required is false only if the broker is known to let everybody in.
	required bool
	users    []user
	// anonymousGroup is the group of a client that gives no login, and anonymousRole its role. Both are empty if such a client is refused.
	anonymousGroup, anonymousRole string
	// byCertificate means that clients of TLS connectors log in with their certificates.
	byCertificate bool
	// plugin is what notes about the logins refer to.
	plugin *bean
}

type user struct {
	name, password string
	groups         []string
	at             importer.Position
	// isPrincipal means that the user has an identity apart from its groups, which the group * then matches.
	isPrincipal   bool
	byCertificate bool
}

var authenticationPlugins = []string{"simpleAuthenticationPlugin", "jaasAuthenticationPlugin", "jaasCertificateAuthenticationPlugin", "jaasDualAuthenticationPlugin"}

// neutralPlugins are the translated plugins that never refuse a client.
var neutralPlugins = []string{"redeliveryPlugin", "timeStampingBrokerPlugin", "discardingDLQBrokerPlugin"}

func (im *conversion) readLogins() *logins {
	plugins := im.broker.children("plugins", authenticationPlugins...)
	l := &logins{required: true, plugin: cmp.Or(plugins...)}
	switch {
	case len(plugins) == 0:
		l.plugin = im.guard()
		l.required = l.plugin != nil
		if l.required {
			im.unresolved(l.plugin, "the broker checked clients in a way that gives no users, so nobody can log in; add a [[user]] with its roles for each client")
		}
	case len(plugins) > 1:
		im.unresolved(plugins[1], "there are several authentication plugins, so no user was imported; keep the one that decides and import again")
		for _, plugin := range plugins {
			plugin.dismiss()
		}
	case l.plugin.kind == "simpleAuthenticationPlugin":
		im.readSimpleLogins(l)
	default:
		im.readJAAS(l)
	}
	if l.anonymousGroup != "" {
		l.anonymousRole = "anonymous"
	}
	return l
}

// guard returns a bean that may refuse clients although the broker has no known authentication plugin, or nil.
func (im *conversion) guard() *bean {
	for _, v := range im.broker.values("plugins") {
		if v.bean == nil {
			return im.broker
		}
		_, isJudged := differences[v.bean.kind]
		if !isJudged && !slices.Contains(neutralPlugins, v.bean.kind) && !slices.Contains(harmlessKinds, v.bean.kind) {
			return v.bean
		}
	}
	for _, b := range append(im.broker.children("transportConnectors", "transportConnector"), im.broker) {
		if b.has("messageAuthorizationPolicy") {
			return b
		}
	}
	return nil
}

func (im *conversion) readSimpleLogins(l *logins) {
	for _, b := range l.plugin.children("users", "authenticationUser") {
		name, known := im.text(b, "username")
		u := user{name: name, password: im.verbatim(b, "password"), groups: im.list(b, "groups"), at: b.at}
		if known {
			l.users = append(l.users, u)
		}
	}
	if !im.boolean(l.plugin, "anonymousAccessAllowed", false) {
		return
	}
	group, known := im.text(l.plugin, "anonymousGroup")
	if known {
		l.anonymousGroup = cmp.Or(group, "anonymous")
	}
}

// readJAAS reads login.config from the folder of activemq.xml, where ActiveMQ's start script expects it.
func (im *conversion) readJAAS(l *logins) {
	names := []string{cmp.Or(im.filled(l.plugin, "configuration"), "activemq-domain")}
	if l.plugin.kind == "jaasDualAuthenticationPlugin" {
		names = append(names, cmp.Or(im.filled(l.plugin, "sslConfiguration"), "activemq-ssl-domain"))
	}
	l.byCertificate = l.plugin.kind != "jaasAuthenticationPlugin"
	path, text, err := im.readFile("login.config", im.folder)
	var entries map[string][]loginModule
	if err == nil {
		entries, err = parseLoginConfig(path, text.Content)
	}
	if err != nil {
		im.unresolved(l.plugin, "no JAAS user was imported, so nobody can log in: %v", err)
		return
	}
	for i, name := range names {
		modules := slices.DeleteFunc(slices.Clone(entries[name]), func(m loginModule) bool { return m.class == jaasPackage+"AuditLoginModule" })
		switch {
		case len(modules) == 0:
			im.unresolved(l.plugin, "%.300s has no entry %.80q, so none of its users can log in; copy the broker's own login.config there and import again", path, name)
		case l.byCertificate && i == len(names)-1:
			err = im.readCertificateModules(l, modules)
		default:
			err = im.readPasswordModules(l, modules)
		}
		if err != nil {
			im.noteAt(importer.Unresolved, nil, modules[0].at, "the users of the JAAS entry %.80q were not imported, so they cannot log in: %v", name, err)
			err = nil
		}
	}
}

var errModules = errors.New("only ActiveMQ's own modules for properties files, guests and certificates are read, in their usual order; " +
	"add a [[user]] for each client, or use [jwt] with your identity provider")

// readPasswordModules takes a properties module, a guest module, or one of each with the first being sufficient.
func (im *conversion) readPasswordModules(l *logins, modules []loginModule) error {
	find := func(class string) int {
		return slices.IndexFunc(modules, func(m loginModule) bool { return m.class == jaasPackage+class })
	}
	properties, guest := find("PropertiesLoginModule"), find("GuestLoginModule")
	isSingle := len(modules) == 1 && max(properties, guest) == 0
	isPair := len(modules) == 2 && min(properties, guest) == 0 && modules[0].flag == "sufficient"
	if !isSingle && !isPair {
		return errModules
	}
	takesAnyone := guest >= 0 && !strings.EqualFold(modules[guest].options["credentialsInvalidate"], "true")
	// A guest module that comes first and takes anyone leaves no login to the other.
	isShadowed := guest == 0 && takesAnyone
	if properties >= 0 && !isShadowed {
		users, err := im.readUserFiles(modules[properties], "properties", "user", "group")
		if err != nil {
			return err
		}
		l.users = append(l.users, users...)
	}
	if guest < 0 {
		return nil
	}
	m := modules[guest]
	l.anonymousGroup = cmp.Or(m.options[jaasPackage+"guest.group"], "guests")
	if takesAnyone {
		im.noteAt(importer.Unresolved, nil, m.at, "a client with an unknown name or a wrong password was a guest, and is now refused; make guests send no login")
	} else {
		im.noteAt(importer.Warning, nil, m.at, "only a client that sends neither a name nor a password is a guest")
	}
	return nil
}

// readUserFiles returns the users of a module. Each one's password is what the file has behind its name.
func (im *conversion) readUserFiles(m loginModule, prefix, userFile, groupFile string) ([]user, error) {
	folder, err := im.locate(m.options["baseDir"], im.folder)
	if err != nil {
		return nil, err
	}
	pairs, err := im.readProperties(cmp.Or(m.options[jaasPackage+prefix+".user"], userFile), folder)
	if err != nil {
		return nil, err
	}
	if len(pairs) == 0 {
		return nil, errors.New("their file lists no user; copy it from the broker and import again")
	}
	groups, err := im.readProperties(cmp.Or(m.options[jaasPackage+prefix+".group"], groupFile), folder)
	if err != nil {
		im.noteAt(importer.Unresolved, nil, m.at, "no user is in a group, because their file was not read: %v", err)
	}
	groupsOf := map[string][]string{}
	for _, group := range groups {
		for member := range strings.SplitSeq(group.value, ",") {
			groupsOf[member] = importer.AppendNew(groupsOf[member], group.key)
			trimmed := strings.TrimSpace(member)
			if trimmed != member && trimmed != "" {
				im.noteAt(importer.Warning, nil, group.at, "ActiveMQ takes the space beside %.80q as part of the name, so that user is not in the group %.80q", trimmed, group.key)
			}
		}
	}
	users := make([]user, len(pairs))
	for i, p := range pairs {
		users[i] = user{name: p.key, password: p.value, groups: groupsOf[p.key], at: p.at, isPrincipal: true}
	}
	return users, nil
}

var commonName = regexp.MustCompile(`^(?:[^/"\\]*,)?\s*CN=([^,+"\\]+)(?:,|$)`)

// readCertificateModules names each user after its certificate's common name, which is all that a gateway compares.
func (im *conversion) readCertificateModules(l *logins, modules []loginModule) error {
	if len(modules) > 1 || modules[0].class != jaasPackage+"TextFileCertificateLoginModule" {
		return errModules
	}
	users, err := im.readUserFiles(modules[0], "textfiledn", "", "")
	if err != nil {
		return err
	}
	for _, u := range users {
		match := commonName.FindStringSubmatch(u.password)
		if match == nil {
			im.noteAt(importer.Unresolved, nil, u.at, "user %.80q is left out, because it has no plain CN; add a [[user]] for each such certificate, or use certificate_role", u.name)
			continue
		}
		u.name, u.password, u.byCertificate = strings.TrimSpace(match[1]), "", true
		l.users = append(l.users, u)
	}
	im.noteAt(importer.Unresolved, nil, modules[0].at, "a certificate now logs in by its common name alone, and its holder may also use another user's password; "+
		"check that the authorities in tls.ca issue these names to nobody else")
	return nil
}
