package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/stomp"
)

const (
	// rabbitReplyQueue begins RabbitMQ's name for another connection's temporary queue.
	rabbitReplyQueue = "/reply-queue/"
	// maxRabbitExpiration is ten years, in milliseconds. RabbitMQ refuses a message that is to live longer.
	maxRabbitExpiration = 315_360_000_000
	// A timestamp below maxSeconds is in seconds, since in milliseconds it would be before 1974.
	maxSeconds = 100_000_000_000
)

// These match the words of RabbitMQ's errors.
var (
	rabbitRefusal   = regexp.MustCompile(`(?i)access_refused|precondition_failed|Invalid destination|Invalid header`)
	rabbitOtherwise = regexp.MustCompile(`inequivalent arg '[^']*' for queue '(.*)' in vhost`)
	rabbitNotFound  = regexp.MustCompile(`no queue '(.*)' in vhost`)
)

// declaredElsewhere has a rabbitQueue for each queue that is known to exist with arguments of its own, as a quorum queue does.
//
// A frame for /queue/NAME declares that queue, and fails for one of those. A frame for /amq/queue/NAME declares nothing, but
// a message for a missing queue is then confirmed and dropped. RabbitMQ says which fits only by ending the connection, so this outlives it.
var declaredElsewhere sync.Map

type rabbitQueue struct{ peer, virtualHost, name string }

func (c *conn) rabbitQueue(name string) rabbitQueue {
	return rabbitQueue{c.bridge.Peers[0], c.bridge.VirtualHost, name}
}

// noteDeclaration learns from an error how a queue has to be named. It reports false if the error is about anything else.
func (c *conn) noteDeclaration(words string) bool {
	if match := rabbitOtherwise.FindStringSubmatch(words); match != nil {
		declaredElsewhere.Store(c.rabbitQueue(match[1]), true)
		return true
	}
	if match := rabbitNotFound.FindStringSubmatch(words); match != nil {
		_, wasKnown := declaredElsewhere.LoadAndDelete(c.rabbitQueue(match[1]))
		return wasKnown
	}
	return false
}

// explainEnd returns the error for a connection that has ended without an ERROR frame. RabbitMQ ends one so when
// a full queue rejects a message. That passes, so the result is no hangup, for which the message would be dead-lettered.
func (c *conn) explainEnd(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dialect != rabbitMQ || len(c.sent) == 0 || !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		return err
	}
	return errors.New("the peer closed the connection before it confirmed a message, as RabbitMQ also does when a queue is full")
}

// spellForRabbit is spell for RabbitMQ, which has # for any levels, and escapes a slash in a name.
func (c *conn) spellForRabbit(n name.Name, isSubscription bool) (string, error) {
	prefix, levels, _ := strings.Cut(n.String()[1:], "/")
	switch {
	case n.IsTemporary():
		return rabbitReplyQueue + levels, nil
	case n.Kind == name.Queue && isSubscription && n.IsFilter():
		return "", fmt.Errorf("RabbitMQ has no wildcards for queues, so the bridge cannot subscribe to %s; give each queue a route", n)
	case n.Kind == name.Queue:
		if _, ok := declaredElsewhere.Load(c.rabbitQueue(levels)); ok {
			prefix = "amq/queue"
		}
	case isSubscription && strings.HasSuffix(name.Separator+n.Path, name.Separator+name.AnyLevels):
		levels = strings.TrimSuffix(levels, ">") + "#"
	}
	return "/" + prefix + "/" + strings.ReplaceAll(levels, "/", "%2F"), nil
}

// appendForRabbit ends a SEND frame. RabbitMQ has a message's time in seconds, and its expiry as the milliseconds that it has to live.
func appendForRabbit(out []byte, converter *stomp.Converter, m *message.Message) []byte {
	if m.Expires != 0 {
		out = fmt.Appendf(out, "expiration:%d\n", min(max(m.Expires-message.Now(), 0), maxRabbitExpiration))
	}
	inSeconds := *m
	inSeconds.Timestamp /= 1000
	return converter.Append(out, &inSeconds)
}

// readRabbitHeaders undoes appendForRabbit, and gives a temporary reply address the name that other brokers use.
func readRabbitHeaders(m *message.Message) {
	if m.Timestamp < maxSeconds {
		m.Timestamp *= 1000
	}
	timeToLive, err := strconv.ParseInt(string(m.Headers.Get("expiration")), 10, 48)
	if err == nil {
		if m.Expires == 0 {
			m.Expires = message.Now() + timeToLive
		}
		m.Headers = m.Headers.Without(func(h message.Header) bool { return string(h.Key) == "expiration" })
	}
	if queue, ok := bytes.CutPrefix(m.Headers.Role(message.ReplyTo), []byte(rabbitReplyQueue)); ok {
		address := name.OfQueue(name.TemporaryPrefix + name.PathOf(string(queue))).Append(nil)
		m.Headers = m.Headers.Without(func(h message.Header) bool { return h.Role == message.ReplyTo }).AddRole(message.ReplyTo, address)
	}
}
