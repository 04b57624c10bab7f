package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// A Listener is one address that a gateway serves, and the protocol spoken there.
type Listener struct {
	// Scheme is stomp, mqtt, ws, http or bridge, with or without TLS.
	Scheme string
	// Address is host:port, for net.Listen. Port 0 asks for any free one.
	Address string
	TLS     bool
	// Proxy means that each connection starts with a PROXY protocol header.
	Proxy bool
}

const proxyOption = "proxy_protocol"

var schemes = []struct {
	name, port       string
	tlsName, tlsPort string
	byDefault        bool
}{
	{"stomp", "61613", "stomp+tls", "61612", true},
	{"mqtt", "1883", "mqtt+tls", "8883", true},
	{"ws", "61614", "wss", "61619", true},
	{"http", "8161", "https", "8162", true},
	{"bridge", "61616", "bridge+tls", "61617", false},
}

func defaultListeners() (listeners []Listener) {
	for _, scheme := range schemes {
		if scheme.byDefault {
			listeners = append(listeners, Listener{Scheme: scheme.name, Address: net.JoinHostPort("127.0.0.1", scheme.port)})
		}
	}
	return listeners
}

// String returns the URL, as the configuration spells it.
func (l Listener) String() string {
	spelling, options := l.Scheme, ""
	for _, scheme := range schemes {
		if l.TLS && scheme.name == l.Scheme {
			spelling = scheme.tlsName
		}
	}
	if l.Proxy {
		options = "?" + proxyOption + "=true"
	}
	return spelling + "://" + l.Address + options
}

// Loopback reports whether only this machine can connect. It looks up no name.
func (l Listener) Loopback() bool {
	ip, _ := l.endpoint()
	return ip.IsLoopback()
}

// endpoint returns the address to bind, which is not valid for a name that needs a lookup.
func (l Listener) endpoint() (ip netip.Addr, port string) {
	host, port, err := net.SplitHostPort(l.Address)
	switch {
	case err != nil:
		return netip.Addr{}, ""
	case host == "":
		return netip.IPv6Unspecified(), port
	case strings.EqualFold(host, "localhost"):
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), port
	}
	ip, _ = netip.ParseAddr(host)
	return ip.Unmap(), port
}

// conflictsWith reports whether l and other cannot both be opened.
func (l Listener) conflictsWith(other Listener) bool {
	ip, port := l.endpoint()
	otherIP, otherPort := other.endpoint()
	if port != otherPort || port == "0" {
		return false
	}
	return l.Address == other.Address || ip.IsUnspecified() || otherIP.IsUnspecified() || (ip.IsValid() && ip == otherIP)
}

func parseListener(s string) (Listener, error) {
	typed, authority, ok := strings.Cut(s, "://")
	if !ok {
		return Listener{}, errors.New(`is not a URL; write scheme://host:port, such as "mqtt://127.0.0.1:1883"`)
	}
	l, defaultPort, err := parseScheme(strings.ToLower(typed))
	if err != nil {
		return Listener{}, err
	}
	if strings.HasPrefix(authority, "*") {
		return Listener{}, errors.New("has * for a host; write 0.0.0.0 for every interface")
	}
	authority, option, hasOption := strings.Cut(authority, "?")
	if hasOption {
		if l.Proxy, err = parseProxyOption(option); err != nil {
			return Listener{}, err
		}
	}
	host, port, err := splitAuthority(authority)
	if err != nil {
		return Listener{}, err
	}
	l.Address = net.JoinHostPort(host, cmp.Or(port, defaultPort))
	return l, nil
}

func parseScheme(typed string) (l Listener, port string, err error) {
	var plain, encrypted []string
	for _, scheme := range schemes {
		switch typed {
		case scheme.name:
			return Listener{Scheme: scheme.name}, scheme.port, nil
		case scheme.tlsName:
			return Listener{Scheme: scheme.name, TLS: true}, scheme.tlsPort, nil
		}
		plain, encrypted = append(plain, scheme.name), append(encrypted, scheme.tlsName)
	}
	return Listener{}, "", fmt.Errorf("has an unknown scheme; use %s, or for TLS %s", alternatives(plain), alternatives(encrypted))
}

func parseProxyOption(option string) (bool, error) {
	setting, known := strings.CutPrefix(strings.ToLower(option), proxyOption+"=")
	if !known || truths[setting] == "" {
		return false, errors.New("has an unknown option; the only one is ?" + proxyOption + "=true")
	}
	return truths[setting] == "true", nil
}
