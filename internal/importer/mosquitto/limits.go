package mosquitto

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/trestle-mq/trestle/internal/importer"
)

// These are the highest values that the configuration takes.
const (
	maxMessageSize = 255 << 20
	maxInflight    = 16000
	maxSize        = 1 << 50
	maxDays        = 36500
)

const (
	defaultInflight = 20
	day             = 24 * time.Hour
)

var brokerGaps = []gap{
	{"clientid_prefixes", isSet, importer.Unresolved, "a gateway admits any client id; use logins to keep other clients out"},
	{"queue_qos0_messages", (*option).isTrue, importer.Unresolved,
		"a session keeps no QoS 0 message while its client is offline; publish and subscribe at QoS 1"},
	{"upgrade_outgoing_qos", (*option).isTrue, importer.Unresolved,
		"a QoS 0 message stays one, and is not kept for a client that is offline; publish at QoS 1"},
	{"retain_available", (*option).isFalse, importer.Unresolved, "a gateway retains the messages that ask for it, where Mosquitto disconnects their sender"},
	{"check_retain_source", (*option).isTrue, importer.Warning, "a retained message stays when its publisher loses the grant; clear it by hand"},
	{"allow_duplicate_messages", (*option).isTrue, importer.Warning, "a client gets a message once, however many of its subscriptions match"},
	{"enable_control_api", (*option).isTrue, importer.Warning, "use the HTTP API in place of $CONTROL"},
	{"log_dest", isOneOf("topic"), importer.Warning, "nothing is published under $SYS/broker/log; a gateway logs to standard error"},
}

var limitGaps = []gap{
	{"max_queued_messages", isPositive, importer.Hint, "a session's backlog is on disk, and only max_session_bytes bounds it"},
	{"max_inflight_bytes", isPositive, importer.Warning, "max_inflight counts messages, so lower that for devices with small buffers"},
	{"memory_limit", isPositive, importer.Hint, "backlogs are kept on disk, and not in memory"},
}

// importLimits adds the limits, with Mosquitto's value where the file sets none and Trestle's default would refuse or drop more.
func (c *conversion) importLimits(listeners []*listener) {
	noteGaps(&c.Top, "", c.broker, brokerGaps)
	c.notePersistence()
	interval := c.broker.get("sys_interval")
	if interval != nil {
		c.Top.Set("sys_interval", fmt.Sprintf("%ds", min(max(interval.number(0), 0), math.MaxInt32)))
	}
	limit := func(name string, highest int64) int64 {
		n := c.broker.get(name).number(0)
		if n <= 0 {
			return highest
		}
		return min(n, highest)
	}
	t := c.Add("[limits]")
	t.Comments = []string{"The first three are Mosquitto's values. Remove a line to get Trestle's default."}
	noteGaps(t, "", c.broker, limitGaps)
	size := min(limit("message_size_limit", maxMessageSize), limit("max_packet_size", maxMessageSize))
	t.Set("max_message_size", size)
	if size == maxMessageSize {
		t.Set("max_message_size", "255MiB")
	}
	t.Set("max_inflight", limit("max_inflight_messages", maxInflight))
	if c.broker.get("max_inflight_messages") == nil {
		t.Set("max_inflight", defaultInflight)
	}
	t.Set("session_expiry", c.sessionExpiry(t))
	setIfLimited := func(key, name string, highest int64) {
		if isPositive(c.broker.get(name)) {
			t.Set(key, limit(name, highest))
		}
	}
	setIfLimited("max_keepalive", "max_keepalive", math.MaxUint16)
	setIfLimited("max_sessions", "global_max_clients", math.MaxInt32)
	setIfLimited("max_session_bytes", "max_queued_bytes", maxSize)
	queued := c.broker.get("max_queued_bytes")
	if isPositive(queued) {
		t.NoteKey("max_session_bytes", importer.Warning, queued.at, "a full session drops its oldest messages, where Mosquitto drops the newest, "+
			"and a message counts its topic and about 30 bytes besides its payload")
	}
	connections := min(limit("global_max_connections", math.MaxInt32), limit("global_max_clients", math.MaxInt32), connectionLimit(t, listeners))
	if connections < math.MaxInt32 {
		t.Set("max_connections", connections)
	}
	setTopicAliases(t, listeners)

	delivery := c.Add("[delivery]")
	delivery.Comments = []string{"As in Mosquitto, a message is sent again however often its client loses the connection."}
	delivery.Set("max_lost_deliveries", 0)
}

var expiryUnits = map[string]time.Duration{"s": time.Second, "h": time.Hour, "d": day, "w": 7 * day, "m": 30 * day, "y": 365 * day}

func (c *conversion) sessionExpiry(t *importer.Table) string {
	never := fmt.Sprintf("%dd", maxDays)
	o := c.broker.get("persistent_client_expiration")
	if o == nil {
		return never
	}
	digits, unit := o.word()[:len(o.word())-1], expiryUnits[o.word()[len(o.word())-1:]]
	count, err := strconv.ParseUint(digits, 10, 31)
	switch {
	case err != nil || count == 0 || unit == 0:
		t.NoteKey("session_expiry", importer.Unresolved, o.at, "persistent_client_expiration %.40q is not a number with s, h, d, w, m or y; set session_expiry", o.word())
		return never
	case time.Duration(count) >= maxDays*day/unit:
		return never
	case unit < day:
		return o.word()
	}
	return fmt.Sprintf("%dd", time.Duration(count)*(unit/day))
}

// connectionLimit returns how many connections the listeners take together. A gateway has no limit for each.
func connectionLimit(t *importer.Table, listeners []*listener) (sum int64) {
	for _, l := range listeners {
		o := l.options.get("max_connections")
		if !isPositive(o) {
			sum += math.MaxInt32
			continue
		}
		sum += min(o.number(0), math.MaxInt32)
		if len(listeners) > 1 {
			t.NoteKey("max_connections", importer.Warning, o.at, "a gateway limits the connections of all its listeners together, so %s has no limit of its own; "+
				"a role can have a max_connections", l.Address)
		}
	}
	return cmp.Or(sum, math.MaxInt32)
}

// setTopicAliases allows as many aliases as any listener does, if one of them sets a number.
func setTopicAliases(t *importer.Table, listeners []*listener) {
	const mosquittoDefault = 10
	if !slices.ContainsFunc(listeners, func(l *listener) bool { return l.options.get("max_topic_alias") != nil }) {
		return
	}
	var most int64
	for _, l := range listeners {
		most = max(most, l.options.get("max_topic_alias").number(mosquittoDefault))
	}
	t.Set("max_topic_aliases", min(most, math.MaxUint16))
}

func (c *conversion) notePersistence() {
	for plugin := range c.plugins {
		if pluginName(plugin) == "mosquitto_persist_sqlite" {
			c.Top.Note(importer.Unresolved, plugin.at, "the sessions and retained messages in the SQLite file cannot be imported; let clients take their backlogs before you switch")
		}
	}
	persistence := c.broker.get("persistence")
	if !persistence.isTrue() {
		return
	}
	file := filepath.Join(c.broker.get("persistence_location").text(), cmp.Or(c.broker.get("persistence_file").text(), "mosquitto.db"))
	c.Top.Note(importer.Warning, persistence.at, "to keep the sessions and retained messages, stop Mosquitto, and before the gateway's first start run "+
		"trestle import --state %s --config trestle.toml", file)
}
