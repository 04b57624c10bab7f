package activemq

import "testing"

func TestDataSources(t *testing.T) {
	t.Parallel()
	source := func(attributes, inside string) string {
		return `<jdbcPersistenceAdapter dataSource="#d"/><bean id="d" ` + attributes + ">" + inside + "</bean>"
	}
	url := func(address string) string { return "storage.url = '" + address + "'" }
	wantTranslations(t, []translation{
		{"in parts", source(`class="org.postgresql.ds.PGPoolingDataSource"`, `<property name="serverName" value="db"/><property name="portNumber" value="0"/>
<property name="databaseName"><value> mq </value></property><property name="user" value="u"/>`), url("postgresql://u@db/mq"), ""},
		{"login in the address", source(`p:url="jdbc:mysql://db/mq?user=u&amp;password=a%26b&amp;relaxAutoCommit=true"`, ""), url("mysql://u:a&b@db/mq"), ""},
		{"pool around a bean", source("", `<constructor-arg ref="e"/>`) + `<bean id="e" jdbcUrl="jdbc:mariadb://db/mq?useSsl=true" p:pool-ref="d"/>`, url("mariadb://db/mq?tls=true"), ""},
		{"TLS", source(`url="jdbc:postgresql://db/mq?ssl=true"`, ""), url("postgresql://db/mq?sslmode=verify-full"), ""},
		{"TLS beside the address", source(`url="jdbc:postgresql://db/mq" connectionProperties="a=b;sslmode=require"`, ""), url("postgresql://db/mq?sslmode=require"), ""},
		{"no TLS", source(`url="jdbc:mysql://db/mq?useSSL=false"`, ""), url("mysql://db/mq?tls=false"), ""},
		{"a schema", source(`url="jdbc:postgresql:mq?currentSchema=a"`, ""), url("postgresql://localhost/mq"), "!currentschema"},
		{"password elsewhere", source(`url="jdbc:mysql://db/mq" username="u" password="${p}"`, ""), url("mysql://u:${P}@db/mq"), "set the variable P"},
		{"address elsewhere", source(`url="${db.url}"`, ""), "", "!${db.url}"},
		{"another database", source(`url="jdbc:oracle:thin:@db:1521:mq"`, ""), "", "!otherwise separate"},
		{"no bean", `<jdbcPersistenceAdapter dataSource="#d"/>`, "", "!otherwise separate"},
		{"tables of its own", `<jdbcPersistenceAdapter dataSource="#d"><statements><statements tablePrefix="a"/></statements></jdbcPersistenceAdapter>
<bean id="d" url="jdbc:mysql://db/mq"/>`, url("mysql://db/mq"), "!a database of its own"},
	})
}

func TestAStoreThatMayBeSharedIsUnresolved(t *testing.T) {
	t.Parallel()
	adapter := func(xml string) string { return "<persistenceAdapter>" + xml + "</persistenceAdapter>" }
	for xml, note := range map[string]string{
		`<kahaDB directory="${activemq.data}/kahadb"/>`:                                    "",
		`<kahaDB directory="data/kahadb"/>`:                                                "",
		`<kahaDB directory="/var/lib/activemq/kahadb"/>`:                                   "",
		`<kahaDB directory="/mnt/a" useLock="false"/>`:                                     "",
		`<kahaDB directory="/mnt/a"/>`:                                                     "!shares the folder",
		`<kahaDB directory="\\files\a"/>`:                                                  "!shares the folder",
		`<kahaDB directory="${store}"/>`:                                                   "!shares the folder",
		`<kahaDB directory="${activemq.data}/shared"/>`:                                    "!shares the folder",
		`<broker dataDirectory="/mnt/a"/>`:                                                 "!shares the folder",
		`<kahaDB><locker><shared-file-locker/></locker></kahaDB>`:                          "!has a locker",
		adapter(`<replicatedLevelDB replicas="3"/>`):                                       "!separate gateway",
		adapter(`<memoryPersistenceAdapter/>`):                                             "!outlive a restart",
		adapter(`<bean class="Mine"/>`):                                                    `!"Mine"`,
		adapter(plainBean("store.kahadb.KahaDBPersistenceAdapter", "directory", "/mnt/a")): "!shares the folder",
		adapter(`<mKahaDB><filteredPersistenceAdapters><filteredKahaDB><persistenceAdapter><kahaDB directory="/mnt/a"/>
</persistenceAdapter></filteredKahaDB></filteredPersistenceAdapters></mKahaDB>`): "!shares the folder",
	} {
		mustImport(t, xml).wantNote(t, note)
	}
}
