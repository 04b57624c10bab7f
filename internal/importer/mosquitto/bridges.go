package mosquitto

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/importer"
)

const minKeepalive = 5

var bridgeGaps = []gap{
	{"bridge_psk", isSet, importer.Unresolved, "Trestle has no pre-shared keys, so this bridge is commented out; give it a certificate or a password"},
	{"bridge_insecure", (*option).isTrue, importer.Unresolved,
		"Mosquitto still checks who issued the peer's certificate, and verify = false would not; set server_name to a name in that certificate"},
	{"bridge_require_ocsp", (*option).isTrue, importer.Unresolved, "a gateway does not ask whether the peer's certificate is revoked"},
	{"bridge_outgoing_retain", (*option).isFalse, importer.Unresolved, "a retained message keeps its flag on the way out; check that the peer takes those"},
	{"bridge_tls_version", isOldTLS, importer.Unresolved, needsTLS12},
	{"bridge_tls_version", isOneOf("tlsv1.3"), importer.Warning, "the bridge also accepts TLS 1.2"},
	{"bridge_ciphers", isSet, importer.Warning, ownCiphers},
	{"bridge_ciphers_tls1.3", isSet, importer.Warning, ownCiphers},
	{"bridge_bind_address", isSet, importer.Warning, "the system's routes choose the address that the bridge connects from"},
	{"bridge_protocol_version", isOneOf("mqttv31"), importer.Warning, "the bridge speaks MQTT 3.1.1; check that the peer does"},
	{"start_type", isOneOf("lazy", "once"), importer.Warning, "the bridge stays connected, and connects again after every failure"},
}

func (c *conversion) importBridges() error {
	var taken []string
	for _, options := range c.bridges {
		connection := options.get("connection")
		if options.get("address") == nil || options.get("topic") == nil {
			return connection.at.Errorf("bridge %.100q lacks an address or a topic line; add it below the connection, in the same file", connection.word())
		}
		base := cmp.Or(importer.LegalName(connection.word(), 56), "bridge")
		unique := base
		for n := 2; slices.Contains(taken, unique); n++ {
			unique = fmt.Sprintf("%s-%d", base, n)
		}
		taken = append(taken, unique)
		if err := c.importBridge(unique, options); err != nil {
			return err
		}
	}
	return nil
}

func (c *conversion) importBridge(bridgeName string, options section) error {
	t := c.Add("[[bridge]]")
	t.Set("name", bridgeName)
	noteGaps(t, "", options, bridgeGaps)
	if err := setPeers(t, options); err != nil {
		return err
	}
	c.setBridgeTLS(t, options)
	setLogin(t, options)
	if err := setSession(t, options); err != nil {
		return err
	}
	routes, err := c.routeTables(t, options["topic"])
	if err != nil {
		return err
	}
	c.Tables = append(c.Tables, routes...)

	tables := append([]*importer.Table{t}, routes...)
	var whole strings.Builder
	for _, table := range tables {
		whole.WriteString(table.String())
	}
	_, err = importer.Try(whole.String())
	if err != nil {
		t.Note(importer.Unresolved, options.get("connection").at, "this bridge is commented out: %v", err)
	}
	for _, table := range tables {
		table.Disabled = err != nil || options.get("bridge_psk") != nil
	}
	return nil
}

func usesTLS(options section) bool {
	return cmp.Or(options.get("bridge_cafile"), options.get("bridge_capath"), options.get("bridge_psk")) != nil || options.get("bridge_tls_use_os_certs").isTrue()
}

func setPeers(t *importer.Table, options section) error {
	scheme := "mqtt://"
	if usesTLS(options) {
		scheme = "mqtt+tls://"
	}
	o := options.get("address")
	var peers []string
	for _, address := range beforeComment(words(o.value)) {
		host, port := address, defaultPort
		colon := strings.LastIndex(address, ":")
		if colon >= 0 {
			host, port = address[:colon], address[colon+1:]
		}
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 || strings.ContainsAny(host, "/@") {
			return o.at.Errorf("an address is not HOST or HOST:PORT; write it with no scheme, and with a port from 1 to 65535")
		}
		peers = importer.AppendNew(peers, scheme+net.JoinHostPort(strings.Trim(host, "[]"), port))
	}
	t.Set("peers", peers)
	if len(peers) > 1 && !options.get("round_robin").isTrue() {
		t.NoteKey("peers", importer.Warning, o.at, "the bridge stays with a peer until that fails, where Mosquitto returns to the first")
	}
	return nil
}

