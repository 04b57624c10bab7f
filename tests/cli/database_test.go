//go:build databases && unix

package cli_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestRestoreIntoAFailoverGroup(t *testing.T) {
	t.Parallel()
	_, file := backedUp(t)
	database := databasetest.New(t, databasetest.PostgreSQL).NewDatabase(t)
	restore := func(file, name string) *run {
		return trestle(t, "restore", file, "--store", database.URL, "--name", name)
	}

	restore(write(t, read(t, file)[:100]), "other").fails("damaged")
	var tables int
	check(t, database.Admin.QueryRow("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'trestle%'").Scan(&tables))
	equal(t, "the tables after a refusal", tables, 0)
	lacks(t, restore(file, "dc1").ok(`group "dc1"`), databasetest.Password)
	restore(file, "other").fails(`belongs to the gateway "dc1"`)

	const group = "name = 'dc1'\nstorage.lease = '1h'"
	active := gatewaytest.Join(t, group, "--store", database.URL)
	c := active.STOMP()
	lacks(t, restore(file, "dc1").fails("in use by"), databasetest.Password)
	requireRestored(c, active.MQTT(gatewaytest.MQTT311, gatewaytest.Hello{ID: "sensor", Resume: true}))

	standby := gatewaytest.Join(t, group, "--store", database.URL)
	api := "http://" + standby.Addr("http")
	trestle(t, "status", "--api", api).ok("role standby")
	trestle(t, "destinations", "--api", api).fails("standby", "active member")
	trestle(t, "backup", file, "--api", api).fails("standby")
	standby.Stop()
	active.Stop()
	restore(file, "dc1").fails("not empty")
}
