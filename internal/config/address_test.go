package config

import "testing"

func TestListeners(t *testing.T) {
	for _, tc := range []struct {
		text, want string
		loopback   bool
	}{
		{"stomp://127.0.0.1", "stomp://127.0.0.1:61613", true},
		{"mqtt://127.9.9.9", "mqtt://127.9.9.9:1883", true},
		{"WS://LocalHost/", "ws://localhost:61614", true},
		{"bridge://localhost", "bridge://localhost:61616", true},
		{"bridge://0.0.0.0", "bridge://0.0.0.0:61616", false},
		{"openwire://localhost", "openwire://localhost:61616", true},
		{"openwire+tls://0.0.0.0", "openwire+tls://0.0.0.0:61617", false},
		{"http://[::1]", "http://[::1]:8161", true},
		{"mqtt://[0:0::1]:0", "mqtt://[::1]:0", true},
		{"mqtt://[::ffff:127.0.0.1]:01", "mqtt://[::ffff:127.0.0.1]:1", true},
		{"stomp+tls://localhost", "stomp+tls://localhost:61612", true},
		{"MQTT+TLS://0.0.0.0", "mqtt+tls://0.0.0.0:8883", false},
		{"wss://localhost", "wss://localhost:61619", true},
		{"https://localhost", "https://localhost:8162", true},
		{"bridge+tls://localhost/?proxy_protocol=on", "bridge+tls://localhost:61617?proxy_protocol=true", true},
		{"mqtt://0.0.0.0:1?proxy_protocol=true", "mqtt://0.0.0.0:1?proxy_protocol=true", false},
		{"mqtt://localhost?proxy_protocol=false", "mqtt://localhost:1883", true},
		{"mqtt://0.0.0.0:65535", "mqtt://0.0.0.0:65535", false},
		{"mqtt://[::]", "mqtt://[::]:1883", false},
		{"mqtt://:7000", "mqtt://:7000", false},
		{"mqtt://", "mqtt://:1883", false},
		{"mqtt://192.0.2.1", "mqtt://192.0.2.1:1883", false},
		{"mqtt://localhost.example.com", "mqtt://localhost.example.com:1883", false},
	} {
		t.Run(tc.text, func(t *testing.T) {
			line := "listen = ['" + tc.text + "']\ntls = {cert = 'a', key = 'b'}"
			l := mustParse(t, "allow_anonymous = true\n"+line).Listen[0]
			wantEqual(t, l.String(), tc.want)
			wantEqual(t, l.Loopback(), tc.loopback)
			if tc.loopback {
				mustParse(t, line)
			} else {
				wantRejections(t, []rejection{{"guarded", line, "1: …allow_anonymous = true"}})
			}
		})
	}
}

func TestBadListeners(t *testing.T) {
	var rejections []rejection
	for items, want := range map[string]string{
		``:                             "has 0 addresses",
		`'127.0.0.1:1883'`:             "is not a URL",
		`'tcp://localhost'`:            "use stomp, mqtt, openwire, ws, http or bridge",
		`'ws://localhost/mqtt'`:        "has a path",
		`'stomp://localhost?a=1'`:      "has an unknown option",
		`'ws://a?proxy_protocol=v2'`:   "proxy_protocol that is neither true nor false",
		`'wss://a'`:                    "set cert and key under [tls]",
		`'ws://a:b@localhost'`:         "contains a login",
		`'ws://localhost:65536'`:       "has an invalid port",
		`'ws://localhost:'`:            "has an invalid port",
		`'ws://::1'`:                   "in brackets",
		`'ws://[::1'`:                  "in brackets",
		`'ws://127.0.0.256'`:           "has an invalid host",
		`'ws://*:1'`:                   "write 0.0.0.0",
		`'ws://a:1', 'mqtt://A:1'`:     "same address as ws://a:1",
		`'ws://a:1883', 'mqtt://a'`:    "same address",
		`'ws://:1', 'ws://[::1]:1'`:    "same address",
		`'ws://a:1', 'ws://0.0.0.0:1'`: "same address",

		`'ws://localhost', 'ws://127.0.0.1'`: "same address",

		`'openwire://a:1', 'stomp://a:1'`:                  "same address as openwire://a:1; give one of them another port",
		`'openwire://a', 'bridge://a', 'openwire://a'`:     "same address as openwire://a:61616; give one of them another port",
		`'openwire://127.0.0.1', 'bridge://0.0.0.0'`:       "write the same host in both",
		`'bridge://a', 'openwire://a?proxy_protocol=true'`: "only if both have proxy_protocol",
	} {
		rejections = append(rejections, rejection{items, "allow_anonymous = true\nlisten = [" + items + "]", "2: listen…" + want})
	}
	wantRejections(t, rejections)
}

func TestListenersThatDoNotConflict(t *testing.T) {
	for _, items := range []string{
		"ws://localhost:0 mqtt://localhost:0", "ws://127.0.0.1:1 ws://[::1]:1", "ws://a:1 ws://b:1", "ws://:1 ws://:2",
	} {
		wantEqual(t, len(mustParse(t, "allow_anonymous = true\nlisten = '"+items+"'").Listen), 2)
	}
}

func TestOrigins(t *testing.T) {
	for text, want := range map[string]string{
		"*":                           "*",
		"HTTPS://App.Example.com/":    "https://app.example.com",
		"https://app.example.com:443": "https://app.example.com",
		"http://app.example.com:443":  "http://app.example.com:443",
		"app.example.com:80":          "app.example.com:80",
		"*.example.com":               "*.example.com",
		"https://*.example.com:8443":  "https://*.example.com:8443",
		"http://[::1]:3000":           "http://[::1]:3000",
		"capacitor://localhost":       "capacitor://localhost",
	} {
		t.Run(text, func(t *testing.T) {
			wantEqual(t, mustParse(t, "allowed_origins = ['"+text+"']").AllowedOrigins, []string{want})
		})
	}
	var rejections []rejection
	for text, want := range map[string]string{
		"https://example.com/app": "has a path",
		"example.com/*":           "has a path",
		"https://":                "has no host",
		"":                        "has no host",
		"app.*.com":               "misplaced *",
		"example.com:*":           "misplaced *",
		"wss://example.com":       "the site of the page",
		"https://bücher.example":  "ASCII",
	} {
		rejections = append(rejections, rejection{text, "allowed_origins = ['" + text + "']", "1: allowed_origins…" + want})
	}
	wantRejections(t, rejections)
}

func TestOpenWireAndABridgeShareASocket(t *testing.T) {
	const settings = "allow_anonymous = true\ntls = {cert = 'a', key = 'b'}\nlisten = "
	for items, shares := range map[string]bool{
		"openwire://a bridge://a":                                                 true,
		"bridge://localhost openwire://127.0.0.1":                                 true,
		"openwire+tls://a?proxy_protocol=true bridge+tls://a?proxy_protocol=true": true,
		"openwire://a bridge+tls://a":                                             false,
		"openwire://a bridge://b":                                                 false,
		"openwire://a:0 bridge://a:0":                                             false,
	} {
		listen := mustParse(t, settings+"'"+items+"'").Listen
		wantEqual(t, listen[0].SharesSocketWith(listen[1]), shares)
	}
	wantRejections(t, []rejection{{"TLS on one", settings + "'openwire://a:1 bridge+tls://a:1'", "3: listen…only if both use TLS"}})
}
