package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// A Route says which messages cross a bridge to another maker's broker. It can be converted to a foreign.Route.
type Route struct {
	In, Out bool
	// Match is a filter. With an empty Path, the route renames the one destination that the prefixes name.
	Match name.Name
	// LocalPrefix and RemotePrefix are spelled like a Path, and are put before Match with nothing between them.
	LocalPrefix, RemotePrefix string
	// QoS is 0 or 1.
	QoS uint8
}

// Local returns the route's filter at this gateway.
func (r Route) Local() name.Name {
	return name.Name{Kind: r.Match.Kind, Path: r.LocalPrefix + r.Match.Path}
}

// Remote returns the route's filter at the peer.
func (r Route) Remote() name.Name {
	return name.Name{Kind: r.Match.Kind, Path: r.RemotePrefix + r.Match.Path}
}

// routeTable describes [[bridge.route]], each occurrence of which belongs to the bridge that is being decoded.
func (d *decoder) routeTable() table {
	return table{
		name:  "bridge.route",
		keys:  routeKeys(new(Route)),
		reset: func() {},
		add: func() []key {
			b := &d.config.Bridges[len(d.config.Bridges)-1]
			b.Routes = append(b.Routes, Route{Out: true, QoS: 1})
			return routeKeys(&b.Routes[len(b.Routes)-1])
		},
	}
}

func routeKeys(r *Route) []key {
	setDirection := func(v value) error {
		direction, err := oneOf("out", "in", "both")(v)
		r.In, r.Out = direction != "out", direction != "in"
		return err
	}
	return []key{
		{name: "direction", store: setDirection},
		required(scalar("match", &r.Match, text(parseRouteMatch))),
		scalar("local_prefix", &r.LocalPrefix, text(anyText)),
		scalar("remote_prefix", &r.RemotePrefix, text(anyText)),
		scalar("qos", &r.QoS, routeQoS),
	}
}

func parseRouteMatch(s string) (name.Name, error) {
	if s == "" {
		return name.Name{}, nil
	}
	return parseFilter(s)
}

// routeQoS turns 2 into 1, since a packet id that is reused after a crash could lose a message at QoS 2.
func routeQoS(v value) (uint8, error) {
	qos, err := integer(0, 2)(v)
	if qos == 0 {
		return 0, err
	}
	return 1, nil
}

// completeRoute parses the prefixes, whose spelling depends on that of the match.
func (d *decoder) completeRoute(r *Route, at location) {
	if r.Match.Path == "" {
		d.completeRenaming(r, at)
		return
	}
	typedMatch := value{data: at.child("match").data()}.text()
	parse := func(keyName, typed string) string {
		prefix, err := parseRoutePrefix(typed, !name.IsTypedAsMQTT(typedMatch))
		if err != nil {
			d.errors.add(at.child(keyName), "bridge.route.%s %s %v", keyName, value{data: typed}, err)
		}
		return prefix
	}
	r.LocalPrefix = parse("local_prefix", r.LocalPrefix)
	r.RemotePrefix = parse("remote_prefix", r.RemotePrefix)
}

// completeRenaming parses the prefixes of a route with an empty match, each of which is the whole name of a destination.
func (d *decoder) completeRenaming(r *Route, at location) {
	if r.LocalPrefix == "" || r.RemotePrefix == "" {
		d.errors.add(at.child("match"), `bridge.route.match is empty; write a filter such as "plant/#", or set both local_prefix and remote_prefix to rename one destination`)
		return
	}
	parse := func(keyName, typed string) name.Name {
		n := name.ParseMQTT(strings.TrimPrefix(typed, name.MQTTPrefix))
		if name.HasPrefix(typed) {
			n = name.Parse(typed)
		}
		if hasWildcard(n.Path) {
			d.errors.add(at.child(keyName), "bridge.route.%s %s %v", keyName, value{data: typed}, errWildcardInPrefix)
		}
		return n
	}
	local, remote := parse("local_prefix", r.LocalPrefix), parse("remote_prefix", r.RemotePrefix)
	if local.Kind != remote.Kind {
		d.errors.add(at, "this [[bridge.route]] has a queue at one end and a topic at the other; name two queues or two topics, and add a [[forward]] to change the kind")
	}
	r.Match.Kind, r.LocalPrefix, r.RemotePrefix = local.Kind, local.Path, remote.Path
}

var errWildcardInPrefix = errors.New(`has a wildcard, but a prefix is plain text; write one such as "site1/"`)

// parseRoutePrefix reads a prefix in MQTT's spelling. If mayBeDotted is set, one that has no slash is in STOMP's.
func parseRoutePrefix(typed string, mayBeDotted bool) (string, error) {
	prefix, isMarked := strings.CutPrefix(typed, name.MQTTPrefix)
	if mayBeDotted && !isMarked && !strings.Contains(typed, name.Separator) {
		prefix = name.PathOf(typed)
	}
	switch {
	case hasWildcard(typed) || hasWildcard(prefix):
		return "", errWildcardInPrefix
	case name.HasPrefix(typed):
		return "", errors.New(`starts with /queue/ or /topic/, which belongs in match; write only the levels, such as "site1/", or start with mqtt: if they are part of an MQTT topic`)
	}
	return prefix, nil
}

// hasWildcard reports whether text in MQTT's spelling has one of MQTT's wildcards anywhere, or one of STOMP's as a level.
func hasWildcard(text string) bool {
	levels := strings.Split(text, name.Separator)
	return strings.ContainsAny(text, name.AnyLevel+name.AnyLevels) || slices.Contains(levels, "*") || slices.Contains(levels, ">")
}
