package mosquitto

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// In Mosquitto each listener may have users and an ACL of its own. A gateway has one set of users, who can log in at any listener.

// importAccess adds the roles and the users, and gives the listeners their roles. It reports whether the gateway needs no login.
func (c *conversion) importAccess(listeners []*listener) (isOpen bool) {
	isOpen = len(listeners) > 0 && !slices.ContainsFunc(listeners, func(l *listener) bool { return !l.admitsAnyName() || l.acl != nil })
	if isOpen {
		return true
	}
	t := c.Add("[access]")
	t.Comments = []string{"These refuse as quietly as Mosquitto does."}
	t.Set("wide_subscriptions", "filter")
	t.Set("denied_publish", "drop")

	for _, l := range listeners {
		c.giveRoles(l)
	}
	var users []*importer.Table
	for _, user := range userNames(listeners) {
		users = append(users, c.user(user, listeners))
	}
	if len(c.roles) == 0 && len(users) == 0 {
		// A role makes the gateway ask for logins although it has no user.
		c.role("nobody", rights{})
	}
	c.Tables = append(c.Tables, users...)
	return false
}

// role returns the name of the role that has some rights. If there is none, it adds one whose name starts with base.
func (c *conversion) role(base string, r rights) string {
	key := r.key()
	if c.roles[key] != "" {
		return c.roles[key]
	}
	role := base
	c.rolesNamed[base]++
	if c.rolesNamed[base] > 1 {
		role = fmt.Sprintf("%s-%d", base, c.rolesNamed[base])
	}
	c.roles[key] = role
	t := c.Add("[[role]]")
	if base == "everything" {
		t.Comments = []string{"No wildcard grants a topic that starts with $, so add any others that clients use."}
	}
	t.Set("name", role)
	r.writeTo(t)
	return role
}

// everything returns the role for the clients of a listener that has no ACL.
func (c *conversion) everything(l *listener) string {
	if l.Rules.Mount != "" {
		all := []string{typed(string(l.Rules.Mount) + "#")}
		return c.role("everything-mounted", rights{publish: all, subscribe: all})
	}
	// No wildcard grants a name that starts with $, so those that the bridges use are listed.
	all := append([]string{"#"}, c.bridgedReservedTopics...)
	return c.role("everything", rights{publish: slices.Concat(all, []string{bridgeStates}), subscribe: slices.Concat(all, []string{brokerValues})})
}

// giveRoles sets a listener's roles for anonymous clients and for certificates.
func (c *conversion) giveRoles(l *listener) {
	switch {
	case l.usesIdentity && l.acl == nil:
		l.Rules.CertificateRole = c.everything(l)
	case l.usesIdentity:
		l.Rules.CertificateRole = c.role("patterns", c.rightsOf(l.acl.patterns, nil))
	case l.allowsAnonymous && l.acl == nil:
		l.Rules.AnonymousRole = c.everything(l)
	case l.allowsAnonymous:
		l.Rules.AnonymousRole = c.role("anonymous", c.rightsOf(c.anonymousRules(l.acl), nil))
	}
	if !l.admitsAnyName() {
		return
	}
	const change = "listener %s has no password_file, so Mosquitto admits a client under any name; "
	if l.acl != nil && l.acl.dependsOnNames() {
		c.noteListener(importer.Unresolved, l.at, change+"Trestle asks for that name's password, and the ACL's rules for names are left out; "+
			"add a password_file and import again", l.Address)
		return
	}
	c.noteListener(importer.Warning, l.at, change+"in Trestle a client there must send no name, or log in as a user, with that user's rights", l.Address)
}

func (f *aclFile) dependsOnNames() bool {
	return len(f.names) > 0 || slices.ContainsFunc(f.patterns, func(r rule) bool { return !r.denies() && strings.Contains(r.filter, "%u") })
}

// userNames returns the users of the password files, and those that an ACL lists and a certificate can name.
func userNames(listeners []*listener) (names []string) {
	seen := map[string]bool{}
	for _, l := range listeners {
		var more []string
		switch {
		case l.usesIdentity && l.acl != nil:
			more = l.acl.names
		case l.passwords != nil:
			more = l.passwords.names
		}
		for _, user := range more {
			if !seen[user] && checkUserName(user) == nil {
				names = append(names, user)
			}
			seen[user] = true
		}
	}
	return names
}

// A standing is what one user may do at one listener.
type standing struct {
	own rights
	// role is empty if the user needs none.
	role string
}

func (s standing) equals(other standing) bool {
	return s.role == other.role && s.own.key() == other.own.key()
}

func (c *conversion) standingAt(l *listener, user string) standing {
	if l.acl == nil {
		return standing{role: c.everything(l)}
	}
	patterns := patternsFor(user, l.acl.patterns)
	s := standing{own: c.rightsOf(l.acl.blocks[user], patterns)}
	if len(patterns) > 0 {
		s.role = c.role("patterns", c.rightsOf(patterns, nil))
	}
	return s
}

