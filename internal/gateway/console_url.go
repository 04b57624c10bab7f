package gateway

import (
	"net"
	"os"

	"github.com/trestle-mq/trestle/internal/config"
)

// consoleURL returns where a browser is most likely to find the console on these HTTP listeners, or "".
func consoleURL(listeners []config.Listener) string {
	if len(listeners) == 0 {
		return ""
	}
	best := listeners[0]
	for _, l := range listeners {
		if best.Loopback() && !l.Loopback() {
			best = l
		}
	}
	host, port, err := net.SplitHostPort(best.Address)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		host, err = os.Hostname()
	}
	if err != nil {
		return ""
	}
	if best.TLS {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}