// systemAuthorities lists the folders in which systems keep the authorities that a gateway trusts by default.
var systemAuthorities = []string{"/etc/ssl/certs", "/etc/pki/tls/certs", "/usr/lib/ssl/certs"}

func (c *conversion) setBridgeTLS(t *importer.Table, options section) {
	if !usesTLS(options) {
		return
	}
	file, folder, system := options.get("bridge_cafile"), options.get("bridge_capath"), options.get("bridge_tls_use_os_certs")
	c.setPath(t, "ca", file)
	c.setPath(t, "cert", options.get("bridge_certfile"))
	c.setPath(t, "key", options.get("bridge_keyfile"))
	alpn := options.get("bridge_alpn")
	if alpn != nil {
		t.Set("alpn", []string{alpn.value})
	}
	if folder == nil && !system.isTrue() {
		return
	}
	// A bridge that has no ca trusts tls.ca, or else the system's authorities.
	isSystem := folder == nil || slices.Contains(systemAuthorities, filepath.ToSlash(filepath.Clean(folder.value)))
	if !isSystem || file != nil || c.hasClientAuthority {
		o := cmp.Or(folder, system)
		t.NoteKey("ca", importer.Unresolved, o.at, "%s is not carried over: put every authority that the bridge should trust into one PEM file, and name that in ca", o.name)
	}
}

func setLogin(t *importer.Table, options section) {
	user, password := options.get("remote_username"), options.get("remote_password")
	if user == nil {
		return
	}
	t.Set("user", user.value)
	switch {
	case password == nil:
	case strings.Contains(password.value, "${"):
		t.Set("password_file", "bridge.secret")
		t.NoteKey("password_file", importer.Unresolved, password.at, "the password contains ${, which would read as a variable; put it into a file, and name that here")
	default:
		t.Set("password", password.value)
	}
}

// setSession sets the keys of a bridge's MQTT session.
func setSession(t *importer.Table, options section) error {
	connection := options.get("connection")
	id := options.get("remote_clientid").text()
	if id == "" {
		host, _ := os.Hostname() // A bridge whose id lacks the host's name still works.
		id = host + "." + connection.word()
		t.NoteKey("client_id", importer.Hint, connection.at, "as in Mosquitto, the client id starts with this machine's name; correct it if Mosquitto ran on another")
	}
	t.Set("client_id", id)

	version := options.get("bridge_protocol_version")
	switch version.word() {
	case "", "mqttv31", "mqttv311":
		t.Set("mqtt_version", "3.1.1")
	case "mqttv50":
		t.Set("mqtt_version", "5")
	default:
		return version.at.Errorf("bridge_protocol_version is %.40q; write mqttv50, mqttv311 or mqttv31", version.word())
	}
	if options.get("cleansession").isTrue() {
		t.Set("clean_session", true)
	}
	forgets := cmp.Or(options.get("local_cleansession"), options.get("cleansession"))
	if forgets.isTrue() {
		t.NoteKey("clean_session", importer.Warning, forgets.at, "outgoing QoS 1 and 2 messages wait while the bridge is down, where Mosquitto drops them")
	}
	if options.get("try_private").isFalse() {
		t.Set("try_private", false)
	}
	setNumber := func(key, name string, lowest, highest int64) {
		if isPositive(options.get(name)) {
			t.Set(key, min(max(options.get(name).number(0), lowest), highest))
		}
	}
	setNumber("keepalive", "keepalive_interval", minKeepalive, math.MaxUint16)
	setNumber("max_in_flight", "bridge_receive_maximum", 1, maxInflight)
	setNumber("max_message_bytes", "bridge_max_packet_size", 1, maxMessageSize)

	if options.get("notifications").isFalse() {
		return nil
	}
	t.Set("state_topic", typed(cmp.Or(options.get("notification_topic").text(), "$SYS/broker/connection/"+id+"/state")))
	if options.get("notifications_local_only").isTrue() {
		t.Set("state_topic_local_only", true)
	}
	return nil
}

// A route is one topic line of a bridge.
type route struct {
	pattern, direction string
	qos                int
	local, remote      string
	at                 importer.Position
}

func (r route) renames() bool { return r.local != "" || r.remote != "" }

// mayShare reports whether some message would cross by both of two routes.
func (r route) mayShare(other route) bool {
	overlap := func(a, b string) bool { return name.OfTopic(a + r.pattern).Overlaps(name.OfTopic(b + other.pattern)) }
	return r.direction != "in" && other.direction != "in" && overlap(r.local, other.local) ||
		r.direction != "out" && other.direction != "out" && overlap(r.remote, other.remote)
}

