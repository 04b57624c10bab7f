// Package protocols is the one table of the message protocols that a gateway speaks. Listeners, the
// metrics, the HTTP API and the command line take their names and ports from it. It holds values only.
//
// Each protocol has an adapter in a package below this one, which turns its frames into calls
// of the core and back. No adapter imports another, and package transport has their sockets.
package protocols

import "slices"

// A Scheme is a kind of listener, as a URL names it with and without TLS.
type Scheme struct {
	Name, Port       string
	TLSName, TLSPort string
	// OpenByDefault says that a gateway with no listen setting has such a listener, on loopback.
	OpenByDefault bool
}

// A Protocol is one in which clients publish and subscribe. The Name of its Scheme also names it in the API and the metrics.
type Protocol struct {
	Scheme
	// Subprotocols are the names by which a WebSocket client asks for it.
	Subprotocols []string
}

// These are the protocols.
var (
	STOMP = &Protocol{
		Scheme:       Scheme{Name: "stomp", Port: "61613", TLSName: "stomp+tls", TLSPort: "61612", OpenByDefault: true},
		Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"},
	}
	MQTT = &Protocol{
		Scheme:       Scheme{Name: "mqtt", Port: "1883", TLSName: "mqtt+tls", TLSPort: "8883", OpenByDefault: true},
		Subprotocols: []string{"mqtt", "mqttv3.1", "mqttv3.1.1", "mqttv5"},
	}
	// OpenWire is the protocol of ActiveMQ's JMS clients. It has the ports of Bridge, and the two may share a socket.
	OpenWire = &Protocol{
		Scheme: Scheme{Name: "openwire", Port: "61616", TLSName: "openwire+tls", TLSPort: "61617", OpenByDefault: true},
	}
	All = []*Protocol{STOMP, MQTT, OpenWire}
)

// These are the listeners that belong to no one protocol.
var (
	WebSocket = Scheme{Name: "ws", Port: "61614", TLSName: "wss", TLSPort: "61619", OpenByDefault: true}
	HTTP      = Scheme{Name: "http", Port: "8161", TLSName: "https", TLSPort: "8162", OpenByDefault: true}
	Bridge    = Scheme{Name: "bridge", Port: "61616", TLSName: "bridge+tls", TLSPort: "61617"}
)

// Schemes returns every kind of listener.
func Schemes() (schemes []Scheme) {
	for _, p := range All {
		schemes = append(schemes, p.Scheme)
	}
	return append(schemes, WebSocket, HTTP, Bridge)
}

// DefaultPort returns the port of a URL that has a scheme and names no port, or "" for an unknown scheme.
func DefaultPort(scheme string) string {
	for _, s := range Schemes() {
		switch scheme {
		case s.Name:
			return s.Port
		case s.TLSName:
			return s.TLSPort
		}
	}
	return ""
}

// Subprotocols returns the WebSocket subprotocols of all protocols, the preferred ones first.
func Subprotocols() (names []string) {
	for _, p := range All {
		names = append(names, p.Subprotocols...)
	}
	return names
}

// ForSubprotocol returns the protocol that a WebSocket subprotocol stands for, or nil.
func ForSubprotocol(name string) *Protocol {
	for _, p := range All {
		if slices.Contains(p.Subprotocols, name) {
			return p
		}
	}
	return nil
}

// ForFirstByte returns the protocol of a WebSocket client that has named no subprotocol, from the first byte that it sends.
func ForFirstByte(first byte) *Protocol {
	const mqttConnect = 0x10
	if first == mqttConnect {
		return MQTT
	}
	return STOMP
}
