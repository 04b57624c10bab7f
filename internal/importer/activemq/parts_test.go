package activemq

import (
	"strings"
	"testing"
)

const certificate = "[tls]\ncert = 'gateway.pem'\nkey = 'gateway.key'\n"

func TestListeners(t *testing.T) {
	t.Parallel()
	on := func(uris ...string) string {
		return `<transportConnector uri="` + strings.Join(uris, `"/><transportConnector uri="`) + `"/>`
	}
	listen := func(addresses string) string { return "listen = '" + addresses + " http://127.0.0.1:8161'\n" }
	const login = `<simpleAuthenticationPlugin><authenticationUser username="a" password="b"/></simpleAuthenticationPlugin><authorizationPlugin/>`
	const user = "[[user]]\nname = 'a'\npassword = 'b'"
	open, confined := on("mqtt://0.0.0.0:1"), listen("mqtt://127.0.0.1:1")
	wantTranslations(t, []translation{
		{"loopback", on("ws://localhost:1/", "mqtt+nio://[::1]:2"), listen("ws://localhost:1 mqtt://[::1]:2"), ""},
		{"tcp", on("tcp://localhost:1"), listen("openwire://localhost:1 bridge://localhost:1"), ""},
		{"nio", on("nio://localhost:1"), listen("openwire://localhost:1 bridge://localhost:1"), ""},
		{"nio+ssl", on("nio+ssl://localhost:1"), listen("openwire+tls://localhost:1 bridge+tls://localhost:1") + certificate, "cannot read a Java key store"},
		{"auto", on("auto+nio://localhost:1"), listen("openwire://localhost:1 bridge://localhost:1"), "give STOMP and MQTT clients listeners"},
		{"tcp and ssl on one port", on("tcp://localhost:1", "ssl://localhost:1"), listen("openwire://localhost:1 bridge://localhost:1"), "same address"},
		{"tcp behind JAAS", on("tcp://0.0.0.0:1") + "<plugins><jaasAuthenticationPlugin/></plugins>",
			listen("openwire://127.0.0.1:1 bridge://127.0.0.1:1"), "moved to loopback"},
		{"AMQP alone", on("amqp://localhost:1"), listen(""), "no connector was imported"},
		{"TLS never becomes plain", on("stomp+nio+ssl://localhost:1", "wss://localhost:2"), listen("stomp+tls://localhost:1 wss://localhost:2") + certificate, "cannot read a Java key store"},
		{"client certificates", on("ssl://localhost:1?transport.needClientAuth=true"),
			listen("openwire+tls://localhost:1 bridge+tls://localhost:1") + certificate + "ca = 'ca.pem'\nrequire_client_cert = true", "cannot read a Java trust store"},
		{"no client certificates", on("wss://localhost:1?needClientAuth=false"), listen("wss://localhost:1") + certificate, ""},
		{"one port twice", on("mqtt://localhost:1", "stomp://localhost:1"), listen("mqtt://localhost:1"), "same address"},
		{"the console's port", on("ws://localhost:8161"), "listen = 'ws://localhost:8161'", ""},
		{"placeholder", on("mqtt://0.0.0.0:${port}"), listen(""), "placeholder"},
		{"huge frames", on("ws://localhost:1?wireFormat.maxFrameSize=9999999999"), listen("ws://localhost:1") + "limits.max_message_size = '255m'", "255MiB"},
		{"open", open + "<plugins><statisticsBrokerPlugin/></plugins>", "allow_anonymous = true\n" + listen("mqtt://0.0.0.0:1"), "lets in anyone"},
		{"JAAS", open + "<plugins><jaasAuthenticationPlugin/></plugins>", confined, "moved to loopback"},
		{"unknown plugin", open + `<plugins><bean class="Guard"/></plugins>`, confined, "moved to loopback"},
		{"users", open + "<plugins>" + login + "</plugins>", listen("mqtt://0.0.0.0:1") + user, "admin = true"},
		{"users and an unknown plugin", open + "<plugins>" + login + `<bean class="Guard"/></plugins>`, confined + user, "moved to loopback"},
		{"no usable user", open + `<authenticationUser username="${a}" password="b"/>`, confined, "moved to loopback"},
	})
}

func TestVirtualTopics(t *testing.T) {
	t.Parallel()
	const none = "virtual_topic = []"
	wantTranslations(t, []translation{
		{"defaults, twice", "<virtualTopic/><virtualTopic name='>'/>", "[[virtual_topic]]\ntopic = '>'", "repeats"},
		{"other interceptors", "<destinationInterceptors><mirroredQueue/></destinationInterceptors>", none, "<mirroredQueue>"},
		{"postfix", "<virtualTopic postfix='.a'/>", none, "postfix"},
		{"part of a level", "<virtualTopic prefix='Consumer.*.x'/>", none, "whole levels"},
		{"refused", "<virtualTopic prefix='a.>.'/>", none, "contains >"},
	})
}

