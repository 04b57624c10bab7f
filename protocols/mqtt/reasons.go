package mqtt

import (
	"errors"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// orInvalid gives an error about a name this reason, unless it has a better one.
func orInvalid(reason packet.Reason, err error) error {
	if own, text := reasonFor(err); own == packet.ImplementationSpecificError {
		invalid := packet.Errorf(reason, "%s", text)
		if key, ok := limit.Of(err); ok {
			return key.Mark(invalid)
		}
		return invalid
	}
	return err
}

// reasonFor returns the reason code and the reason string of an error.
func reasonFor(err error) (packet.Reason, string) {
	if fault, ok := errors.AsType[*packet.Error](err); ok {
		return fault.Reason, fault.Text
	}
	switch {
	case errors.Is(err, core.ErrStopped):
		return packet.ServerShuttingDown, err.Error()
	case errors.Is(err, core.ErrTakenOver):
		return packet.SessionTakenOver, err.Error()
	case errors.Is(err, core.ErrKicked):
		return packet.AdministrativeAction, err.Error()
	case errors.Is(err, access.ErrDenied), errors.Is(err, access.ErrBadLogin):
		return packet.NotAuthorized, err.Error()
	case errors.Is(err, access.ErrBusy):
		return packet.ServerBusy, err.Error()
	case errors.Is(err, limit.ErrFull), errors.Is(err, queue.ErrTooSlow), errors.Is(err, queue.ErrFarBehind):
		return packet.QuotaExceeded, err.Error()
	}
	return packet.ImplementationSpecificError, err.Error()
}
