package openwire

import (
	"errors"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

// errXA ends with the code XAER_RMERR, which the client reads from the text.
var errXA = as(command.XAException, errors.New("XA transactions are not supported; use a local transaction, as a transacted session has. xaErrorCode:-3"))

// A classified error names the exception that a program gets for it.
type classified struct {
	class command.ExceptionClass
	error
}

func (c *classified) Unwrap() error { return c.error }

// as gives an error a class. It returns nil for nil.
func as(class command.ExceptionClass, err error) error {
	if err == nil {
		return nil
	}
	return &classified{class, err}
}

// aboutDestination makes an error an InvalidDestinationException, unless it is a matter of rights or of room.
func aboutDestination(err error) error {
	if err == nil || exceptionFor(err).Class != command.JMSException {
		return err
	}
	return as(command.InvalidDestinationException, err)
}

// exceptionFor returns what a program is thrown for an error.
func exceptionFor(err error) command.Exception {
	e := command.Exception{Class: command.JMSException, Text: err.Error()}
	key, isLimit := limit.Of(err)
	c, isClassified := errors.AsType[*classified](err)
	switch {
	case isClassified:
		e.Class = c.class
	case errors.Is(err, access.ErrDenied), errors.Is(err, access.ErrBadLogin):
		e.Class = command.SecurityException
	case isLimit && (key == limit.NameLength || key == limit.NameDepth):
		e.Class = command.InvalidDestinationException
	case isLimit, errors.Is(err, limit.ErrFull):
		e.Class = command.ResourceAllocationException
	}
	return e
}