// keepFromEvents narrows a route under $SYS to what Mosquitto has there. It reports false if nothing of the route is left.
func (r *route) keepFromEvents(bridge *importer.Table) bool {
	filter := r.local + r.pattern
	if firstLevel(filter) != "$SYS" || covers(bridgeStates, filter) {
		return true
	}
	if r.direction != "out" {
		bridge.Note(importer.Unresolved, r.at, "this topic does not come in, because only the gateway publishes under $SYS; give it another local prefix and import again")
	}
	narrowed := intersection(filter, brokerValues)
	pattern, hasPrefix := strings.CutPrefix(narrowed, r.local)
	isLeft := r.direction != "in" && narrowed != "" && hasPrefix
	r.direction, r.pattern = "out", pattern
	return isLeft
}

func parseRoute(o *option) (route, error) {
	unquoted := func(word string) string {
		if word == `""` {
			return ""
		}
		return word
	}
	pattern, rest := cutWord(o.value)
	if strings.HasPrefix(pattern, `"`) && strings.Count(o.value, `"`) > 1 {
		pattern, rest, _ = strings.Cut(o.value[1:], `"`)
	}
	parts := append(beforeComment(words(rest)), "", "", "", "")
	r := route{pattern: pattern, direction: strings.ToLower(cmp.Or(parts[0], "out")), local: unquoted(parts[2]), remote: unquoted(parts[3]), at: o.at}
	r.qos = slices.Index([]string{"0", "1", "2"}, cmp.Or(parts[1], "0"))
	switch {
	case !slices.Contains([]string{"in", "out", "both"}, r.direction):
		return r, o.at.Errorf("the direction is %.40q; write out, in or both", parts[0])
	case r.qos < 0:
		return r, o.at.Errorf("the QoS is %.40q; write 0, 1 or 2 before the prefixes", parts[1])
	case strings.ContainsAny(r.local+r.remote, "+#") || !isValidFilter(r.local+r.pattern) || !isValidFilter(r.remote+r.pattern):
		return r, o.at.Errorf("a prefix and the pattern make no topic filter together; end each prefix with a slash, and put no wildcard in it")
	}
	return r, nil
}

// routeTables returns the tables of a bridge's topic lines.
func (c *conversion) routeTables(bridge *importer.Table, topics []*option) (tables []*importer.Table, err error) {
	var renaming, plain []route
	for _, o := range topics {
		r, err := parseRoute(o)
		if err != nil {
			return nil, err
		}
		switch {
		case !r.keepFromEvents(bridge):
		case isReserved(r.local+r.pattern) || isReserved(r.remote+r.pattern):
			bridge.Note(importer.Unresolved, o.at, "this topic is left out, because Trestle uses names that start with $queue, $share and $temp itself; write the route by hand")
		case r.renames():
			renaming = append(renaming, r)
		default:
			plain = append(plain, r)
		}
	}
	// Mosquitto renames by the first matching line that has a prefix, and Trestle by the first matching route.
	routes := slices.Concat(renaming, plain)
	for i, r := range routes {
		// The first route also decides the QoS, so it must have the highest that any line gives its messages.
		for _, later := range routes[i+1:] {
			if r.mayShare(later) {
				r.qos = max(r.qos, later.qos)
			}
		}
		tables = append(tables, r.table())
		first := firstLevel(r.local + r.pattern)
		if strings.HasPrefix(first, "$") && !strings.HasPrefix(first, "$SYS") && !hasPlaceholder(first) {
			c.bridgedReservedTopics = importer.AppendNew(c.bridgedReservedTopics, typed(first+"/#"))
		}
	}
	i := slices.IndexFunc(routes, func(r route) bool { return r.qos == 2 })
	if i >= 0 {
		bridge.Note(importer.Warning, routes[i].at, "QoS 2 crosses as QoS 1, so a message may arrive twice after a lost connection")
	}
	return tables, nil
}

func (r route) table() *importer.Table {
	t := &importer.Table{Header: "[[bridge.route]]"}
	t.Set("direction", r.direction)
	t.Set("match", "")
	if r.pattern != "" {
		t.Set("match", typed(r.pattern))
	}
	setPrefix := func(key, prefix string) {
		if name.HasPrefix(prefix) || strings.HasPrefix(prefix, name.MQTTPrefix) {
			prefix = name.MQTTPrefix + prefix
		}
		if prefix != "" {
			t.Set(key, prefix)
		}
	}
	setPrefix("local_prefix", r.local)
	setPrefix("remote_prefix", r.remote)
	t.Set("qos", min(r.qos, 1))
	return t
}
