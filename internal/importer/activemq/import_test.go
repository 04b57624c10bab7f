package activemq

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// importSample imports the files in testdata, each as save has written it again.
func importSample(t *testing.T, save func(string) string) result {
	t.Helper()
	beside := files{}
	for _, name := range []string{"broker.properties", "login.config", "users.properties", "groups.properties"} {
		beside[name] = save(sample(t, name))
	}
	return mustImport(t, save(sample(t, "broker.xml")), beside)
}

func TestWholeBroker(t *testing.T) {
	t.Parallel()
	wantEqual(t, importSample(t, strings.Clone).toml, sample(t, "broker.toml"))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	encode := func(e encoding.Encoding, label string) func(string) string {
		return func(text string) string {
			encoded, err := e.NewEncoder().String(strings.Replace(text, "UTF-8", label, 1))
			if err != nil {
				t.Error(err)
			}
			return encoded
		}
	}
	for rule, save := range map[string]func(string) string{
		"a mark and CRLF":            func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16":                     encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "UTF-16"),
		"UTF-16 labelled UTF-8":      encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "UTF-8"),
		"UTF-8 labelled UTF-16":      encode(unicode.UTF8, "UTF-16"),
		"Latin-1":                    encode(charmap.ISO8859_1, "ISO-8859-1"),
		"a mark overrides the label": encode(unicode.UTF8BOM, "ISO-8859-1"),
		"a prefix":                   strings.NewReplacer("<broker ", "<amq:broker ", "</broker", "</amq:broker").Replace,
		"comments and an elision":    strings.NewReplacer("<networkConnectors>", `<networkConnectors>...<!-- <networkConnector uri="a&b"/> -->`).Replace,
	} {
		t.Run(rule, func(t *testing.T) { wantEqual(t, importSample(t, save).toml, sample(t, "broker.toml")) })
	}
}

func TestUnreadableFiles(t *testing.T) {
	t.Parallel()
	for xml, want := range map[string]string{
		"":                               ": there is no <broker>",
		"name = 'a'":                     ": there is no <broker>",
		"<beans><bean id='a'/></beans>":  ": there is no <broker>",
		"<broker/>\n<broker/>":           ":2: this is a second <broker>",
		"<broker>\n<plugins>\n\n":        ":4: invalid XML inside the <plugins> of line 2",
		"<broker>\n<a>\n</broker>":       ":3: invalid XML inside the <a> of line 2",
		"\n<broker brokerName=“a”/>":     ":2: invalid XML",
		"<broker brokerName=\"a”>\n<a/>": ":2: invalid XML",
		"<broker a='1' a='2'/>":          ":1: <broker> has the attribute a twice",
		"<broker brokerName='f\xfcr'/>":  ":1: invalid XML",
		strings.Repeat("<a>", 100):       ":1: elements are nested",
		strings.Repeat(" ", 4<<20+1):     ": the file is larger than 4MiB",
		"<!DOCTYPE a [<!ENTITY e SYSTEM 'testdata/users.properties'>]>\n<broker>&e;</broker>": ":2: invalid XML",
		"<!DOCTYPE a [<!ATTLIST broker plugins CDATA '#guard'>]><broker/>":                    ":1: the DOCTYPE declares attributes",
		"<broker password='a&hunter2'/>":                                                      ":1: invalid XML",
		"<?xml version='1.0' encoding='nonsense'?><broker/>":                                  ":1: invalid XML",
	} {
		_, err := importIn("", xml)
		if err == nil || !strings.HasPrefix(err.Error(), "activemq.xml"+want) || !strings.Contains(err.Error(), "; ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Import(%.60q) = %v, want %q and a fix, without a password", xml, err, want)
		}
	}
}

func TestSilenceMeansActiveMQsDefaults(t *testing.T) {
	t.Parallel()
	const rest = "listen = 'http://127.0.0.1:8161'\ndelivery = {max_redeliveries = 0, max_lost_deliveries = 0}\n" + defaultPolicies
	wantTranslations(t, []translation{
		{"nothing said", "<broker/>", "name = 'localhost'\n" + rest, "no connector was imported"},
		{"a plain bean", plainBean("broker.BrokerService", "brokerName", "a"), "name = 'a'\n" + rest, ""},
		{"odd name", "<broker brokerName='${host} 1'/>", "name = 'host-1'\n" + rest, "not a valid gateway name"},
		{"no virtual topics", "<broker useVirtualTopics='false'/>", "name = 'localhost'\nvirtual_topic = []\n" + rest, ""},
	})
}

