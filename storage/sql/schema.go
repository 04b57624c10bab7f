package sql

import (
	"context"
	stdsql "database/sql"
	"errors"
	"fmt"

	"github.com/trestle-mq/trestle/storage"
)

// schemaVersion covers the tables and the election. Every version keeps trestle_lease's id and version.
const schemaVersion = 1

// absent reports whether err only says that no member has finished making the tables.
func (g *Group) absent(err error) bool {
	return errors.Is(err, stdsql.ErrNoRows) || err != nil && g.dialect.classify(err) == faultNoTable
}

// checkSchema reports whether the tables exist, and refuses those that are not this gateway's to use.
func (g *Group) checkSchema(ctx context.Context, conn session) (exists bool, err error) {
	var version int
	if err := conn.row(ctx, selectVersion).Scan(&version); g.absent(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if version > schemaVersion {
		return true, refusal{fmt.Errorf("its tables have version %d, and this release reads up to %d; run the newer release that wrote them",
			version, schemaVersion)}
	}
	var name string
	if err := conn.row(ctx, selectName).Scan(&name); err != nil {
		return true, err
	}
	if name != g.options.Name {
		return true, refusal{fmt.Errorf("it belongs to the gateway %q, and this one is %q; set name = %q to join that group, or use another database",
			name, g.options.Name, name)}
	}
	return true, nil
}

// ensureSchema runs under the lock, so members that start together do not race.
// The lease row comes last, so the next member finishes what one left half made.
func (g *Group) ensureSchema(ctx context.Context, conn session, schema string) error {
	exists, err := g.checkSchema(ctx, conn)
	if exists || err != nil {
		return err
	}
	if err := execIfAny(ctx, conn, g.dialect.lockCreation); err != nil {
		return err
	}
	// The group's lock covers one schema only, and the tables may have appeared in another since this member looked.
	current, err := conn.findSchema(ctx, g.options.Name)
	if err != nil {
		return err
	}
	if current != schema {
		return fmt.Errorf("the group's schema has changed from %s to %s", schema, current)
	}
	for _, statement := range g.dialect.create {
		if err := conn.exec(ctx, statement); err != nil {
			return err
		}
	}
	if err := conn.exec(ctx, g.dialect.enrol, schemaVersion, g.options.Name); err != nil {
		return err
	}
	return execIfAny(ctx, conn, g.dialect.unlockCreation)
}

func execIfAny(ctx context.Context, conn session, statement string) error {
	if statement == "" {
		return nil
	}
	return conn.exec(ctx, statement)
}

// probe uses every right that the store needs, so that a missing one is named at the start.
func (g *Group) probe(ctx context.Context, conn session, epoch int64) error {
	// The fence is worth nothing on a server that words its answer otherwise, so it is tried too.
	if err := conn.write(ctx, &write{epoch: epoch - 1}); err == nil {
		return refusal{errors.New("it accepts a write from a deposed member; use PostgreSQL, MySQL or MariaDB itself")}
	} else if g.dialect.classify(err) != faultFenced {
		return err
	}
	own := []storage.Change{{Sealed: []byte{}}}
	err := conn.write(ctx, &write{epoch: epoch, puts: own})
	if err == nil {
		err = conn.write(ctx, &write{epoch: epoch, deletes: own})
	}
	if err == nil {
		_, err = conn.read(ctx, storage.Key{}, storage.Key{}, &page{limit: 1})
	}
	if g.absent(err) {
		return refusal{fmt.Errorf("%w: the table trestle_records is missing; restore the database from a backup", storage.ErrDamaged)}
	}
	return err
}
