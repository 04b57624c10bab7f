package admin

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// roleNames gives the headers that have a role the names that STOMP uses for them.
var roleNames = map[message.Role]string{
	message.ContentType: "content-type", message.ContentLabel: "content-type",
	message.CorrelationID: "correlation-id", message.ReplyTo: "reply-to",
}

// A shownMessage is a message as the API returns it. Its body is text if it is valid UTF-8, and base64 otherwise.
type shownMessage struct {
	ID          string      `json:"id"`
	Destination string      `json:"destination"`
	MQTTTopic   string      `json:"mqtt_topic,omitempty"`
	Timestamp   int64       `json:"timestamp"`
	Expires     int64       `json:"expires"`
	Priority    uint8       `json:"priority"`
	Persistent  bool        `json:"persistent"`
	Retain      bool        `json:"retain"`
	Headers     [][2]string `json:"headers"`
	Size        int         `json:"size"`
	Body        string      `json:"body"`
	Encoding    string      `json:"encoding"`
	Truncated   bool        `json:"truncated"`

	Copy           string `json:"copy,omitempty"`
	Deliveries     uint16 `json:"deliveries"`
	Unacknowledged bool   `json:"unacknowledged"`

	DeadLetter *deadLetter `json:"dead_letter,omitempty"`
}

// A deadLetter says where and why a message has failed.
type deadLetter struct {
	Origin    string `json:"origin"`
	MQTTTopic string `json:"mqtt_topic,omitempty"`
	Cause     string `json:"cause"`
}

const defaultBodyBytes = 64 << 10

func (r *request) bodyLimit() (int, error) { return r.number("body_bytes", defaultBodyBytes, 0, 1<<28) }

// show converts a message for the API, and truncates its body to bodyLimit bytes.
func show(m *message.Message, bodyLimit int) shownMessage {
	s := shownMessage{
		ID: cmp.Or(string(m.SenderID()), m.ID.String()), Destination: m.Dest.String(), MQTTTopic: mqttTopic(m.Dest),
		Timestamp: m.Timestamp, Expires: m.Expires, Priority: m.Priority,
		Persistent: m.Persistent(), Retain: m.Retain, Headers: [][2]string{}, Size: len(m.Body), Truncated: len(m.Body) > bodyLimit,
	}
	text := func(b []byte) string { return string(message.Wrap(b, func(b []byte) bool { return !utf8.Valid(b) })) }
	for h := range m.Headers.All() {
		if h.Role == message.User {
			s.Headers = append(s.Headers, [2]string{text(h.Key), text(h.Value)})
		} else if key, ok := roleNames[h.Role]; ok {
			s.Headers = append(s.Headers, [2]string{key, text(h.Value)})
		}
	}
	failure, isDead := core.FailureOf(m)
	if isDead {
		s.DeadLetter = &deadLetter{failure.Origin.String(), mqttTopic(failure.Origin), failure.Cause}
	}
	body := m.Body[:min(len(m.Body), bodyLimit)]
	// A truncated body may end inside a character. Drop that part, so that text stays text.
	whole := body
	for i := 0; s.Truncated && i < utf8.UTFMax-1 && len(whole) > 0 && !utf8.RuneStart(m.Body[len(whole)]); i++ {
		whole = whole[:len(whole)-1]
	}
	if utf8.Valid(whole) {
		s.Body, s.Encoding = string(whole), "utf-8"
	} else {
		s.Body, s.Encoding = base64.StdEncoding.EncodeToString(body), "base64"
	}
	return s
}

// An outgoing message is one that an operator sends.
type outgoing struct {
	Destination string            `json:"destination"`
	Body        string            `json:"body"`
	Encoding    string            `json:"encoding"`
	Headers     map[string]string `json:"headers"`
	Persistent  *bool             `json:"persistent"`
	Retain      bool              `json:"retain"`
	Expires     int64             `json:"expires"`
}

// fill validates the request, and builds its message in m.
func (o *outgoing) fill(r *request, m *message.Message) (err error) {
	*m = message.Message{QoS: 1, Priority: message.DefaultPriority, Retain: o.Retain, Expires: max(o.Expires, 0), Timestamp: now(), Body: []byte(o.Body)}
	m.Dest, err = r.parseName("destination", o.Destination)
	if err != nil {
		return err
	}
	if o.Persistent != nil && !*o.Persistent {
		m.QoS = 0
	}
	switch o.Encoding {
	case "", "utf-8":
	case "base64":
		m.Body, err = base64.StdEncoding.DecodeString(o.Body)
		if err != nil {
			return fmt.Errorf("body is not base64: %w", err)
		}
	default:
		return errors.New("encoding must be utf-8 or base64")
	}
	for _, key := range slices.Sorted(maps.Keys(o.Headers)) {
		if err := o.applyHeader(m, key, o.Headers[key]); err != nil {
			return err
		}
	}
	if len(m.Headers) > maxRequestBytes {
		return fmt.Errorf("the headers have %d bytes, and the limit is %d", len(m.Headers), maxRequestBytes)
	}
	return m.Dest.CheckPublish()
}

