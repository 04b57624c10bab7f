package config

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

// ForeignOptions are the settings that only a bridge to another maker's broker has.
type ForeignOptions struct {
	// ClientID is "GATEWAY.BRIDGE" if the file does not set it.
	ClientID string
	// ALPN lists the protocols that the TLS handshake offers.
	ALPN      []string
	KeepAlive time.Duration
	// PublishRate is how many messages may go out in a second, or 0 for any number.
	PublishRate int
	MaxInFlight int
	// MaxMessageBytes is the largest body that the peer takes, or 0 for any.
	MaxMessageBytes int64
	Routes          []Route

	// VirtualHost is for STOMP.
	VirtualHost string

	// The rest is for MQTT. MQTTVersion is "5", "3.1.1", or "" to try them in that order.
	MQTTVersion              string
	CleanSession, TryPrivate bool
	// StateTopic is the zero Name if it is not set.
	StateTopic     name.Name
	LocalStateOnly bool
}

// foreignKeys returns the keys that a bridge to another maker's broker takes, whatever its protocol.
func foreignKeys(f *ForeignOptions) []key {
	return []key{
		scalar("client_id", &f.ClientID, text(parseClientID)),
		list("alpn", &f.ALPN, text(parseALPN)),
		scalar("keepalive", &f.KeepAlive, keepAlive),
		scalar("publish_rate", &f.PublishRate, integer(0, maxCount)),
		scalar("max_in_flight", &f.MaxInFlight, integer(1, maxInFlight)),
		scalar("max_message_bytes", &f.MaxMessageBytes, size(0, gib)),
	}
}

func stompKeys(f *ForeignOptions) []key {
	return []key{scalar("virtual_host", &f.VirtualHost, text(parseVirtualHost))}
}

func mqttKeys(f *ForeignOptions) []key {
	return []key{
		scalar("mqtt_version", &f.MQTTVersion, mqttVersion),
		scalar("clean_session", &f.CleanSession, boolean),
		scalar("try_private", &f.TryPrivate, boolean),
		scalar("state_topic", &f.StateTopic, text(parseStateTopic)),
		scalar("state_topic_local_only", &f.LocalStateOnly, boolean),
	}
}

// maxInFlight is the largest prefetch window that the core gives an MQTT client, and is far below the number of packet ids.
const maxInFlight = 16000

func parseClientID(s string) (string, error) {
	switch {
	case s == "" || len(s) > math.MaxUint16:
		return "", errors.New("is empty or too long; write 1 to 65535 bytes, or remove the line")
	case strings.Contains(s, "${"):
		return "", errors.New("contains a variable, but variables are not expanded in a client id; write it in full")
	}
	return s, nil
}

func parseALPN(s string) (string, error) {
	if s == "" || len(s) > math.MaxUint8 {
		return "", errors.New(`is not the name of a protocol; write 1 to 255 bytes, such as "x-amzn-mqtt-ca"`)
	}
	return s, nil
}

func parseVirtualHost(s string) (string, error) {
	if s == "" {
		return "", errors.New(`is empty; write the broker's virtual host, such as "/", or remove the line`)
	}
	return s, nil
}

// keepAlive accepts whole seconds, since MQTT can carry nothing finer.
func keepAlive(v value) (time.Duration, error) {
	n, err := seconds(math.MaxUint16)(v)
	if err != nil || n == 0 {
		return 0, errors.New(`is not a whole number of seconds from 1 to 65535; write one such as 60 or "5m"`)
	}
	return time.Duration(n) * time.Second, nil
}

// mqttVersions has Mosquitto's names for the versions too.
var mqttVersions = map[string]string{"5": "5", "5.0": "5", "mqttv50": "5", "3.1.1": "3.1.1", "mqttv311": "3.1.1"}

func mqttVersion(v value) (string, error) {
	version, ok := mqttVersions[v.normalized()]
	if !ok {
		return "", errors.New(`is not a version that a bridge speaks; write "5" or "3.1.1", or remove the line to try both`)
	}
	return version, nil
}

func parseStateTopic(s string) (name.Name, error) {
	n, err := parseTopicFilter(s)
	if n.Kind != name.Topic || err == nil && (n.CheckPublish() != nil || n.IsTemporary()) {
		err = errors.New(`is not a single topic; write one without wildcards, such as "bridges/cloud/state"`)
	}
	return n, err
}
