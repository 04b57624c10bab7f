package gateway

import (
	"crypto/tls"
	"net"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/protocols"
)

// clientListeners implements admin.Active.Listeners.
func (t *term) clientListeners() []admin.Listener {
	s, list := t.gateway.settings.Load(), []admin.Listener{}
	for _, l := range t.listeners.addresses() {
		if l.Scheme == protocols.Bridge.Name {
			continue
		}
		scheme, _, _ := strings.Cut(l.String(), "://")
		host, portText, _ := net.SplitHostPort(l.Address) // An open listener's address is well formed.
		port, _ := strconv.Atoi(portText)
		if net.ParseIP(host).IsUnspecified() {
			host = ""
		}
		list = append(list, admin.Listener{
			Scheme: scheme, Host: host, Port: port, TLS: l.TLS, Loopback: l.Loopback(), Mounted: l.Rules.Mount != "", NeedsProxy: l.Proxy,
			NeedsLogin:       !s.users.Open() && l.Rules.AnonymousRole == "",
			NeedsCertificate: l.TLS && clientAuth(l, s.TLS) == tls.RequireAndVerifyClientCert,
		})
	}
	return list
}
