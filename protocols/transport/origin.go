package transport

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Origins keeps the pages of other sites from using a listener through a visitor's browser.
type Origins struct {
	// Allowed holds patterns in lower case. Each is "*", or has the form [scheme://][*.]host[:port].
	Allowed []string
	// Loopback is whether the listener is only meant for this machine.
	Loopback bool
	// Anonymous is whether a client gets in without a login.
	Anonymous bool
}

// CheckOrigin refuses a request made by a page that is not from this host, this machine or an allowed site.
func (o Origins) CheckOrigin(r *http.Request) error {
	origin := strings.ToLower(r.Header.Get("Origin"))
	if origin == "" || slices.Contains(o.Allowed, "*") {
		return nil
	}
	page, err := url.Parse(origin)
	if err == nil && page.Host != "" {
		ownHost := page.Hostname() == hostname(r.Host) && o.CheckHost(r) == nil
		allows := func(pattern string) bool {
			scheme, host := splitPattern(pattern)
			return (scheme == "" || scheme == page.Scheme) && matchesHost(host, page.Host)
		}
		if ownHost || isLoopback(page.Hostname()) || slices.ContainsFunc(o.Allowed, allows) {
			return nil
		}
	}
	return fmt.Errorf("origin %.200q is not allowed; add it to allowed_origins", origin)
}

// CheckHost guards against DNS rebinding, in which a site points its own name at the gateway so that
// the browser lets its page in. It refuses such names wherever the listener's address is its only protection.
func (o Origins) CheckHost(r *http.Request) error {
	host := hostname(r.Host)
	allows := func(pattern string) bool {
		_, allowed := splitPattern(pattern)
		return pattern == "*" || matchesHost(hostname(allowed), host)
	}
	switch {
	case host == "" || isLoopback(host) || slices.ContainsFunc(o.Allowed, allows):
		return nil
	case o.Loopback:
		return fmt.Errorf("host %.200q is not a name of this loopback listener; use localhost, or add the host to allowed_origins", host)
	case o.Anonymous && mayBeInPublicDNS(host):
		return fmt.Errorf("host %.200q could belong to another site, and this listener needs no login; "+
			"use its IP address, add the host to allowed_origins (TRESTLE_ALLOWED_ORIGINS), or require a login", host)
	}
	return nil
}

// mayBeInPublicDNS reports whether a site could register host. None can register an IP address,
// a name without a dot (as a Compose service has), or the name of a Kubernetes service.
func mayBeInPublicDNS(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return false
	}
	isKubernetesService := strings.HasSuffix(host, ".svc") || strings.HasSuffix(host, ".svc.cluster.local")
	return strings.Contains(host, ".") && !isKubernetesService
}

func splitPattern(pattern string) (scheme, host string) {
	if scheme, host, ok := strings.Cut(pattern, "://"); ok {
		return scheme, host
	}
	return "", pattern
}

func matchesHost(pattern, host string) bool {
	if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
		return strings.HasSuffix(host, suffix)
	}
	return pattern == host
}

func hostname(hostport string) string {
	host, _, err := net.SplitHostPort(hostport)
	if err == nil {
		hostport = host
	}
	return strings.ToLower(strings.Trim(hostport, "[]"))
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	if err == nil {
		return addr.Unmap().IsLoopback()
	}
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}
