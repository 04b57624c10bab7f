package sql

import (
	"context"
	stdsql "database/sql"
	"errors"
	"fmt"

	"github.com/trestle-mq/trestle/storage"
)

// schemaVersion is the version of the tables and the election. Every version keeps trestle_lease's id and version.
const schemaVersion = 1

// tablesMissing reports whether err only says that no member has finished making the tables.
func (g *Group) tablesMissing(err error) bool {
	return errors.Is(err, stdsql.ErrNoRows) || err != nil && g.dialect.classify(err) == kindNoTable
}

// checkSchema reports whether the tables exist, and refuses those that are not this gateway's to use.
func (g *Group) checkSchema(ctx context.Context, conn session) (exists bool, err error) {
	var version int
	err = conn.row(ctx, selectVersion).Scan(&version)
	if g.tablesMissing(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if version > schemaVersion {
		return true, unusableError{fmt.Errorf("its tables have version %d, and this release reads up to %d; run the newer release that wrote them",
			version, schemaVersion)}
	}
	var name string
	if err := conn.row(ctx, selectName).Scan(&name); err != nil {
		return true, err
	}
	if name != g.options.Name {
		return true, unusableError{fmt.Errorf("it belongs to the gateway %q, and this one is %q; set name = %q to join that group, or use another database",
			name, g.options.Name, name)}
	}
	return true, nil
}

// ensureSchema creates the tables if they are missing. It runs under the group's lock, so members that start
// together do not race. The lease row comes last, so the next member finishes what an earlier one left half made.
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
	if err := conn.exec(ctx, g.dialect.insertLease, schemaVersion, g.options.Name); err != nil {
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
	// The epoch check is worthless on a server that answers it differently, so a stale write is tried too.
	err := conn.write(ctx, &write{epoch: epoch - 1})
	if err == nil {
		return unusableError{errors.New("it accepts a write from a member that has been replaced; use PostgreSQL, MySQL or MariaDB itself")}
	}
	if g.dialect.classify(err) != kindFenced {
		return err
	}
	own := []storage.Change{{Sealed: []byte{}}}
	err = conn.write(ctx, &write{epoch: epoch, puts: own})
	if err == nil {
		err = conn.write(ctx, &write{epoch: epoch, deletes: own})
	}
	if err == nil {
		_, err = conn.read(ctx, storage.Key{}, storage.Key{}, &page{limit: 1})
	}
	if g.tablesMissing(err) {
		return unusableError{fmt.Errorf("%w: the table trestle_records is missing; restore the database from a backup", storage.ErrDamaged)}
	}
	return err
}
