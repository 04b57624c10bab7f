package gateway

import (
	"context"
	"errors"

	"github.com/trestle-mq/trestle/storage/sql"
)

// serveInGroup stands by, serves for as long as it has the group's lock, and stands by again.
func (g *Gateway) serveInGroup(ctx context.Context, group *sql.Group) error {
	for {
		store, err := group.Acquire(ctx)
		if err != nil {
			if ctx.Err() != nil {
				return nil //nolint:nilerr // it was asked to stop
			}
			return err
		}
		// Ending a term waits for its commits, which a table lock could hold up for hours.
		release := context.AfterFunc(ctx, store.StopWaiting)
		t, err := g.beginTerm(store, group.String(), store.Held)
		if err == nil {
			t.announce()
			err = t.serve(ctx, store.Lost())
		}
		release()
		lost := store.Err()
		switch {
		case errors.Is(lost, sql.ErrLost) && ctx.Err() != nil:
			g.log.Warn().Err(lost).Msg("stopped without confirming what was still being stored")
			return nil //nolint:nilerr // it was asked to stop
		case errors.Is(lost, sql.ErrLost):
			g.log.Error().Err(lost).Msg("closed every client and link, and stands by")
		case err != nil || ctx.Err() != nil:
			return err
		}
	}
}