// homeOf returns the listener whose rights a user gets. One that has an ACL comes first, since it allows less.
func homeOf(user string, listeners []*listener) *listener {
	first := func(fits func(*listener) bool) *listener {
		i := slices.IndexFunc(listeners, fits)
		if i < 0 {
			return nil
		}
		return listeners[i]
	}
	return cmp.Or(
		first(func(l *listener) bool { return l.passwords.hashOf(user) != "" && l.acl != nil }),
		first(func(l *listener) bool { return l.passwords.hashOf(user) != "" }),
		first(func(l *listener) bool { return l.usesIdentity && l.acl != nil && l.acl.blocks[user] != nil }),
	)
}

// user returns the table of a user.
func (c *conversion) user(user string, listeners []*listener) *importer.Table {
	t := &importer.Table{Header: "[[user]]"}
	t.Set("name", user)
	home := homeOf(user, listeners)
	hash, s := home.passwords.hashOf(user), c.standingAt(home, user)
	var roles []string
	if hash == "" {
		t.Comments = []string{"This user logs in with a certificate, and also gets the role of its listener."}
	} else {
		t.Set("password_hash", hash)
		roles = append(roles, s.role)
	}
	for _, l := range listeners {
		switch {
		case l == home:
		case hash == "":
			c.compareCertificateUser(user, home, l)
		case l.usesIdentity:
			c.compareNamesake(user, l)
		case l.passwords.hashOf(user) == hash && home.acl == nil && l.acl == nil: // Only their mounts can differ.
			roles = importer.AppendNew(roles, c.everything(l))
		default:
			c.comparePasswordUser(user, home, l)
		}
	}
	if len(roles) > 0 && roles[0] != "" {
		t.Set("roles", roles)
	}
	s.own.writeTo(t)
	return t
}

// comparePasswordUser notes how a user who logs in at home would be treated differently at another listener.
// The notes name no user, so that a fleet causes one of each.
func (c *conversion) comparePasswordUser(user string, home, l *listener) {
	const fix = "; run a second gateway for this listener, or accept that"
	hash := l.passwords.hashOf(user)
	switch {
	case l.admitsAnyName() && l.acl == nil:
	case hash == "" && !l.admitsAnyName():
		c.noteListener(importer.Unresolved, l.at, "a user can log in at any listener of a gateway, so %s admits users that Mosquitto admits only at %s"+fix, l.Address, home.Address)
	case hash != "" && hash != home.passwords.hashOf(user):
		c.noteListener(importer.Unresolved, l.at, "a user has one password in Trestle, so at %s users get the hash that they have for %s"+fix, l.Address, home.Address)
	case l.acl != home.acl && !c.standingAt(l, user).equals(c.standingAt(home, user)):
		c.noteListener(importer.Unresolved, l.at, "a user has the same rights at every listener of a gateway, so at %s users get those that they have at %s"+fix, l.Address, home.Address)
	}
}

// compareCertificateUser is comparePasswordUser for a user who has no password.
func (c *conversion) compareCertificateUser(user string, home, l *listener) {
	isSameRights := func() bool {
		return l.acl == nil && l.Rules.Mount == "" || l.acl == home.acl || c.standingAt(l, user).own.key() == c.standingAt(home, user).own.key()
	}
	switch {
	case l.ClientCert != requiresCertificate:
	case !l.usesIdentity && !l.admitsAnyName():
		c.noteListener(importer.Unresolved, l.at, "the users who log in by certificate at %s can do so at %s too, where Mosquitto asks for a password; "+
			"run a second gateway for this listener, or accept that", home.Address, l.Address)
	case !isSameRights():
		c.noteListener(importer.Unresolved, l.at, "a user has the same rules at every listener of a gateway, so at %s certificates get those that they have at %s; "+
			"run a second gateway for this listener, or accept that", l.Address, home.Address)
	}
}

// compareNamesake is for a listener at which a certificate can have the name of a user who has a password.
func (c *conversion) compareNamesake(user string, l *listener) {
	c.noteListener(importer.Warning, l.at, "at %s, a client that has a certificate and also sends a user's name and password logs in as that user, "+
		"where Mosquitto ignores them", l.Address)
	if l.acl == nil || l.acl.blocks[user] == nil {
		return
	}
	block := l.acl.blocks[user]
	takesFromPatterns := func(deny rule) bool {
		return deny.denies() && slices.ContainsFunc(l.acl.patterns, func(r rule) bool { return !r.denies() && mayOverlap(r.filter, deny.filter) })
	}
	const change = "a certificate with the name of a user who has a password gets the patterns in Trestle, but not that user's own rules; "
	i := slices.IndexFunc(block, takesFromPatterns)
	if i >= 0 {
		c.Top.Note(importer.Unresolved, block[i].at, change+"so this deny rule would not hold for one named %.100q; if there is one, remove that user's password_hash", user)
		return
	}
	c.noteListener(importer.Warning, l.at, change+"if a device logs in that way, remove its user's password_hash")
}
