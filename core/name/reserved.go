package name

import "strings"

// These first levels mean something to the gateway. A leading wildcard matches none of them.
const (
	// TemporaryPrefix is followed by a gateway, one of its connections, and the name that the connection has chosen.
	TemporaryPrefix = "$temp/"
	// SharePrefix is followed by a group and a topic filter. It names the queue of a shared subscription.
	SharePrefix = "$share/"
	// BridgePrefix begins the names of the queues in which messages wait for other gateways.
	BridgePrefix = "$bridge/"
	// OutboundPrefix begins the names of those among them in which messages wait for other makers' brokers.
	OutboundPrefix = BridgePrefix + "out/"
)

// Temporary returns the name by which other clients know a connection's temporary destination.
func Temporary(kind Kind, gateway, connection, path string) Name {
	return Name{kind, TemporaryPrefix + gateway + Separator + connection + Separator + path}
}

// IsTemporary reports whether n names a temporary destination, or is a filter over those.
func (n Name) IsTemporary() bool { return strings.HasPrefix(n.Path, TemporaryPrefix) }

// SplitTemporary returns the arguments from which Temporary made n. IsTemporary must be true of n.
func (n Name) SplitTemporary() (gateway, connection, path string) {
	gateway, path, _ = strings.Cut(strings.TrimPrefix(n.Path, TemporaryPrefix), Separator)
	connection, path, _ = strings.Cut(path, Separator)
	return gateway, connection, path
}

// leafMark begins the level that stands for a leaf in a temporary destination's name. No connection's level has it.
const leafMark = "@"

// BehindHub returns the name by which a hub's network knows a temporary destination of one of that hub's leaves.
// It bears the hub's name, so that a gateway which knows nothing of leaves sends it the right way.
func (n Name) BehindHub(hub string) Name {
	return Name{n.Kind, TemporaryPrefix + hub + Separator + leafMark + strings.TrimPrefix(n.Path, TemporaryPrefix)}
}

// AtLeaf undoes BehindHub. It reports false for a name that BehindHub cannot have made for that hub.
func (n Name) AtLeaf(hub string) (_ Name, isBehindHub bool) {
	rest, isBehindHub := strings.CutPrefix(n.Path, TemporaryPrefix+hub+Separator+leafMark)
	return Name{n.Kind, TemporaryPrefix + rest}, isBehindHub
}

// IsShare reports whether n is the queue of a shared subscription.
func (n Name) IsShare() bool { return n.Kind == Queue && strings.HasPrefix(n.Path, SharePrefix) }

// SplitShare returns the group and the topic filter of a shared subscription. IsShare must be true of n.
func (n Name) SplitShare() (group string, filter Name) {
	group, path, _ := strings.Cut(strings.TrimPrefix(n.Path, SharePrefix), Separator)
	return group, Name{Topic, path}
}

// IsBridge reports whether n is a queue in which messages wait for another gateway.
func (n Name) IsBridge() bool { return n.Kind == Queue && strings.HasPrefix(n.Path, BridgePrefix) }

// IsOutbound reports whether n is the queue in which topic messages wait for another maker's broker.
func (n Name) IsOutbound() bool { return n.Kind == Queue && strings.HasPrefix(n.Path, OutboundPrefix) }

// IsForwardQueue reports whether n is from OfForwardQueue.
func (n Name) IsForwardQueue() bool { return n.IsBridge() && !n.IsOutbound() }

// OfOutboundQueue returns the name of a bridge's outbound queue.
func OfOutboundQueue(bridge string) Name { return Name{Queue, OutboundPrefix + bridge} }

// OfInbound returns the name that stands for what comes in by a bridge from another maker's broker. No queue has it.
func OfInbound(bridge string) Name { return Name{Queue, BridgePrefix + "in/" + bridge} }

// OfForwardQueue returns the name of the queue in which the messages for dest wait to be forwarded.
// The bridges choose way, which is one level that says how gateway relates to those messages.
func OfForwardQueue(way, gateway string, dest Name) Name {
	return Name{Queue, BridgePrefix + way + Separator + gateway + Separator + kindLevels[dest.Kind] + Separator + dest.Path}
}

// kindLevels has the level that stands for each Kind in a name from OfForwardQueue.
var kindLevels = [...]string{Topic: "topic", Queue: "queue"}

// SplitForwardQueue returns the arguments from which OfForwardQueue made n. IsForwardQueue must be true of n.
func (n Name) SplitForwardQueue() (way, gateway string, dest Name) {
	way, rest, _ := strings.Cut(strings.TrimPrefix(n.Path, BridgePrefix), Separator)
	gateway, rest, _ = strings.Cut(rest, Separator)
	kind, path, _ := strings.Cut(rest, Separator)
	if kind == kindLevels[Topic] {
		return way, gateway, Name{Topic, path}
	}
	return way, gateway, Name{Queue, path}
}

// Unhidden returns n in a form that a leading wildcard of filter matches, even if n starts with $.
// Such names are hidden from a subscription to everything, but a rule for everything, such as a policy, must cover them.
func (n Name) Unhidden(filter Name) Name {
	if !strings.HasPrefix(n.Path, "$") {
		return n
	}
	first, _, _ := strings.Cut(filter.Path, Separator)
	if first != AnyLevel && first != AnyLevels {
		return n
	}
	// The wildcard takes any first level, so an empty one serves, and needs no allocation.
	if end := strings.Index(n.Path, Separator); end >= 0 {
		n.Path = n.Path[end:]
	} else {
		n.Path = "_"
	}
	return n
}
