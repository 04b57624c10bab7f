package openwire

import (
	"encoding/json"

	"github.com/trestle-mq/trestle/core/event"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

// advisoryOf returns the command that an advisory's JSON stands for, or nil if the body is no advisory.
// The advisories about temporary destinations do not pass through the core, and temporary.go has those.
func advisoryOf(body []byte) command.Advisory {
	var a event.Advisory
	if err := json.Unmarshal(body, &a); err != nil {
		return nil
	}
	switch {
	case a.Connection != nil:
		c := a.Connection
		return &command.ConnectionAdvisory{ID: advisedID(c.ID), ClientID: textOrNull(c.ClientID), User: textOrNull(c.User), Address: textOrNull(c.Address)}
	case a.Consumer != nil:
		c := a.Consumer
		return &command.ConsumerAdvisory{ClientID: textOrNull(c.ClientID), ConsumerInfo: command.ConsumerInfo{
			ID: advisedID(c.ID), Destination: advisedDestination(c.Destination), Selector: textOrNull(c.Selector),
			SubscriptionName: textOrNull(c.SubscriptionName), Browser: c.Browser, Exclusive: c.Exclusive,
		}}
	case a.Removal != nil:
		return &command.RemoveInfo{ID: advisedID(a.Removal.ID), LastDelivered: command.UnknownDelivered}
	case a.Destination != nil:
		return &command.DestinationInfo{Destination: advisedDestination(a.Destination.Destination), Removes: a.Destination.Operation == event.RemoveOperation}
	}
	return nil
}

func advisedID(id event.ObjectID) command.ID {
	if connection, ok := id.Value.(string); ok {
		return command.ID{Type: command.TypeConnectionID, Connection: []byte(connection)}
	}
	number, _ := id.Value.(float64)
	return command.ID{Type: command.TypeConsumerID, Connection: []byte(id.Connection), Session: id.Session, Value: int64(number)}
}

func advisedDestination(d event.Destination) command.Destination {
	advised := command.Destination{Type: command.TypeTopic, Name: message.Wrap([]byte(d.Name), needsEncoding)}
	if d.Class == event.QueueClass {
		advised.Type = command.TypeQueue
	}
	return advised
}

func textOrNull(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}
