package mosquitto

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/importer"
	"github.com/trestle-mq/trestle/protocols"
)

const (
	defaultPort = "1883"
	loopback    = "127.0.0.1"
	anyHost     = "0.0.0.0"
	consolePort = "8161"
	// anyListeners starts a configuration in which listeners need no login and may use TLS.
	anyListeners = "allow_anonymous = true\ntls = {cert = 'a', key = 'a', ca = 'a'}\nlisten = "
)

// A listener is one of Mosquitto's, with the listener that it becomes.
type listener struct {
	config.Listener
	options section
	at      importer.Position
	// family is "IPv4" or "IPv6" if Mosquitto listens on every address of only that family.
	family string
	security
}

// listenerGaps leave the listener in the result.
var listenerGaps = []gap{
	{"accept_protocol_versions", refusesVersions, importer.Unresolved, "every listener accepts MQTT 3.1, 3.1.1 and 5"},
	{"use_username_as_clientid", (*option).isTrue, importer.Unresolved,
		"a client keeps the id that it sends, so sessions and %c go by that; give each client an id of its own, and write %u for %c in the rules"},
	{"max_qos", isOneOf("0", "1"), importer.Warning, "clients may use every QoS"},
	{"http_dir", isSet, importer.Warning, "a gateway serves no files; move them to a web server"},
}

func refusesVersions(o *option) bool {
	return !strings.Contains(o.value, "3") || !strings.Contains(o.value, "4") || !strings.Contains(o.value, "5")
}

// listenerBlockers would admit other clients than in Mosquitto, so their listener is left out.
var listenerBlockers = []gap{
	{"psk_hint", isSet, importer.Unresolved, "Trestle has no pre-shared keys, so this listener is left out; give its devices certificates or passwords"},
	{"proxy_protocol_v2_require_tls", (*option).isTrue, importer.Unresolved,
		"Trestle reads only the address in a PROXY header, so this listener is left out; have the load balancer insist on TLS"},
	{"protocol", isOneOf("http_api"), importer.Warning, "this listener is left out; a gateway has an HTTP API of its own"},
}

func (c *conversion) noteListener(rank importer.Rank, at importer.Position, format string, args ...any) {
	c.Top.NoteKey("listen", rank, at, format, args...)
}

// readListeners returns the listeners that can be carried over, with their files.
func (c *conversion) readListeners() (listeners []*listener, err error) {
	var all []*listener
	for _, options := range c.listeners {
		l, err := newListener(options)
		if err != nil {
			return nil, err
		}
		all = append(all, l)
	}
	implied, err := c.impliedListener()
	if err != nil {
		return nil, err
	}
	if implied != nil {
		all = append(all, implied)
	}
	for _, l := range all {
		if err := c.readSecurity(l); err != nil {
			return nil, err
		}
		if c.completeListener(l) && c.fitsBeside(l, listeners) {
			listeners = append(listeners, l)
		}
	}
	return listeners, nil
}

func newListener(options section) (*listener, error) {
	line := options.get("listener")
	parts := append(beforeComment(words(line.value)), "", "")
	port, err := strconv.ParseUint(parts[0], 10, 16)
	if err != nil || port == 0 && parts[1] == "" {
		return nil, line.at.Errorf("the listener's port is %.40q; write a number from 1 to 65535, and any address after a space", parts[0])
	}
	l := &listener{options: options, at: line.at}
	l.setAddress(parts[1], strconv.FormatUint(port, 10))
	return l, nil
}

func (l *listener) setAddress(host, port string) {
	l.family = map[string]string{"ipv4": "IPv4", "ipv6": "IPv6"}[l.options.get("socket_domain").word()]
	ip, _ := netip.ParseAddr(host)
	switch {
	case ip.IsUnspecified() && ip.Is4():
		l.family = "IPv4"
	case ip.IsUnspecified():
		l.family, host = "IPv6", anyHost
	case host != "":
		l.family = ""
	}
	l.Address = net.JoinHostPort(cmp.Or(host, anyHost), port)
}

