package activemq

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/importer"
	"github.com/trestle-mq/trestle/protocols"
)

const (
	// console stays on loopback, because ActiveMQ sets up its own in jetty.xml, which is not read.
	console = "http://127.0.0.1:8161"
	// anyListeners starts a configuration in which listeners need no login and may use TLS.
	anyListeners   = "allow_anonymous = true\ntls = {cert = 'a', key = 'a'}\nlisten = "
	maxMessageSize = 255 << 20
)

// schemes holds Trestle's plain and TLS scheme for each of ActiveMQ's protocols.
// A tcp connector also serves JMS clients; see withOpenWire.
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

func (im *conversion) importListeners(hasUsers bool) {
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
		extended := slices.Concat(listen, withOpenWire(l))
		if _, err := importer.Try(anyListeners + importer.FormatValue(extended)); err != nil {
			im.note(connector, "this connector is left out: %v", err)
			continue
		}
		listen = extended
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
	if len(listen) == 0 {
		im.note(connectors[0], "no connector was imported; for your clients, add an openwire://, stomp:// or mqtt:// address to listen")
	}
	if _, err := importer.Try(anyListeners + importer.FormatValue(append(slices.Clone(listen), console))); err == nil {
		listen = append(listen, console)
	}
	if open != nil {
		im.note(open, "the broker asks for no login, so allow_anonymous lets in anyone who can reach the gateway")
		im.Top.Set("allow_anonymous", true)
	}
	im.Top.Set("listen", listen)
	if frameSize > 0 {
		im.Add("[limits]").Set("max_message_size", frameSize)
	}
}

// withOpenWire returns the URLs that replace one connector. ActiveMQ serves JMS clients and
// other brokers on the same connector, so a bridge listener gets an openwire listener on its address.
func withOpenWire(l config.Listener) []string {
	if l.Scheme != protocols.Bridge.Name {
		return []string{l.String()}
	}
	forClients := l
	forClients.Scheme = protocols.OpenWire.Name
	return []string{forClients.String(), l.String()}
}

func (im *conversion) listener(connector *element, u uri, loopbackOnly bool) (config.Listener, bool) {
	address := u.address()
	if address == "" {
		im.note(connector, "the %.80q connector has no counterpart; its clients must move to OpenWire, STOMP or MQTT", u.scheme)
		return config.Listener{}, false
	}
	c, err := tryText(anyListeners+"[", address, "]")
	if err != nil {
		im.note(connector, "this connector is left out: %v", err)
		return config.Listener{}, false
	}
	l := c.Listen[0]
	if strings.HasPrefix(u.scheme, "auto") {
		im.note(connector, "the %.80q connector now serves only JMS clients and other gateways; give STOMP and MQTT clients listeners of their own", u.scheme)
	}
	if !l.Loopback() && loopbackOnly {
		im.note(connector, "the broker may protect %s in a way that was not imported, so it is moved to loopback; open it again once each client has a [[user]] with publish and subscribe lists", l)
		_, port, _ := net.SplitHostPort(l.Address)
		l.Address = net.JoinHostPort("127.0.0.1", port)
	}
	return l, true
}