// applyHeader gives a header the effect that it has in STOMP. It refuses one that contradicts a field of the request.
func (o *outgoing) applyHeader(m *message.Message, key, value string) error {
	isTrue, contradicts := value == "true", false
	if (key == "persistent" || key == "retain") && !isTrue && value != "false" {
		return fmt.Errorf("header %s is %.40q; it must be true or false", key, value)
	}
	switch key {
	case "persistent":
		contradicts = o.Persistent != nil && *o.Persistent != isTrue
		if !isTrue {
			m.QoS = 0
		}
	case "retain":
		if isTrue && m.Dest.Kind != name.Topic {
			return errors.New("header retain is true, and only a topic retains a message; remove the header")
		}
		contradicts, m.Retain = o.Retain && !isTrue, isTrue
	case "expires":
		expires, err := strconv.ParseInt(value, 10, 64)
		if err != nil || expires != 0 && expires <= m.Timestamp {
			return fmt.Errorf("header expires is %.40q; it must be 0 for never, or a future time in milliseconds since 1970, such as %d", value, m.Timestamp+60_000)
		}
		contradicts, m.Expires = o.Expires > 0 && o.Expires != expires, expires
	default:
		return addHeader(m, key, value)
	}
	if contradicts {
		return fmt.Errorf("header %s is %s, which contradicts the field %[1]s; change the field, or remove the header", key, value)
	}
	return nil
}

func addHeader(m *message.Message, key, value string) error {
	if key == "" {
		return errors.New("a header has no name")
	}
	for _, role := range []message.Role{message.ContentType, message.CorrelationID, message.ReplyTo} {
		if key == roleNames[role] {
			m.Headers = m.Headers.AddRole(role, []byte(value))
			return nil
		}
	}
	if key == "priority" {
		priority, err := strconv.ParseUint(value, 10, 8)
		if err != nil || priority > message.MaxPriority {
			return fmt.Errorf("header priority is %.40q; it must be from 0 to %d", value, message.MaxPriority)
		}
		m.Priority, value = uint8(priority), strconv.Itoa(int(priority))
	}
	m.Headers = m.Headers.AddText(key, value)
	return nil
}

// An httpConnection represents a request as a client of the core. It implements core.Connection.
type httpConnection struct{ address string }

func (httpConnection) Resolve(names []name.Name, text string) ([]name.Name, error) {
	return append(names, name.Parse(text)), nil
}
func (httpConnection) Reply([]byte)     {}
func (httpConnection) Flush()           {}
func (httpConnection) Wake()            {}
func (httpConnection) Evict(error)      {}
func (p httpConnection) String() string { return "http " + p.address }

func send(r *request) (any, error) {
	var out outgoing
	if err := r.decode(&out, 2*r.MaxMessageSize+maxRequestBytes); err != nil {
		return nil, err
	}
	return r.publish(&out)
}

func (r *request) publish(out *outgoing) (any, error) {
	var m message.Message
	if err := out.fill(r, &m); err != nil {
		return nil, err
	}
	if int64(len(m.Body)) > r.MaxMessageSize {
		return nil, limit.MessageSize.Mark(statusError(http.StatusRequestEntityTooLarge,
			"the body has %d bytes; send at most %d, or raise limits.max_message_size", len(m.Body), r.MaxMessageSize))
	}
	isNewQueue := r.watchForQueue(m.Dest)
	client := r.Broker.Connect(httpConnection{r.RemoteAddr})
	defer client.Close()
	address, err := client.Address(m.Dest.Append(nil))
	if err == nil {
		err = client.Publish(address, &m)
	}
	if errors.Is(err, limit.ErrWait) {
		err = limit.QueueBytes.Errorf("%w: a queue has reached its policy's max_bytes; try again after its consumers have taken some messages", limit.ErrFull)
	}
	if err == nil {
		err = client.Sync()
	}
	return struct {
		ID       string `json:"id"`
		NewQueue bool   `json:"new_queue,omitempty"`
	}{m.ID.String(), isNewQueue()}, err
}

type retained struct {
	Topic     string `json:"topic"`
	MQTTTopic string `json:"mqtt_topic"`
	Size      int    `json:"size"`
	Bytes     int    `json:"bytes"`
	Timestamp int64  `json:"timestamp"`
	Expires   int64  `json:"expires"`
	Copy      bool   `json:"copy"`
}

func listRetained(r *request) (any, error) {
	find := func(s search, after string, limit int) ([]hit[core.RetainedInfo], error) {
		found := r.Broker.Admin().Retained(nameAfter(after), limit, s.matchesName)
		return hits(found, func(v core.RetainedInfo) string { return v.Topic.String() }), nil
	}
	return searchedNames(r, find, func(v core.RetainedInfo) retained {
		return retained{v.Topic.String(), mqttTopic(v.Topic), v.BodySize, v.Size, v.Timestamp, v.Expires, v.Copy}
	})
}

func getRetained(r *request) (any, error) {
	topic, err := r.parseName("topic", r.query("topic"))
	bodyLimit, bodyErr := r.bodyLimit()
	if err := errors.Join(err, bodyErr); err != nil {
		return nil, err
	}
	m, err := r.Broker.Admin().RetainedValue(topic)
	if err != nil {
		return nil, err
	}
	return show(m, bodyLimit), nil
}

// clearRetained clears a retained value as a client would, by publishing an empty one.
func clearRetained(r *request) (any, error) {
	var want struct {
		Topic string `json:"topic"`
	}
	if err := r.decode(&want, maxRequestBytes); err != nil {
		return nil, err
	}
	topic, err := r.parseName("topic", want.Topic)
	if err != nil {
		return nil, err
	}
	if topic.Kind != name.Topic {
		return nil, fmt.Errorf("topic %.100q is a queue; it must start with /topic/ or %s", want.Topic, name.MQTTPrefix)
	}
	return r.publish(&outgoing{Destination: want.Topic, Retain: true, Persistent: new(false)})
}
