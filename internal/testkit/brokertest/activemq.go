package brokertest

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

const activeMQJars = `activemq-broker activemq-client activemq-console activemq-spring activemq-stomp activemq-jaas activemq-kahadb-store
	activemq-openwire-legacy activemq-protobuf geronimo-jms_1.1_spec geronimo-j2ee-management-1.1-spec geronimo-jta-1.2-spec
	geronimo-annotation-1.3-spec hawtbuf slf4j-api slf4j-simple commons-logging jackson-core jackson-databind jackson-annotations
	xbean-spring spring3-core spring3-beans spring3-context spring3-aop spring3-expression`

// activeMQConfig has KahaDB, the scheduler, advisories and virtual topics, as most sites do.
const activeMQConfig = `<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans-2.0.xsd
  http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
 <broker xmlns="http://activemq.apache.org/schema/core" brokerName="test" dataDirectory="data" useJmx="false" schedulerSupport="true">
  <persistenceAdapter><kahaDB directory="data/kahadb" journalMaxFileLength="4mb"/></persistenceAdapter>
  <plugins>
   <simpleAuthenticationPlugin><users>
    <authenticationUser username="%[3]s" password="%[5]s" groups="admins,users"/>
    <authenticationUser username="%[4]s" password="%[5]s" groups="users"/>
   </users></simpleAuthenticationPlugin>
   <authorizationPlugin><map><authorizationMap><authorizationEntries>
    <authorizationEntry queue="&gt;" read="admins" write="admins" admin="users"/>
    <authorizationEntry topic="&gt;" read="admins" write="admins" admin="users"/>
    <authorizationEntry queue="%[6]s.&gt;" read="users" write="users"/>
    <authorizationEntry topic="%[6]s.&gt;" read="users" write="users"/>
   </authorizationEntries></authorizationMap></map></authorizationPlugin>
  </plugins>
  <transportConnectors>
   <transportConnector name="openwire" uri="tcp://%[1]s?wireFormat.maxFrameSize=%[7]d"/>
   <transportConnector name="stomp" uri="stomp://%[2]s?wireFormat.maxFrameSize=%[7]d"/>
  </transportConnectors>
 </broker>
</beans>`

// MaxFrameSize is the longest frame that ActiveMQ takes.
const MaxFrameSize = 3 << 20

// QuickJava has the options with which a JVM spends little on compiling and on collecting garbage.
var QuickJava = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true"}

// ActiveMQClassPath returns the jars of ActiveMQ's broker, which include its JMS client.
func ActiveMQClassPath() (string, error) {
	var paths []string
	for jar := range strings.FieldsSeq(activeMQJars) {
		path := "/usr/share/java/" + jar + ".jar"
		if _, err := os.Stat(path); err != nil {
			return "", fmt.Errorf("%w; install Debian's libactivemq-java and default-jdk-headless", err)
		}
		paths = append(paths, path)
	}
	return strings.Join(paths, ":"), nil
}

// StartActiveMQ runs ActiveMQ, with the listeners openwire and stomp. The caller closes it.
func StartActiveMQ() (*Broker, error) {
	classPath, err := ActiveMQClassPath()
	if err != nil {
		return nil, err
	}
	return start(&Broker{product: "ActiveMQ", portNames: []string{"openwire", "stomp"}, launch: func(b *Broker) error {
		config := fmt.Sprintf(activeMQConfig, b.Addr("openwire"), b.Addr("stomp"), Admin, Limited, Password, Permitted, MaxFrameSize)
		if err := b.writeFiles(map[string]string{"activemq.xml": config}); err != nil {
			return err
		}
		isReady := func() bool { return strings.Contains(b.Log(), "For help or more information") }
		command := []string{"-Xmx512m", "-cp", classPath, "org.apache.activemq.console.command.ShellCommand", "start", "xbean:file:activemq.xml"}
		return b.run(nil, isReady, "java", slices.Concat(QuickJava, command)...)
	}})
}
