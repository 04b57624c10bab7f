package activemq

import (
	"strings"
	"testing"
)

const (
	everything  = "publish = '> /topic/>'\nsubscribe = '> /topic/> /topic/ActiveMQ.Advisory.>'\n"
	everyone    = "[[role]]\nname = 'everyone'\n" + everything
	simpleLogin = `<authenticationUser username="a" password="b"/>`
	simpleUser  = everyone + "[[user]]\nname = 'a'\npassword = 'b'\nroles = 'everyone'\n"
)

func role(name, keys string) string { return "[[role]]\nname = '" + name + "'\n" + keys + "\n" }

func login(name, password, roles string) string {
	toml := "[[user]]\nname = '" + name + "'\npassword = '" + password + "'\n"
	if roles != "" {
		toml += "roles = '" + roles + "'\n"
	}
	return toml
}

func TestAGuardThatIsNotImportedLetsNobodyIn(t *testing.T) {
	t.Parallel()
	const connectors = `<transportConnectors><transportConnector uri="stomp://127.0.0.1:1"/></transportConnectors>`
	for _, xml := range []string{
		`<broker><plugins><jaasAuthenticationPlugin/></plugins>`,
		`<broker><plugins><bean class="Guard"/></plugins>`,
		`<broker><plugins><authorizationPlugin/></plugins>`,
		`<broker><plugins><simpleAuthenticationPlugin><users><authenticationUser username="${a}" password="b"/></users></simpleAuthenticationPlugin></plugins>`,
		`<broker><plugins><simpleAuthenticationPlugin anonymousAccessAllowed="true"/><jaasAuthenticationPlugin/></plugins>`,
		`<broker plugins="#elsewhere">`,
		`<broker><messageAuthorizationPolicy><bean class="Guard"/></messageAuthorizationPolicy>`,
	} {
		r := mustImport(t, xml+connectors+"</broker>")
		r.wantNote(t, "!")
		if len(r.Roles) == 0 || len(r.Users) > 0 || r.AllowAnonymous || strings.Contains(r.toml, "anonymous_role") {
			t.Errorf("%s gives\n%s", xml, r.toml)
		}
	}
}

func TestSimpleLogins(t *testing.T) {
	t.Parallel()
	as := func(name, password string) string {
		return `<authenticationUser username="` + name + `" password="` + password + `"/>`
	}
	const bean = `<list><bean class="org.apache.activemq.security.AuthenticationUser">
<constructor-arg index="1" value="b"/><constructor-arg index="0" value="a"/></bean></list>`
	wantTranslations(t, []translation{
		{"no rights listed", simpleLogin, simpleUser, "admin = true"},
		{"plain beans", "<plugins>" + plainBean("security.SimpleAuthenticationPlugin", "users", bean) + "</plugins>", simpleUser, ""},
		{"the last of a name wins", as("a", "1") + as("a", " 2 "), everyone + login("a", " 2 ", "everyone"), "replaces an earlier one"},
		{"no password", as("a", ""), everyone, "!is commented out"},
		{"unknown passwords", as("a", "ENC(1)") + as("b", "${b.c}") + as("c", "${b_c}"),
			everyone + login("a", "${PASSWORD_1}", "everyone") + login("b", "${B_C}", "everyone") + login("c", "${PASSWORD_3}", "everyone"), "PASSWORD_3"},
		{"anonymous", on("tcp://localhost:1") + `<simpleAuthenticationPlugin anonymousAccessAllowed="true" anonymousGroup="g"/>
<authorizationEntry queue="a" read="g" admin="*"/><authorizationEntry queue="b" write="*" admin="*"/>`,
			listen("openwire://localhost:1?anonymous_role=anonymous bridge://localhost:1") + role("anonymous", "publish = 'b'\nsubscribe = 'a'") + role("everyone", "publish = 'b'"), ""},
	})
}

