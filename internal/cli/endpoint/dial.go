package endpoint

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/coder/websocket"
)

// LoginMend ends the error of a refused login.
const LoginMend = "give a login in the URL, or in TRESTLE_USER and TRESTLE_PASSWORD"

// Patiently returns a context that ends after the Timeout, with TooSlow as its cause.
func (e *Endpoint) Patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	if e.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, e.Timeout, e.TooSlow())
}

// TooSlow is the error for an answer that has not come in time.
func (e *Endpoint) TooSlow() error {
	return fmt.Errorf("%s did not answer within %s; see the gateway's log, or raise --timeout", e, e.Timeout)
}

// HTTP returns a client that follows no redirect, so that a login and a change go only where they were sent.
func (e *Endpoint) HTTP() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: e.TLS, Proxy: http.ProxyFromEnvironment},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Dial opens a stream of bytes, which outlives ctx. The subprotocol is for a WebSocket.
func (e *Endpoint) Dial(ctx context.Context, subprotocol string) (net.Conn, error) {
	switch {
	case e.IsWebSocket():
		//nolint:bodyclose // the library closes it
		socket, _, err := websocket.Dial(ctx, e.String(), &websocket.DialOptions{HTTPClient: e.HTTP(), Subprotocols: []string{subprotocol}})
		if err != nil {
			return nil, err
		}
		return newWebSocket(socket), nil
	case e.TLS != nil:
		return (&tls.Dialer{Config: e.TLS}).DialContext(ctx, "tcp", e.Address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", e.Address)
}

// IsWebSocket reports whether the scheme is ws or wss.
func (e *Endpoint) IsWebSocket() bool { return e.Scheme == "ws" || e.Scheme == "wss" }

// Unreachable adds the mend to an error from connecting or from the first exchange.
func (e *Endpoint) Unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	mend := "check that the URL's scheme and port are those of one listener, and see the gateway's log"
	switch {
	case errors.Is(err, syscall.ECONNREFUSED) && strings.HasPrefix(e.Scheme, "http"):
		return fmt.Errorf("no gateway listens at %s; start one with trestle serve, or name another with --api URL", e)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("no gateway listens at %s; start one with trestle serve, or if that is a standby, use the active member", e)
	case errors.As(err, new(*net.DNSError)):
		mend = "check the host's name"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		mend = "name the authority that signed its certificate with --ca FILE"
	case errors.As(err, new(x509.HostnameError)):
		mend = "use a host name that its certificate lists"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		mend = "renew its certificate, or check this machine's clock"
	case strings.Contains(err.Error(), "remote error: tls"):
		mend = "give a certificate that it trusts with --cert FILE and --key FILE"
	}
	return fmt.Errorf("cannot talk to %s: %w; %s", e, err, mend)
}
