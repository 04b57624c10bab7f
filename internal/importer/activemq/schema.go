package activemq

import (
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// This file judges the parts of ActiveMQ's schema that are not translated. Whatever it does not list is unresolved.

const unknownAdvice = "check that it does not decide who gets in, where messages go or whether they survive"

// harmlessKinds are beans that only tune, log or manage the broker, or that ask for what a gateway does anyway.
var harmlessKinds = strings.Fields(`springContextHook managementContext
	loggingBrokerPlugin connectionDotFilePlugin destinationDotFilePlugin udpTraceBrokerPlugin multicastTraceBrokerPlugin
	roundRobinDispatchPolicy simpleDispatchPolicy strictOrderDispatchPolicy priorityNetworkDispatchPolicy
	noSubscriptionRecoveryPolicy defaultNetworkBridgeFilterFactory`)

// passiveKinds are beans that do nothing at the top level of a file.
var passiveKinds = []string{
	kindList, kindMap, "queue", "topic", "connectionFactory", "xaConnectionFactory", "pooledConnectionFactory",
	"redeliveryPolicy", "prefetchPolicy", "annotation-config", "publishedAddressPolicy", "encryptor-config", "string-encryptor",
}

const (
	harmlessInStrategies = "enableAudit maxAuditDepth maxProducersToAudit"
	harmlessInComposites = "concurrentSend copyMessage"
	harmlessInJAAS       = "discoverLoginConfig"
	harmlessInDatabases  = `adapter auditRecoveryDepth brokerName changeAutoCommitAllowed checkpointInterval cleanupPeriod createTablesOnStartup
		dataDirectory dataDirectoryFile databaseLocker directory enableAudit journalArchiveDirectory journalLogFileSize journalLogFiles
		journalThreadPriority lockAcquireSleepInterval lockDataSource lockKeepAlivePeriod maxAuditDepth maxProducersToAudit maxRows networkTimeout
		queryTimeout scheduledThreadPoolExecutor stopOnError taskRunnerFactory transactionIsolation useDedicatedTaskRunner
		useExternalMessageReferences useJournal useQuickJournal wireFormat`
)

// harmlessProperties has, for each translated kind, the properties that are harmless in the same way.
var harmlessProperties = map[string][]string{
	"broker": strings.Fields(`adjustUsageLimits adminView anonymousProducerAdvisorySupport brokerContext brokerId brokerObjectName
		cacheTempDestinations consumerSystemUsage consumerSystemUsagePortion dataDirectory dataDirectoryFile dedicatedTaskRunner
		destroyApplicationContextOnShutdown destroyApplicationContextOnStop diskUsageCheckRegrowThreshold
		enableMessageExpirationOnActiveDurableSubs enableStatistics ioExceptionHandler jobSchedulerStore keepDurableSubsActive managementContext
		maxPurgedDestinationsPerSweep mbeanInvocationTimeout monitorConnectionSplits networkConnectorStartAsync offlineDurableSubscriberTaskSchedule
		persistenceTaskRunnerFactory persistenceThreadPriority populateUserNameInMBeans producerSystemUsage producerSystemUsagePortion restartAllowed
		rollbackOnlyOnAsyncException schedulePeriodForDestinationPurge schedulePeriodForDiskUsageCheck schedulerDirectory schedulerDirectoryFile
		schedulerSupport splitSystemUsageForProducersConsumers sslContext start startAsync storeOpenWireVersion systemExitOnShutdown
		systemExitOnShutdownExitCode systemUsage taskRunnerFactory taskRunnerPriority tempDataStore timeBeforePurgeTempDestinations tmpDataDirectory
		useAuthenticatedPrincipalForJMSXUserID useJmx useLocalHostBrokerName useLoggingForShutdownErrors useShutdownHook useTempMirroredQueues
		useVirtualDestSubs useVirtualDestSubsOnCreation useVirtualTopics advisorySupport vmConnectorURI waitForSlaveTimeout`),
	"transportConnector": strings.Fields(`name auditNetworkProducers autoStart disableAsyncDispatch displayStackTrace enableStatusMonitor
		publishedAddressPolicy rebalanceClusterClients taskRunnerFactory updateClusterClientsOnRemove updateClusterFilter warnOnRemoteClose`),
	"networkConnector": strings.Fields(`advisoryAckPercentage advisoryForFailedForward advisoryPrefetchSize alwaysSyncSend brokerName brokerURL
		checkDuplicateMessagesOnDuplex clientIdToken conduitNetworkQueueSubscriptions consumerPriorityBase dispatchAsync gcDestinationViews gcSweepTime
		localUri objectName prefetchSize sslContext suppressDuplicateQueueSubscriptions suppressDuplicateTopicSubscriptions syncDurableSubs
		useBrokerNameAsIdSees useBrokerNamesAsIdSeed useCompression useVirtualDestSubs`),
	"policyEntry": strings.Fields(`blockedProducerWarningInterval cursorMemoryHighWaterMark doOptimzeMessageStorage enableAudit expireMessagesPeriod
		gcWithNetworkConsumers includeBodyForAdvisory lazyDispatch maxAuditDepth maxBrowsePageSize maxExpirePageSize maxPageSize maxProducersToAudit
		maxQueueAuditDepth memoryLimit messageEvictionStrategy messageGroupMapFactory messageGroupMapFactoryType minimumMessageSize
		optimizeMessageStoreInFlightLimit optimizedDispatch pendingDurableSubscriberPolicy pendingQueuePolicy pendingSubscriberPolicy
		persistJMSRedelivered producerFlowControl queueBrowserPrefetch reduceMemoryFootprint sendDuplicateFromStoreToDLQ sendFailIfNoSpace
		sendFailIfNoSpaceAfterTimeout storeUsageHighWaterMark useCache usePrefetchExtension useTopicSubscriptionInflightStats`),
	"conditionalNetworkBridgeFilterFactory": strings.Fields("rateDuration replayDelay replayWhenNoConsumers selectorAware"),
	"sharedDeadLetterStrategy":              strings.Fields(harmlessInStrategies),
	"individualDeadLetterStrategy": strings.Fields(harmlessInStrategies +
		" destinationPerDurableSubscriber queuePrefix queueSuffix topicPrefix topicSuffix useQueueForQueueMessages useQueueForTopicMessages"),
	"discardingDLQBrokerPlugin": strings.Fields("dropOnly dropTemporaryQueues dropTemporaryTopics reportInterval"),
	"redeliveryPolicy": strings.Fields(`backOffMultiplier collisionAvoidancePercent destination maximumRedeliveryDelay preDispatchCheck queue
		topic useCollisionAvoidance`),
	"timeStampingBrokerPlugin":            {"processNetworkMessages"},
	"virtualTopic":                        strings.Fields("concurrentSend dropOnResourceLimit transactedSend"),
	"compositeQueue":                      strings.Fields(harmlessInComposites),
	"compositeTopic":                      strings.Fields(harmlessInComposites),
	"queue":                               {"name", "DLQ"},
	"topic":                               {"name", "DLQ"},
	"simpleAuthenticationPlugin":          {"anonymousUser", "anonymousGroup"},
	"jaasAuthenticationPlugin":            {harmlessInJAAS},
	"jaasCertificateAuthenticationPlugin": {harmlessInJAAS},
	"jaasDualAuthenticationPlugin":        {harmlessInJAAS},
	"sslContext": strings.Fields(`crlPath keyStore keyStoreAlgorithm keyStoreKeyPassword keyStorePassword keyStoreType protocol provider secureRandom
		secureRandomAlgorithm trustStore trustStoreAlgorithm trustStorePassword trustStoreType`),
	"jdbcPersistenceAdapter":           strings.Fields(harmlessInDatabases),
	"journalPersistenceAdapterFactory": strings.Fields(harmlessInDatabases),
	"journaledJDBC":                    strings.Fields(harmlessInDatabases),
	"property-placeholder": {
		"constructor-arg 0", "encryptor", "fileEncoding", "file-encoding", "ignoreResourceNotFound", "ignore-resource-not-found",
		"ignoreUnresolvablePlaceholders", "ignore-unresolvable", "searchSystemEnvironment",
	},
}

// A difference is a bean or a property that is not carried over, and that someone may miss.
type difference struct {
	rank importer.Rank
	// harmless is the value with which a property asks for nothing.
	harmless string
	advice   string
}

func (d difference) isHarmless(text string) bool {
	value, isBoolean := booleans[strings.ToLower(text)]
	wanted, wantsBoolean := booleans[d.harmless]
	return d.harmless != "" && text == d.harmless || isBoolean && wantsBoolean && value == wanted
}

var (
	noMirror = difference{importer.Unresolved, "false", "give each queue that needs a mirror a [[forward]] to its topic, with keep = true"}
	noSlave  = difference{importer.Unresolved, "false", "give the members of a failover group one database in storage.url, or each is a separate gateway"}
	noGuard  = difference{importer.Unresolved, "", "it decided who may receive each message, so write grants and deny rules in its place"}
	noBridge = difference{importer.Unresolved, "", "no message passes to or from that broker until you add a [[bridge]] with a [[bridge.route]]"}
	noFinder = difference{importer.Unresolved, "", "a gateway neither finds others nor announces itself, so list its address in each client and [[bridge]]"}
	noReplay = difference{importer.Unresolved, "false", "a new subscriber gets no earlier messages, except retained ones that it asks for"}
	noOrder  = difference{importer.Unresolved, "", "every subscriber of a topic gets each of its messages"}
	noLock   = difference{importer.Warning, "true", "only one of the gateways that share a database is ever active"}

	noAdvisory    = difference{importer.Warning, "false", "only connections, consumers and destinations have advisories, so use the metrics"}
	noPrefetch    = difference{importer.Warning, "", "each client sets its own prefetch, with activemq.prefetchSize or jms.prefetchPolicy"}
	noDelay       = difference{importer.Warning, "0", "a queue's first consumer gets messages at once"}
	noLimit       = difference{importer.Warning, "", "limits.max_subscriptions and a role's max_subscriptions are the nearest limits"}
	noEnvironment = difference{importer.Warning, "", "check that the broker's environment did not override the properties files"}
)

// differences is keyed by a bean's kind, or by its kind, a space and a property.
var differences = map[string]difference{
	"broker messageAuthorizationPolicy":  noGuard,
	"broker useMirroredQueues":           noMirror,
	"broker jmsBridgeConnectors":         noBridge,
	"broker proxyConnectors":             {importer.Unresolved, "", "their clients cannot connect, so point those at the other broker"},
	"broker masterConnectorURI":          noSlave,
	"broker passiveSlave":                noSlave,
	"broker waitForSlave":                noSlave,
	"broker shutdownOnMasterFailure":     noSlave,
	"broker shutdownOnSlaveFailure":      noSlave,
	"broker persistent":                  {importer.Unresolved, "true", "a gateway always has a store, so messages now outlive a restart"},
	"broker deleteAllMessagesOnStartup":  {importer.Unresolved, "false", "messages now outlive a restart, unless you remove storage.dir before each start"},
	"broker populateJMSXUserID":          {importer.Unresolved, "false", "the gateway does not set JMSXUserID, so consumers must not trust it"},
	"broker rejectDurableConsumers":      {importer.Unresolved, "false", "any subscriber may be durable, up to its role's max_sessions"},
	"broker allowTempAutoCreationOnSend": {importer.Warning, "false", "a message for a temporary destination that has ended is dropped"},
	"broker maxSchedulerRepeatAllowed":   {importer.Warning, "", "limits.max_delayed_bytes is the only limit on schedules"},

	"transportConnector messageAuthorizationPolicy":           noGuard,
	"transportConnector discoveryUri":                         noFinder,
	"transportConnector discoveryAgent":                       noFinder,
	"transportConnector updateClusterClients":                 {importer.Warning, "false", "list every gateway in the clients' failover: URLs"},
	"transportConnector maximumConsumersAllowedPerConnection": noLimit,
	"transportConnector maximumProducersAllowedPerConnection": noLimit,

	"networkConnector bridgeTempDestinations": {importer.Unresolved, "true", "replies to temporary destinations always cross a bridge"},
	"networkConnector durableDestinations":    {importer.Unresolved, "", "list those topics in the bridge's static, if their messages must cross without a subscriber"},
	"networkConnector discoveryAgent":         noFinder,
	"multicastNetworkConnector":               noFinder,
	"ldapNetworkConnector":                    noFinder,
	"jmsQueueConnector":                       noBridge,
	"jmsTopicConnector":                       noBridge,
	"camelContext":                            {importer.Unresolved, "", "run its routes in a program of their own, or write simple ones as a [[forward]]"},

	"conditionalNetworkBridgeFilterFactory rateLimit": {importer.Warning, "0", "a bridge forwards as fast as the peer's consumers take messages"},

	"policyEntry allConsumersExclusiveByDefault":    {importer.Unresolved, "false", "consumers share the queue, unless each asks to be exclusive"},
	"policyEntry alwaysRetroactive":                 noReplay,
	"policyEntry sendAdvisoryIfNoConsumers":         {importer.Unresolved, "false", "a message that nobody subscribes to is dropped, and goes to no advisory topic"},
	"policyEntry advisoryForConsumed":               noAdvisory,
	"policyEntry advisoryForDelivery":               noAdvisory,
	"policyEntry advisoryForDispatched":             noAdvisory,
	"policyEntry advisoryForDiscardingMessages":     noAdvisory,
	"policyEntry advisoryForFastProducers":          noAdvisory,
	"policyEntry advisoryForSlowConsumers":          noAdvisory,
	"policyEntry advisoryWhenFull":                  noAdvisory,
	"policyEntry queuePrefetch":                     noPrefetch,
	"policyEntry topicPrefetch":                     noPrefetch,
	"policyEntry durableTopicPrefetch":              noPrefetch,
	"policyEntry consumersBeforeDispatchStarts":     noDelay,
	"policyEntry timeBeforeDispatchStarts":          noDelay,
	"policyEntry strictOrderDispatch":               {importer.Warning, "false", "a queue's consumers take turns, instead of being filled one after another"},
	"policyEntry useConsumerPriority":               {importer.Warning, "true", "consumers with a higher priority are always served first"},
	"policyEntry maxDestinations":                   {importer.Warning, "-1", "limits.max_destinations limits all queues together"},
	"policyEntry slowConsumerStrategy":              {importer.Warning, "", "a consumer that stops acknowledging keeps its messages until you run trestle kick"},
	"policyEntry pendingMessageLimitStrategy":       {importer.Hint, "", "limits.max_subscriber_bytes and limits.max_spill_bytes bound a slow subscriber's backlog"},
	"fixedCountSubscriptionRecoveryPolicy":          noReplay,
	"fixedSizedSubscriptionRecoveryPolicy":          noReplay,
	"lastImageSubscriptionRecoveryPolicy":           noReplay,
	"queryBasedSubscriptionRecoveryPolicy":          noReplay,
	"timedSubscriptionRecoveryPolicy":               noReplay,
	"clientIdFilterDispatchPolicy":                  noOrder,
	"priorityDispatchPolicy":                        noOrder,
	"mirroredQueue":                                 noMirror,
	"virtualTopic local":                            {importer.Unresolved, "false", "messages from other gateways reach its consumer queues too"},
	"virtualTopic setOriginalDestination":           {importer.Warning, "true", "a consumer queue's messages always name their topic"},
	"jdbcPersistenceAdapter useLock":                noLock,
	"jdbcPersistenceAdapter useDatabaseLock":        noLock,
	"property-placeholder systemPropertiesMode":     noEnvironment,
	"property-placeholder system-properties-mode":   noEnvironment,
	"property-placeholder systemPropertiesModeName": noEnvironment,
	"property-placeholder order":                    {importer.Warning, "", "where two configurers define a placeholder, the first in the file is used"},

	"statisticsBrokerPlugin":           {importer.Warning, "", "requests to ActiveMQ.Statistics get no answer, so use the HTTP API"},
	"traceBrokerPathPlugin":            {importer.Warning, "", "messages do not list the gateways that they have passed"},
	"runtimeConfigurationPlugin":       {importer.Hint, "", "run trestle reload after a change"},
	"forcePersistencyModeBrokerPlugin": {importer.Unresolved, "", "each sender decides whether its messages are persistent"},
	"forcePersistencyModeBroker":       {importer.Unresolved, "", "each sender decides whether its messages are persistent"},
	"virtualSelectorCacheBrokerPlugin": {importer.Unresolved, "", "with selector_aware, a consumer queue collects nothing while it has no consumer"},
	"destinationPathSeparatorPlugin":   {importer.Unresolved, "", "only a dot separates levels for JMS and STOMP clients, so wildcards match other names"},
	"destinationsPlugin":               {importer.Unresolved, "", "add a [[queue]] for each queue in its file"},
	"partitionBrokerPlugin":            {importer.Unresolved, "", "a gateway sends no client to another"},

	"lDAPAuthorizationMap":       noDirectory,
	"cachedLDAPAuthorizationMap": noDirectory,
	"replicatedLevelDB":          noSlave,
	"memoryPersistenceAdapter":   {importer.Unresolved, "", "a gateway always has a store, so messages now outlive a restart"},
}

var noDirectory = difference{importer.Unresolved, "", "the directory was not asked, so no role has a grant until you write its publish and subscribe lists"}

// harmlessOptions are the options of an address that only tune sockets, encodings, retries or logs.
// The prefixes transport., wireFormat. and socket. are taken off before the lookup.
var harmlessOptions = strings.Fields(`allowLinkStealing backlog backOffMultiplier backup cacheEnabled cacheSize closeAsync connectAttemptTimeout connectionTimeout
	daemon defaultHeartBeat defaultKeepAlive diffServ dynamicManagement hbGracePeriodMultiplier includePlatformDetails initialReconnectDelay ioBufferSize
	jmxPort keepAlive initialDelayTime readCheckTime writeCheckTime keepAliveResponseRequired logWriterName maxConnectionThreadPoolSize maxFrameSizeEnabled maxInactivityDuration
	maxInactivityDurationInitalDelay maxReconnectAttempts maxReconnectDelay minConnectTime minmumWireFormatVersion priorityBackup
	protocolDetectionTimeOut randomize reuseAddress sizePrefixDisabled soKeepAlive soLinger soTimeout soWriteTimeout socketBufferSize stackTraceEnabled
	startLogging startupMaxReconnectAttempts tcpNoDelay tcpNoDelayEnabled threadName tightEncodingEnabled timeout trace trafficClass typeOfService
	updateURIsSupported useExponentialBackOff useInactivityMonitor useKeepAlive useLocalHost useQueueForAccept version
	activeMQSubscriptionPrefetch maxIdleTime`)

var fixedCiphers = difference{importer.Warning, "", "the gateway offers TLS 1.2 and 1.3 with its own ciphers, and legacy_ciphers admits older devices"}

// differentOptions is like differences, for the options of an address.
var differentOptions = map[string]difference{
	"enabledProtocols":     fixedCiphers,
	"enabledCipherSuites":  fixedCiphers,
	"verifyHostName":       {importer.Unresolved, "false", "a listener does not compare a client's certificate with its host"},
	"subscriptionStrategy": {importer.Unresolved, "mqtt-default-subscriptions", "MQTT clients get sessions, and do not consume from virtual topics' queues"},
	"publishDollarTopics":  {importer.Unresolved, "false", "a filter that starts with a wildcard matches no topic that starts with $"},
	"transformer":          {importer.Warning, "", "a body is passed on as it was sent"},
}