func TestPolicies(t *testing.T) {
	t.Parallel()
	entry := func(attributes, strategy string) string {
		return "<policyEntry " + attributes + "><deadLetterStrategy>" + strategy + "</deadLetterStrategy></policyEntry>"
	}
	policy := func(match, deadLetter string) string {
		if deadLetter != "" {
			deadLetter = "dead_letter = '" + deadLetter + "'\n"
		}
		return "[[policy]]\nmatch = '" + match + "'\ndead_letter_expired = true\n" + deadLetter
	}
	const shared, individual = "ActiveMQ.DLQ", "<individualDeadLetterStrategy/>"
	named := func(queue string) string {
		return `<sharedDeadLetterStrategy><deadLetterQueue><queue physicalName="` + queue + `"/></deadLetterQueue></sharedDeadLetterStrategy>`
	}
	wantTranslations(t, []translation{
		{"list, and a repeat", entry(`queue="a,b"`, "") + entry(`queue="a"`, individual), policy("a", shared) + policy("b", shared), "already has a policy"},
		{"default entry", "<policyMap><defaultEntry>" + entry("", named("dead")) + "</defaultEntry></policyMap>", policy(">", "dead") + policy("/topic/>", "dead"), ""},
		{"bad dead-letter queue", entry(`queue="a"`, named("b.*")), policy("a", shared), "not a single queue"},
		{"individual", entry(`topic="a"`, individual), policy("/topic/a", "ActiveMQ.DLQ.Topic.a"), ""},
		{"individual under shared", entry(`queue=">"`, "") + entry(`queue="a.>"`, individual), policy(">", "") + policy("a.>", ""), "/queue/DLQ.<queue>"},
		{"discarding", entry(`queue="a"`, "<discardingDeadLetterStrategy/>"), strings.Replace(policy("a", shared), "true", "false", 1), "keeps dead letters"},
		{"unknown strategy", entry(`queue="a"`, `<bean class="Mine"/>`), policy("a", shared), `"Mine"`},
		{"no destination", entry(`tempQueue="true"`, ""), "", "names no queue or topic"},
	})
}

func TestRedelivery(t *testing.T) {
	t.Parallel()
	plugin := func(attributes string) string {
		return "<redeliveryPlugin><redeliveryPolicyMap><redeliveryPolicyMap><defaultEntry><redeliveryPolicy " + attributes +
			"/></defaultEntry></redeliveryPolicyMap></redeliveryPolicyMap></redeliveryPlugin>"
	}
	wantTranslations(t, []translation{
		{"defaults", plugin(""), "[delivery]\nredelivery_delay = '1s'\nmax_redelivery_delay = '1s'", ""},
		{"backing off for ever", plugin(`maximumRedeliveries="-1" useExponentialBackOff="true" initialRedeliveryDelay="50" maximumRedeliveryDelay="9000"`),
			"[delivery]\nmax_redeliveries = 65000\nredelivery_delay = '50ms'\nmax_redelivery_delay = '9s'", "changed to 65000"},
	})
}

func TestDataSources(t *testing.T) {
	t.Parallel()
	source := func(attributes, inside string) string {
		return `<jdbcPersistenceAdapter dataSource="#d"/><bean id="d" ` + attributes + ">" + inside + "</bean>"
	}
	url := func(address string) string { return "storage.url = '" + address + "'" }
	wantTranslations(t, []translation{
		{"in parts", source(`class="org.postgresql.ds.PGPoolingDataSource"`, `<property name="serverName" value="db"/><property name="portNumber" value="0"/>
<property name="databaseName"><value> mq </value></property><property name="user" value="u"/>`), url("postgresql://u@db/mq"), "its own tables"},
		{"login in the address", source(`p:url="jdbc:mysql://db/mq?user=u&amp;password=a%26b&amp;relaxAutoCommit=true"`, ""), url("mysql://u:a&b@db/mq"), "relaxAutoCommit"},
		{"pool around a bean", source("", `<constructor-arg ref="e"/>`) + `<bean id="e" jdbcUrl="jdbc:mariadb://db/mq?useSsl=true"><ref bean="d"/></bean>`, url("mariadb://db/mq?tls=true"), ""},
		{"TLS", source(`url="jdbc:postgresql://db/mq?ssl=true"`, ""), url("postgresql://db/mq?sslmode=verify-full"), ""},
		{"no TLS", source(`url="jdbc:mysql://db/mq?useSSL=false"`, ""), url("mysql://db/mq?tls=false"), ""},
		{"no host", source(`url="jdbc:postgresql:mq"`, ""), url("postgresql://localhost/mq"), ""},
		{"password elsewhere", source(`url="jdbc:mysql://db/mq" username="u" password="${p}"`, ""), url("mysql://db/mq"), "${DB_PASSWORD}"},
		{"host elsewhere", source(`url="jdbc:mysql://${host}/mq"`, ""), "", "[storage] is commented out"},
		{"another database", source(`url="jdbc:oracle:thin:@db:1521:mq"`, ""), "", "set storage.url"},
		{"no bean", `<jdbcPersistenceAdapter dataSource="#d"/>`, "", "set storage.url"},
		{"files", `<kahaDB directory="a"/>`, "", "cannot read <kahaDB>"},
	})
}

