package activemq

import (
	"strings"
	"testing"
)

const certificate = "[tls]\ncert = 'gateway.pem'\nkey = 'gateway.key'\n"

func on(uris ...string) string {
	return `<transportConnector uri="` + strings.Join(uris, `"/><transportConnector uri="`) + `"/>`
}

// listen is the result of connectors without options, which the console joins.
func listen(addresses string) string {
	toml := "listen = '" + addresses + " http://127.0.0.1:8161'\n"
	if addresses != "" {
		toml += "limits.max_message_size = '100m'\n"
	}
	if strings.Contains(addresses, "mqtt") || strings.Contains(addresses, "ws") {
		toml += "limits.session_expiry = '36500d'\n"
	}
	return toml
}

func TestListeners(t *testing.T) {
	t.Parallel()
	const (
		both     = "openwire://localhost:1 bridge://localhost:1"
		anyPage  = "allowed_origins = '*'\n"
		checking = certificate + "ca = 'ca.pem'\n"
	)
	wantTranslations(t, []translation{
		{"loopback", on("stomp://localhost:1/", "mqtt+nio://[::1]:2"), listen("stomp://localhost:1 mqtt://[::1]:2"), ""},
		{"tcp", on("tcp://localhost:1"), listen(both), ""},
		{"auto", on("auto+nio://localhost:1"), listen(both), "!give any STOMP and MQTT clients listeners"},
		{"auto for one protocol", on("auto://localhost:1?auto.protocols=stomp"), listen("stomp://localhost:1"), ""},
		{"AMQP", on("amqp://localhost:1"), listen(""), "!its clients cannot connect"},
		{"one port twice", on("tcp://localhost:1", "ssl://localhost:1"), listen(both), "!same address"},
		{"placeholder", on("mqtt://0.0.0.0:${port}"), listen(""), "!${port}"},
		{"open", on("mqtt://0.0.0.0:1"), "allow_anonymous = true\n" + listen("mqtt://0.0.0.0:1"), "anyone who can reach"},
		{"unknown option", on("stomp://localhost:1?transport.guard=1"), listen("stomp://localhost:1"), `!"transport.guard"`},
		{"link stealing", on("stomp://localhost:1?allowLinkStealing=true"), listen("stomp://localhost:1"), "!allowLinkStealing"},
		{"MQTT on virtual topics", on("mqtt://localhost:1?transport.subscriptionStrategy=a"), listen("mqtt://localhost:1"), "!subscriptionStrategy"},
		{"limits", on("stomp://localhost:1?maximumConnections=2&amp;wireFormat.maxFrameSize=9999999999", "stomp://localhost:8161?maximumConnections=3"),
			"listen = 'stomp://localhost:1 stomp://localhost:8161'\nlimits = {max_message_size = '255m', max_connections = 5}", "255MiB"},

		{"other sites reach no open console", on("ws://localhost:1"),
			anyPage + strings.Replace(listen("ws://localhost:1"), " http://127.0.0.1:8161", "", 1), "allowed_origins"},
		{"other sites with logins", on("ws://localhost:1") + simpleLogin, anyPage + listen("ws://localhost:1") + simpleUser, "allowed_origins"},

		{"TLS never becomes plain", on("nio+ssl://localhost:1"),
			listen("openwire+tls://localhost:1?client_cert=none bridge+tls://localhost:1?client_cert=none") + certificate, "no Java store"},
		{"certificates for each listener", on("stomp+ssl://localhost:1?transport.needClientAuth=true", "stomp+ssl://localhost:2?wantClientAuth=true", "stomp+ssl://localhost:3"),
			listen("stomp+tls://localhost:1?client_cert=required stomp+tls://localhost:2?client_cert=optional stomp+tls://localhost:3?client_cert=none") + checking, "ca.pem"},
		{"revoked certificates", on("stomp+ssl://localhost:1?needClientAuth=true") + `<sslContext crlPath="a.crl"/>`,
			listen("stomp+tls://localhost:1?client_cert=required") + checking + "crl = 'revoked.pem'", "revoked.pem"},
		{"a trust manager", on("stomp+ssl://localhost:1") + `<sslContext><sslContext><trustManagers><bean class="Mine"/></trustManagers></sslContext></sslContext>`,
			listen("stomp+tls://localhost:1?client_cert=none") + certificate, `!"Mine"`},
	})
}
