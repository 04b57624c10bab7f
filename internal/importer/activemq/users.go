package activemq

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// harmlessPlugins are the plugins that are known never to reject a client.
var harmlessPlugins = []string{"redeliveryPlugin", "statisticsBrokerPlugin", "loggingBrokerPlugin", "timeStampingBrokerPlugin",
	"traceBrokerPathPlugin", "discardingDLQBrokerPlugin", "runtimeConfigurationPlugin", "forcePersistencyModeBrokerPlugin",
	"connectionDotFilePlugin", "destinationDotFilePlugin"}

// translatedPlugins are the plugins that become [[user]] tables.
var translatedPlugins = []string{"simpleAuthenticationPlugin", "authorizationPlugin"}

// hasUntranslatedSecurity reports whether the broker may check logins or permissions that the result does not.
func (im *conversion) hasUntranslatedSecurity(hasUsers bool) bool {
	covered := harmlessPlugins
	if hasUsers {
		covered = slices.Concat(covered, translatedPlugins, []string{"authenticationUser"})
	}
	return im.broker.get("plugins") != "" || hasSecurityPlugin(im.root, covered)
}

func hasSecurityPlugin(e *element, covered []string) bool {
	return slices.ContainsFunc(e.children, func(child *element) bool {
		mayReject := e.name == "plugins" || strings.HasSuffix(child.name, "Plugin") || child.name == "authenticationUser"
		return mayReject && !slices.Contains(covered, child.name) || hasSecurityPlugin(child, covered)
	})
}

// An aclEntry is one authorizationEntry. ActiveMQ combines all entries that match a destination, as Trestle does.
type aclEntry struct {
	destinations, readers, writers []string
}

// users returns a [[user]] table for each of the broker's users. A table is disabled if it is not valid as it is.
func (im *conversion) users() (tables []*importer.Table) {
	users := im.root.find("authenticationUser")
	if len(users) == 0 {
		for _, plugin := range im.root.find("authorizationPlugin") {
			plugin.handled = true
			im.note(plugin, "these permissions belong to groups whose users are not in this file; each user needs a [[user]] with its own publish and subscribe lists")
		}
		return nil
	}
	im.note(users[0], "no user may use the console or open a bridge yet; add admin = true or bridge = true to those that should")
	acl := im.acl()
	byName := map[string]*importer.Table{}
	for _, user := range users {
		name := user.trimmed("username")
		password := im.secret(user, user.get("password"))
		publish, subscribe := permissions(acl, append(user.list("groups"), "*"))
		t := &importer.Table{Header: "[[user]]"}
		t.Set("name", name)
		t.Set("password", password)
		t.Set("publish", publish)
		t.Set("subscribe", subscribe)
		if err := tryLogin(name, password); err != nil {
			im.note(user, "this user is commented out: %v", err)
			t.Disabled = true
		}
		if earlier, ok := byName[name]; ok {
			im.note(user, "this user replaces an earlier one with the same name, which is commented out")
			earlier.Disabled = true
		}
		byName[name] = t
		tables = append(tables, t)
	}
	return tables
}

func tryLogin(name, password string) error {
	_, err := tryText("[[user]]\nname = ", name, "\npassword = "+importer.Quote(password))
	return err
}

func permissions(acl []aclEntry, groups []string) (publish, subscribe []string) {
	member := func(group string) bool { return slices.Contains(groups, group) }
	for _, r := range acl {
		if slices.ContainsFunc(r.writers, member) {
			publish = importer.AppendNew(publish, r.destinations...)
		}
		if slices.ContainsFunc(r.readers, member) {
			subscribe = importer.AppendNew(subscribe, r.destinations...)
		}
	}
	return publish, subscribe
}

func (im *conversion) acl() (acl []aclEntry) {
	entries := im.root.find("authorizationEntry")
	if len(entries)+len(im.root.find("authorizationPlugin")) == 0 {
		return []aclEntry{{[]string{"/queue/>", "/topic/>"}, []string{"*"}, []string{"*"}}}
	}
	var administered *element
	for _, entry := range entries {
		destinations := slices.DeleteFunc(im.entryDestinations(entry), func(d string) bool { return strings.HasPrefix(d, "/topic/ActiveMQ.Advisory.") })
		acl = append(acl, aclEntry{destinations, entry.list("read"), entry.list("write")})
		if entry.get("admin") != "" && administered == nil {
			administered = entry
		}
	}
	if administered != nil {
		im.note(administered, "admin permissions have no counterpart; any user who may use a destination can create it")
	}
	return acl
}

var (
	wholePlaceholder = regexp.MustCompile(`^\$\{([A-Za-z_][\w.-]*)(:[^}]*)?\}$`)
	toVariable       = strings.NewReplacer(".", "_", "-", "_")
)

// secret returns a password, or a ${VARIABLE} in place of one that is encrypted or a placeholder.
func (im *conversion) secret(e *element, password string) string {
	match := wholePlaceholder.FindStringSubmatch(password)
	if match != nil {
		variable := strings.ToUpper(toVariable.Replace(match[1]))
		im.note(e, "the password is not in this file; set the variable %s to it", variable)
		return "${" + variable + "}"
	}
	if strings.HasPrefix(password, "ENC(") || hasPlaceholder(password) {
		// Each password gets its own variable, or one user could log in as another.
		im.unknownPasswords++
		variable := "PASSWORD_" + strconv.Itoa(im.unknownPasswords)
		im.note(e, "the password is encrypted or built from placeholders; set the variable %s to it, or use another variable", variable)
		return "${" + variable + "}"
	}
	return password
}
