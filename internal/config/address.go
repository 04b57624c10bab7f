package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/protocols"
)

// A Listener is one address that a gateway serves, and the protocol spoken there.
type Listener struct {
	// Scheme is the Name of one of protocols.Schemes, with or without TLS.
	Scheme string
	// Address is host:port, as net.Listen takes it. Port 0 means any free port.
	Address string
	TLS     bool
	// Path is empty, except in a bridge's WebSocket peer. It starts with a slash, and is percent-encoded.
	Path string
	SocketOptions
	Rules access.Listener
}

func defaultListeners() (listeners []Listener) {
	for _, scheme := range protocols.Schemes() {
		if scheme.OpenByDefault {
			listeners = append(listeners, Listener{Scheme: scheme.Name, Address: net.JoinHostPort("127.0.0.1", scheme.Port)})
		}
	}
	return listeners
}

// String returns the listener's URL, as it is written in the configuration.
func (l Listener) String() string {
	schemeName := l.Scheme
	for _, scheme := range protocols.Schemes() {
		if l.TLS && scheme.Name == l.Scheme {
			schemeName = scheme.TLSName
		}
	}
	return schemeName + "://" + l.Address + l.Path + l.query()
}

// Loopback reports whether only this machine can connect. It does not resolve host names.
func (l Listener) Loopback() bool {
	ip, _ := l.endpoint()
	return ip.IsLoopback()
}

// endpoint returns the IP address and port to bind. The address is the zero value if the host needs a DNS lookup.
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

// isSameEndpoint reports whether two addresses are known to have one host and port. It does not resolve host names.
func (l Listener) isSameEndpoint(other Listener) bool {
	ip, port := l.endpoint()
	otherIP, otherPort := other.endpoint()
	return l.Address == other.Address || ip.IsValid() && ip == otherIP && port == otherPort
}

// SharesSocketWith reports whether one of two listeners is for JMS clients and the other for bridges, and they are otherwise alike.
// With port 0, each gets a port of its own.
func (l Listener) SharesSocketWith(other Listener) bool {
	_, port := l.endpoint()
	return l.mayShareWith(other) && l.isSameEndpoint(other) && port != "0" && l.TLS == other.TLS && l.SocketOptions == other.SocketOptions
}

// mayShareWith reports whether two listeners are of the kinds that can share a socket.
func (l Listener) mayShareWith(other Listener) bool {
	openWire, bridge := protocols.OpenWire.Name, protocols.Bridge.Name
	return l.Scheme == openWire && other.Scheme == bridge || l.Scheme == bridge && other.Scheme == openWire
}

// conflictFix says how to end a conflict between two listeners.
func (l Listener) conflictFix(other Listener) string {
	const move = "give one of them another port"
	switch {
	case !l.mayShareWith(other):
		return move
	case l.TLS != other.TLS:
		return "they can share it only if both use TLS or neither does, so change one's scheme, or " + move
	case l.Proxy != other.Proxy:
		return "they can share it only if both have " + proxyOption + " or neither does, so make them alike, or " + move
	case l.SocketOptions != other.SocketOptions:
		return "they can share it only if they have the same TLS options, so make them alike, or " + move
	default:
		return "they can share a port only on the same host, so write the same host in both, or " + move
	}
}

// conflictsWith reports whether l and other cannot both be opened.
func (l Listener) conflictsWith(other Listener) bool {
	ip, port := l.endpoint()
	otherIP, otherPort := other.endpoint()
	if port != otherPort || port == "0" || l.SharesSocketWith(other) {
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
		return Listener{}, errors.New("has * as its host; write 0.0.0.0 for every interface")
	}
	authority, option, hasOption := strings.Cut(authority, "?")
	if hasOption {
		if err := l.parseQuery(option); err != nil {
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
	for _, scheme := range protocols.Schemes() {
		switch typed {
		case scheme.Name:
			return Listener{Scheme: scheme.Name}, scheme.Port, nil
		case scheme.TLSName:
			return Listener{Scheme: scheme.Name, TLS: true}, scheme.TLSPort, nil
		}
		plain, encrypted = append(plain, scheme.Name), append(encrypted, scheme.TLSName)
	}
	return Listener{}, "", fmt.Errorf("has an unknown scheme; use %s, or for TLS %s", alternatives(plain), alternatives(encrypted))
}

var (
	hostName   = regexp.MustCompile(`^[\w-]{1,63}(\.[\w-]{1,63})*\.?$`)
	onlyDigits = regexp.MustCompile(`^[\d.]+$`)
)

// splitAuthority parses the host[:port] of a listener or an origin. Either
// result may be empty. An IPv6 host is returned without its brackets.
func splitAuthority(s string) (host, port string, err error) {
	s = strings.TrimSuffix(s, "/")
	switch {
	case strings.Contains(s, "@"):
		return "", "", errors.New("contains a login; remove everything up to the @")
	case strings.ContainsAny(s, "/?#"):
		return "", "", errors.New("has a path or options; end it after the host and port")
	}
	colon := strings.LastIndexByte(s, ':')
	if colon <= strings.LastIndexByte(s, ']') {
		host, err = parseHost(s)
		return host, "", err
	}
	host, err = parseHost(s[:colon])
	if err != nil {
		return "", "", err
	}
	number, err := strconv.ParseUint(s[colon+1:], 10, 16)
	if err != nil {
		return "", "", errors.New("has an invalid port; write a number up to 65535, or leave out the colon")
	}
	return host, strconv.FormatUint(number, 10), nil
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

func parseHost(host string) (string, error) {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		ip, err := netip.ParseAddr(host[1 : len(host)-1])
		if err == nil && ip.Is6() {
			return ip.String(), nil
		}
	}
	if strings.ContainsAny(host, ":[]") {
		return "", errors.New("has an invalid host; write an IPv6 address in brackets, as in [::1]:1883")
	}
	if host == "" || isIP(host) {
		return host, nil
	}
	if !hostName.MatchString(host) || onlyDigits.MatchString(host) {
		return "", errors.New("has an invalid host; write an IP address, or a name in ASCII letters, digits, hyphens and dots")
	}
	return strings.ToLower(host), nil
}

// originScheme accepts any scheme, because apps and browser extensions have their own.
var originScheme = regexp.MustCompile(`^[a-z][a-z\d+.-]*://`)

// impliedPorts are the ports that a browser leaves out of its Origin header.
var impliedPorts = map[string]string{"http://": "80", "https://": "443"}

func parseOrigin(s string) (string, error) {
	if s == "*" {
		return s, nil
	}
	s = strings.ToLower(s)
	scheme := originScheme.FindString(s)
	if scheme == "ws://" || scheme == "wss://" {
		return "", errors.New(`is a WebSocket address; write the site of the page that opens the WebSocket, such as "https://app.example.com"`)
	}
	authority, subdomains := strings.CutPrefix(s[len(scheme):], "*.")
	if strings.Contains(strings.SplitN(authority, "/", 2)[0], "*") {
		return "", errors.New(`has a misplaced *; write "*" for any site, or "*.example.com" for subdomains`)
	}
	host, port, err := splitAuthority(authority)
	switch {
	case err != nil:
		return "", err
	case host == "":
		return "", errors.New(`has no host; write a site such as "https://app.example.com"`)
	case strings.Contains(host, ":"):
		host = "[" + host + "]"
	}
	if subdomains {
		host = "*." + host
	}
	if port != "" && port != impliedPorts[scheme] {
		host += ":" + port
	}
	return scheme + host, nil
}