func TestTuningNeedsNoNote(t *testing.T) {
	t.Parallel()
	r := mustImport(t, `<beans>
<bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"><property name="location" value="file:${activemq.conf}/unused.properties"/></bean>
<bean id="logQuery" class="io.fabric8.insight.log.log4j.Log4jLogQuery" init-method="start"/>
<broker dataDirectory="${activemq.data}" useJmx="true" persistent="yes" useMirroredQueues="false">
<destinationPolicy><policyMap><policyEntries><policyEntry queue=">" memoryLimit="1mb" producerFlowControl="true" advisoryForConsumed="false">
<dispatchPolicy><roundRobinDispatchPolicy/></dispatchPolicy><pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
<networkBridgeFilterFactory><conditionalNetworkBridgeFilterFactory replayWhenNoConsumers="true"/></networkBridgeFilterFactory>
</policyEntry></policyEntries></policyMap></destinationPolicy>
<managementContext><managementContext createConnector="false"/></managementContext>
<persistenceAdapter><kahaDB directory="${activemq.data}/kahadb" journalMaxFileLength="32mb"/></persistenceAdapter>
<plugins><loggingBrokerPlugin logAll="true"/></plugins>
<systemUsage><systemUsage><storeUsage><storeUsage limit="1 gb"/></storeUsage></systemUsage></systemUsage>
<transportConnectors><transportConnector name="a" uri="tcp://127.0.0.1:1?maximumConnections=5&amp;transport.soTimeout=1"/></transportConnectors>
<shutdownHooks><bean class="org.apache.activemq.hooks.SpringContextHook"/></shutdownHooks>
</broker><import resource="jetty.xml"/></beans>`)
	if len(r.notes) > 0 {
		t.Error(r.toml)
	}
}

func TestWhatIsNotCarriedOverIsUnresolved(t *testing.T) {
	t.Parallel()
	entry := func(attributes, inside string) string {
		return `<policyEntry queue="a" ` + attributes + ">" + inside + "</policyEntry>"
	}
	for xml, note := range map[string]string{
		`<broker tomorrow="1"/>`:                                                           "tomorrow of <broker>",
		`<broker><tomorrow><a b="c"/></tomorrow></broker>`:                                 "<a>",
		`<broker persistent="${p}"/>`:                                                      "outlive a restart",
		`<broker deleteAllMessagesOnStartup="true"/>`:                                      "outlive a restart",
		`<broker offlineDurableSubscriberTimeout="1"/>`:                                    "keeps collecting",
		`<broker populateJMSXUserID="true"/>`:                                              "must not trust",
		`<broker useMirroredQueues="true"/>`:                                               "mirror",
		`<broker masterConnectorURI="tcp://a:1"/>`:                                         "failover group",
		`<broker plugins="#elsewhere"/>`:                                                   `"elsewhere", which these files do not define`,
		`<broker><services><bean class="Mine"/></services></broker>`:                       `"Mine"`,
		`<broker><proxyConnectors><a/></proxyConnectors></broker>`:                         "proxyConnectors",
		`<broker/><camelContext><route/></camelContext>`:                                   "its routes",
		`<broker/><bean class="Mine"/>`:                                                    `"Mine"`,
		`<beans profile="a"><broker/></beans>`:                                             "profile",
		`<broker/><import resource="more.xml"/>`:                                           "more.xml does not exist",
		`<bean class="org.apache.activemq.broker.BrokerService" parent="a"/>`:              "parent of",
		`<forcePersistencyModeBrokerPlugin/>`:                                              "each sender decides",
		"<plugins>" + plainBean("plugin.SubQueueSelectorCacheBrokerPlugin") + "</plugins>": "selector_aware",
		entry(`allConsumersExclusiveByDefault="true"`, ""):                                 "exclusive",
		entry(`prioritizedMessages="perhaps"`, ""):                                         "neither true nor false",
		entry("", "<dispatchPolicy><clientIdFilterDispatchPolicy/></dispatchPolicy>"):      "every subscriber",
		entry("", "<subscriptionRecoveryPolicy><retainedMessageSubscriptionRecoveryPolicy><wrapped>"+
			"<timedSubscriptionRecoveryPolicy/></wrapped></retainedMessageSubscriptionRecoveryPolicy></subscriptionRecoveryPolicy>"): "no earlier messages",
	} {
		mustImport(t, xml).wantNote(t, "!"+note)
	}
}

