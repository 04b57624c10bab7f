package openwire

import (
	"errors"
	"fmt"
	"time"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

const (
	// maxWindowedProducers bounds the producers that have a window, which are the only ones that a connection remembers.
	maxWindowedProducers = 1 << 16
	// A connection keeps keptScratch bytes of each of its buffers between reads.
	keptScratch = 4 << 10
)

// A send is a message that has been read, with what its answer needs.
type send struct {
	header      command.Header
	producer    memberID
	transaction command.TransactionID
	windowSize  int32
	address     []byte
	message     message.Message
}

// begin starts a send with the id and the delivery mode of a message. It uses the buffers of the last one again.
func (s *send) begin(h command.Header, m *command.Message, windowSize int32) {
	s.header, s.producer, s.transaction, s.windowSize = h, memberOf(&m.ID.Producer), m.Transaction, windowSize
	s.address = appendSenderID(s.address[:0], &m.ID)
	s.message = message.Message{Headers: s.message.Headers[:0].AddRole(message.SenderID, s.address)}
	s.message.ID, _ = message.IDOfSender(message.View(s.address))
	if m.Persistent {
		s.message.QoS = 1
	}
}

// release lets go of the frame that the send was read from, and of buffers that have grown large.
func (s *send) release() {
	s.message.Body = nil
	if cap(s.message.Headers) > keptScratch || cap(s.address) > keptScratch {
		s.message.Headers, s.address = nil, nil
	}
}

// addProducer checks a producer's destination, so that a program learns of a missing grant when it creates the producer.
func (c *connection) addProducer(info command.ProducerInfo) error {
	l := c.login
	if err := l.checkOwns(&info.ID); err != nil {
		return err
	}
	refusal := c.checkProducerDestination(info.Destination)
	// A producer that is replayed after a reconnect goes on in spite of a refusal, and would block once its window was used up.
	if info.Window <= 0 || refusal != nil && !time.Now().Before(c.replaysUntil) {
		return refusal
	}
	if len(l.windowed) >= maxWindowedProducers {
		return fmt.Errorf("%w for another producer with a window: a connection may have %d; close some", limit.ErrFull, maxWindowedProducers)
	}
	if l.windowed == nil {
		l.windowed = map[memberID]struct{}{}
	}
	l.windowed[memberOf(&info.ID)] = struct{}{}
	return refusal
}

// checkProducerDestination accepts a null destination, which leaves the choice to each message.
func (c *connection) checkProducerDestination(d command.Destination) error {
	if d.Type == 0 {
		return nil
	}
	names, err := c.Resolve(nil, string(c.appendAddress(nil, d)))
	for i := 0; i < len(names) && err == nil; i++ {
		err = c.client.CheckPublish(names[i])
	}
	return aboutDestination(err)
}

// send handles a message. It returns an error only if that is malformed, or is to be handled again.
func (c *connection) send(h command.Header, limits *Limits) error {
	var m command.Message
	c.decoder.Message(&m)
	if err := c.decoder.Err(); err != nil {
		return err
	}
	s := &c.sending
	s.begin(h, &m, m.WindowSize())
	err := c.readSend(s, &m, limits)
	switch {
	case err != nil:
	case s.transaction.Type != 0:
		err = c.publishInTransaction(s)
	case c.login.waiting.holdsUp(s.producer.session):
		return c.queueBehind(s, limits)
	default:
		err = c.publish(s)
	}
	if err != nil && errors.Is(err, limit.ErrWait) {
		return c.setAside(s, limits)
	}
	c.finishSend(s, err)
	return nil
}

func (c *connection) readSend(s *send, m *command.Message, limits *Limits) error {
	if err := c.login.checkOwns(&m.ID.Producer); err != nil {
		return err
	}
	if m.Destination.Type == 0 {
		return errNoDestination
	}
	s.address = c.appendAddress(s.address[:0], m.Destination)
	if m.ReplyTo.Type != 0 {
		var few [1]name.Name
		names, err := c.appendNames(few[:0], m.ReplyTo)
		if err != nil {
			return err
		}
		c.scratch = appendReplyAddress(c.scratch[:0], names)
	}
	return readMessage(&s.message, m, c.scratch, limits)
}

// isAudited reports whether the client may send the message again, and expects it to be stored once.
func (c *connection) isAudited(s *send) bool {
	return c.login.audit != nil && s.message.Persistent() && s.transaction.Type == 0
}

// publish hands a message that is in no transaction to the core.
func (c *connection) publish(s *send) error {
	isAudited := c.isAudited(s)
	if isAudited && c.login.audit.IsDuplicate(s.message.ID) {
		return nil
	}
	address, err := c.client.Address(s.address)
	if err != nil {
		return aboutDestination(err)
	}
	if err := c.client.Publish(address, &s.message); err != nil {
		return err
	}
	if isAudited {
		c.login.audit.Accepted(s.message.ID)
	}
	return nil
}

// finishSend answers a send. A refusal that the program does not wait for makes its transaction fail, if it has one.
func (c *connection) finishSend(s *send, refusal error) {
	l := c.login
	// A send that is too long to be read does not say whether it is persistent.
	if refusal != nil && l.audit != nil && s.transaction.Type == 0 {
		l.audit.Refused(s.message.ID)
	}
	if refusal != nil && !s.header.ResponseRequired && s.transaction.Type == command.TypeLocalTransaction {
		c.failTransaction(s.transaction.Value, refusal)
	} else {
		c.respond(s.header, refusal)
	}
	if s.header.ResponseRequired || len(l.windowed) == 0 {
		return
	}
	if _, hasWindow := l.windowed[s.producer]; hasWindow {
		id := command.ID{Type: command.TypeProducerID, Connection: l.id, Session: s.producer.session, Value: s.producer.value}
		c.reply(command.AppendProducerAck(c.scratch[:0], &id, s.windowSize))
	}
}
