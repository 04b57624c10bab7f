package name

import "strings"

// The first levels that mean something to the gateway. A leading wildcard matches none of them.
const (
	// TemporaryPrefix is followed by a gateway, one of its connections, and that connection's own name.
	TemporaryPrefix = "$temp/"
	// SharePrefix is followed by a group and a topic filter. It names the queue of a shared subscription.
	SharePrefix = "$share/"
	// BridgePrefix begins the queues that wait for other gateways.
	BridgePrefix = "$bridge/"
)

// Temporary returns the name that everyone else knows a connection's temporary destination by.
func Temporary(kind Kind, gateway, connection, path string) Name {
	return Name{kind, TemporaryPrefix + gateway + Separator + connection + Separator + path}
}

// IsTemporary reports whether n lies among the temporary destinations.
func (n Name) IsTemporary() bool { return strings.HasPrefix(n.Path, TemporaryPrefix) }

// SplitTemporary returns what Temporary was given, for a name that IsTemporary.
func (n Name) SplitTemporary() (gateway, connection, path string) {
	gateway, path, _ = strings.Cut(strings.TrimPrefix(n.Path, TemporaryPrefix), Separator)
	connection, path, _ = strings.Cut(path, Separator)
	return gateway, connection, path
}

// IsShare reports whether n is the queue of a shared subscription.
func (n Name) IsShare() bool { return n.Kind == Queue && strings.HasPrefix(n.Path, SharePrefix) }

// SplitShare returns the group and the topic filter of a name that IsShare.
func (n Name) SplitShare() (group string, filter Name) {
	group, path, _ := strings.Cut(strings.TrimPrefix(n.Path, SharePrefix), Separator)
	return group, Name{Topic, path}
}

// IsBridge reports whether n is a queue that waits for other gateways.
func (n Name) IsBridge() bool { return n.Kind == Queue && strings.HasPrefix(n.Path, BridgePrefix) }

// Holding returns the name of a queue in which dest's messages wait. way says how gateway is meant.
func Holding(way, gateway string, dest Name) Name {
	return Name{Queue, BridgePrefix + way + Separator + gateway + Separator + kindLevels[dest.Kind] + Separator + dest.Path}
}

var kindLevels = [...]string{Topic: "topic", Queue: "queue"}

// SplitHolding returns what Holding was given, for a name that IsBridge.
func (n Name) SplitHolding() (way, gateway string, dest Name) {
	way, rest, _ := strings.Cut(strings.TrimPrefix(n.Path, BridgePrefix), Separator)
	gateway, rest, _ = strings.Cut(rest, Separator)
	kind, path, _ := strings.Cut(rest, Separator)
	if kind == kindLevels[Topic] {
		return way, gateway, Name{Topic, path}
	}
	return way, gateway, Name{Queue, path}
}

// Unhidden returns n in a form that a leading wildcard of filter also matches if n starts with $.
// Such names are hidden from subscriptions to everything, but a rule for everything must cover them.
func (n Name) Unhidden(filter Name) Name {
	if filter.LiteralPrefix() == "" && strings.HasPrefix(n.Path, "$") {
		n.Path = "_" + n.Path
	}
	return n
}
