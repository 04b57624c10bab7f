package sql

import (
	"context"
	"fmt"
	"strings"
)

// checkSync rejects a database that may confirm a commit before it is on disk, unless the options allow that.
func (g *Group) checkSync(ctx context.Context, conn session) (risks []string, err error) {
	risks, err = conn.syncRisks(ctx)
	if err != nil || len(risks) == 0 || g.options.AllowUnsynced {
		return risks, err
	}
	return nil, rejection{fmt.Errorf("it can lose confirmed messages in a crash: %s; or accept that with allow_unsynced = true under [storage]",
		strings.Join(risks, "; "))}
}
