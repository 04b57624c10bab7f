package activemq

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/importer"
)

const (
	// anyGroup stands in an authorization entry for every user that has a group or a JAAS identity.
	anyGroup       = "*"
	groupPrincipal = jaasPackage + "GroupPrincipal"
	advisoryTopics = "/topic/ActiveMQ.Advisory.>"
	schedulerTopic = "/topic/ActiveMQ.Scheduler.Management"
)

// grants are the destinations that a group may read, write and create. ActiveMQ adds up all entries that match, as Trestle does.
type grants struct{ read, write, admin []string }

// rights is what an authorization plugin allows.
type rights struct {
	byGroup map[string]grants
	// plugin is nil if the broker lets every user do everything.
	plugin *bean
	// temporaries is the entry for temporary destinations, or nil if everybody may use them.
	temporaries *bean
}

func (r *rights) of(groups ...string) (sum grants) {
	for _, group := range groups {
		g := r.byGroup[group]
		sum = grants{importer.AppendNew(sum.read, g.read...), importer.AppendNew(sum.write, g.write...), importer.AppendNew(sum.admin, g.admin...)}
	}
	return sum
}

// groupsOf returns the groups whose grants a user has.
func (r *rights) groupsOf(u user) []string {
	switch {
	case r.plugin == nil:
		return []string{anyGroup}
	case len(u.groups) == 0 && !u.isPrincipal:
		return nil
	}
	groups := importer.AppendNew(nil, u.groups...)
	if _, ok := r.byGroup[anyGroup]; ok {
		groups = importer.AppendNew(groups, anyGroup)
	}
	return groups
}

func (im *conversion) readRights() *rights {
	plugins := im.broker.children("plugins", "authorizationPlugin")
	r := &rights{byGroup: map[string]grants{}, plugin: cmp.Or(plugins...)}
	everything := []string{allQueues, allTopics}
	switch len(plugins) {
	case 0:
		r.byGroup[anyGroup] = grants{everything, everything, everything}
		return r
	case 1:
	default:
		im.unresolved(plugins[1], "there are several authorization plugins, so no role has a grant; merge them into one and import again")
		for _, plugin := range plugins {
			plugin.dismiss()
		}
		return r
	}
	m := r.plugin.child("map", "authorizationMap")
	class := cmp.Or(im.filled(m, "groupClass"), groupPrincipal)
	for _, b := range append(m.children("authorizationEntries", "authorizationEntry"), m.children("entries", "authorizationEntry")...) {
		im.addGrants(r, b, im.entryDestinations(b), class)
	}
	// The default entry adds to the others, whichever destination it names.
	for _, b := range m.children("defaultEntry", "authorizationEntry") {
		b.values("queue")
		b.values("topic")
		im.addGrants(r, b, everything, class)
	}
	r.temporaries = m.child("tempDestinationAuthorizationEntry", "tempDestinationAuthorizationEntry")
	return r
}

func (im *conversion) addGrants(r *rights, b *bean, destinations []string, class string) {
	if cmp.Or(im.filled(b, "groupClass"), class) != groupPrincipal {
		im.unresolved(r.plugin, "entries with a groupClass of their own are left out; give their users or roles those grants by hand")
		b.dismiss()
		return
	}
	destinations = slices.DeleteFunc(slices.Clone(destinations), func(destination string) bool {
		_, err := importer.Try("[[role]]\nname = 'a'\npublish = " + importer.FormatValue([]string{destination}))
		if err == nil && (strings.Contains(destination, "%u") || strings.Contains(destination, "%c")) {
			err = fmt.Errorf("%.80q has %%u or %%c, which a grant would replace; rename the destination", destination)
		}
		if err != nil {
			im.unresolved(b, "this entry is left out: %v", err)
		}
		return err != nil
	})
	grant := func(property string, list func(*grants) *[]string) {
		for _, group := range im.list(b, property) {
			g := r.byGroup[group]
			*list(&g) = importer.AppendNew(*list(&g), destinations...)
			r.byGroup[group] = g
		}
	}
	grant("read", func(g *grants) *[]string { return &g.read })
	grant("write", func(g *grants) *[]string { return &g.write })
	grant("admin", func(g *grants) *[]string { return &g.admin })
}

