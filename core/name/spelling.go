package name

import "strings"

const (
	topicPrefix     = "/topic/"
	queuePrefix     = "/queue/"
	mqttQueuePrefix = "$queue/"
)

// remotePrefixes has, for each Kind, the prefix that spells TemporaryPrefix in STOMP, as it does in ActiveMQ.
var remotePrefixes = [...]string{Topic: "/remote-temp-topic/", Queue: "/remote-temp-queue/"}

// swapped maps each byte of the dotted spelling to its byte in a Path, and back. It is its own inverse, so no two names collide.
var swapped = func() (table [256]byte) {
	for i := range table {
		table[i] = byte(i)
	}
	for _, pair := range []string{"./", "*+", ">#"} {
		table[pair[0]], table[pair[1]] = pair[1], pair[0]
	}
	return table
}()

func appendSwapped(dst []byte, s string) []byte {
	start := len(dst)
	dst = append(dst, s...)
	for i, c := range dst[start:] {
		dst[start+i] = swapped[c]
	}
	return dst
}

// PathOf returns the Path for levels in the dotted spelling, such as "plant.*.temp".
func PathOf(dotted string) string {
	return string(appendSwapped(make([]byte, 0, 64), dotted))
}

// AppendDotted undoes PathOf.
func AppendDotted(dst []byte, path string) []byte { return appendSwapped(dst, path) }

// Parse reads STOMP's spelling, such as "/topic/plant.7.temp". Text without a prefix is a queue.
// What a person has typed is for ParseTyped.
func Parse(text string) Name {
	if rest, ok := strings.CutPrefix(text, topicPrefix); ok {
		return Name{Topic, PathOf(rest)}
	}
	for kind, prefix := range remotePrefixes {
		if rest, ok := strings.CutPrefix(text, prefix); ok {
			return Name{Kind(kind), TemporaryPrefix + PathOf(rest)}
		}
	}
	return Name{Queue, PathOf(strings.TrimPrefix(text, queuePrefix))}
}

// HasPrefix reports whether text begins with one of the prefixes that Parse knows.
func HasPrefix(text string) bool {
	return strings.HasPrefix(text, topicPrefix) || strings.HasPrefix(text, queuePrefix) ||
		strings.HasPrefix(text, remotePrefixes[Topic]) || strings.HasPrefix(text, remotePrefixes[Queue])
}

// Append appends the spelling that Parse reads.
func (n Name) Append(dst []byte) []byte {
	if rest, ok := strings.CutPrefix(n.Path, TemporaryPrefix); ok {
		return appendSwapped(append(dst, remotePrefixes[n.Kind]...), rest)
	}
	if n.Kind == Topic {
		return appendSwapped(append(dst, topicPrefix...), n.Path)
	}
	return appendSwapped(append(dst, queuePrefix...), n.Path)
}

// String returns the spelling that Parse reads.
func (n Name) String() string { return string(n.Append(make([]byte, 0, 64))) }

// ParseMQTT reads an MQTT topic name or filter, such as "plant/7/temp" or "$queue/jobs".
func ParseMQTT(topic string) Name {
	if rest, ok := strings.CutPrefix(topic, mqttQueuePrefix); ok {
		return Name{Queue, rest}
	}
	return Name{Topic, topic}
}

// MQTT returns the spelling that ParseMQTT reads.
func (n Name) MQTT() string {
	if n.Kind == Queue {
		return mqttQueuePrefix + n.Path
	}
	return n.Path
}
