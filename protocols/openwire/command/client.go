package command

// This file is the client's side: the commands that it sends, and the answers that it reads.

// An Encoder appends the commands of a client. Where a method takes a commandID, 0 asks for no response.
type Encoder struct {
	// Version is the one that the two sides have agreed on.
	Version int32
}

// request opens a frame. The caller ends it with endLength.
func request(dst []byte, t Type, commandID int32) writer {
	return writer(dst).int32(0).byte(byte(t)).int32(commandID).bool(commandID != 0)
}

// AppendConnectionInfo appends a login.
func (e Encoder) AppendConnectionInfo(dst []byte, commandID int32, info *ConnectionInfo) []byte {
	w := request(dst, TypeConnectionInfo, commandID).id(&info.ID).string(info.ClientID).string(info.Password).string(info.User)
	w = w.null().bool(false).bool(false).bool(true) // It has passed no brokers, is not one, cannot be managed, and owns its client id.
	return w.bool(info.FaultTolerant).bool(info.Reconnects).null().endLength(len(dst))
}

// AppendSessionInfo appends the start of a session.
func (e Encoder) AppendSessionInfo(dst []byte, commandID int32, session *ID) []byte {
	return request(dst, TypeSessionInfo, commandID).id(session).int64(session.Session).endLength(len(dst))
}

// AppendProducerInfo appends the start of a producer.
func (e Encoder) AppendProducerInfo(dst []byte, commandID int32, info *ProducerInfo) []byte {
	w := request(dst, TypeProducerInfo, commandID).id(&info.ID).destination(info.Destination)
	return w.null().bool(false).int32(info.Window).endLength(len(dst))
}

// AppendConsumerInfo appends the start of a consumer.
func (e Encoder) AppendConsumerInfo(dst []byte, commandID int32, info *ConsumerInfo) []byte {
	w := request(dst, TypeConsumerInfo, commandID).id(&info.ID).bool(info.Browser).destination(info.Destination).int32(info.Prefetch)
	w = w.int32(0).bool(true).string(info.Selector) // It has no limit of pending messages, and is dispatched to from another thread.
	if e.Version >= 10 {
		w = w.null() // The client id is the connection's.
	}
	w = w.string(info.SubscriptionName).bool(info.NoLocal).bool(info.Exclusive).bool(info.Retroactive).byte(byte(info.Priority))
	return append(w, 0, 0, 0, 0, 0, 0).endLength(len(dst)) // The last six fields are null or false, as for any consumer that is no broker.
}

// AppendConsumerControl appends a change of a consumer's prefetch. The broker then looks for more messages at the destination.
func (e Encoder) AppendConsumerControl(dst []byte, d Destination, control *ConsumerControl) []byte {
	w := request(dst, TypeConsumerControl, 0).destination(d).bool(control.Closes).id(&control.ID).int32(control.Prefetch)
	return append(w, 0, 0, 0).endLength(len(dst)) // It neither flushes, starts nor stops the consumer.
}

// AppendAck appends the acknowledgement of the one message of a dispatch.
func (e Encoder) AppendAck(dst []byte, kind AckKind, d *Dispatched) []byte {
	w := request(dst, TypeMessageAck, 0).destination(d.Destination).null().id(&d.Consumer).byte(byte(kind))
	return w.messageID(&d.Message.ID, e.Version).messageID(&d.Message.ID, e.Version).int32(1).null().endLength(len(dst))
}

// AppendMessage appends a message, whose Content is as in a Dispatch. The producer that sends it need not be the one in its ID.
func (e Encoder) AppendMessage(dst []byte, commandID int32, producer *ID, m *Message) []byte {
	d := Dispatch{Version: e.Version, Message: *m}
	w := request(dst, m.Type, commandID).id(producer).messageHead(m, e.Version)
	return d.appendMessageTail(append(w, m.Content...)).endLength(len(dst))
}

// AppendRemoveInfo appends the end of a connection, a producer or a consumer.
func (e Encoder) AppendRemoveInfo(dst []byte, commandID int32, info *RemoveInfo) []byte {
	return request(dst, TypeRemoveInfo, commandID).id(&info.ID).int64(info.LastDelivered).endLength(len(dst))
}

// AppendShutdown appends a client's last frame.
func (e Encoder) AppendShutdown(dst []byte) []byte {
	return request(dst, TypeShutdown, 0).endLength(len(dst))
}

// BrokerInfo reads that command, and returns the broker's id. ActiveMQ has a new one each time that it starts.
func (d *Decoder) BrokerInfo() []byte { return d.id(TypeBrokerID).Connection }

// Response reads a Response, or the start of an ExceptionResponse, and returns the id of the command that it answers.
func (d *Decoder) Response() (commandID int32) { return d.int32() }

// Exception reads a ConnectionError, or the rest of an ExceptionResponse. The class is only text, and must never be sent to a client.
func (d *Decoder) Exception() Exception {
	if !d.bool() {
		return Exception{}
	}
	return Exception{Class: ExceptionClass(d.string()), Text: string(d.string())}
}

// Dispatched is a MessageDispatch as a client reads it.
type Dispatched struct {
	Consumer ID
	// Destination is the queue or the topic that the message is at, which need not be the one that it was sent to.
	Destination Destination
	// Message has the Type 0 if the dispatch has none.
	Message Message
}

// MessageDispatch reads that command into to. With headOnly, it reads no more of the message than MessageHead does.
func (d *Decoder) MessageDispatch(to *Dispatched, headOnly bool) {
	*to = Dispatched{Consumer: d.id(TypeConsumerID), Destination: d.destination()}
	t := d.object(TypePlainMessage, TypeBlobMessage)
	if t == 0 {
		return
	}
	d.take(headerSize)
	if headOnly {
		d.MessageHead(&to.Message)
	} else {
		d.Message(&to.Message)
	}
	to.Message.Type = t
}

// headerSize is the size of a command's id and of the flag that asks for a response.
const headerSize = 5

// Advised reads on after a message that HasDataStructure. It returns the destination that
// has been created or has got a consumer, and null for an advisory about anything else.
func (d *Decoder) Advised() Destination {
	t := Type(d.byte())
	d.take(headerSize)
	switch t {
	case TypeConsumerInfo:
		return d.ConsumerInfo().Destination
	case TypeDestinationInfo:
		info := d.DestinationInfo()
		if !info.Removes {
			return info.Destination
		}
	}
	return Destination{}
}