// importUsers adds a [[role]] for each group, and a [[user]] for each login.
func (im *conversion) importUsers(l *logins, virtualTopics []config.VirtualTopic) {
	if !l.required {
		return
	}
	r := im.readRights()
	if r.plugin != nil && (im.serves["mqtt"] || im.serves["ws"]) {
		// ActiveMQ acknowledges a publish that it denies, and keeps the MQTT client connected.
		im.Table("[access]").Set("denied_publish", "drop")
	}
	groups := maps.Clone(r.byGroup)
	memberships := map[string][]string{}
	for _, u := range l.users {
		own := r.groupsOf(u)
		memberships[strings.Join(own, ",")] = own
		for _, group := range own {
			groups[group] = r.byGroup[group]
		}
	}
	taken := map[string]bool{}
	if l.anonymousRole != "" {
		own := r.groupsOf(user{groups: []string{l.anonymousGroup}})
		im.addRole(r, l.anonymousRole, r.of(own...), virtualTopics)
		taken[l.anonymousRole] = true
		if !slices.ContainsFunc(l.users, func(u user) bool { return slices.Contains(u.groups, l.anonymousGroup) }) && l.anonymousGroup != anyGroup {
			delete(groups, l.anonymousGroup)
		}
		memberships[strings.Join(own, ",")] = own
	}
	// The file needs at least one role, or a broker without users would become an open gateway.
	if len(groups)+len(taken) == 0 {
		groups[anyGroup] = grants{}
	}
	roles := map[string]string{}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		roles[group] = roleName(group, taken)
		im.addRole(r, roles[group], groups[group], virtualTopics)
	}
	im.checkCreation(r, memberships)
	im.checkTemporaries(r, memberships)
	im.addUsers(l, r, roles)
}

// roleName returns a valid name that is not taken yet, and takes it.
func roleName(group string, taken map[string]bool) string {
	base := group
	if group == anyGroup {
		base = "everyone"
	}
	_, err := importer.Try("[[role]]\nname = " + importer.Quote(base))
	if err != nil || len(base) > 100 || base != strings.TrimSpace(base) {
		base = cmp.Or(importer.LegalName(base, 100), "group")
	}
	role := base
	for n := 2; taken[role]; n++ {
		role = fmt.Sprintf("%s-%d", base, n)
	}
	taken[role] = true
	return role
}

func (im *conversion) addRole(r *rights, role string, g grants, virtualTopics []config.VirtualTopic) {
	t := im.Add("[[role]]")
	r.plugin.standsAt(t, "")
	t.Set("name", role)
	advisories, scheduler := name.Parse(advisoryTopics), name.Parse(schedulerTopic)
	isAdvisory := func(grant string) bool { return advisories.Covers(name.Parse(grant)) }

	// Only the gateway publishes advisories, whereas ActiveMQ's clients needed that right to connect.
	publish := slices.DeleteFunc(slices.Clone(g.write), isAdvisory)
	if covers(publish, scheduler) && im.boolean(im.broker, "schedulerSupport", false) {
		publish = importer.AppendNew(publish, schedulerTopic)
	}
	setList(t, "publish", publish)

	subscribe := slices.Clone(g.read)
	feeds := feedingTopics(g.read, virtualTopics)
	if len(feeds) > 0 {
		subscribe = append(subscribe, feeds...)
		t.NoteKey("subscribe", importer.Warning, r.plugin.at, "a consumer queue needs a grant for its virtual topic too, so this role may now also subscribe to %.200s", strings.Join(feeds, ", "))
	}
	// A wildcard does not stand in for the advisory topics, so a grant has to spell them out.
	subscribe = slices.DeleteFunc(subscribe, isAdvisory)
	for _, grant := range g.read {
		if advisories.Overlaps(name.Parse(grant)) && im.boolean(im.broker, "advisorySupport", true) {
			subscribe = importer.AppendNew(subscribe, intersect(advisories, name.Parse(grant)).String())
		}
	}
	setList(t, "subscribe", subscribe)
}

