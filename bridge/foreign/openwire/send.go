package openwire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/bridge/foreign/internal/client"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/protocols/openwire"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

// Send implements foreign.Conn.
func (c *conn) Send(tag uint64, m *message.Message) error {
	renamed := *m
	renamed.Dest = client.PeersName(c.bridge, m.Dest)
	destination, isPlain := openwire.DestinationOf(renamed.Dest)
	if !isPlain && !c.isGateway() || !command.FitsString(destination.Name) {
		return &foreign.Refusal{Reason: fmt.Sprintf("OpenWire cannot spell the name %.200q; avoid commas, question marks and spaces at its ends", m.Dest)}
	}
	var commandID int32
	if tag != 0 {
		commandID = c.expect(request{tag: tag})
	}
	var refusal error
	err := c.Write(func(out []byte) []byte {
		var jms command.Message
		c.writer.Write(&jms, &renamed)
		c.chooseID(&jms, m)
		longer := c.encoder.AppendMessage(out, commandID, &c.producer, &jms)
		size := int64(len(longer) - len(out))
		if c.peer.MaxFrameSize > 0 && size > c.peer.MaxFrameSize {
			refusal = &foreign.Refusal{Reason: fmt.Sprintf("the message takes %d bytes, and the peer's wireFormat.maxFrameSize is %d", size, c.peer.MaxFrameSize)}
			return out
		}
		return longer
	})
	if refusal != nil {
		c.answered(commandID)
	}
	return cmp.Or(err, refusal)
}

// chooseID leaves a JMS message the id that its sender gave it, where the peer allows. Any other gets one of the bridge's producer.
//
// A gateway takes only ids of the connection. ActiveMQ confirms and discards a message whose id it has lately seen at the same
// destination. That would hit a message that goes back to where it was taken from, and the dead letters of several consumer
// queues may share an id too. So the id of those goes as the text that programs are shown, which ActiveMQ does not compare.
func (c *conn) chooseID(jms *command.Message, m *message.Message) {
	isDeadLetter := jms.OriginalDestination.Type != 0
	goesBack := bytes.Equal(m.Headers.Role(message.TakenFrom), c.placeOf(jms.Destination))
	if !jms.ID.IsNull() && !c.isGateway() && !isDeadLetter && !goesBack {
		return
	}
	c.sequence++
	jms.ID = command.MessageID{Producer: c.producer, Sequence: c.sequence, Text: m.SenderID()}
}

// placeOf returns the value of the message.TakenFrom header for one of the peer's destinations.
func (c *conn) placeOf(d command.Destination) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Update(c.brokerSum, crc32.IEEETable, d.Name))
}

// isOfClass reports whether the name of an exception's class ends with some text. Its package depends on the peer's version.
func isOfClass(e command.Exception, suffix string) bool {
	return strings.HasSuffix(string(e.Class), suffix)
}

// isRefusedForGood reports whether an exception says that the peer will never take the message that it is about.
func isRefusedForGood(e command.Exception) bool {
	return client.IsRefusedForGood(string(e.Class)+": "+e.Text) || isOfClass(e, "InvalidDestinationException") || isOfClass(e, "MessageFormatException")
}

// quote returns what an exception says.
func (c *conn) quote(e command.Exception) string {
	return client.Quote(cmp.Or(e.Text, string(e.Class), "it gave no reason"), c.bridge.Password)
}
