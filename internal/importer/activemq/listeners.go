package activemq

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/config"
)

const (
	// console stays on loopback, because ActiveMQ sets up its own in jetty.xml, which is not read.
	console = "http://127.0.0.1:8161"
	// anyListeners starts a configuration in which listeners need no login and may use TLS.
	anyListeners   = "allow_anonymous = true\ntls = {cert = 'a', key = 'a'}\nlisten = "
	maxMessageSize = 255 << 20
)

// schemes holds Trestle's plain and TLS scheme for each of ActiveMQ's protocols.
var schemes = map[string][2]string{
	"stomp": {"stomp", "stomp+tls"},
	"mqtt":  {"mqtt", "mqtt+tls"},
	"ws":    {"ws", "wss"},
	"tcp":   {"bridge", "bridge+tls"},
}

// address returns Trestle's URL for u, or "" for a protocol that Trestle does not speak.
func (u uri) address() string {
	protocol, secure := u.protocol()
	ours, known := schemes[protocol]
	switch {
	case !known:
		return ""
	case secure:
		return ours[1] + "://" + u.authority
	}
	return ours[0] + "://" + u.authority
}

func (im *importer) importListeners(hasUsers bool) {
	connectors := im.root.find("transportConnector")
	loopbackOnly := im.hasUntranslatedSecurity(hasUsers)
	var listen []string
	var open *element
	var frameSize int64
	for _, connector := range connectors {
		connector.get("name")
		u := parseURI(connector.get("uri"), 0)
		l, ok := im.listener(connector, u, loopbackOnly)
		if !ok {
			connector.handled = true
			continue
		}
		if _, err := try(anyListeners + formatValue(append(slices.Clone(listen), l.String()))); err != nil {
			im.note(connector, "this connector is left out: %v", err)
			continue
		}
		listen = append(listen, l.String())
		if open == nil && !l.Loopback() && !hasUsers {
			open = connector
		}
		if l.TLS {
			im.tls.serving = cmp.Or(im.tls.serving, connector)
			if takeClientAuth(u.options) {
				im.tls.checkingClients = connector
			}
		}
		size, err := strconv.ParseInt(u.options.Get("wireFormat.maxFrameSize"), 10, 64)
		if err == nil && size > 0 {
			u.options.Del("wireFormat.maxFrameSize")
			frameSize = max(frameSize, min(size, maxMessageSize))
			if size > maxMessageSize {
				im.note(connector, "wireFormat.maxFrameSize was changed to 255MiB, which is the maximum in Trestle")
			}
		}
		im.noteOptions(connector, u.options)
	}
	if len(connectors) == 0 {
		return
	}
	if !slices.ContainsFunc(listen, func(l string) bool { return !strings.HasPrefix(l, "bridge") }) {
		im.note(connectors[0], "no STOMP or MQTT connector was imported; for your clients, add a stomp:// or mqtt:// address to listen")
	}
	if _, err := try(anyListeners + formatValue(append(slices.Clone(listen), console))); err == nil {
		listen = append(listen, console)
	}
	if open != nil {
		im.note(open, "the broker asks for no login, so allow_anonymous lets in anyone who can reach the gateway")
		im.top.set("allow_anonymous", true)
	}
	im.top.set("listen", listen)
	if frameSize > 0 {
		im.add("[limits]").set("max_message_size", frameSize)
	}
}

func (im *importer) listener(connector *element, u uri, loopbackOnly bool) (config.Listener, bool) {
	address := u.address()
	if address == "" {
		im.note(connector, "the %.80q connector has no counterpart; its clients must move to STOMP or MQTT", u.scheme)
		return config.Listener{}, false
	}
	c, err := tryText(anyListeners+"[", address, "]")
	if err != nil {
		im.note(connector, "this connector is left out: %v", err)
		return config.Listener{}, false
	}
	l := c.Listen[0]
	if strings.HasPrefix(l.Scheme, "bridge") {
		im.note(connector, "Trestle does not speak OpenWire, so the %.80q connector serves only other gateways; its clients must move to STOMP or MQTT", u.scheme)
	}
	if !l.Loopback() && loopbackOnly {
		im.note(connector, "the broker may protect %s in a way that was not imported, so it is moved to loopback; open it again once each client has a [[user]] with publish and subscribe lists", l)
		_, port, _ := net.SplitHostPort(l.Address)
		l.Address = net.JoinHostPort("127.0.0.1", port)
	}
	return l, true
}