func covers(filters []string, n name.Name) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return name.Parse(filter).Covers(n) })
}

// feedingTopics returns the topics that fill the consumer queues among some grants, unless those grants cover them already.
func feedingTopics(granted []string, virtualTopics []config.VirtualTopic) (topics []string) {
	for _, v := range virtualTopics {
		queues := name.OfQueue(v.Prefix.Path + name.Separator + v.Topic.Path)
		prefixLevels := strings.Count(v.Prefix.Path, name.Separator) + 1
		for _, grant := range granted {
			if !queues.Overlaps(name.Parse(grant)) {
				continue
			}
			levels := strings.Split(intersect(queues, name.Parse(grant)).Path, name.Separator)
			topic := name.OfTopic(strings.Join(levels[min(prefixLevels, len(levels)):], name.Separator))
			if topic.Path != "" && !covers(granted, topic) && !covers(topics, topic) {
				topics = append(topics, topic.String())
			}
		}
	}
	return topics
}

// checkCreation warns if some user could use a destination only once another had created it.
func (im *conversion) checkCreation(r *rights, memberships map[string][]string) {
	for _, key := range slices.Sorted(maps.Keys(memberships)) {
		g := r.of(memberships[key]...)
		for _, grant := range slices.Concat(g.read, g.write) {
			if !covers(g.admin, name.Parse(grant)) {
				im.warn(r.plugin, "admin rights are not carried over; whoever may use a destination, such as %.80q, may now also create it", grant)
				return
			}
		}
	}
}

// checkTemporaries reports an entry that keeps some user from temporary destinations, for which a gateway needs no grant.
func (im *conversion) checkTemporaries(r *rights, memberships map[string][]string) {
	if r.temporaries == nil {
		return
	}
	r.temporaries.dismiss()
	for _, property := range []string{"read", "write", "admin"} {
		allowed := im.list(r.temporaries, property)
		isAllowed := func(group string) bool { return slices.Contains(allowed, group) || slices.Contains(allowed, anyGroup) }
		for _, groups := range memberships {
			if len(groups) > 0 && !slices.ContainsFunc(groups, isAllowed) {
				im.unresolved(r.temporaries, "%s is not carried over; every user may now have temporary destinations, and send to any whose name it knows", r.temporaries)
				return
			}
		}
	}
}

func (im *conversion) addUsers(l *logins, r *rights, roles map[string]string) {
	byName := map[string]*importer.Table{}
	for i, u := range l.users {
		t := im.Add("[[user]]")
		t.Set("name", u.name)
		if !u.byCertificate {
			t.Set("password", im.secret(t, "password", u.at, u.password))
		}
		earlier := byName[u.name]
		_, err := importer.Try("tls = {ca = 'a'}\n" + t.String())
		switch {
		case err != nil:
			t.Note(importer.Unresolved, u.at, "user %.80q is commented out: %v", u.name, err)
			t.Disabled = true
		case u.name != strings.TrimSpace(u.name), u.byCertificate && (earlier != nil || im.tls.checkingClients == nil):
			t.Note(importer.Unresolved, u.at, "user %.80q is commented out; it needs a name of its own without spaces at the ends, and a TLS listener if it has no password", u.name)
			t.Disabled = true
		default:
			byName[u.name] = t
		}
		if earlier != nil && !u.byCertificate {
			t.Note(importer.Warning, u.at, "as in ActiveMQ, this user replaces an earlier one with the same name, which is commented out")
			earlier.Disabled = true
		}
		var own []string
		for _, group := range r.groupsOf(u) {
			own = append(own, roles[group])
		}
		setList(t, "roles", own)
		if i == 0 {
			t.Note(importer.Hint, u.at, "no user may use the console or open a bridge yet; add admin = true or bridge = true to those that should")
		}
	}
}
