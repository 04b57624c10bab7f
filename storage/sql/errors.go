package sql

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
)

// An errorKind says what a driver's error means for the store.
type errorKind int

const (
	kindConnection errorKind = iota // The server did not answer.
	kindTransient                   // The server answered with an error that may go away, such as too many connections.
	kindPermanent                   // The server answered with an error that will stay, and is none of the following.
	kindLogin                       // The server refused the user or the password.
	kindNoDatabase                  // The database does not exist.
	kindRights                      // The user lacks a privilege.
	kindNoTable                     // One of the store's tables does not exist.
	kindFenced                      // A write was refused because another member has taken over.
	kindDeadlock                    // The server rolled the transaction back to break a deadlock.
)

// fixes holds the advice for each kind of error that the operator can fix.
var fixes = map[errorKind]string{
	kindLogin:      "check the user and password in the URL, and that the server accepts connections from this host",
	kindNoDatabase: "create the database, or correct its name in the URL",
	kindRights:     "let the user create tables in that database, and select, insert, update and delete in them",
}

// An unusableError means that this member can never use the database, so waiting is pointless.
type unusableError struct{ error }

func (e unusableError) Unwrap() error { return e.error }

// A setupError is one that the operator has to fix. It ends a member's first start. A member
// that has joined before keeps trying, so that the group comes back as soon as the fix is made.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

const checkSettings = "check the URL's parameters, and the server's settings for this user"

// fatal returns the error that a member should give up with after err, or nil if it should try again.
func (g *Group) fatal(err error) error {
	kind := g.dialect.classify(err)
	switch {
	case errors.As(err, new(unusableError)):
		return err
	case g.hasJoined.Load():
		return nil
	case errors.As(err, new(setupError)) || fixes[kind] != "":
		return err
	case errors.As(err, new(handshakeError)) || kind == kindPermanent:
		return fmt.Errorf("%w; %s", err, checkSettings)
	}
	return nil
}

// A handshakeError is a failure to agree on TLS, a login method or the protocol with a server that answers.
type handshakeError struct{ error }

func (e handshakeError) Unwrap() error { return e.error }

// failedTLS reports whether either end has turned down the other's TLS handshake.
func failedTLS(err error) bool {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "remote error" {
		return true // The package crypto/tls has no other type for an alert from the peer.
	}
	return errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError))
}

var (
	errDeposed   = errors.New("another member has taken over")
	errAbandoned = errors.New("it is shutting down, and has stopped waiting for a transaction")
)

// An explainedError is a driver's error in one line, with the fix if there is one.
type explainedError struct {
	text  string
	cause error
}

func (e explainedError) Error() string { return e.text }
func (e explainedError) Unwrap() error { return e.cause }

// explain rewrites a driver's error for the operator.
func (g *Group) explain(err error) error {
	kind := g.dialect.classify(err)
	text := strings.Join(strings.Fields(g.dialect.describe(err)), " ")
	switch {
	case kind == kindFenced:
		return errDeposed
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the database does not answer")
	case fixes[kind] != "":
		text += "; " + fixes[kind]
	case kind == kindConnection && closedByPeer(err):
		text = connectionClosed
	}
	return explainedError{text, err}
}

const connectionClosed = "the connection was closed"

// closedByPeer reports whether the server has closed the connection.
// The errors that it covers differ only by what this end was doing at the time.
func closedByPeer(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