func TestGrants(t *testing.T) {
	t.Parallel()
	const member = `<authenticationUser username="a" password="b" groups="g"/>`
	entry := func(attributes string) string { return member + `<authorizationEntry admin="g" ` + attributes + "/>" }
	inMap := func(inside string) string { return member + "<authorizationMap>" + inside + "</authorizationMap>" }
	has := func(keys string) string { return role("g", keys) + login("a", "b", "g") }
	temporaries := func(groups string) string {
		return inMap(`<tempDestinationAuthorizationEntry><tempDestinationAuthorizationEntry read="*" write="g" admin="` + groups + `"/></tempDestinationAuthorizationEntry>`)
	}
	wantTranslations(t, []translation{
		{"* needs a group", entry(`queue="q" read="*"`) + `<authenticationUser username="c" password="d"/>`,
			role("everyone", "subscribe = 'q'") + role("g", "") + login("a", "b", "g everyone") + login("c", "d", ""), ""},
		{"queue and topic", entry(`topic="t" queue="q" write="g"`), has("publish = '/topic/t'"), "use only topic"},
		{"consumer queues", entry(`queue="Consumer.A.VirtualTopic.o,Consumer.*.*.p.>" read="g"`),
			has("subscribe = 'Consumer.A.VirtualTopic.o Consumer.*.*.p.> /topic/VirtualTopic.o /topic/VirtualTopic.p.>'"), "its virtual topic too"},
		{"advisories", entry(`topic="ActiveMQ.Advisory.>" read="g" write="g"`), has("subscribe = '/topic/ActiveMQ.Advisory.>'"), ""},
		{"some advisories", entry(`topic="*.*.Queue" read="g"`), has("subscribe = '/topic/*.*.Queue /topic/ActiveMQ.Advisory.Queue'"), ""},
		{"no right to create", member + `<authorizationEntry queue="q" write="g"/>`, has("publish = 'q'"), "may now also create it"},
		{"a name that looks like a placeholder", entry(`queue="a.%u" read="g"`), has(""), "!has %u or %c"},
		{"another kind of group", entry(`queue="q" read="g" groupClass="Mine"`), has(""), "!groupClass"},
		{"the default entry", inMap(`<defaultEntry><authorizationEntry read="g" write="g" admin="g"/></defaultEntry>`), has(everything), ""},
		{"temporaries for all", temporaries("g"), has(""), ""},
		{"temporaries for some", temporaries("others"), has(""), "!temporary destinations"},
		{"a directory", member + `<map><cachedLDAPAuthorizationMap/></map>`, has(""), "!the directory was not asked"},
	})
	broker := func(attributes string) string {
		return mustImport(t, "<broker "+attributes+"><plugins><simpleAuthenticationPlugin/></plugins></broker>").toml
	}
	wantEqual(t, strings.Contains(broker(`schedulerSupport="true"`), schedulerTopic), true)
	wantEqual(t, strings.Contains(broker(""), schedulerTopic), false)
	wantEqual(t, strings.Contains(broker(`advisorySupport="false"`), advisoryTopics), false)
}

func TestJAAS(t *testing.T) {
	t.Parallel()
	beside := files{
		"users": "a=b", "groups": "g=a\nh=c, a", "names": "x=CN=pump-7, O=plant\ny=/CN=.*/",
		"login.config": strings.NewReplacer("@", jaasPackage, "FILES", jaasPackage+"properties.user=users "+jaasPackage+`properties.group="groups"`).Replace(`
plain { @AuditLoginModule optional; @PropertiesLoginModule required FILES; };
guestsFirst { @GuestLoginModule sufficient credentialsInvalidate=true; @PropertiesLoginModule requisite FILES; };
guestsLast { @PropertiesLoginModule sufficient FILES; @GuestLoginModule sufficient; };
both { @PropertiesLoginModule required FILES; @GuestLoginModule required; };
directory { @PropertiesLoginModule required FILES; @LDAPLoginModule required; };
lacking { @PropertiesLoginModule required @properties.user=others; };
certificates { @TextFileCertificateLoginModule required @textfiledn.user=names @textfiledn.group=groups; };`),
	}
	plugin := func(entry string) string { return `<jaasAuthenticationPlugin configuration="` + entry + `"/>` }
	const grants = `<authorizationEntry queue="q" read="g" write="h" admin="g"/>`
	withGuests := role("anonymous", everything) + simpleUser
	wantTranslations(t, []translation{
		{"groups", plugin("plain") + grants, role("g", "subscribe = 'q'") + role("h", "publish = 'q'") + login("a", "b", "g"), `not in the group "h"`},
		{"guests without a password", plugin("guestsFirst"), withGuests, "neither a name nor a password"},
		{"guests with any password", plugin("guestsLast"), withGuests, "!was a guest, and is now refused"},
		{"an unusual order", plugin("both"), everyone, "!in their usual order"},
		{"a directory", plugin("directory"), everyone, "!only ActiveMQ's own modules"},
		{"no entry", plugin("unknown"), everyone, `!has no entry "unknown"`},
		{"no users' file", plugin("lacking"), everyone, "!others does not exist"},
		{"certificates", on("stomp+ssl://localhost:1") + `<jaasDualAuthenticationPlugin configuration="plain" sslConfiguration="certificates"/>`,
			listen("stomp+tls://localhost:1?client_cert=required") + certificate + "ca = 'ca.pem'\n" + simpleUser + "[[user]]\nname = 'pump-7'\nroles = 'everyone'",
			"!common name alone"},
	}, beside)
}

func TestAnyNameOfAUserOrGroupGivesAValidResult(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"", "*", "everyone", "a,b", `a\ b`, `\ a`, `a\nforged`, "${a}", "%u", strings.Repeat("é", 600)} {
		r := mustImport(t, `<jaasAuthenticationPlugin configuration="activemq"/><authorizationEntry queue="q" read="*"/>`, files{
			"login.config": sample(t, "login.config"), "users.properties": "u=p\n" + name + "=" + name, "groups.properties": name + "=u," + name,
		})
		if len(r.Users) == 0 || r.Users[0].Name != "u" || strings.Contains(r.toml, "\nforged") {
			t.Errorf("%q gives\n%s", name, r.toml)
		}
	}
}
