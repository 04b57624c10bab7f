// Package endpoint connects a command to a gateway. It owns the URL, the login and the TLS settings. None of its
// errors contains a password.
package endpoint

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coder/websocket"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
)

// Options are the settings of a connection that are not part of its URL.
type Options struct {
	// User and Password are used if the URL lacks them.
	User, Password string
	// Token is used instead of User and Password, unless the URL has a login.
	Token string
	// CA, Cert and Key name PEM files.
	CA, Cert, Key string
	// Timeout is how long the gateway may take to respond. Zero means no limit.
	Timeout time.Duration
}

// An Endpoint is one listener of a gateway, with the credentials for it.
type Endpoint struct {
	Scheme, Address, Path string
	User, Password        string
	IsToken               bool        // IsToken says that Password is a token.
	TLS                   *tls.Config // TLS is nil for a scheme without TLS.
	Timeout               time.Duration
}

// jmsSchemes name an OpenWire listener.
var jmsSchemes = []string{protocols.OpenWire.Name, protocols.OpenWire.TLSName}

// Parse reads a URL that has one of the given schemes. Its errors quote no part of a bad URL, since any part might be
// the password.
func Parse(text string, options Options, schemes ...string) (*Endpoint, error) {
	scheme, rest, found := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	if found && slices.Contains(jmsSchemes, scheme) {
		return nil, fmt.Errorf("%s:// is for JMS programs, and this command does not speak OpenWire; use the gateway's %s listener, as in %s://127.0.0.1:%s, "+
			"which reaches the same queues and topics", scheme, schemes[0], schemes[0], protocols.DefaultPort(schemes[0]))
	}
	if !found || !slices.Contains(schemes, scheme) {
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
	if options.Token != "" && u.User == nil {
		// STOMP and MQTT carry a token as the password, and the gateway ignores the user name beside it.
		e.User, e.Password, e.IsToken = "token", options.Token, true
	}
	if strings.HasSuffix(scheme, "+tls") || scheme == "wss" || scheme == "https" {
		e.TLS, err = options.loadTLS(u.Hostname())
	} else if options.CA+options.Cert+options.Key != "" {
		err = fmt.Errorf("--ca, --cert and --key are for TLS, which %s does not use; use the gateway's TLS listener, or leave them out", e)
	}
	return e, err
}

// String returns the URL without its login.
func (e *Endpoint) String() string { return e.Scheme + "://" + e.Address + e.Path }

// flagNames rewrites an error about the configuration's TLS keys into one about the command line's flags.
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

// LoginFix is the advice at the end of the error about a refused login.
const LoginFix = "give a login in the URL, or in TRESTLE_USER and TRESTLE_PASSWORD, or a token in TRESTLE_TOKEN"

// WithTimeout returns a context that ends after the Timeout, with TimeoutError as its cause.
func (e *Endpoint) WithTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if e.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, e.Timeout, e.TimeoutError())
}

// TimeoutError returns the error for a response that has not arrived in time.
func (e *Endpoint) TimeoutError() error {
	return fmt.Errorf("%s did not answer within %s; see the gateway's log, or raise --timeout", e, e.Timeout)
}

// HTTP returns a client that follows no redirect, so that a login and a change go only where they were sent.
func (e *Endpoint) HTTP() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: e.TLS, Proxy: http.ProxyFromEnvironment},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Dial opens a connection, which outlives ctx. The subprotocol is used only for a WebSocket.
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

// Unreachable explains an error from connecting or from the handshake, and says how to fix it.
func (e *Endpoint) Unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	fix := "check that the URL's scheme and port are those of the same listener, and see the gateway's log"
	switch {
	case errors.Is(err, syscall.ECONNREFUSED) && strings.HasPrefix(e.Scheme, "http"):
		return fmt.Errorf("no gateway listens at %s; start one with trestle serve, or name another gateway with --api URL", e)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("no gateway listens at %s; start one with trestle serve, or if this address is a standby's, use the active member", e)
	case errors.As(err, new(*net.DNSError)):
		fix = "check the host's name"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		fix = "name the certificate authority that signed its certificate with --ca FILE"
	case errors.As(err, new(x509.HostnameError)):
		fix = "use a host name that its certificate lists"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		fix = "renew its certificate, or check this machine's clock"
	case strings.Contains(err.Error(), "remote error: tls"):
		fix = "give a client certificate that the gateway trusts, with --cert FILE and --key FILE"
	}
	return fmt.Errorf("cannot talk to %s: %w; %s", e, err, fix)
}

// A webSocket is a WebSocket as a byte stream. Unlike the library's, it reads both text and binary messages, since
// STOMP uses both.
type webSocket struct {
	net.Conn
	socket  *websocket.Conn
	message io.Reader
}

func newWebSocket(socket *websocket.Conn) *webSocket {
	return &webSocket{Conn: websocket.NetConn(context.Background(), socket, websocket.MessageBinary), socket: socket}
}

func (w *webSocket) Read(b []byte) (n int, err error) {
	for n == 0 && err == nil && len(b) > 0 {
		if w.message == nil {
			_, w.message, err = w.socket.Reader(context.Background())
			if err != nil {
				return 0, err
			}
		}
		n, err = w.message.Read(b)
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is the end of the connection, not of the message.
			w.message, err = nil, nil
		}
	}
	return n, err
}

// Close skips the WebSocket's closing handshake, since STOMP or MQTT has already disconnected.
func (w *webSocket) Close() error { return w.socket.CloseNow() }
