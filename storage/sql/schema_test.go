//go:build databases

package sql_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/storage/sql"
	"github.com/trestle-mq/trestle/storage/storagetest"
)

func newPostgreSQLDatabase(t *testing.T) *databasetest.Database {
	t.Parallel()
	return sharedServer(databasetest.PostgreSQL).NewDatabase(t)
}

func TestMembersFindTheSameTablesAfterTheSearchPathChanges(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"a schema under the user's name": "CREATE SCHEMA AUTHORIZATION USERNAME",
		"another path for the user":      "CREATE SCHEMA other AUTHORIZATION USERNAME; ALTER ROLE USERNAME SET search_path = other",
		"a path with no schema":          "ALTER DATABASE USERNAME SET search_path = absent",
	} {
		t.Run(name, func(t *testing.T) {
			db := newPostgreSQLDatabase(t)
			first := join(t, db.URL, longLease).acquire()
			must(t, put(first, 1, nil))
			early := join(t, db.URL, longLease).standBy()
			db.Exec(t, forUser(db, change))
			must(t, first.Close())
			second := early()
			storagetest.Expect(t, second, storagetest.Model{seq(1): nil})
			late := join(t, db.URL, longLease).standBy()
			must(t, second.Close())
			storagetest.Expect(t, late(), storagetest.Model{seq(1): nil})
		})
	}
}

func TestStandbyFollowsTablesThatHaveMoved(t *testing.T) {
	db := newPostgreSQLDatabase(t)
	first := join(t, db.URL, longLease).acquire()
	must(t, put(first, 1, nil))
	takeover := join(t, db.URL, longLease).standBy()
	db.Exec(t, forUser(db, `CREATE SCHEMA "Moved Here" AUTHORIZATION USERNAME;
		ALTER TABLE trestle_lease SET SCHEMA "Moved Here"; ALTER TABLE trestle_records SET SCHEMA "Moved Here"`))
	must(t, first.Close())
	storagetest.Expect(t, takeover(), storagetest.Model{seq(1): nil})
}

func TestEachSchemaCanHoldAGroup(t *testing.T) {
	db := newPostgreSQLDatabase(t)
	db.Exec(t, forUser(db, "CREATE SCHEMA a AUTHORIZATION USERNAME; CREATE SCHEMA b AUTHORIZATION USERNAME"))
	urls := []string{db.URL, db.URL + "?search_path=a", db.URL + "?options=-c%20search_path%3Db"}
	for n, url := range urls {
		must(t, put(join(t, url, longLease).acquire(), n, nil))
	}
	for _, url := range urls {
		join(t, url, longLease).standBy()
	}
}

func TestTwoSetsOfTablesOnTheSearchPath(t *testing.T) {
	db := newPostgreSQLDatabase(t)
	db.Exec(t, forUser(db, "CREATE SCHEMA AUTHORIZATION USERNAME"))
	for n, schema := range []string{"public", db.Name} {
		store := join(t, db.URL+"?search_path="+schema, longLease).acquire()
		must(t, put(store, n, nil))
		must(t, store.Close())
	}
	join(t, db.URL, longLease).expectRefusal(db.Name+" and public", "search_path=SCHEMA")

	db.Exec(t, "UPDATE "+db.Name+".trestle_lease SET name = 'dc2'")
	storagetest.Expect(t, join(t, db.URL, longLease).acquire(), storagetest.Model{seq(0): nil})
	storagetest.Expect(t, joinAs(t, db.URL, sql.Options{Name: "dc2"}).acquire(), storagetest.Model{seq(1): nil})
	joinAs(t, db.URL, sql.Options{Name: "dc3"}).expectRefusal("belongs to the gateway")
}
