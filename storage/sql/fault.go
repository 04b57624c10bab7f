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

// A fault is what a driver's error means here.
type fault int

const (
	faultConnection fault = iota // the server did not answer
	faultOther                   // it did, with an error that may pass, such as too many connections
	faultPermanent               // it did, with an error that will not pass and is none of the following
	faultLogin
	faultNoDatabase
	faultRights
	faultNoTable
	faultFenced
	faultDeadlock
)

var mends = map[fault]string{
	faultLogin:      "check the user and password in the URL, and that the server admits this host",
	faultNoDatabase: "create the database, or correct its name in the URL",
	faultRights:     "let the user create tables in that database, and select, insert, update and delete in them",
}

// A refusal is an error that waiting does not mend.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// A rejection is an error that somebody has to fix. It ends a member's first start. A member
// that has been let in waits it out, so that the group comes back as soon as the fix is made.
type rejection struct{ error }

func (r rejection) Unwrap() error { return r.error }

const checkSettings = "check the URL's parameters, and the server's settings for this user"

// fatal returns the error that a member should give up with after err, or nil if it should try again.
func (g *Group) fatal(err error) error {
	kind := g.dialect.classify(err)
	switch {
	case errors.As(err, new(refusal)):
		return err
	case g.admitted.Load():
		return nil
	case errors.As(err, new(rejection)) || mends[kind] != "":
		return err
	case errors.As(err, new(handshakeError)) || kind == faultPermanent:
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
		return true // crypto/tls has no other type for an alert from the peer
	}
	return errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError))
}

var (
	errDeposed   = errors.New("another member has taken over")
	errAbandoned = errors.New("it is shutting down, and has stopped waiting for a transaction")
)

// explained is a driver's error in one line, with the mend if there is one.
type explained struct {
	text  string
	cause error
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.cause }

func (g *Group) explain(err error) error {
	kind, text := g.dialect.classify(err), strings.Join(strings.Fields(g.dialect.describe(err)), " ")
	switch {
	case kind == faultFenced:
		return errDeposed
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the database does not answer")
	case mends[kind] != "":
		text += "; " + mends[kind]
	case kind == faultConnection && closedByPeer(err):
		text = connectionClosed
	}
	return explained{text, err}
}

const connectionClosed = "the connection was closed"

// closedByPeer covers the errors that differ only by what this end was doing at the time.
func closedByPeer(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
