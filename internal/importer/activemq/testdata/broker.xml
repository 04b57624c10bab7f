<?xml version="1.0" encoding="UTF-8"?>
<beans xmlns="http://www.springframework.org/schema/beans">
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer">
    <property name="locations"><value>file:${activemq.conf}/broker.properties</value></property>
  </bean>
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="dc1" useJmx="true" schedulerSupport="true" schedulePeriodForDestinationPurge="1000">
    <destinations><queue physicalName="Group.A.Orders.new"/><topic physicalName="news"/></destinations>
    <destinationPolicy><policyMap><policyEntries>
      <policyEntry queue="jobs.>" prioritizedMessages="true" memoryLimit="5 mb" gcInactiveDestinations="true"/>
      <policyEntry queue="données">
        <deadLetterStrategy><individualDeadLetterStrategy queuePrefix="dead." processExpired="false" expiration="3600000"/></deadLetterStrategy>
      </policyEntry>
    </policyEntries></policyMap></destinationPolicy>
    <destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
      <virtualTopic name="Orders.>" prefix="Group.*." selectorAware="true"/>
      <compositeQueue name="in">
        <forwardTo><queue physicalName="out"/><filteredDestination selector="region = 'eu'" topic="customs"/></forwardTo>
      </compositeQueue>
    </virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>
    <networkConnectors>
      <networkConnector name="to dc2" uri="masterslave:(tcp://dc2-a:61616,tcp://dc2-b:61616)" duplex="true" networkTTL="3" prefetchSize="1">
        <dynamicallyIncludedDestinations><topic physicalName="plant.>"/><queue physicalName="a,b"/></dynamicallyIncludedDestinations>
        <excludedDestinations><topic physicalName="plant.*.debug"/></excludedDestinations>
        <staticallyIncludedDestinations><queue physicalName="audit"/></staticallyIncludedDestinations>
      </networkConnector>
    </networkConnectors>
    <persistenceAdapter>
      <jdbcPersistenceAdapter dataSource="#database">
        <locker><lease-database-locker lockAcquireSleepInterval="4000"/></locker>
      </jdbcPersistenceAdapter>
    </persistenceAdapter>
    <plugins>
      <jaasAuthenticationPlugin configuration="activemq"/>
      <authorizationPlugin><map><authorizationMap><authorizationEntries>
        <authorizationEntry topic=">" read="admins" write="admins" admin="admins"/>
        <authorizationEntry queue="Group.A.>" read="workers" admin="workers"/>
        <authorizationEntry topic="ActiveMQ.Advisory.>" write="*" admin="*"/>
      </authorizationEntries></authorizationMap></map></authorizationPlugin>
      <redeliveryPlugin><redeliveryPolicyMap><redeliveryPolicyMap><redeliveryPolicyEntries>
        <redeliveryPolicy queue="jobs.>" maximumRedeliveries="4" useExponentialBackOff="true" maximumRedeliveryDelay="60000"/>
      </redeliveryPolicyEntries></redeliveryPolicyMap></redeliveryPolicyMap></redeliveryPlugin>
    </plugins>
    <transportConnectors>
      <transportConnector name="peers" uri="nio://0.0.0.0:61616"/>
      <transportConnector uri="stomp+nio://0.0.0.0:${stomp.port}?maximumConnections=9&amp;wireFormat.maxFrameSize=1048576"/>
      <transportConnector uri="mqtt://localhost:1883"/>
      <transportConnector uri="amqp://0.0.0.0:5672"/>
    </transportConnectors>
  </broker>
  <bean id="database" class="org.apache.commons.dbcp2.BasicDataSource">
    <property name="url" value="${db.url}"/>
    <property name="username" value="mq"/>
    <property name="password" value="a/b@c"/>
  </bean>
</beans>