func TestUsers(t *testing.T) {
	t.Parallel()
	const users = `<authenticationUser username="a" password=" p " groups="ops, apps"/><authenticationUser username="b" password="${b.password}"/>`
	const first, second = "name = \"a\"\npassword = \" p \"\n", "name = \"b\"\npassword = \"${B_PASSWORD}\"\n"
	const everything = "publish = [\"/queue/>\", \"/topic/>\"]\nsubscribe = [\"/queue/>\", \"/topic/>\"]\n"
	for rights, want := range map[string][]string{
		"": {first + everything, second + everything},
		`<authorizationPlugin><map><cachedLDAPAuthorizationMap/></map></authorizationPlugin>`: {first + "publish = []\nsubscribe = []\n"},
		`<authorizationEntry queue="a.>" read="ops" write="others" admin="ops"/><authorizationEntry topic="b" read="*" write="others,apps"/>
<authorizationEntry topic="ActiveMQ.Advisory.>" read="*" write="*"/>`: {
			first + "publish = [\"/topic/b\"]\nsubscribe = [\"/queue/a.>\", \"/topic/b\"]\n",
			second + "publish = []\nsubscribe = [\"/topic/b\"]\n",
		},
	} {
		r := mustImport(t, users+rights)
		r.wantNote(t, "B_PASSWORD")
		for _, user := range want {
			if !strings.Contains(r.toml, "\n[[user]]\n"+user) {
				t.Errorf("got\n%s\nwant a user with\n%s", r.toml, user)
			}
		}
	}
	mustImport(t, `<authorizationPlugin><map/></authorizationPlugin>`).wantNote(t, "users are not in this file")
}

func TestAwkwardUsers(t *testing.T) {
	t.Parallel()
	login := func(name, password string) string {
		return `<authenticationUser username="` + name + `" password="` + password + `"/><authorizationPlugin/>`
	}
	user := func(name, password string) string {
		return "[[user]]\nname = '" + name + "'\npassword = '" + password + "'\n"
	}
	wantTranslations(t, []translation{
		{"the last of a name wins", login("a", "1") + login("a", "2"), user("a", "2"), "replaces an earlier one"},
		{"no password", login("a", ""), "", "this user is commented out"},
		{"encrypted", login("a", "ENC(1)") + login("b", "ENC(2)"), user("a", "${PASSWORD_1}") + user("b", "${PASSWORD_2}"), "PASSWORD_2"},
	})
}

func TestJavaStoresOfABridge(t *testing.T) {
	t.Parallel()
	const stores = `<sslContext><sslContext keyStore="a" trustStore="b"/></sslContext>`
	to := func(uri string) string { return connector(`uri="static:(`+uri+`)"`, "") }
	wantTranslations(t, []translation{
		{"used", stores + to("ssl://a:1"), bridge("NC", "bridge+tls://a:1") + "ca = 'ca.pem'\n" + certificate, "cannot read a Java trust store"},
		{"unused", stores + to("tcp://a:1"), bridge("NC", "bridge://a:1"), "no counterpart for <sslContext>"},
	})
	for attribute, command := range map[string]string{"keyStore": "#   keytool -importkeystore", "trustStore": "#   keytool -list"} {
		r := mustImport(t, `<sslContext `+attribute+`="a"/>`+to("ssl://a:1"))
		if !strings.Contains(r.toml, command) || strings.Count(r.toml, "keytool") != 1 {
			t.Errorf("got\n%s\nwant only the commands for a %s", r.toml, attribute)
		}
	}
}