// impliedListener returns the listener that Mosquitto opens without a listener line, or nil.
func (c *conversion) impliedListener() (*listener, error) {
	options := c.defaultListener
	port, address := options.get("port"), options.get("bind_address")
	l := &listener{options: options, at: c.main}
	switch {
	case port.number(1) < 1 || port.number(1) > 65535:
		return nil, port.at.Errorf("port is %s; write a number from 1 to 65535", port.word())
	case port != nil || address != nil:
		l.at = cmp.Or(port, address).at
		l.setAddress(address.word(), cmp.Or(port.word(), defaultPort))
	case len(c.listeners) == 0:
		c.noteListener(importer.Warning, l.at, "the file has no listener, so as in Mosquitto 2 only this machine can connect; "+
			"Mosquitto 1.6 listens on every address, which takes \"listener 1883\" in the file")
		l.isLocalOnly = true
		l.setAddress(loopback, defaultPort)
	default:
		cause := opensDefaultListener(options)
		if cause == nil {
			c.noteStrayOptions(options)
			return nil, nil
		}
		l.at = cause.at
		c.noteListener(importer.Warning, l.at, "%s follows no listener line in its file, so Mosquitto applies it to a further listener on port 1883", cause.name)
		l.setAddress("", defaultPort)
	}
	return l, nil
}

// opensDefaultListener returns an option that makes Mosquitto open the default listener beside the others, or nil.
func opensDefaultListener(options section) *option {
	isDefault := map[string]func(*option) bool{
		"max_connections": func(o *option) bool { return o.number(0) < 0 }, "max_qos": isOneOf("2"), "protocol": isOneOf("mqtt"),
		"tls_keyform": isOneOf("pem"), "allow_zero_length_clientid": (*option).isTrue,
	}
	const causes = `password_file plugin certfile keyfile cafile capath crlfile ciphers ciphers_tls1.3 psk_hint require_certificate
		use_identity_as_username use_subject_as_username use_username_as_clientid bind_interface mount_point socket_domain
		tls_engine tls_keyform max_connections max_qos protocol allow_zero_length_clientid`
	for cause := range strings.FieldsSeq(causes) {
		o, check := options.get(cause), isDefault[cause]
		if check == nil {
			check = (*option).isFalse
		}
		if o != nil && !check(o) {
			return o
		}
	}
	return nil
}

// noteStrayOptions is for the options of a default listener that is not opened.
func (c *conversion) noteStrayOptions(options section) {
	for _, o := range []*option{options.get("acl_file"), options.get("allow_anonymous")} {
		if o != nil {
			c.noteListener(importer.Warning, o.at, "%s follows no listener line in its file, so under per_listener_settings it has no effect", o.name)
		}
	}
}

// completeListener applies a listener's options. It reports false if the listener must be left out.
func (c *conversion) completeListener(l *listener) bool {
	noteGaps(&c.Top, "listen", l.options, listenerBlockers)
	if slices.ContainsFunc(listenerBlockers, func(g gap) bool { return slices.ContainsFunc(l.options[g.name], g.matters) }) {
		return false
	}
	_, port, _ := net.SplitHostPort(l.Address)
	protocol := l.options.get("protocol")
	l.Scheme = map[string]string{"": protocols.MQTT.Name, "mqtt": protocols.MQTT.Name, "websockets": protocols.WebSocket.Name}[protocol.word()]
	switch {
	case port == "0":
		c.noteListener(importer.Unresolved, l.at, "Trestle has no Unix sockets, so this listener is left out; move its clients to a listener on 127.0.0.1")
		return false
	case l.Scheme == "":
		c.noteListener(importer.Unresolved, protocol.at, "protocol %.40q is not mqtt or websockets, so this listener is left out", protocol.word())
		return false
	}
	noteGaps(&c.Top, "listen", l.options, listenerGaps)
	l.Proxy = l.options.get("enable_proxy_protocol").number(0) > 0
	device := l.options.get("bind_interface")
	if device != nil {
		l.setAddress(loopback, port)
	}
	if device != nil && device.value != "lo" {
		c.noteListener(importer.Unresolved, device.at, "a gateway listens on addresses, not on interfaces; put the address of %.40q in place of %s", device.value, l.Address)
	}
	return c.setMount(l) && c.setListenerTLS(l)
}

