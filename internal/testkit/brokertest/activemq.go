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
 <broker xmlns="http://activemq.apache.org/schema/core" brokerName="test" dataDirectory="data" useJmx="%[8]t" schedulerSupport="true">
  <managementContext><managementContext createConnector="false"/></managementContext>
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

// activeMQMain is the class behind ActiveMQ's command, which both runs a broker and asks one for its figures.
const activeMQMain = "org.apache.activemq.console.command.ShellCommand"

// StartActiveMQ runs ActiveMQ, with the listeners openwire and stomp. The caller closes it.
func StartActiveMQ() (*Broker, error) { return startActiveMQ(false) }

// StartManagedActiveMQ is StartActiveMQ with JMX, which ActiveMQCommand needs.
func StartManagedActiveMQ() (*Broker, error) { return startActiveMQ(true) }

func startActiveMQ(hasJMX bool) (*Broker, error) {
	classPath, err := ActiveMQClassPath()
	if err != nil {
		return nil, err
	}
	return start(&Broker{product: "ActiveMQ", portNames: []string{"openwire", "stomp", "jmx"}, launch: func(b *Broker) error {
		config := fmt.Sprintf(activeMQConfig, b.Addr("openwire"), b.Addr("stomp"), Admin, Limited, Password, Permitted, MaxFrameSize, hasJMX)
		if err := b.writeFiles(map[string]string{"activemq.xml": config}); err != nil {
			return err
		}
		options := QuickJava
		if hasJMX {
			options = slices.Concat(options, jmxOptions(b.port("jmx")))
		}
		isReady := func() bool { return strings.Contains(b.Log(), "For help or more information") }
		command := []string{"-Xmx512m", "-cp", classPath, activeMQMain, "start", "xbean:file:activemq.xml"}
		return b.run(nil, isReady, "java", slices.Concat(options, command)...)
	}})
}

func jmxOptions(port string) []string {
	const remote = "-Dcom.sun.management.jmxremote."
	return []string{
		remote + "host=" + host, remote + "port=" + port, remote + "rmi.port=" + port,
		remote + "authenticate=false", remote + "ssl=false", "-Djava.rmi.server.hostname=" + host,
	}
}

// ActiveMQCommand returns the words that stand for the command activemq, aimed at a broker from StartManagedActiveMQ.
func (b *Broker) ActiveMQCommand() ([]string, error) {
	classPath, err := ActiveMQClassPath()
	if err != nil {
		return nil, err
	}
	url := "-Dactivemq.jmx.url=service:jmx:rmi:///jndi/rmi://" + b.Addr("jmx") + "/jmxrmi"
	return slices.Concat([]string{"java"}, QuickJava, []string{url, "-cp", classPath, activeMQMain}), nil
}

// ActiveMQConfig returns the activemq.xml that an ActiveMQ runs with.
func (b *Broker) ActiveMQConfig() (string, error) {
	text, err := os.ReadFile(b.path("activemq.xml"))
	return string(text), err
}
