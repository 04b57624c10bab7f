package event

// An Advisory is the body of one of ActiveMQ's advisory messages. One of its fields is set.
// STOMP and MQTT clients get it as JSON, and the OpenWire adapter turns that into the command of the same name.
type Advisory struct {
	Connection  *ConnectionInfo  `json:"ConnectionInfo,omitempty"`
	Consumer    *ConsumerInfo    `json:"ConsumerInfo,omitempty"`
	Removal     *RemoveInfo      `json:"RemoveInfo,omitempty"`
	Destination *DestinationInfo `json:"DestinationInfo,omitempty"`
}

// These are the Java classes that ActiveMQ names where a field may hold one of several.
const (
	QueueClass        = "org.apache.activemq.command.ActiveMQQueue"
	TopicClass        = "org.apache.activemq.command.ActiveMQTopic"
	ConnectionIDClass = "org.apache.activemq.command.ConnectionId"
	ConsumerIDClass   = "org.apache.activemq.command.ConsumerId"
)

// ConnectionInfo says that a client is connected.
type ConnectionInfo struct {
	ID       ObjectID `json:"connectionId"`
	ClientID string   `json:"clientId,omitempty"`
	User     string   `json:"userName,omitempty"`
	Address  string   `json:"clientIp"`
}

// ConsumerInfo says that a consumer exists.
type ConsumerInfo struct {
	ID               ObjectID    `json:"consumerId"`
	Destination      Destination `json:"destination"`
	ClientID         string      `json:"clientId,omitempty"`
	Selector         string      `json:"selector,omitempty"`
	SubscriptionName string      `json:"subscriptionName,omitempty"`
	Browser          bool        `json:"browser"`
	Exclusive        bool        `json:"exclusive"`
}

// RemoveInfo says that a connection or a consumer has ended.
type RemoveInfo struct {
	ID ObjectID `json:"objectId"`
}

// These are the values of DestinationInfo.Operation.
const (
	AddOperation    = 0
	RemoveOperation = 1
)

// DestinationInfo says that a queue exists, or has been removed.
type DestinationInfo struct {
	Destination Destination `json:"destination"`
	Operation   int         `json:"operationType"`
}

// An ObjectID names a connection, whose Value is a string, or a consumer, whose Value is a number.
type ObjectID struct {
	Class string `json:"@class,omitempty"`
	// Connection and Session are set for a consumer.
	Connection string `json:"connectionId,omitempty"`
	Session    int64  `json:"sessionId,omitempty"`
	Value      any    `json:"value"`
}

// A Destination is a queue or a topic, with its name in the dotted spelling.
type Destination struct {
	Class string `json:"@class"`
	Name  string `json:"string"`
}