func (c *conversion) setMount(l *listener) bool {
	o := l.options.get("mount_point")
	if o == nil {
		return true
	}
	mount, err := name.ParseMount(o.value)
	if err != nil {
		c.noteListener(importer.Unresolved, o.at, "this listener is left out, because mount_point %.100q %v", o.value, err)
		return false
	}
	if string(mount) != o.value {
		c.noteListener(importer.Unresolved, o.at, "a mount ends in a slash, so a client's topic x becomes %.100q, where Mosquitto makes it %.100q; "+
			"check the rules, and the clients of other listeners", string(mount)+"x", o.value+"x")
	}
	l.Rules.Mount = mount
	return true
}

// fitsBeside reports whether a gateway can open a listener as well as some others.
func (c *conversion) fitsBeside(l *listener, others []*listener) bool {
	for _, other := range others {
		// One socket of a gateway serves both families.
		if l.family != "" && other.family != "" && l.Listener == other.Listener && l.security == other.security && sameTLS(l, other) {
			other.family = ""
			return false
		}
	}
	_, err := importer.Try(anyListeners + importer.FormatValue(append(urls(others), l.String())))
	if err != nil {
		c.noteListener(importer.Unresolved, l.at, "this listener is left out: %v", err)
	}
	return err == nil
}

func urls(listeners []*listener) (list []string) {
	for _, l := range listeners {
		list = append(list, l.String())
	}
	return list
}

// importListeners writes the keys at the top of the result.
func (c *conversion) importListeners(listeners []*listener, isOpen bool) {
	if isOpen && slices.ContainsFunc(listeners, func(l *listener) bool { return !l.Loopback() }) {
		c.Top.Set("allow_anonymous", true)
	}
	for _, l := range listeners {
		if l.family != "" {
			c.noteListener(importer.Warning, l.at, "%s takes both IPv4 and IPv6, where Mosquitto takes only %s; if that matters, write one of the machine's addresses", l.Address, l.family)
		}
	}
	origins := c.origins(listeners)
	listen := urls(listeners)
	isPortTaken := slices.ContainsFunc(listeners, func(l *listener) bool { return strings.HasSuffix(l.Address, ":"+consolePort) })
	if !isPortTaken && (!isOpen || isOpenToThisMachine(listeners) && len(origins) == 0) {
		listen = append(listen, "http://"+net.JoinHostPort(loopback, consolePort))
	} else {
		c.noteListener(importer.Hint, c.main, "the console is off; add an http:// listener for it once the gateway has a [[user]] with admin = true")
	}
	c.Top.Set("listen", listen)
	if len(origins) > 0 {
		c.Top.Set("allowed_origins", origins)
	}
}

// isOpenToThisMachine reports whether, at a gateway that needs no login, a console on loopback shows nobody more than the listeners do.
func isOpenToThisMachine(listeners []*listener) bool {
	return slices.ContainsFunc(listeners, func(l *listener) bool {
		return l.Rules.Mount == "" && l.ClientCert != requiresCertificate && (l.Loopback() || strings.HasPrefix(l.Address, anyHost+":"))
	})
}

// origins returns the web sites whose pages may open a WebSocket. Mosquitto allows all, unless a listener lists some.
func (c *conversion) origins(listeners []*listener) []string {
	var first []string
	for _, l := range listeners {
		if l.Scheme != protocols.WebSocket.Name {
			continue
		}
		own := []string{"*"}
		if l.options.get("websockets_origin") != nil {
			own = nil
		}
		for _, o := range l.options["websockets_origin"] {
			_, err := importer.Try("allowed_origins = [" + importer.Quote(o.value) + "]")
			if err != nil || strings.Contains(o.value, "*") || !strings.Contains(o.value, "://") {
				c.Top.NoteKey("allowed_origins", importer.Unresolved, o.at, "%.100q is left out, because it is not an origin such as https://example.com", o.value)
				continue
			}
			own = append(own, o.value)
		}
		if first != nil && !slices.Equal(first, own) {
			c.Top.NoteKey("allowed_origins", importer.Unresolved, l.at, "the WebSocket listeners allow different origins, but a gateway has one list; check it")
		}
		if first == nil || slices.Equal(first, []string{"*"}) {
			first = append([]string{}, own...)
		}
	}
	return first
}
