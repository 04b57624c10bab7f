// Package event has the values in which the core says what has happened to its clients, consumers and queues.
// It holds no state, and knows nothing of the topics that the events are published to.
package event

import "github.com/trestle-mq/trestle/core/name"

// A Kind says what has happened.
type Kind uint8

// These are the kinds.
const (
	Connected Kind = iota
	Disconnected
	ConsumerAdded
	ConsumerRemoved
	QueueMade
	QueueRemoved
	// Watched says that a subscription to events has begun. It is to be sent what exists, and then the events behind this one.
	Watched
)

// An Event is one thing that has happened. Its names are whole, which is to say that they include any mount.
type Event struct {
	Kind Kind
	// Serial places the event among all others, and before or after each subscription.
	Serial uint64
	// Subject is the Serial of the event with which the connection, consumer or queue began.
	Subject uint64
	// Time is in milliseconds since 1970.
	Time int64
	// Client is set for a connection or a consumer.
	Client Client
	// Reason is why a client has disconnected. It is nil if the client has said goodbye.
	Reason error
	// Name is the queue, or what the consumer or the subscription to events is on.
	Name     name.Name
	Consumer Consumer
	Watch    Watch
}

// A Client is one connection.
type Client struct {
	// Serial is that of the HTTP API's list of clients.
	Serial                               uint64
	ID, User, Protocol, Version, Address string
	Mount                                name.Mount
}

// A Consumer is how a subscription takes its messages.
type Consumer struct {
	Selector string
	// Durable is the name of a durable subscription.
	Durable            string
	Browser, Exclusive bool
}

// A Watch is a subscription to events.
type Watch struct {
	// Retained says that the subscriber takes retained values.
	Retained bool
	// Indirect says that it is sent only what is published for all, as a subscriber at another gateway is.
	Indirect bool
}

// Size estimates the memory that the event keeps alive.
func (e *Event) Size() int {
	const fixed = 320
	return fixed + len(e.Client.ID) + len(e.Client.User) + len(e.Name.Path) + len(e.Consumer.Selector) + len(e.Consumer.Durable)
}
