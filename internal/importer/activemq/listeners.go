package activemq

import (
	"cmp"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

const (
	// console stays on loopback, because ActiveMQ sets up its own in jetty.xml, which is not read.
	console = "http://127.0.0.1:8161"
	// anyListeners starts a configuration in which any listeners are valid.
	anyListeners   = "allow_anonymous = true\ntls = {cert = 'a', key = 'a', ca = 'a'}\nlisten = "
	maxMessageSize = 255 << 20
	// usualFrameSize is that of ActiveMQ's stock file. It stands in for a connector that sets no limit.
	usualFrameSize = 100 << 20
)

// schemes holds Trestle's schemes for each of ActiveMQ's protocols. A tcp connector serves JMS clients and other brokers alike.
var schemes = map[string][]string{"stomp": {"stomp"}, "mqtt": {"mqtt"}, "ws": {"ws"}, "tcp": {"openwire", "bridge"}}

// address returns u's host and port behind one of Trestle's schemes, in its TLS form if u has TLS.
func (u uri) address(scheme string) string {
	_, secure := u.protocol()
	switch {
	case secure && scheme == "ws":
		scheme = "wss"
	case secure:
		scheme += "+tls"
	}
	return scheme + "://" + u.authority
}

// A listenerSet gathers what the connectors come to.
type listenerSet struct {
	// bare has the addresses of listen without their options.
	listen, bare []string
	connectors   int
	frameSize    int64
	// connections is the sum of the connectors' limits, and limited the number of those that have one.
	connections int64
	limited     []*bean
	// exposed is a connector that other machines can reach, and webSocket one that browsers can use.
	exposed, webSocket *bean
}

// connectors returns the broker's connectors of a kind, with one for each address in its list of plain URIs.
func (im *conversion) connectors(kind string) []*bean {
	connectors := im.broker.children(kind+"s", kind)
	for _, v := range im.broker.values(kind + "URIs") {
		if v.bean != nil {
			continue
		}
		for _, address := range splitOutsideParentheses(v.text) {
			connector := &bean{kind: kind, at: im.broker.at, used: true}
			connector.properties = []*property{{name: "uri", at: connector.at, values: []value{{text: address}}}}
			connectors = append(connectors, connector)
		}
	}
	return connectors
}

func (im *conversion) importListeners(l *logins) {
	connectors := im.connectors("transportConnector")
	if len(connectors) == 0 && im.fragment {
		return
	}
	var set listenerSet
	for _, connector := range connectors {
		connector.standsAt(&im.Top, "listen")
		if !im.addConnector(&set, connector, l) {
			connector.dismiss()
		}
	}
	if set.connectors == 0 {
		im.Top.NoteKey("listen", importer.Warning, im.broker.at, "no connector was imported; for your clients, add an openwire://, stomp:// or mqtt:// address")
	}
	if set.exposed != nil && !l.required {
		im.Top.Set("allow_anonymous", true)
		im.Top.NoteKey("allow_anonymous", importer.Warning, set.exposed.at, "the broker asks for no login, so anyone who can reach the gateway gets in")
	}
	_, consoleErr := importer.Try(anyListeners + importer.FormatValue(append(set.bare, console)))
	hasConsole := consoleErr == nil
	if set.webSocket != nil {
		im.Top.Set("allowed_origins", []string{"*"})
		rank, advice := importer.Hint, ""
		// The same key guards the console, which any site could then use through an operator's browser.
		if !l.required {
			hasConsole = false
			rank, advice = importer.Warning, ", and then add the console to listen as "+console+", which is left out so that other sites cannot use it"
		}
		im.Top.NoteKey("allowed_origins", rank, set.webSocket.at, "as in ActiveMQ, a page of any site may open a WebSocket; list only your own sites in allowed_origins%s", advice)
	}
	if hasConsole {
		set.listen = append(set.listen, console)
	}
	im.Top.Set("listen", set.listen)
	im.importLimits(&set)
}

func (im *conversion) addConnector(set *listenerSet, connector *bean, l *logins) (added bool) {
	text, known := im.text(connector, "uri")
	if !known {
		return false
	}
	if !im.boolean(connector, "autoStart", true) {
		im.unresolved(connector, "this connector is left out, because the broker did not start it by itself; add it to listen if it was started by hand")
		return false
	}
	u := parseURI(text, 0)
	protocol := im.connectorProtocol(connector, u)
	if schemes[protocol] == nil {
		im.unresolved(connector, "the %.40q connector is left out, so its clients cannot connect; move any that you have to OpenWire, STOMP or MQTT", u.scheme)
		return false
	}
	bare := slices.Clone(set.bare)
	for _, scheme := range schemes[protocol] {
		bare = append(bare, u.address(scheme))
	}
	c, err := importer.Try(anyListeners + importer.FormatValue(bare))
	if err != nil {
		im.unresolved(connector, "this connector is left out: %v", err)
		return false
	}
	set.bare = bare
	set.connectors++
	clientCert := im.clientCertificates(connector, u, l)
	for _, listener := range c.Listen[len(set.listen):] {
		options := url.Values{}
		if clientCert != "" {
			options.Set("client_cert", clientCert)
		}
		takesOnlyCertificates := l.byCertificate && listener.TLS
		if l.anonymousRole != "" && listener.Scheme != "bridge" && !takesOnlyCertificates {
			options.Set("anonymous_role", l.anonymousRole)
		}
		set.listen = append(set.listen, strings.TrimSuffix(listener.String()+"?"+options.Encode(), "?"))
		im.serves[listener.Scheme] = true
		if !listener.Loopback() {
			set.exposed = cmp.Or(set.exposed, connector)
		}
	}
	if protocol == "ws" {
		set.webSocket = cmp.Or(set.webSocket, connector)
	}
	im.checkLinkStealing(connector, u, protocol)
	im.takeLimits(set, connector, u)
	im.auditOptions(connector, u.options)
	return true
}

// connectorProtocol is uri.protocol, except that an auto connector may be limited to one protocol.
func (im *conversion) connectorProtocol(connector *bean, u uri) string {
	protocol, _ := u.protocol()
	if !strings.HasPrefix(u.scheme, "auto") {
		return protocol
	}
	only := strings.Join(takeOption(u.options, "auto.protocols"), ",")
	switch only {
	case "default":
	case "stomp", "mqtt", "amqp":
		return only
	default:
		im.unresolved(connector, "the %.40q connector now serves only JMS clients and other gateways; give any STOMP and MQTT clients listeners on other ports", u.scheme)
	}
	return protocol
}

// checkLinkStealing compares the connector with a gateway, where only an MQTT client takes over a client id that is in use.
func (im *conversion) checkLinkStealing(connector *bean, u uri, protocol string) {
	isMQTT := protocol == "mqtt"
	steals := im.boolean(connector, "allowLinkStealing", isMQTT)
	for _, text := range takeOption(u.options, "allowLinkStealing") {
		steals = booleans[strings.ToLower(text)]
	}
	if steals != isMQTT && protocol != "ws" {
		im.unresolved(connector, "allowLinkStealing is not carried over; a second connection with the same client id replaces the first in MQTT, and is refused in JMS and STOMP")
	}
}

func (im *conversion) takeLimits(set *listenerSet, connector *bean, u uri) {
	limit := func(option string) (largest int64) {
		for _, text := range takeOption(u.options, option) {
			n, err := strconv.ParseInt(text, 10, 64)
			if err != nil {
				im.unresolved(connector, "the option %s is not a whole number; correct it and import again", option)
			}
			largest = max(largest, n)
		}
		return largest
	}
	size := cmp.Or(max(limit("maxFrameSize"), limit("maxDataLength")), usualFrameSize)
	if size > maxMessageSize {
		im.warn(connector, "the largest frame became 255MiB, which is the maximum in Trestle")
	}
	set.frameSize = max(set.frameSize, min(size, maxMessageSize))
	connections := limit("maximumConnections")
	if connections > 0 {
		set.connections = min(set.connections+min(connections, math.MaxInt32), math.MaxInt32)
		set.limited = append(set.limited, connector)
	}
}

func (im *conversion) importLimits(set *listenerSet) {
	if set.connectors == 0 {
		return
	}
	t := im.Table("[limits]")
	t.Set("max_message_size", set.frameSize)
	if set.frameSize%(1<<20) == 0 {
		t.Set("max_message_size", strconv.FormatInt(set.frameSize>>20, 10)+"MiB")
	}
	switch len(set.limited) {
	case 0:
	case set.connectors:
		t.Set("max_connections", set.connections)
		if set.connectors > 1 {
			t.Comments = append(t.Comments, "These hold for all listeners together: the largest maxFrameSize, and the sum of maximumConnections.")
		}
	default:
		im.warn(set.limited[0], "maximumConnections is not carried over, because other connectors have none; limits.max_connections limits all listeners together")
	}
	if im.serves["mqtt"] || im.serves["ws"] {
		timeout := im.milliseconds(im.broker, "offlineDurableSubscriberTimeout", -1)
		t.Set("session_expiry", duration(max(cmp.Or(timeout, longestMilliseconds), 1000)))
	}
}