func TestImportedFiles(t *testing.T) {
	t.Parallel()
	r := mustImport(t, `<beans><import resource="broker.xml"/><import resource="file:${activemq.conf}/broker.xml"/></beans>`, files{
		"activemq.xml": "",
		"broker.xml":   `<beans><import resource="activemq.xml"/><import resource="classpath:queues.xml"/><broker destinations="#queues"/></beans>`,
		"queues.xml": `<beans><list id="queues"><ref bean="queues"/><ref bean="q"/></list>
<bean id="q" class="org.apache.activemq.command.ActiveMQQueue"><constructor-arg value="jobs"/></bean></beans>`,
	})
	r.wantNote(t, "")
	wantEqual(t, r.Queues, mustParse(t, "[[queue]]\nname = 'jobs'").Queues)
}

func TestNothingIsFetched(t *testing.T) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	r := mustImport(t, strings.ReplaceAll(`<!DOCTYPE beans SYSTEM "http://HOST/a.dtd"><beans schemaLocation="a http://HOST/a.xsd">
<import resource="http://HOST/a.xml"/><import resource="file://HOST/a.xml"/><property-placeholder location="http://HOST/a"/>
<broker brokerName="${a}"/></beans>`, "HOST", listener.Addr().String()))
	r.wantNote(t, "!is not fetched")
	if err := listener.SetDeadline(time.Now().Add(time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	if conn, err := listener.Accept(); err == nil {
		conn.Close()
		t.Error("the import opened a connection")
	}
}

func TestNotesShowNoPassword(t *testing.T) {
	t.Parallel()
	r := mustImport(t, `<sslContext keyStorePassword="hunter2"/>
<transportConnector uri="ssl://u:hunter2@a:1?keyStorePassword=hunter2" secret="hunter2"/>
<transportConnector uri="ssl://u:hunter2@${a}:1"/>
<networkConnector uri="static:(tcp://u:hunter2@a:1?jms.password=hunter2)" userName="u" password="hunter2"/>
<networkConnector uri="static:(tcp://a:1)" userName="u" password="`+strings.Repeat("hunter2", 999)+`"/>
<authenticationUser username="u" password="ENC(hunter2)"/><authenticationUser username="v" password="`+strings.Repeat("hunter2", 999)+`"/>
<jdbcPersistenceAdapter><dataSource><bean url="jdbc:mysql://db/a/b?trustPassword=hunter2" user="u" password="hunter2"/></dataSource></jdbcPersistenceAdapter>`)
	for _, note := range r.notes {
		if strings.Contains(note.Text, "hunter2") {
			t.Error(note)
		}
	}
}

// wantUsable fails if readable XML gives no valid result, or if its text starts a line or an escape of its own.
func wantUsable(t *testing.T, xml string) {
	r, err := importIn("testdata", xml)
	if err != nil && strings.Contains(err.Error(), "would not be valid") {
		t.Fatalf("%v\n%s", err, xml)
	}
	if err == nil && (strings.Contains(r.String(), "\nforged") || strings.Contains(r.String(), "\u009b")) {
		t.Fatalf("text escaped its quotes:\n%s", r)
	}
}

const moreParts = `<simpleAuthenticationPlugin anonymousAccessAllowed="true" anonymousGroup="g"/><authorizationEntry queue="q" read="g"/>
<transportConnector uri="wss://a:1?needClientAuth=true"/><networkConnector uri="static:(ssl://a:1)" userName="u" password="p"/><sslContext trustStore="t"/>
<timeStampingBrokerPlugin zeroExpirationOverride="5" ttlCeiling="7"/>`

func TestAnyValueGivesAValidResult(t *testing.T) {
	t.Parallel()
	for _, xml := range []string{sample(t, "broker.xml"), moreParts, `<authenticationUser username="u" password="p" groups="g"/>`} {
		parts := strings.Split(xml, `"`)
		for i := 1; i < len(parts); i += 2 {
			for _, value := range []string{"", "-1", "${a}", "a*", `&quot;\&#10;forged=1&#x9b;`, strings.Repeat("9", 70)} {
				changed := slices.Clone(parts)
				changed[i] = value
				wantUsable(t, strings.Join(changed, `"`))
			}
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(sample(f, "broker.xml"))
	f.Add(moreParts)
	f.Add(`<networkConnector uri="static:(failover:(tcp://a:1,ssl://b)?c=d,nio://e)" destinationFilter="Queue.a" staticBridge="true"/>`)
	f.Add(`<authenticationUser username="u" password="p" groups="g,*"/><authorizationEntry queue="Consumer.*.>" read="g" write="*"/>`)
	f.Add(`<policyEntry queue="a.*"><deadLetterStrategy>` + plainBean("SharedDeadLetterStrategy", "expiration", "9") + `</deadLetterStrategy></policyEntry>`)
	f.Fuzz(wantUsable)
}
