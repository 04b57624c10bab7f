package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/trestle-mq/trestle/protocols"
)

const peerExample = `"bridge://host:61616"`

// otherSchemes maps the schemes that other programs use to Trestle's.
var otherSchemes = map[string]string{
	"mqtts": "mqtt+tls", "mqtt+ssl": "mqtt+tls", "stomps": "stomp+tls", "stomp+ssl": "stomp+tls",
	"mqtt+ws": "ws", "mqtt+wss": "wss", "http": "ws", "https": "wss",
}

// protocolOfPeer returns the name of the protocol that a bridge speaks to a peer. Over WebSocket, that is MQTT.
func protocolOfPeer(peer Listener) string {
	if peer.Scheme == protocols.WebSocket.Name {
		return protocols.MQTT.Name
	}
	return peer.Scheme
}

var (
	peerLogin   = regexp.MustCompile(`(?s)^([\w+]+://)?.*@`)
	peerOptions = regexp.MustCompile(`(?s)\?.*`)
)

// redactPeer hides a URL's login and its options, where some services take a token.
func redactPeer(s string) string {
	return peerOptions.ReplaceAllString(peerLogin.ReplaceAllString(s, "$1***@"), "?***")
}

func parsePeer(s string) (Listener, error) {
	scheme, _, _ := strings.Cut(strings.ToLower(s), ":")
	_, authority, isURL := strings.Cut(s, "://")
	switch {
	case scheme == "static":
		return Listener{}, errors.New("is ActiveMQ's syntax for several brokers; give each gateway its own [[bridge]], with peers = [" + peerExample + "]")
	case scheme == "masterslave", scheme == "failover":
		return Listener{}, errors.New(`is ActiveMQ's syntax for a failover group; write peers = ["bridge://a:61616", "bridge://b:61616"]`)
	case scheme == "multicast", scheme == "discovery":
		return Listener{}, errors.New("needs discovery, which Trestle does not support; write the peer's address, as in " + peerExample)
	case strings.Contains(s, "@"):
		return Listener{}, errors.New("contains a login; remove everything up to the @, and set the bridge's user and password")
	case !isURL:
		return Listener{}, errors.New("is not a URL; write " + peerExample + ` for a gateway, or one such as "mqtt://host:1883" for another broker`)
	case strings.HasPrefix(authority, "*"):
		return Listener{}, errors.New("has * as its host; write the peer's host, as in " + peerExample)
	case strings.Contains(s, "?"):
		return Listener{}, errors.New("has options, which only a listener takes; remove the ? and what follows it")
	}
	peer, defaultPort, err := parsePeerScheme(scheme)
	if err != nil {
		return Listener{}, err
	}
	if slash := strings.IndexByte(authority, '/'); slash >= 0 && peer.Scheme == protocols.WebSocket.Name {
		authority, peer.Path = authority[:slash], authority[slash:]
		if _, err := url.ParseRequestURI(peer.Path); err != nil || strings.ContainsAny(peer.Path, " #") {
			return Listener{}, errors.New(`has an invalid path; write one such as "/mqtt", with spaces, # and % percent-encoded`)
		}
	}
	host, port, err := splitAuthority(authority)
	if err != nil {
		return Listener{}, err
	}
	peer.Address = net.JoinHostPort(host, cmp.Or(port, defaultPort))
	ip, port := peer.endpoint()
	switch {
	case ip.IsUnspecified():
		return Listener{}, errors.New("has no host to connect to; write the peer's host, as in " + peerExample)
	case port == "0":
		return Listener{}, errors.New("has port 0; write the port on which the peer listens")
	}
	return peer, nil
}

// parsePeerScheme differs from a listener's in the ports of WebSocket, which are the web's own at another maker's broker.
func parsePeerScheme(scheme string) (peer Listener, defaultPort string, err error) {
	if ours, ok := otherSchemes[scheme]; ok {
		return Listener{}, "", fmt.Errorf("has an unknown scheme; write %s:// for another broker, or %s for a gateway", ours, peerExample)
	}
	peer, defaultPort, err = parseScheme(scheme)
	switch {
	case err != nil:
		return Listener{}, "", errors.New("has an unknown scheme; write " + peerExample + " for a gateway, and for another broker " +
			"use mqtt, stomp, openwire or ws, or for TLS mqtt+tls, stomp+tls, openwire+tls or wss")
	case scheme == protocols.WebSocket.Name:
		return peer, "80", nil
	case scheme == protocols.WebSocket.TLSName:
		return peer, "443", nil
	}
	return peer, defaultPort, nil
}
