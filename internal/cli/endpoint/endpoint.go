// Package endpoint is how a command reaches a gateway: the URL, the login and TLS.
// None of its errors shows a password.
package endpoint

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
)

// Options are what a URL does not say.
type Options struct {
	// User and Password fill in what the URL lacks.
	User, Password string
	// CA, Cert and Key name PEM files.
	CA, Cert, Key string
	// Timeout is how long the gateway may take over an answer. Zero is for ever.
	Timeout time.Duration
}

// An Endpoint is one listener of a gateway, and the means to get in.
type Endpoint struct {
	Scheme, Address, Path string
	User, Password        string
	TLS                   *tls.Config // nil for a plain scheme
	Timeout               time.Duration
}

// Parse reads a URL with one of the schemes. It quotes nothing of a bad one, since any piece might be the password.
func Parse(text string, options Options, schemes ...string) (*Endpoint, error) {
	scheme, rest, found := strings.Cut(text, "://")
	if scheme = strings.ToLower(scheme); !found || !slices.Contains(schemes, scheme) {
		return nil, fmt.Errorf("the URL must start with one of %s://, as in %s://127.0.0.1:%s",
			strings.Join(schemes, "://, "), schemes[0], protocols.DefaultPort(schemes[0]))
	}
	u, err := url.Parse(text)
	hostEnd := strings.IndexByte(rest, '/')
	if err != nil || u.Hostname() == "" || strings.ContainsAny(rest, "?#") || hostEnd >= 0 && strings.Contains(rest[hostEnd:], "@") {
		return nil, fmt.Errorf("the URL is malformed; write it as %s://USER:PASSWORD@HOST:PORT, "+
			"and percent-encode any of @ / ? # %% and space in the password, or set TRESTLE_PASSWORD", scheme)
	}
	if options.Timeout < 0 {
		return nil, errors.New("--timeout is negative; give a time such as 30s, or 0 for no limit")
	}
	e := &Endpoint{
		Scheme: scheme, Address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), protocols.DefaultPort(scheme))), Path: strings.TrimRight(u.EscapedPath(), "/"),
		User: cmp.Or(u.User.Username(), options.User), Password: options.Password, Timeout: options.Timeout,
	}
	if password, ok := u.User.Password(); ok {
		e.Password = password
	}
	if strings.HasSuffix(scheme, "+tls") || scheme == "wss" || scheme == "https" {
		e.TLS, err = options.loadTLS(u.Hostname())
	} else if options.CA+options.Cert+options.Key != "" {
		err = fmt.Errorf("--ca, --cert and --key are for TLS, and %s has none; use the gateway's TLS listener, or leave them out", e)
	}
	return e, err
}

// String is the URL without its login.
func (e *Endpoint) String() string { return e.Scheme + "://" + e.Address + e.Path }

var flagNames = strings.NewReplacer("tls.ca", "--ca", "tls.cert", "--cert", "tls.key", "--key")

func (o Options) loadTLS(host string) (*tls.Config, error) {
	if o.Cert == "" && o.Key != "" {
		return nil, errors.New("--key needs its certificate; add --cert FILE")
	}
	certificate, pool, err := config.TLS{CA: o.CA, Cert: o.Cert, Key: cmp.Or(o.Key, o.Cert)}.Load()
	if err != nil {
		return nil, errors.New(flagNames.Replace(err.Error()))
	}
	settings := &tls.Config{ServerName: host, RootCAs: pool, MinVersion: tls.VersionTLS12}
	if certificate != nil {
		settings.Certificates = []tls.Certificate{*certificate}
	}
	return settings, nil
}
